"""What a service has acknowledged, kept on disk so that a restart sends nothing twice."""

import sqlite3
from pathlib import Path

from otel_traj.errors import SetupError
from otel_traj.letta.progress import state_folder

_TABLE = "CREATE TABLE IF NOT EXISTS sent (url TEXT, name TEXT, version TEXT, PRIMARY KEY (url, name)) WITHOUT ROWID"


def default_state() -> Path:
    return state_folder() / "letta-watch.sqlite"


class Ledger:
    """The version of each turn, and of each whole file, that went to one service. It holds no content."""

    def __init__(self, path: Path, url: str) -> None:
        self._path, self._url = path, url
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error
        try:
            self._run(_TABLE)
        except SetupError:
            self.close()
            raise

    def has(self, name: str, version: str) -> bool:
        return self._run("SELECT version FROM sent WHERE url = ? AND name = ?", self._url, name) == [(version,)]

    def note(self, name: str, version: str) -> None:
        self._run("INSERT OR REPLACE INTO sent VALUES (?, ?, ?)", self._url, name, version)

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *parameters: str) -> list[tuple[str]]:
        try:
            return self._database.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> SetupError:
        return SetupError(f"Cannot keep state in {self._path} ({error}). Delete it, or pass another file as --state.")
