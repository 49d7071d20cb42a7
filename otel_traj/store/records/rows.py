"""A trajectory's record and its compressed document, as its row holds them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import Judging, Processing, Trajectory, format_time
from otel_traj.store import histories, media
from otel_traj.store.histories import History, zstd
from otel_traj.store.media import File
from otel_traj.store.records import context

# A run's whole document, as one column over `otel_traj.trajectories t`. `read_document` takes its value.
DOCUMENT = "ROW(t.packed_data, otel_traj.history_messages(t.histories))"
StoredDocument = tuple[bytes, list[bytes] | None]
# What becomes of the placeholders in a document's text.
Files = Callable[[bytes], bytes]


class Packed(NamedTuple):
    """A document, ready to be written. Its histories and files must be saved first, in the same transaction."""

    data: bytes
    histories: list[History | File]

    @classmethod
    def of(cls, organization_id: str, data_json: bytes) -> "Packed":
        data_json, files = media.cut(organization_id, data_json)
        rest, shared = context.cut(organization_id, data_json)
        return cls(pack(rest), [*shared, *files])

    def columns(self) -> dict[str, Any]:
        return {"packed_data": self.data, "histories": [history.key for history in self.histories] or None}


def save_histories(connection: Connection, documents: Iterable[Packed]) -> None:
    histories.save(connection, [history for document in documents for history in document.histories])


def pack(data_json: bytes) -> bytes:
    """The value of the column `packed_data`."""
    return zstd.compress(data_json)


def unpack(packed_data: bytes) -> bytes:
    """A document's text without the history that it shares. Good for a search, but not always valid JSON."""
    return zstd.decompress(packed_data)


def document_text(stored: StoredDocument) -> bytes:
    """With placeholders for its large files."""
    packed_data, messages = stored
    return context.restored(unpack(packed_data), map(zstd.decompress, messages or ()))


def read_document(stored: StoredDocument, files: Files = media.without_files) -> dict[str, Any]:
    data: dict[str, Any] = jsontext.loads(files(document_text(stored)))
    return data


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


def record_columns(*, include_data: bool = True, include_context: bool = True) -> str:
    """The select list over `otel_traj.trajectories t` that `read_record` takes. More columns may follow it."""
    return f"{_RECORD}, {'NULL' if not include_data else DOCUMENT if include_context else 'ROW(t.packed_data)'}"


def read_record(row: Sequence[Any], files: Files = media.without_files) -> Trajectory:
    data, omitted = (UNSET, 0) if row[16] is None else _data(row[16], files)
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
        omitted_messages=omitted or UNSET,
        data=data,
    )


def _data(stored: StoredDocument | tuple[bytes], files: Files) -> tuple[dict[str, Any], int]:
    """The document, and how many of its messages were left out."""
    if len(stored) == 2:
        return read_document(stored, files), 0
    text, omitted = context.without_histories(unpack(stored[0]))
    return jsontext.loads(files(text)), omitted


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
