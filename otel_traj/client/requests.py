"""Each route's request, as plain data that either client can send."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias, TypedDict
from urllib.parse import quote

from msgspec import UNSET, UnsetType

from otel_traj import jsontext
from otel_traj.document import OutcomeType, Status, format_time
from otel_traj.document.failures import RunResult
from otel_traj.errors import InvalidInputError

Json: TypeAlias = dict[str, Any]
Records: TypeAlias = list[Json]

ROOT = "/v1/trajectories/"
_CONVERSATIONS = "/v1/conversations"
_PLAYBOOKS = "/v1/playbooks"

# As the last part of a path, these would reach another route.
_NOT_IDS = ("", ".", "..", "erase", "export", "ids", "import", "prune", "rank", "recall", "search", "stats")


class Filters(TypedDict, total=False):
    """Which trajectories a list, search or statistic covers. A time without a zone is UTC."""

    agent_id: str | None
    min_score: float | None
    max_score: float | None
    # By the score, or without one by the status.
    result: RunResult | None
    status: Status | None
    outcome: OutcomeType | None
    tool: str | None
    failed_tool: str | None
    model: str | None
    tag: str | None
    group: str | None
    conversation_id: str | None
    user_id: str | None
    since: datetime | str | None
    until: datetime | str | None
    # A run must have each of these values. A list asks for each of its items.
    attributes: Mapping[str, Any] | None
    # The hash that `stats(by="system_prompt")` gives.
    system_prompt: str | None


class ExportOptions(Filters, total=False):
    """The filters, and the options that docs/export.md explains."""

    ids: Sequence[str] | None
    reward_from: str
    threshold: float
    allow_inexact: bool
    per_reply: bool
    group_by_task: bool
    drop_duplicates: bool
    validation_share: float
    split: str
    dry_run: bool


class SearchResults(list[Json]):
    """`{"trajectory", "similarity"}` dicts, best first.

    `mode` is "semantic" or "words". `notice` is None, or a sentence on why there are none, or they may fall short.
    """

    def __init__(self, results: Iterable[Json] = (), mode: str = "semantic", notice: str | None = None) -> None:
        super().__init__(results)
        self.mode = mode
        self.notice = notice


@dataclass(frozen=True)
class ApiRequest:
    method: str
    path: str
    query: Json | None = None
    body: Json | None = None
    answer: type = dict
    changes_playbook: bool = False


def create(agent_id: str, data: Mapping[str, Any]) -> ApiRequest:
    body = {"agent_id": agent_id, "data": dict(data) if isinstance(data, Mapping) else data}
    return ApiRequest("POST", ROOT, body=body)


def page(limit: int, after: str | None, include_data: bool | None, filters: Filters) -> ApiRequest:
    query = {"limit": limit, **_data(include_data), **_filters(filters)}
    return ApiRequest("GET", ROOT, query=query if after is None else {**query, "after": after}, answer=list)


def next_page(call: ApiRequest, records: Records, page_size: int) -> ApiRequest | None:
    """The call for the page after `records`, or None after the last one."""
    if len(records) < page_size:
        return None
    position = {"after": records[-1]["id"], "after_time": records[-1]["created_at"]}
    return replace(call, query=(call.query or {}) | position)


def get(trajectory_id: str) -> ApiRequest:
    return ApiRequest("GET", _path(trajectory_id))


def conversations(limit: int, after: str | None, filters: Filters) -> ApiRequest:
    query = {"limit": limit, **_filters(filters)}
    return ApiRequest("GET", _CONVERSATIONS, query=query if after is None else {**query, "after": after}, answer=list)


def conversation(conversation_id: str, limit: int, offset: int) -> ApiRequest:
    if not isinstance(conversation_id, str) or conversation_id in ("", ".", ".."):
        raise InvalidInputError(f"{conversation_id!r} is not a conversation id. Pass a run's `conversation_id`.")
    path = f"{_CONVERSATIONS}/{quote(conversation_id, safe='', errors='replace')}"
    return ApiRequest("GET", path, query={"limit": limit, "offset": offset})


def update(
    trajectory_id: str,
    data: Mapping[str, Any] | UnsetType,
    reward: float | UnsetType | None,
    outcome_score: float | UnsetType | None,
    tags: Sequence[str] | UnsetType,
) -> ApiRequest:
    body: Json = {}
    if data is not UNSET:
        body["data"] = dict(data) if isinstance(data, Mapping) else data
    if tags is not UNSET:
        body["tags"] = tags
    for name, value in (("reward", reward), ("outcome_score", outcome_score)):
        if value is not UNSET:
            body[name] = None if value is None else _finite(name, value)
    return ApiRequest("PATCH", _path(trajectory_id), body=body)


def delete(trajectory_id: str) -> ApiRequest:
    return ApiRequest("DELETE", _path(trajectory_id))


def prune(
    older_than: timedelta | None, keep: int | None, below_score: float | None, dry_run: bool, filters: Filters
) -> ApiRequest:
    body: Json = {"dry_run": dry_run, **_filters(filters)}
    if older_than is not None:
        if not isinstance(older_than, timedelta):
            raise InvalidInputError(f"older_than must be a timedelta, such as timedelta(days=30), not {older_than!r}.")
        body["older_than_s"] = older_than.total_seconds()
    if keep is not None:
        body["keep"] = keep
    if below_score is not None:
        body["below_score"] = _finite("below_score", below_score)
    return ApiRequest("POST", f"{ROOT}prune", body=body)


def erase(ids: Sequence[str] | None, conversation_id: str | None, user_id: str | None) -> ApiRequest:
    given = {"ids": ids, "conversation_id": conversation_id, "user_id": user_id}
    return ApiRequest("POST", f"{ROOT}erase", body={name: value for name, value in given.items() if value is not None})


def rest_of(call: ApiRequest, answer: Json, total: Json) -> ApiRequest | None:
    """Add one answer of prune or erase to `total`. Returns the call for what is left, if anything is."""
    resume, more = answer.pop("resume", None), answer.pop("more", False)
    for name, value in answer.items():
        total[name] = total.get(name, 0) + value if type(value) is int else value
    if resume is not None:
        return replace(call, body=(call.body or {}) | {"resume": resume})
    return call if more else None


def reward(trajectory_id: str, value: float) -> ApiRequest:
    return ApiRequest("POST", f"{_path(trajectory_id)}/reward", body={"reward": _finite("reward", value)})


def feedback(name: str, value: float | None, comment: str | None, **ids: str | None) -> ApiRequest:
    given = {"name": name, "value": None if value is None else _finite("value", value), "comment": comment, **ids}
    return ApiRequest("POST", "/v1/feedback", body={key: each for key, each in given.items() if each is not None})


def process(trajectory_id: str) -> ApiRequest:
    return ApiRequest("POST", f"{_path(trajectory_id)}/process")


def rank(group: str | None, ids: Sequence[str] | None, agent_id: str | None) -> ApiRequest:
    given = {"group": group, "ids": ids, "agent_id": agent_id}
    return ApiRequest("POST", f"{ROOT}rank", body={name: value for name, value in given.items() if value is not None})


def search(query: str, limit: int, include_data: bool | None, filters: Filters) -> ApiRequest:
    body = {"query": query, "limit": limit, **_data(include_data), **_filters(filters)}
    return ApiRequest("POST", f"{ROOT}search", body=body)


def similar(trajectory_id: str, limit: int, include_data: bool | None, filters: Filters) -> ApiRequest:
    query = {"limit": limit, **_data(include_data), **_filters(filters)}
    return ApiRequest("GET", f"{_path(trajectory_id)}/similar", query=query)


def search_results(answer: Json) -> SearchResults:
    return SearchResults(answer["results"], answer["mode"], answer.get("notice"))


def recall(
    query: str, limit: int, max_tokens: int | None, for_user: str | None, all_users: bool, filters: Filters
) -> ApiRequest:
    # all_users goes even when false: a service that cannot keep users apart then refuses, and quotes nobody.
    options = {"max_tokens": max_tokens, "for_user": for_user, "all_users": all_users}
    given = {name: value for name, value in options.items() if value is not None}
    return ApiRequest("POST", f"{ROOT}recall", body={"query": query, "limit": limit, **given, **_filters(filters)})


def stats(by: str | None, filters: Filters) -> ApiRequest:
    return ApiRequest("GET", f"{ROOT}stats", query=_filters(filters) | ({} if by is None else {"by": by}))


def match_ids(prefix: str) -> ApiRequest:
    return ApiRequest("GET", f"{ROOT}ids", query={"prefix": prefix})


def failures(state_tools: str | None, sample: int | None, for_user: str | None, filters: Filters) -> ApiRequest:
    given = _given(state_tools=state_tools, sample=sample, for_user=for_user)
    return ApiRequest("GET", f"{ROOT}failures", query=given | _filters(filters))


def explain_failures(state_tools: str | None, sample: int | None, filters: Filters) -> ApiRequest:
    return ApiRequest("POST", f"{ROOT}failures/explain", body=failures(state_tools, sample, None, filters).query)


def wait() -> ApiRequest:
    return ApiRequest("POST", f"{ROOT}wait", body={})


def playbooks() -> ApiRequest:
    return ApiRequest("GET", _PLAYBOOKS, answer=list)


def playbook(agent_id: str, project: str | None) -> ApiRequest:
    return ApiRequest("GET", _playbook_path(agent_id), query=_given(project=project))


def playbook_text(**asked: object) -> ApiRequest:
    return ApiRequest("GET", "/v1/playbook", query=_given(**asked))


def change_playbook(agent_id: str, change: str, **asked: object) -> ApiRequest:
    return ApiRequest("POST", f"{_playbook_path(agent_id)}/{change}", body=_given(**asked), changes_playbook=True)


def _playbook_path(agent_id: object) -> str:
    if not isinstance(agent_id, str) or agent_id in ("", ".", ".."):
        raise InvalidInputError(f"{agent_id!r} is not an agent's id. Pass a run's `agent_id`.")
    return f"{_PLAYBOOKS}/{quote(agent_id, safe='', errors='replace')}"


def _given(**options: object) -> Json:
    return {name: value for name, value in options.items() if value is not None}


def import_(trajectories: Iterable[Mapping[str, Any]]) -> ApiRequest:
    if isinstance(trajectories, str | bytes | Mapping):
        raise InvalidInputError("Pass a list of records. For a file, run `otel-traj import`.")
    records = [dict(record) if isinstance(record, Mapping) else record for record in trajectories]
    for record in records:
        if isinstance(record, dict) and record.get("reward") is not None:
            record["reward"] = _finite("reward", record["reward"])
    return ApiRequest("POST", f"{ROOT}import", body={"trajectories": records})


def export(to: str, options: ExportOptions) -> ApiRequest:
    own = ExportOptions.__optional_keys__ - Filters.__optional_keys__
    filters = _filters({name: value for name, value in options.items() if name not in own})
    given = {name: value for name, value in options.items() if name in own and value is not None}
    # A query string would drop an empty list, and so select every run.
    if (ids := options.get("ids")) is not None and (isinstance(ids, str) or not ids):
        raise InvalidInputError(f"ids must be a list of one or more ids, not {ids!r}.")
    return ApiRequest("GET", f"{ROOT}export", query=jsontext.valid_json({"to": to, **given, **filters}))


def _path(trajectory_id: object) -> str:
    if not isinstance(trajectory_id, str) or trajectory_id in _NOT_IDS or "/" in trajectory_id:
        raise InvalidInputError(f"{trajectory_id!r} is not a trajectory id. Pass a record's `id`.")
    return ROOT + quote(trajectory_id, safe="", errors="replace")


def _data(include_data: bool | None) -> Json:
    return {} if include_data is None else {"include_data": include_data}


def _filters(filters: Mapping[str, Any]) -> Json:
    given: Json = {}
    for name, value in filters.items():
        if name not in Filters.__annotations__:
            raise TypeError(f"{name!r} is not a filter. Choose from: {', '.join(Filters.__annotations__)}.")
        if isinstance(value, datetime):
            given[name] = format_time(value if value.tzinfo else value.replace(tzinfo=UTC))
        elif name == "attributes" and value is not None:
            given |= {"attribute": pairs} if (pairs := _attribute_pairs(value)) else {}
        elif value is not None:
            given[name] = _finite(name, value) if name.endswith("_score") else value
    return given


def _attribute_pairs(attributes: object, prefix: str = "") -> list[str]:
    if not isinstance(attributes, Mapping):
        raise InvalidInputError(f'attributes must be a mapping such as {{"plan": "pro"}}, not {attributes!r}.')
    pairs = []
    for name, value in attributes.items():
        if "=" in str(name):
            raise InvalidInputError(f"The attribute {name!r} cannot be a filter, since its name has an equals sign.")
        if isinstance(value, Mapping):
            own = _attribute_pairs(value, f"{prefix}{name}.")
        else:
            items = value if isinstance(value, list | tuple) else [value]
            own = [f"{prefix}{name}={jsontext.as_text(item)}" for item in items if item is not None]
        # Leaving it out would select more runs than were asked for.
        if not own:
            raise InvalidInputError(f"The filter on the attribute {name!r} has no value. Give one, or leave it out.")
        pairs += own
    return pairs


def _finite(name: str, value: Any) -> float:
    # JSON would carry NaN as null, which clears a reward or drops a filter.
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InvalidInputError(f"{name} must be a finite number, not {value!r}.")
    return number
