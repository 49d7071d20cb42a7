"""A run's rows in the tables model_calls and tool_calls, which statistics and filters read in place of its document.

Parquet exports use these rows too, so the module needs no database driver.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, Self

from otel_traj import jsontext
from otel_traj.document import Data, Turn
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.providers.usage import cost_of, usage_of
from otel_traj.store.records.columns import label

if TYPE_CHECKING:
    from psycopg import Connection

_MAX_PATTERN_LENGTH = 200
_WORD = re.compile(r"\w(?:[\w.+@-]*\w)?")
_VARIES = re.compile(r"[\d@]|^[a-fA-F]{8,}$")

_CLEAR = """
WITH runs AS (
    SELECT key, id FROM otel_traj.trajectories WHERE organization_id = %s AND id = ANY(%s)
), models AS (
    DELETE FROM otel_traj.model_calls WHERE trajectory_key = ANY(ARRAY(SELECT key FROM runs))
), tools AS (
    DELETE FROM otel_traj.tool_calls WHERE trajectory_key = ANY(ARRAY(SELECT key FROM runs))
)
SELECT key, id FROM runs
"""


class ModelCallRow(NamedTuple):
    turn: int
    model: str | None
    request_model: str | None
    input_tokens: int | None
    output_tokens: int | None
    duration_ns: int | None
    cost_usd: float | None
    failed: bool
    error: str | None


class ToolCallRow(NamedTuple):
    position: int
    turn: int
    tool: str
    duration_ns: int | None
    failed: bool
    error: str | None
    error_pattern: str | None


class RunCalls(NamedTuple):
    models: list[ModelCallRow]
    tools: list[ToolCallRow]
    # The cost of the whole run.
    cost_usd: float | None

    @classmethod
    def of(
        cls, data: Data | None, stored_costs: Sequence[float | None] = (), *, transcript: Transcript | None = None
    ) -> Self:
        """The calls in a run's data, of which free-form data has none.

        Calls are priced now, unless there is a stored cost for each turn.

        A fork's replayed turns, and the tool calls after them, are its origin's: they have no row and no cost.
        """
        if data is None:
            return cls([], [], None)
        costs = stored_costs if len(stored_costs) == len(data.turns) else [_cost(turn) for turn in data.turns]
        # A call that failed without usage was not billed. Any other unknown would make the sum too low.
        billed = [
            cost
            for turn, cost in zip(data.turns, costs, strict=True)
            if not turn.replayed and (not turn.error or turn.input_tokens or turn.output_tokens)
        ]
        known = [cost for cost in billed if cost is not None]
        total = math.fsum(known) if known and len(known) == len(billed) else None
        models = [row for row in _model_rows(data.turns, costs) if not data.turns[row.turn].replayed]
        tools = [row for row in _tool_rows(transcript or Transcript(data)) if not data.turns[row.turn].replayed]
        return cls(models, tools, total)


def replace_calls(connection: "Connection", organization_id: str, by_id: Mapping[str, RunCalls]) -> None:
    """Replaces these runs' calls. Call it in the transaction that wrote their documents, which holds their locks."""
    runs = connection.execute(_CLEAR, (organization_id, list(by_id)))
    copy_calls(connection, [(key, organization_id, by_id[trajectory_id]) for key, trajectory_id in runs])


def copy_calls(connection: "Connection", runs: Sequence[tuple[int, str, RunCalls]]) -> None:
    """Add the calls of runs that have none yet. Each run is its key, its organisation and its calls."""
    models = [(key, organization_id, *row) for key, organization_id, calls in runs for row in calls.models]
    tools = [(key, *row) for key, _, calls in runs for row in calls.tools]
    for table, columns, rows in (
        ("model_calls", ("organization_id", *ModelCallRow._fields), models),
        ("tool_calls", ToolCallRow._fields, tools),
    ):
        if rows:
            statement = f"COPY otel_traj.{table} (trajectory_key, {', '.join(columns)}) FROM STDIN"
            with connection.cursor() as cursor, cursor.copy(statement) as copy:
                for row in rows:
                    copy.write_row(row)


def error_pattern(error: str) -> str:
    """An error with `#` for each id, number and e-mail address."""
    return _WORD.sub(lambda word: "#" if _VARIES.search(word[0]) else word[0], error)[:_MAX_PATTERN_LENGTH]


def _model_rows(turns: list[Turn], costs: Sequence[float | None]) -> Iterator[ModelCallRow]:
    # A failed call knows only the name that was asked for. It counts for the model that otherwise answered to it.
    answered = {turn.request_model: turn.model for turn in turns if turn.request_model and not turn.error}
    for index, (turn, cost) in enumerate(zip(turns, costs, strict=True)):
        model = answered.get(turn.model or "", turn.model) if turn.error else turn.model
        yield ModelCallRow(
            turn=index,
            model=label(model or "") or None,
            request_model=label(turn.request_model or turn.model or "") or None,
            input_tokens=_below(2**31, turn.input_tokens),
            output_tokens=_below(2**31, turn.output_tokens),
            duration_ns=_below(2**63, turn.duration_ns),
            cost_usd=cost,
            failed=turn.error is not None,
            error=label(turn.error.text) if turn.error else None,
        )


def numbered_uses(transcript: Transcript) -> Iterator[tuple[int, ToolUse]]:
    """Each tool call with its `position`, one thread after another."""
    threads = defaultdict[str, list[ToolUse]](list)
    for use in transcript.uses:
        threads[use.thread].append(use)
    positions = count()
    for uses in threads.values():
        yield from ((next(positions), use) for use in uses)
        next(positions)  # The gap keeps a sequence of tools from crossing threads.


def _tool_rows(transcript: Transcript) -> Iterator[ToolCallRow]:
    for position, use in numbered_uses(transcript):
        error = use.error and jsontext.plain_text(use.error)
        yield ToolCallRow(
            position=position,
            turn=use.turn_index,
            tool=label(use.name),
            duration_ns=_below(2**63, use.duration_ns),
            failed=use.failed,
            error=error,
            error_pattern=error and error_pattern(error),
        )


def _cost(turn: Turn) -> float | None:
    try:
        at = datetime.fromisoformat(turn.start_time).astimezone(UTC) if turn.start_time else None
    except (ValueError, OverflowError):
        at = None
    return cost_of(usage_of(turn), turn.model, turn.provider, at)


def _below(limit: int, number: int | None) -> int | None:
    return number if number is not None and 0 <= number < limit else None
