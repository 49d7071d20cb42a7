"""The export route's stream, as either client reads it."""

from collections.abc import Callable, Iterator

from otel_traj import jsontext
from otel_traj.client.calls import Json
from otel_traj.errors import UnavailableError


class ExportReader:
    """Takes the body piece by piece. Its last line is the report, without which the stream was cut off."""

    def __init__(self, on_report: Callable[[Json], object] | None) -> None:
        self._on_report = on_report
        self._unfinished: list[bytes] = []
        self._ending: Json = {}

    def lines(self, piece: bytes) -> Iterator[Json]:
        # httpx's own iter_lines also splits at U+2028, which JSON strings may hold.
        *ends, rest = piece.split(b"\n")
        for end in ends:
            text, self._unfinished = b"".join([*self._unfinished, end]), []
            try:
                line = jsontext.loads(text)
            except ValueError:
                raise _cut_off("A line is damaged.") from None
            if isinstance(line, dict) and line.keys() == {"export"}:
                self._ending = line["export"]
            else:
                yield line
        self._unfinished.append(rest)

    def finish(self) -> None:
        if not self._ending.get("complete"):
            raise _cut_off(self._ending.get("error") or "The stream ended early.")
        if self._on_report:
            self._on_report(self._ending)


def _cut_off(reason: str) -> UnavailableError:
    return UnavailableError(f"The export was cut off, so discard its lines and try again. {reason}")
