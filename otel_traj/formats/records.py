"""The loop that every format with one JSON object for a run shares."""

from collections.abc import Callable, Iterator
from typing import Any

from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.json_values import Broken, json_values
from otel_traj.formats.sources import Fault, Record, Source


def read_each(source: Source, read: Callable[[dict[str, Any]], Trajectory]) -> Iterator[Record | Fault]:
    """`read` raises InvalidInputError for a record that it cannot take, which is then named by file and line."""
    for line, value in json_values(source.text()):
        yield record_at(f"{source.place}:{line}", value, read)


def record_at(place: str, value: Any, read: Callable[[Any], Trajectory]) -> Record | Fault:
    if isinstance(value, Broken):
        return Fault(f"{place}: broken JSON ({value.reason}).")
    try:
        return Record(place, read(value))
    except InvalidInputError as error:
        return Fault(f"{place}: {error}")
    except RecursionError:
        return Fault(f"{place}: nested too deeply.")
