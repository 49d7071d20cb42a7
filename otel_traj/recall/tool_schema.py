"""The tool as a model sees it: its description, its arguments, and what it says when it cannot search."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from otel_traj.capture.guard import warn_once
from otel_traj.document.recalled import BAD_ARGUMENTS, GO_ON, Notice
from otel_traj.errors import InvalidInputError, NotFoundError, SetupError
from otel_traj.recall.text import notice

NAME = "search_trajectories"
DESCRIPTION = "Find out how similar tasks went in earlier runs: what worked and what failed. Use it before you start."
MAX_RESULTS = 3
MIN_TOKENS, DEFAULT_TOKENS, MAX_TOKENS = 200, 1000, 100_000
TIMEOUT_S = 5.0
RUNS_HIDDEN = (
    "A search for past runs left out other users' runs: a run that has a user is quoted only to that user. "
    "If users may read each other's, say so at set-up: otel_traj.Recall(all_users=True), --all-users for "
    "`otel-traj mcp` and `otel-traj letta attach-tool`, or all_users for /mcp and the recall route."
)

_MAX_QUERY_LENGTH = 4000


class Question(NamedTuple):
    query: str
    min_score: float | None
    limit: int


def parameters() -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "The task, in the words in which it was given."},
            "min_score": {"type": "number", "description": "From 0 to 1. Leave it out to get unscored runs too."},
            "limit": {"type": "integer", "description": "How many runs to return, from 1 to 3. The default is 3."},
        },
        "required": ["query"],
        "additionalProperties": False,
    }


def question(arguments: Mapping[str, Any]) -> Question:
    """Reads a model's arguments leniently: numbers may come as strings, and a limit that is too high is lowered."""
    if not set(arguments) <= set(Question._fields):
        raise InvalidInputError(Notice.UNKNOWN_ARGUMENT)
    query = arguments.get("query")
    if not isinstance(query, str) or not query.strip():
        raise InvalidInputError(Notice.BAD_QUERY)
    min_score, limit = _number(arguments.get("min_score")), _number(arguments.get("limit"))
    if min_score is not None and not 0 <= min_score <= 1:
        raise InvalidInputError(Notice.BAD_MIN_SCORE)
    if limit is not None and not limit >= 1:
        raise InvalidInputError(Notice.BAD_LIMIT)
    return Question(query.strip()[:_MAX_QUERY_LENGTH], min_score, int(min(limit or MAX_RESULTS, MAX_RESULTS)))


def text_of(answer: Mapping[str, Any]) -> str:
    if not isinstance(text := answer.get("text"), str):
        raise SetupError("What answered is not an otel-traj service. Set OTEL_TRAJ_URL to where one runs.")
    if answer.get("other_users_hidden"):
        warn_once(RUNS_HIDDEN)
    return text


def is_callers_fault(error: Exception) -> bool:
    return isinstance(error, InvalidInputError | NotFoundError)


def error_notice(error: Exception) -> str:
    """What the model is told of an error. Addresses and advice on set-up go only to the developer's log."""
    if is_callers_fault(error):
        return notice(f"{BAD_ARGUMENTS}{error}")
    return notice(Notice.UNAVAILABLE + GO_ON)


def scope_filters(agent_id: str | None, user_id: str | None, all_runs: bool) -> dict[str, Any]:
    given = {name: value for name, value in (("agent_id", agent_id), ("user_id", user_id)) if value is not None}
    if given and all_runs:
        raise SetupError("Choose all runs, or an agent or a user, not both.")
    # An unset variable in a shell or a template must not widen the scope.
    if not all(isinstance(value, str) and value.strip() for value in given.values()):
        raise SetupError("The agent or the user of a search's scope is empty or not text. Give its id.")
    return given


def audience(*, user_id: str | None, for_user: str | None = None, all_users: bool) -> str | None:
    """Whose runs may be quoted, as `Filters.visible_to`: those of `for_user`, or else of the scope's user."""
    return None if all_users else for_user or user_id or ""


def _number(value: Any) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in ("", "null", "none")):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
