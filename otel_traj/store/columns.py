"""Between a trajectory and its row."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import UNSET

from otel_traj import jsontext
from otel_traj.document import Judging, Processing, Trajectory, format_time
from otel_traj.store.documents import STORED_DATA, json_of

# At four bytes a character, this still fits in an index entry.
MAX_LABEL_LENGTH = 512

SCORE_SOURCE = """
    CASE WHEN t.direct_score IS NOT NULL THEN 'direct' WHEN t.reward_score IS NOT NULL THEN 'reward'
         WHEN t.judge_score IS NOT NULL THEN 'judge' END
"""

_RECORD = f"""
    t.id, t.agent_id, t.organization_id, t.task, t.searchable_summary, t.lessons, t.tags, t.reward, t.outcome_score,
    {SCORE_SOURCE}, t.score_reasoning, t.judge_score, t.rank_score,
    json_build_array(t.processing_state, t.processing_error, t.judge_state, t.judge_reason, t.judge_model,
        t.judge_input_tokens, t.judge_output_tokens, t.judge_cost_usd),
    t.created_at, t.updated_at
"""

# The columns that are copied from data, with their types.
DATA_COLUMNS = {
    "status": "text",
    "outcome": "text",
    "tools": "text[]",
    "models": "text[]",
    "group_id": "text",
    "conversation_id": "text",
    "user_id": "text",
    "duration_ns": "bigint",
    "step_count": "bigint",
    "input_tokens": "bigint",
    "output_tokens": "bigint",
}


def record_columns(*, include_data: bool = True) -> str:
    """The select list over `otel_traj.trajectories t` that `read_record` takes. More columns may follow it."""
    return _RECORD + (f", {STORED_DATA}" if include_data else ", NULL")


def read_record(row: Sequence[Any]) -> Trajectory:
    return Trajectory(
        id=row[0],
        agent_id=row[1],
        organization_id=row[2],
        task=row[3],
        searchable_summary=row[4],
        lessons=row[5],
        tags=row[6],
        reward=row[7],
        outcome_score=row[8],
        score_source=row[9],
        score_reasoning=row[10],
        judge_score=row[11],
        rank_score=row[12],
        processing=_processing(*row[13]),
        created_at=format_time(row[14]),
        updated_at=format_time(row[15]),
        data=UNSET if row[16] is None else jsontext.loads(json_of(row[16])),
    )


def _processing(state: Any, error: str | None, *of_judge: Any) -> Processing:
    """The judge and the other steps keep their states apart. A record shows the worse of the two."""
    if of_judge[0] is None:
        return Processing(state, error)
    judging = Judging(*of_judge)
    if judging.state == "failed":
        return Processing("failed", judging.reason, judging)
    if judging.state == "pending" and state != "failed":
        return Processing("pending", judging.reason or error, judging)
    return Processing(state, error, judging)


def label(text: str) -> str:
    """`text` as a filter column holds it. The whole value stays in `data`."""
    return jsontext.plain_text(text[:MAX_LABEL_LENGTH])


def labels(texts: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(label(text) for text in texts if isinstance(text, str)))


def data_columns(data: dict[str, Any]) -> dict[str, Any]:
    """Values for DATA_COLUMNS. Posted data may have any shape, so whatever does not fit is left out."""
    metadata = _of_type(dict, data.get("metadata")) or {}
    outcome = _of_type(dict, data.get("outcome")) or {}
    return {
        "status": _label_or_none(metadata.get("status")),
        "outcome": _label_or_none(outcome.get("type")),
        "tools": labels(_of_type(list, metadata.get("tools_used")) or []),
        "models": labels(_of_type(list, metadata.get("models")) or []),
        "group_id": _label_or_none(metadata.get("group")),
        "conversation_id": _label_or_none(metadata.get("conversation_id")),
        "user_id": _label_or_none(metadata.get("user_id")),
        "duration_ns": _count(metadata.get("duration_ns")),
        "step_count": _count(metadata.get("step_count")),
        "input_tokens": _count(metadata.get("input_tokens")),
        "output_tokens": _count(metadata.get("output_tokens")),
    }


def task_in(data: dict[str, Any]) -> str | None:
    """The request in posted data: its `task`, else the first user message in its `turns` or `messages`."""
    if isinstance(data.get("task"), str):
        return jsontext.plain_text(data["task"])
    for turn in [*_objects(data.get("turns")), data]:
        for message in _objects(turn.get("messages")):
            if message.get("role") == "user" and not message.get("context"):
                content = message.get("content")
                texts = [content] if isinstance(content, str) else [part.get("text") for part in _objects(content)]
                if text := "".join(text for text in texts if isinstance(text, str)):
                    return jsontext.plain_text(text)
    return None


def _of_type(kind: type, value: object) -> Any:
    return value if isinstance(value, kind) else None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in _of_type(list, value) or [] if isinstance(item, dict)]


def _label_or_none(value: object) -> str | None:
    return label(value) if isinstance(value, str) else None


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None
