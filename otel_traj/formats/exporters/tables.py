"""Runs as five Parquet tables. docs/tables.md explains the columns, which the SQL views share.

Only a Parquet export imports this module, since pyarrow is large and optional.
"""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import asdict, replace

from otel_traj import jsontext
from otel_traj.document import Media, Message, Metadata, Other, Reasoning, Trajectory, read_data
from otel_traj.document.failures import run_failed
from otel_traj.document.record import parse_time
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.formats.exporters.exporting import Report
from otel_traj.store.records.calls import RunCalls, numbered_uses
from otel_traj.store.records.columns import data_columns

Row = dict[str, Any]

# Roughly how much memory a table's rows take before they are written as one row group.
_ROW_GROUP_BYTES = 16 * 2**20
_CELL_BYTES = 50

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
# Spark and most warehouses refuse nanoseconds.
_TIME = pa.timestamp("us", "UTC")
_TEXTS = pa.list_(_TEXT)


def _schema(*groups: tuple[str, Any]) -> Any:
    """Each group is column names and their type."""
    return pa.schema([(name, kind) for names, kind in groups for name in names.split()])


_OF_RUN = ("trajectory_id organization_id agent_id", _TEXT)

# Users' queries depend on these names and types: add columns at the end, and change none.
SCHEMAS = {
    "runs": _schema(
        _OF_RUN,
        ("run_id conversation_id user_id group_id", _TEXT),
        ("created_at updated_at", _TIME),
        ("duration_ns", _COUNT),
        ("task answer summary status outcome stop_reason error", _TEXT),
        ("failed", _FLAG),
        ("reward outcome_score judge_score rank_score", _NUMBER),
        ("score_source system_prompt_hash", _TEXT),
        ("step_count input_tokens output_tokens context_messages", _COUNT),
        ("cost_usd", _NUMBER),
        ("tags models tools lessons trace_ids gaps", _TEXTS),
        ("attributes", pa.map_(_TEXT, _TEXT)),
        ("metrics", pa.map_(_TEXT, _NUMBER)),
        ("data fork_of", _TEXT),
    ),
    "turns": _schema(
        _OF_RUN,
        ("run_created_at", _TIME),
        ("turn", _COUNT),
        ("thread agent", _TEXT),
        ("parent_position", _COUNT),
        ("model request_model provider response_id", _TEXT),
        ("start_time", _TIME),
        ("duration_ns input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens", _COUNT),
        ("attempts", _COUNT),
        ("cost_usd", _NUMBER),
        ("failed", _FLAG),
        ("error stop_reason fidelity settings", _TEXT),
    ),
    "messages": _schema(
        _OF_RUN,
        ("run_created_at", _TIME),
        ("turn position", _COUNT),
        ("thread role text reasoning other_parts", _TEXT),
        ("is_tool_output", _FLAG),
        ("call_position", _COUNT),
        ("timestamp", _TIME),
        ("context", _FLAG),
    ),
    "tool_calls": _schema(
        _OF_RUN,
        ("run_created_at", _TIME),
        ("turn position", _COUNT),
        ("thread tool call_id arguments result", _TEXT),
        ("start_time", _TIME),
        ("duration_ns", _COUNT),
        ("failed", _FLAG),
        ("error error_pattern", _TEXT),
    ),
    "feedback": _schema(
        _OF_RUN,
        ("run_created_at created_at", _TIME),
        ("name", _TEXT),
        ("value", _NUMBER),
        ("comment response_id conversation_id", _TEXT),
        ("is_latest", _FLAG),
    ),
}


_HISTORY = """
CREATE TABLE messages (digest BLOB PRIMARY KEY, most_in_a_thread INTEGER, produced INTEGER) WITHOUT ROWID;
CREATE TABLE produced (prefix BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE context (
    digest BLOB, occurrence INTEGER, run_created_at TEXT, prefix BLOB, row BLOB, PRIMARY KEY (digest, occurrence)
);
"""
_COUNT_MESSAGE = """
INSERT INTO messages VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE
SET most_in_a_thread = max(most_in_a_thread, excluded.most_in_a_thread), produced = produced + excluded.produced
"""
_HOLD_CONTEXT = """
INSERT INTO context VALUES (?, ?, ?, ?, ?) ON CONFLICT (digest, occurrence) DO UPDATE
SET run_created_at = excluded.run_created_at, prefix = excluded.prefix, row = excluded.row
WHERE excluded.run_created_at < run_created_at
"""
# Counts find the copies in a trimmed history. Prefixes find those of an opening run that is in no conversation.
_UNPRODUCED = """
SELECT row FROM (
    SELECT digest, row, rowid AS arrival, row_number() OVER (PARTITION BY digest ORDER BY occurrence) AS place
    FROM context WHERE prefix NOT IN (SELECT prefix FROM produced)
) JOIN messages USING (digest) WHERE place <= most_in_a_thread - produced ORDER BY arrival
"""


def write(trajectories: Iterable[Trajectory], files: Mapping[str, IO[bytes]], report: Report) -> None:
    """`files` has one for each of SCHEMAS. Each table's rows are counted in the report's notes."""
    with ExitStack() as stack:
        tables = {name: stack.enter_context(closing(_Table(files[name], schema))) for name, schema in SCHEMAS.items()}
        history = stack.enter_context(closing(_History()))
        for trajectory in trajectories:
            common = {
                "trajectory_id": trajectory.id,
                "organization_id": trajectory.organization_id,
                "agent_id": trajectory.agent_id,
                "run_created_at": trajectory.created_at,
            }
            for name, row in _rows(trajectory):
                whole = row | common
                if name != "messages" or history.is_new(whole):
                    tables[name].add(whole)
        for row in history.unproduced():
            tables["messages"].add(row)
        for name, table in tables.items():
            table.flush()
            report.note(f"rows in {name}.parquet", table.count)


class _Table:
    def __init__(self, file: IO[bytes], schema: Any) -> None:
        self.count = 0
        self._schema = schema
        self._writer = pq.ParquetWriter(file, schema, compression="zstd")
        self._readers = [(column.name, _READERS.get(column.type, _same)) for column in schema]
        self._rows: list[list[Any]] = []
        self._size_bytes = 0

    def add(self, row: Row) -> None:
        """A column that the row lacks is null, and a key that is no column is ignored."""
        cells = [None if (value := row.get(name)) is None else read(value) for name, read in self._readers]
        self._rows.append(cells)
        self.count += 1
        self._size_bytes += sum(map(_size_bytes, cells))
        if self._size_bytes >= _ROW_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            self._writer.write_batch(pa.record_batch(list(zip(*self._rows, strict=True)), schema=self._schema))
        self._rows, self._size_bytes = [], 0

    def close(self) -> None:
        self._writer.close()


class _History:
    """Holds context back on disk until the end, since the run that produced it may be exported later."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_HISTORY)

    def is_new(self, row: Row) -> bool:
        digest, occurrence, prefix = row.pop("identity")
        self._database.execute(_COUNT_MESSAGE, (digest, occurrence, not row["context"]))
        if row["context"]:
            held = digest, occurrence, row["run_created_at"], prefix, jsontext.dumps(row)
            self._database.execute(_HOLD_CONTEXT, held)
        else:
            self._database.execute("INSERT OR IGNORE INTO produced VALUES (?)", (prefix,))
        return not row["context"]

    def unproduced(self) -> Iterator[Row]:
        """Each under the oldest run that was shown it."""
        return (jsontext.loads(row) for (row,) in self._database.execute(_UNPRODUCED))

    def close(self) -> None:
        self._database.close()


class _Identities:
    """Names a run's messages in order, so that they can be found in other runs' histories."""

    def __init__(self, organization_id: str, metadata: Metadata) -> None:
        self._user = jsontext.dumps([organization_id, metadata.user_id])
        self._conversation = self._user + jsontext.dumps(metadata.conversation_id)
        self._occurrences = Counter[tuple[str, bytes]]()
        self._prefixes: dict[str, bytes] = {}

    def next(self, thread: str, message: Message) -> tuple[bytes, int, bytes]:
        """Its hash within its conversation, how often its thread has had it, and a hash of the chat up to it."""
        digest = _digest(self._conversation, message)
        self._occurrences[thread, digest] += 1
        prefix = _digest(self._prefixes.get(thread, self._user), message)
        # A history may leave the other messages out.
        if message.role in ("user", "assistant") and not message.tool_calls:
            self._prefixes[thread] = prefix
        return digest, self._occurrences[thread, digest], prefix


def _digest(scope: bytes, message: Message) -> bytes:
    """Equal for a message and its copies, which may lack thinking and spaces."""
    said = "".join(message.text.split()) or [
        *(call.id or call.function.name for call in message.tool_calls),
        *(part.sha256 or part.uri for part in message.content if isinstance(part, Media)),
    ]
    return hashlib.sha256(scope + jsontext.dumps([message.role, said])).digest()[:16]


def _rows(trajectory: Trajectory) -> Iterator[tuple[str, Row]]:
    raw = trajectory.data or {}
    data = read_data(raw)
    transcript = Transcript(data) if data else None
    calls = RunCalls.of(data, transcript=transcript)
    stored = data_columns(raw, data)
    latest = {each.name: each for each in trajectory.feedback if each.value is not None}
    run = asdict(trajectory) | stored
    run |= {
        "run_id": stored["given_run_id"],
        "attributes": {name: jsontext.as_text(value) for name, value in (stored["attributes"] or {}).items()},
        "metrics": (stored["metrics"] or {}) | {name: each.value for name, each in latest.items()},
        "summary": trajectory.searchable_summary,
        "failed": run_failed(trajectory.outcome_score, stored["status"]),
        "cost_usd": calls.cost_usd,
        # Posted data may hold more than its turns.
        "data": None if data and "schema_version" in raw else jsontext.as_text(raw),
    }
    yield "runs", run | (_run_details(transcript) if transcript else {})
    if transcript:
        yield from _transcript_rows(trajectory.organization_id, transcript, calls)
    for each in trajectory.feedback:
        yield "feedback", asdict(each) | {"is_latest": latest.get(each.name) is each}


def _run_details(transcript: Transcript) -> Row:
    data, answer, failure = transcript.data, transcript.answer, transcript.failure
    metadata = data.metadata
    return {
        "answer": answer.text if answer else None,
        "stop_reason": metadata.stop_reason,
        "error": failure.text if failure else None,
        "context_messages": sum(message.context for turn in data.turns for message in turn.messages),
        "trace_ids": metadata.trace_ids,
        "gaps": metadata.gaps,
    }


def _transcript_rows(organization_id: str, transcript: Transcript, calls: RunCalls) -> Iterator[tuple[str, Row]]:
    """The calls begin as the store's own rows, so that a file and a view agree."""
    uses = dict(numbered_uses(transcript))
    positions: dict[ToolUse | None, int] = {use: position for position, use in uses.items()}
    for stored in calls.tools:
        use = uses[stored.position]
        details = {
            "thread": use.thread,
            "call_id": (use.call and use.call.id) or (use.run and use.run.tool_call_id),
            "arguments": use.arguments,
            "result": use.result.text if use.result else None,
            "start_time": use.run.start_time if use.run and not use.run.inferred else None,
        }
        yield "tool_calls", stored._asdict() | details
    number, identities = 0, _Identities(organization_id, transcript.data.metadata)
    model_calls = {row.turn: row for row in calls.models}
    for read in transcript.turns:
        turn = read.turn
        more = {"parent_position": positions.get(read.parent), "settings": jsontext.as_text(turn.settings)}
        if model_call := model_calls.get(read.index):
            yield "turns", asdict(turn) | model_call._asdict() | more
        for item in read.messages:
            message = item.message
            reasoning = [part.text for part in message.content if isinstance(part, Reasoning) and part.text]
            others = [
                replace(part, data=None) if isinstance(part, Media) else part
                for part in message.content
                if isinstance(part, Media | Other)
            ]
            row = {
                "turn": read.index,
                "position": number,
                "thread": turn.thread,
                "role": message.role,
                "text": message.text,
                "reasoning": "\n\n".join(reasoning) or None,
                "other_parts": jsontext.as_text(others) if others else None,
                "is_tool_output": message.role == "tool" or item.is_feedback,
                "call_position": positions.get(item.answers),
                "timestamp": message.timestamp,
                "context": message.context or turn.replayed is True,
                "identity": identities.next(turn.thread, message),
            }
            yield "messages", row
            number += 1


def _same(value: object) -> object:
    return value


def _size_bytes(cell: object) -> int:
    if isinstance(cell, str):
        return _CELL_BYTES + len(cell)
    if isinstance(cell, dict):
        cell = [*cell, *cell.values()]
    return _CELL_BYTES + (sum(map(_size_bytes, cell)) if isinstance(cell, list) else 0)


# By a column's type. Imported and posted runs may hold values that the type cannot, and one must not end the export.
_READERS: dict[Any, Any] = {
    _TEXT: jsontext.valid_text,
    _COUNT: lambda count: count if 0 <= count < 2**63 else None,
    _TIME: parse_time,
    _TEXTS: jsontext.valid_json,
}
