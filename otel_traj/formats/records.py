"""The loop that every format with one JSON object for a run shares."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.json_values import BRACKET, Broken, json_values
from otel_traj.formats.rewards import has_nan_reward
from otel_traj.formats.sources import Fault, Record, Source

# Comments, and the fence around a block that was copied from Markdown.
_REMARK = re.compile(r"\s*(#|//|```|$)")


def placed_values(source: Source, *, brackets: bool = False) -> Iterator[tuple[str, Any]]:
    """Where several objects share a line, the place of all but the first has their number too."""
    last_line = number = 0
    for line, value in json_values(source.text(exact=True), brackets=brackets):
        if isinstance(value, Broken) and all(map(_REMARK.match, value.text.split("\n"))):
            continue
        if value is not BRACKET:
            last_line, number = line, number + 1 if line == last_line else 1
        yield f"{source.place}:{line}" + (f", record {number}" if number > 1 else ""), value


def record_at(place: str, value: Any, read: Callable[[Any], Trajectory]) -> Record | Fault:
    """`read` raises InvalidInputError for a record that it cannot take, which is then named by file and line."""
    if isinstance(value, Broken):
        return Fault(f"{place}: broken JSON ({value.reason}).")
    try:
        trajectory = read(value)
        return Record(place, trajectory, trajectory.reward is None and has_nan_reward(value))
    except InvalidInputError as error:
        return Fault(f"{place}: {error}")
    except RecursionError:
        return Fault(f"{place}: nested too deeply.")
