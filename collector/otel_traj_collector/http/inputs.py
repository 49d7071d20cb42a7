"""What the routes accept, and refusals that name the field. The OpenAPI document comes from the same types."""

import json
import math
import re
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from fastapi import Path, Request
from msgspec import UNSET, Meta, Struct, UnsetType

from otel_traj import jsontext
from otel_traj.document import OutcomeType, Status
from otel_traj.document.failures import RunResult
from otel_traj.document.record import parse_time
from otel_traj.formats.exporters.registry import NAMES, Options, RewardField, Split
from otel_traj.jsontext import MAX_DEPTH
from otel_traj.recall import tool_schema
from otel_traj.store.records.columns import MAX_LABEL_LENGTH, PROMPT_HASH_LENGTH
from otel_traj.store.records.filters import Filters
from otel_traj_collector.http.bodies import Body
from otel_traj_collector.http.replies import Refusal, invalid

MAX_LIMIT = 1000
DEFAULT_SAMPLE = 10_000
MAX_TAGS = 1000
MAX_COMMENT_LENGTH = 20_000
MAX_QUERY_LENGTH = 100_000

Label = Annotated[str, Meta(min_length=1, max_length=MAX_LABEL_LENGTH)]
Score = Annotated[float, Meta(ge=0, le=1)]
Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT)]
IncludeData = Annotated[
    bool | None, Meta(description="True: whole. False: none. By default without long history, files and token ids.")
]
TokenBudget = Annotated[int, Meta(ge=tool_schema.MIN_TOKENS, le=tool_schema.MAX_TOKENS)]
Moment = Annotated[str, Meta(description="An ISO 8601 date or time, UTC by default.", examples=["2026-01-31T09:00Z"])]
ConversationId = Annotated[str, Path(alias="id", description="A run's `data.metadata.conversation_id`.")]
Id = Annotated[str, Path(alias="id", description="A trajectory's id. A superseded id stands for its successor.")]
Attributes = Annotated[
    list[str], Meta(min_length=1, max_length=50, description="Each is NAME=VALUE.", examples=[["plan=pro"]])
]
PromptHash = Annotated[str, Meta(pattern=f"^[0-9a-f]{{{PROMPT_HASH_LENGTH}}}$", description="A hash from stats.")]

# The fields that a query string gives by repeating them.
_LISTS = ("attribute", "ids")
_CHOICES = {"result": get_args(RunResult), "status": get_args(Status), "outcome": get_args(OutcomeType)}
_COMPLAINT = re.compile(r"(?P<reason>.*) - at `\$\.(?P<field>\w+)[^`]*`", re.DOTALL)

InputT = TypeVar("InputT", bound="Input")


class Input(Struct, forbid_unknown_fields=True):
    """A misspelt field is refused, since ignoring it would quietly do something else."""


class Selection(Input):
    """The filters of list, search and stats."""

    agent_id: Label | None = None
    min_score: Score | None = None
    max_score: Score | None = None
    result: Annotated[RunResult, Meta(description="By the score, or without one by the status.")] | None = None
    status: Status | None = None
    outcome: OutcomeType | None = None
    tool: Label | None = None
    model: Label | None = None
    tag: Label | None = None
    group: Label | None = None
    conversation_id: Label | None = None
    user_id: Label | None = None
    since: Moment | None = None
    until: Moment | None = None
    failed_tool: Annotated[Label, Meta(description="A tool with at least one failed call in the run.")] | None = None
    attribute: Attributes | None = None
    system_prompt: PromptHash | None = None

    def filters(self, organization_id: str) -> Filters:
        given = {name: getattr(self, name) for name in Selection.__struct_fields__}
        given |= {"since": _moment("since", self.since), "until": _moment("until", self.until)}
        attributes = attribute_pairs(given.pop("attribute"))
        return Filters(organization_id, **given, attributes=attributes)


class StatsQuery(Selection):
    """Which trajectories to sum up, and by what to split them."""

    by: (
        Annotated[Label, Meta(description="tag, group, system_prompt, agent, model, user or attribute:NAME.")] | None
    ) = None


class IdPrefix(Input):
    """The start of an id."""

    prefix: Annotated[Label, Meta(description="With or without `trajectory-`.")]


class Page(Selection):
    """One page of the list."""

    limit: Limit = 50
    after: Annotated[Label, Meta(description="The last id of the page before.")] | None = None
    after_time: Annotated[str, Meta(description="That record's `created_at`, which late spans can move.")] | None = None
    include_data: IncludeData = None

    def position(self) -> datetime | None:
        if self.after_time is not None and self.after is None:
            raise invalid("after_time", "give it together with after")
        return _moment("after_time", self.after_time)


class FailureQuery(Selection):
    """Among which trajectories to look for failure modes, and how."""

    sample: Annotated[int, Meta(ge=1, le=50_000, description="About how many runs to read.")] = DEFAULT_SAMPLE
    state_tools: Annotated[
        str, Meta(max_length=4000, description="Tools that change state, or with ! don't.", examples=["book_*,!note"])
    ] = ""
    # Not None, which the word "null" in a query string would give.
    for_user: Annotated[str, Meta(description="Read only this user's runs, and those without one.")] | UnsetType = UNSET


class _Query(Selection, kw_only=True):
    query: Annotated[str, Meta(min_length=1, max_length=MAX_QUERY_LENGTH)]

    def __post_init__(self) -> None:
        if self.query.isspace():
            raise invalid("query", "it is blank; say what to search for")


class Search(_Query, kw_only=True):
    """What to search for, and among which trajectories."""

    limit: Limit = 10
    include_data: IncludeData = None


class SimilarQuery(Selection):
    """Among which trajectories to look for similar ones."""

    limit: Limit = 10
    include_data: IncludeData = None


class Recall(_Query, kw_only=True):
    """The task at hand, and how much a model may be told of similar runs."""

    limit: Annotated[int, Meta(ge=1, le=tool_schema.MAX_RESULTS)] = tool_schema.MAX_RESULTS
    max_tokens: TokenBudget = tool_schema.DEFAULT_TOKENS
    for_user: Annotated[str, Meta(min_length=1, description="Who will read the text. By default `user_id`.")] | None = (
        None
    )
    all_users: Annotated[bool, Meta(description="Quote other users' runs too.")] = False


class NewTrajectory(Input):
    """A trajectory to store. `data` may be any JSON object."""

    agent_id: Label
    data: dict[str, Any]


class Changes(Input):
    """What to change. Null clears a reward or a directly set score."""

    data: dict[str, Any] | UnsetType = UNSET
    reward: float | UnsetType | None = UNSET
    outcome_score: Score | UnsetType | None = UNSET
    tags: Annotated[list[Label], Meta(max_length=MAX_TAGS)] | UnsetType = UNSET


class NewReward(Input):
    """Any finite number, on your own scale."""

    reward: float


class NewFeedback(Input):
    """A name with a value, a comment or both, about a trajectory, or else a response, or else a conversation."""

    name: Label
    value: float | bool | None = None
    comment: Annotated[str, Meta(max_length=MAX_COMMENT_LENGTH)] | None = None
    trajectory_id: Label | None = None
    response_id: Annotated[str, Meta(min_length=1, max_length=MAX_COMMENT_LENGTH)] | None = None
    conversation_id: Label | None = None

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.trajectory_id, self.response_id, self.conversation_id)) != 1:
            raise invalid("trajectory_id", "give exactly one of trajectory_id, response_id and conversation_id")
        if self.value is None and not self.comment:
            raise invalid("value", "give a value, a comment or both")


class Comparison(Input):
    """The runs to compare: a `group`, perhaps only one agent's part of it, or else `ids`."""

    group: Label | None = None
    agent_id: Label | None = None
    ids: list[Label] | None = None

    def __post_init__(self) -> None:
        if (self.group is None) == (self.ids is None):
            raise invalid("group", "give either a group or ids")
        if self.agent_id and not self.group:
            raise invalid("agent_id", "it narrows a group; leave it out with ids")


class Pruning(Selection):
    """Of the runs that match every filter, those that break any rule go. `keep` counts among what the others leave."""

    older_than_s: Annotated[float, Meta(gt=0, le=36_500 * 86_400)] | None = None
    keep: Annotated[int, Meta(ge=0, le=10**12)] | None = None
    below_score: Score | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.older_than_s is None and self.keep is None and self.below_score is None:
            raise invalid("older_than_s", "give at least one rule: older_than_s, keep or below_score")


class Erasure(Input):
    """What to erase: `ids`, or else a conversation, or else a user."""

    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_LIMIT)] | None = None
    conversation_id: Label | None = None
    user_id: Label | None = None
    resume: Annotated[str, Meta(pattern="^[0-9a-f]{1,64}$", description="From the answer before.")] | None = None

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.ids, self.conversation_id, self.user_id)) != 1:
            raise invalid("ids", "give exactly one of ids, conversation_id and user_id")


class ExportQuery(Selection):
    """Which trajectories to export, and how."""

    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_LIMIT, description="Whole ids.")] | None = None
    to: Annotated[str, Meta(extra_json_schema={"enum": list(NAMES)})] = Options.to
    reward_from: RewardField = Options.reward_from
    threshold: float = Options.threshold
    allow_inexact: bool = Options.allow_inexact
    per_reply: bool = Options.per_reply
    group_by_task: bool = Options.group_by_task
    drop_duplicates: bool = Options.drop_duplicates
    validation_share: Annotated[float, Meta(ge=0, lt=1)] = Options.validation_share
    split: Split | None = None
    dry_run: bool = Options.dry_run

    def __post_init__(self) -> None:
        if self.to not in NAMES:
            raise invalid("to", f"expected one of {', '.join(NAMES)}")
        if bool(self.split) != bool(self.validation_share) and not self.dry_run:
            raise invalid("split", "give it together with validation_share, or give neither")

    def filters(self, organization_id: str) -> Filters:
        return replace(super().filters(organization_id), ids=tuple(self.ids) if self.ids else None)

    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.__dataclass_fields__})


def from_query(request: Request, kind: type[InputT]) -> InputT:
    given: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        if name in _LISTS:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise invalid(name[:100], "give it only once")
        else:
            given[name] = value
    return from_fields(given, kind)


def from_fields(given: dict[str, Any], kind: type[InputT]) -> InputT:
    lists = {name: [given[name]] for name in _LISTS if isinstance(given.get(name), str)}
    return _convert(given | lists, kind, strict=False)


def from_body(body: Body, kind: type[InputT]) -> InputT:
    content = body.content()
    try:
        given = jsontext.loads(content)
        if not isinstance(given, dict):
            raise invalid("body", "expected a JSON object")
        if None in given.values():
            _refuse_non_finite(content)
    except ValueError as error:
        raise Refusal(400, f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise Refusal(400, f"The body is nested more than {MAX_DEPTH} levels deep.") from None
    for name, value in given.items():
        if _is_too_deep(value):
            raise invalid(name[:100], f"it is nested more than {MAX_DEPTH} levels deep")
    return _convert(given, kind, strict=True)


def whole_number(request: Request, name: str) -> int | None:
    if not (text := request.query_params.get(name)):
        return None
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise invalid(name, "expected a whole number, such as 12")
    return int(text)


def attribute_pairs(texts: list[str] | None) -> tuple[tuple[str, str], ...] | None:
    parts = [text.partition("=") for text in texts or ()]
    if not all(name and equals for name, equals, _ in parts):
        raise invalid("attribute", "expected NAME=VALUE, such as plan=pro")
    return tuple((name, value) for name, _, value in parts) or None


def _moment(field: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    if (moment := parse_time(text)) is None:
        raise invalid(field, "expected a date or time such as 2026-01-31 or 2026-01-31T09:00:00Z")
    return moment


def _refuse_non_finite(content: bytes) -> None:
    """jsontext reads NaN as null. That suits `data`, but as a reward it would clear the one that is stored."""
    for name, value in json.loads(content.decode("utf-8", "replace"), strict=False).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise invalid(name[:100], "NaN and infinity are not allowed")


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return True


def _convert(given: dict[str, Any], kind: type[InputT], *, strict: bool) -> InputT:
    for name in given:
        if name not in kind.__struct_fields__:
            raise invalid(name[:100], f"unknown field; expected one of {', '.join(kind.__struct_fields__)}")
    try:
        return msgspec.convert(given, kind, strict=strict)
    except msgspec.ValidationError as error:
        if complaint := _COMPLAINT.fullmatch(str(error)):
            field, reason = complaint["field"], complaint["reason"]
            if field in _CHOICES:
                reason = f"expected one of {', '.join(_CHOICES[field])}"
            elif field == "system_prompt":
                reason = f"expected the {PROMPT_HASH_LENGTH} hex digits that stats by system_prompt shows"
            raise invalid(field, reason[0].lower() + reason[1:]) from None
        missing = [field.name for field in msgspec.structs.fields(kind) if field.required and field.name not in given]
        raise (invalid(missing[0], "it is required") if missing else invalid("body", str(error))) from None
