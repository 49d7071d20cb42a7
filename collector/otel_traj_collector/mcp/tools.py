"""The tools. They reach stored runs through the REST client on stdio, and through Operations at /mcp."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

from otel_traj.capture.guard import warn_once
from otel_traj.document import Trajectory
from otel_traj.document.recalled import PREAMBLE, Notice
from otel_traj.errors import Error, InvalidInputError, NotFoundError, SetupError
from otel_traj.recall import text, tool_schema
from otel_traj.recall.digests import digest_of
from otel_traj.redaction import pseudonym
from otel_traj.store.records.columns import attributes_in, label
from otel_traj_collector import display

logger = logging.getLogger(__name__)

GET_NAME = "get_trajectory"
GET_DESCRIPTION = "Read one earlier run in more detail, by an id that search_trajectories gave."
GET_PARAMETERS = {
    "type": "object",
    "properties": {"id": {"type": "string", "description": "The run's id, which starts with trajectory-."}},
    "required": ["id"],
    "additionalProperties": False,
}

FAILURES_NAME = "list_failure_modes"
FAILURES_DESCRIPTION = "List the commonest ways in which earlier runs failed, with the step that decided each run."
FAILURES_PARAMETERS = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
# As many runs as can be read while an agent waits.
FAILURES_SAMPLE = 1000

PLAYBOOK_NAME = "get_playbook"
PLAYBOOK_DESCRIPTION = "Get the rules that were learnt from an agent's earlier runs. Use it before you start."
_PLAYBOOK_ARGUMENTS = {
    "agent_id": "Whose rules. Leave it out if the server is bound to an agent.",
    "project": "The absolute path of your working folder, if you have one.",
    "conversation_id": "Only for a program that records the result's _meta on its spans. It may then join a trial.",
}
PLAYBOOK_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "string", "description": about} for name, about in _PLAYBOOK_ARGUMENTS.items()},
    "required": [],
    "additionalProperties": False,
}

_MODES_SHOWN, _RUNS_SHOWN, _TASKS_SHOWN = 8, 2, 5
_GET_MAX_TOKENS = 4000
_MAX_ID_LENGTH = 100
# Also the answer for a run outside the scope, so that the model cannot learn that the run exists.
_NO_SUCH_RUN = "No run has this id. Use one that search_trajectories gave."


def require_sdk() -> None:
    # Releases before 2.0 have no mcp_types, and another interface.
    if find_spec("mcp") is None or find_spec("mcp_types") is None:
        raise SetupError('The MCP server needs the [mcp] extra. Run: pip install "otel-traj[mcp]"')


class Answer(NamedTuple):
    """`attributes` are for the caller's spans, and not for its model."""

    text: str
    failed: bool = False
    attributes: dict[str, Any] | None = None


@dataclass(frozen=True)
class Tools:
    """`search` and `failures` keep to the scope and the audience. `fetch` does not, so its runs are checked here."""

    scope: Mapping[str, str]
    audience: str | None
    search: Callable[[tool_schema.Question], str]
    fetch: Callable[[str], Trajectory]
    failures: Callable[[], Mapping[str, Any]]
    playbook: Callable[[dict[str, str]], Mapping[str, Any]]
    # The part of the scope that is names and values of attributes.
    attributes: Sequence[tuple[str, str]] = ()

    def call(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        """Blocks until the tool has answered."""
        try:
            if name == PLAYBOOK_NAME:
                return self._playbook(arguments)
            if name == FAILURES_NAME:
                if arguments:
                    raise InvalidInputError("This tool takes no arguments.")
                return Answer("\n".join(_failure_lines(self.failures(), all_users=self.audience is None)))
            return Answer(self._get(arguments) if name == GET_NAME else self.search(tool_schema.question(arguments)))
        except Error as error:
            if not tool_schema.is_callers_fault(error):
                logger.warning("%s has no results to give. %s", name, error)
            return Answer(tool_schema.error_notice(error), failed=True)

    def _playbook(self, arguments: Mapping[str, Any]) -> Answer:
        asked = {name: value for name, value in arguments.items() if value not in (None, "")}
        if asked.keys() - _PLAYBOOK_ARGUMENTS or not all(isinstance(value, str) for value in asked.values()):
            raise InvalidInputError("The only arguments are agent_id, project and conversation_id, which are text.")
        if not (agent_id := self.scope.get("agent_id") or asked.get("agent_id")):
            raise InvalidInputError("Give agent_id, since this server is bound to no agent.")
        given = self.playbook(asked | {"agent_id": agent_id})
        return Answer(given["text"] or "There are no rules.", attributes=given["attributes"])

    def _get(self, arguments: Mapping[str, Any]) -> str:
        wanted = arguments.get("id")
        if set(arguments) != {"id"} or not isinstance(wanted, str):
            raise InvalidInputError("The only argument is id, which is text.")
        try:
            digest = digest_of(self.fetch(wanted.strip()[:_MAX_ID_LENGTH]))
        except (NotFoundError, InvalidInputError):
            raise NotFoundError(_NO_SUCH_RUN) from None
        labels = {"agent_id": {digest.record.agent_id}, "user_id": digest.user_ids}
        if any(labels[name].isdisjoint((value, pseudonym(value))) for name, value in self.scope.items()):
            raise NotFoundError(_NO_SUCH_RUN)
        if not all(_has_attribute(digest.record, name, value) for name, value in self.attributes):
            raise NotFoundError(_NO_SUCH_RUN)
        if not digest.is_visible_to(self.audience):
            warn_once(tool_schema.RUNS_HIDDEN)
            raise NotFoundError(_NO_SUCH_RUN)
        if digest.running:
            return text.notice(Notice.RUNNING)
        return text.whole_run(digest, _GET_MAX_TOKENS)


def _failure_lines(found: Mapping[str, Any], *, all_users: bool) -> Iterator[str]:
    yield PREAMBLE
    yield f"{found['failed']} of {found['runs']} runs failed, and {found['unexplained']} of those are unexplained."
    if not all_users:
        yield "Runs of other users are left out."
    if found["notice"]:
        yield found["notice"]
    for mode in found["modes"][:_MODES_SHOWN]:
        runs = f"{display.counted(mode['count'], 'run')} of {text.name(mode['agent_id'], 64)}"
        yield f"\n{runs}: {text.quoted(mode['title'], 200)}"
        yield display.strength(mode["marked"], mode["base"], mode["significant"])
        for run in mode["runs"][:_RUNS_SHOWN]:
            step = "" if run["turn"] is None else f", step {run['turn'] + 1}"
            yield f"- {text.name(run['id'], _MAX_ID_LENGTH)}{step}: {text.quoted(run['detail'], 240)}"
    if (more := len(found["modes"]) - _MODES_SHOWN) > 0:
        yield f"\nAnd {display.counted(more, 'smaller mode')}."
    if worst := [task for task in found["tasks"] if task["failed_id"]][:_TASKS_SHOWN]:
        yield "\nTasks that fail most:"
    for task in worst:
        asked = text.quoted(task["task"] or task["group"] or "", 120)
        failed = text.name(task["failed_id"], _MAX_ID_LENGTH)
        yield f"- {asked}: {task['passed']} of {task['tries']} tries passed. One that failed: {failed}"


def _has_attribute(run: Trajectory, name: str, value: str) -> bool:
    held = attributes_in(run.data or {}).get(label(name), [])
    return not {label(value), pseudonym(value)}.isdisjoint([held] if isinstance(held, str) else held)
