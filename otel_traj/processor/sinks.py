"""Where the span processor's output goes."""

import os
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from otel_traj import jsontext
from otel_traj.errors import SetupError
from otel_traj.observation import Observation


@runtime_checkable
class Sink(Protocol):
    """Takes each finished trajectory, and takes it again under the same id if later spans revise it."""

    def write(self, trajectory: dict[str, Any]) -> None: ...


@runtime_checkable
class StagingSink(Protocol):
    """A sink that keeps the assembly state itself."""

    def stage(self, observations: list[Observation]) -> None: ...

    def flush(self, timeout_s: float) -> bool: ...

    def close(self) -> None: ...


class JsonlSink:
    """Appends one trajectory a line to a file, which processes may share. Of lines with one id, the last holds."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._append(b"")
        except OSError as error:
            raise SetupError(
                f"Cannot write trajectories to {self.path}: {error.strerror}. Choose another path."
            ) from None

    def write(self, trajectory: dict[str, Any]) -> None:
        self._append(jsontext.dumps(trajectory) + b"\n")

    def _append(self, line: bytes) -> None:
        # Opened for each line, so that the file can be rotated. Private, since it holds whole conversations.
        with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if line and file.seekable() and file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A crash or a full disk cut the last line short.
                    line = b"\n" + line
            file.write(line)
