"""A trajectory's record and its compressed document, as its row holds them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from msgspec import UNSET
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import Feedback, Judging, Processing, Trajectory, format_time
from otel_traj.document.record import OMITTED, with_feedback
from otel_traj.providers.values import items, objects
from otel_traj.store import histories, media
from otel_traj.store.histories import History, zstd
from otel_traj.store.media import File
from otel_traj.store.records import context

# A run counts towards a sample's size once for each so many compressed bytes, since large runs take longer to read.
BYTES_A_RUN = 2**15
# A run's whole document, as one column over `otel_traj.trajectories t`. `read_document` takes its value.
DOCUMENT = "ROW(t.packed_data, otel_traj.history_messages(t.histories))"
StoredDocument = tuple[bytes, list[bytes] | None]
# What becomes of the placeholders in a document's text.
Files = Callable[[bytes], bytes]

_TOKEN_IDS = "prompt_token_ids"
_MOST_LISTED_TOKEN_IDS = 1000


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
    """A document's JSON, with placeholders for its large files."""
    packed_data, messages = stored
    return context.restored(unpack(packed_data), map(zstd.decompress, messages or ()))


def read_document(stored: StoredDocument, files: Files = media.without_files) -> dict[str, Any]:
    data: dict[str, Any] = jsontext.loads(files(document_text(stored)))
    return data


SCORE_SOURCE = """
    CASE WHEN t.direct_score IS NOT NULL THEN 'direct' WHEN t.reward_score IS NOT NULL THEN 'reward'
         WHEN t.judge_score IS NOT NULL THEN 'judge' END
"""

# The columns over `otel_traj.feedback f` that `read_feedback` takes.
FEEDBACK = "f.name, f.value, f.comment, f.response_id, f.conversation_id, f.created_at"

_RECORD = f"""
    t.id, t.agent_id, t.organization_id, t.task, t.searchable_summary, t.lessons, t.tags, t.reward, t.outcome_score,
    {SCORE_SOURCE}, t.score_reasoning, t.judge_score, t.rank_score,
    ROW(t.processing_state, t.processing_error, t.judge_state, t.judge_reason, t.judge_model,
        t.judge_input_tokens, t.judge_output_tokens, t.judge_cost_usd),
    t.created_at, t.updated_at, ARRAY(
        SELECT ROW({FEEDBACK}) FROM otel_traj.feedback f
        WHERE (f.organization_id, f.trajectory_id) = (t.organization_id, t.id)), t.user_id, t.conversation_id
"""


def record_columns(*, include_data: bool | None = True) -> str:
    """The select list over `otel_traj.trajectories t` that `read_record` takes. More columns may follow it.

    With None, the record's data lacks what can be far larger than the run's own messages.
    """
    return f"{_RECORD}, {'ROW(t.packed_data)' if include_data is None else DOCUMENT if include_data else 'NULL'}"


def read_listed(connect: Callable[[], AbstractContextManager[Connection]], row: Sequence[Any]) -> Trajectory:
    """Reads a listed row, with its files if it has the whole document. It connects only if there are files."""

    def with_files(text: bytes) -> bytes:
        if not media.count_files(text):
            return text
        with connect() as connection:
            return media.restored(connection, row[2], text)

    return read_record(row, with_files)


def read_record(row: Sequence[Any], files: Files) -> Trajectory:
    stored = row[19]
    data = UNSET if stored is None else read_document(stored, files) if len(stored) == 2 else _abridged(stored[0])
    # Linking may have found these after the document was stored.
    if isinstance(data, dict) and isinstance(metadata := data.get("metadata"), dict):
        owners = {"user_id": row[17], "conversation_id": row[18]}
        metadata |= {name: value for name, value in owners.items() if value and not metadata.get(name)}
    record = Trajectory(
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
        data=data,
    )
    return with_feedback(record, map(read_feedback, row[16])) if row[16] else record


def read_feedback(row: Sequence[Any]) -> Feedback:
    name, value, comment, response_id, conversation_id, created_at = row
    about = {"response_id": response_id, "conversation_id": conversation_id}
    return Feedback(name=name, value=value, comment=comment, **about, created_at=format_time(created_at))


def _abridged(packed_data: bytes) -> dict[str, Any]:
    """The document without long history, files and prompt token ids, and with a count of each."""
    text, messages = context.without_histories(unpack(packed_data))
    data: dict[str, Any] = jsontext.loads(media.without_files(text))
    turns = [turn for turn in objects(data.get("turns")) if len(items(turn.get(_TOKEN_IDS))) > _MOST_LISTED_TOKEN_IDS]
    token_ids = sum(len(turn.pop(_TOKEN_IDS)) for turn in turns)
    counts = {"messages": messages, "files": media.count_files(text), _TOKEN_IDS: token_ids}
    if omitted := {name: count for name, count in counts.items() if count}:
        data[OMITTED] = omitted
    return data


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
