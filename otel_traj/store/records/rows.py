"""A trajectory's record and its compressed document, as its row holds them."""

import threading
from collections.abc import Sequence
from typing import Any

import zstandard
from msgspec import UNSET

from otel_traj import jsontext
from otel_traj.document import Judging, Processing, Trajectory, format_time


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def pack(data_json: bytes) -> bytes:
    """The value of the column `packed_data`."""
    return _codecs.compress(data_json)


def unpack(packed_data: bytes) -> bytes:
    return _codecs.decompress(packed_data)


SCORE_SOURCE = """
    CASE WHEN t.direct_score IS NOT NULL THEN 'direct' WHEN t.reward_score IS NOT NULL THEN 'reward'
         WHEN t.judge_score IS NOT NULL THEN 'judge' END
"""

_RECORD = f"""
    t.id, t.agent_id, t.organization_id, t.task, t.searchable_summary, t.lessons, t.tags, t.reward, t.outcome_score,
    {SCORE_SOURCE}, t.score_reasoning, t.judge_score, t.rank_score,
    ROW(t.processing_state, t.processing_error, t.judge_state, t.judge_reason, t.judge_model,
        t.judge_input_tokens, t.judge_output_tokens, t.judge_cost_usd),
    t.created_at, t.updated_at
"""


def record_columns(*, include_data: bool = True) -> str:
    """The select list over `otel_traj.trajectories t` that `read_record` takes. More columns may follow it."""
    return _RECORD + (", t.packed_data" if include_data else ", NULL")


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
        data=UNSET if row[16] is None else jsontext.loads(unpack(row[16])),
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
