"""How far a backfill has got, kept in a file."""

import hashlib
import os
from datetime import datetime
from pathlib import Path

import msgspec

from otel_traj.errors import SetupError
from otel_traj.letta.records import time_ns
from otel_traj.settings import state_folder

# A run is dated before it is committed, so it may appear behind one that was listed already.
_OVERLAP_NS = 60 * 10**9


def default_path(subject: str) -> Path:
    digest = hashlib.sha256(subject.encode()).hexdigest()
    return state_folder() / f"letta-backfill-{digest[:16]}.json"


class _State(msgspec.Struct):
    # The server, agent and service that the rest is about.
    subject: str
    # Every run created between these times was either acknowledged by the service, or is in `owed`.
    from_ns: int = 0
    to_ns: int = 0
    # Times of creation by run id: of the runs handled close to `to_ns`, and of the unfinished or failed ones.
    recent: dict[str, int] = {}
    owed: dict[str, int] = {}


class Progress:
    def __init__(self, path: Path, subject: str, since: datetime | None, *, restart: bool = False) -> None:
        self._path = path
        self._since_ns = time_ns(since.isoformat()) or 0 if since else 0
        state = None if restart else self._load()
        if state is None or state.subject != subject:
            state = _State(subject, self._since_ns)
        elif not state.from_ns <= self._since_ns <= state.to_ns:
            state = _State(subject, self._since_ns, owed=state.owed)
        self._state = state
        # Now, so that a file that cannot be written is known before any work is done.
        self.save()

    @property
    def oldest_wanted_ns(self) -> int:
        return max(self._since_ns, self._state.to_ns - _OVERLAP_NS)

    @property
    def owed(self) -> dict[str, int]:
        return {run_id: at_ns for run_id, at_ns in self._state.owed.items() if at_ns >= self._since_ns}

    def has_passed(self, run_id: str) -> bool:
        return run_id in self._state.recent or run_id in self._state.owed

    def note(self, run_id: str, created_ns: int, *, owed: bool) -> None:
        """Runs must be noted oldest first."""
        state = self._state
        state.to_ns = max(state.to_ns, created_ns)
        state.recent[run_id] = created_ns
        if owed:
            state.owed[run_id] = created_ns
        else:
            state.owed.pop(run_id, None)

    def save(self) -> None:
        state = self._state
        state.recent = {run_id: at_ns for run_id, at_ns in state.recent.items() if at_ns >= state.to_ns - _OVERLAP_NS}
        draft = self._path.with_name(f"{self._path.name}.{os.getpid()}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(state))
            draft.replace(self._path)
        except OSError as error:
            raise SetupError(f"Cannot write {self._path}: {error.strerror}. Name another file with --state.") from error

    def _load(self) -> _State | None:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_State)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            fix = "Name another file with --state, or overwrite it with --restart."
            raise SetupError(f"{self._path} is no record of a backfill that can be read. {fix}") from error
