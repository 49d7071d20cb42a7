"""Turns the hashes in a run's calls back into text, by reading the document of one run that has them."""

from typing import Any

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import read_data
from otel_traj.store.records.calls import ToolUse, error_key, name_key, tool_uses
from otel_traj.store.records.columns import label
from otel_traj.store.records.rows import STORED_DATA, json_of


class Names:
    """Use it in the transaction that made the scan, so that it sees the same documents."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._names: dict[int, str] = {}

    def name(self, key: int, run_key: int) -> str:
        if key not in self._names:
            self._read(run_key)
        return self._names.get(key, "")

    def error(self, key: int, run_key: int) -> ToolUse | None:
        return next((use for use in self._read(run_key) if error_key(use) == key), None)

    def trajectory_id(self, run_key: int) -> str:
        return str(self._select("id", run_key))

    def _read(self, run_key: int) -> list[ToolUse]:
        if not (data := read_data(jsontext.loads(json_of(self._select(STORED_DATA, run_key))))):
            return []
        uses = tool_uses(data)
        names = {use.name for use in uses} | {label(turn.model) for turn in data.turns if turn.model}
        self._names |= {name_key(name): name for name in names}
        return uses

    def _select(self, column: str, run_key: int) -> Any:
        [(value,)] = self._connection.execute(
            f"SELECT {column} FROM otel_traj.trajectories t WHERE key = %s", [run_key]
        )
        return value
