"""The output formats, by the names that `--to` takes."""

from collections.abc import Callable
from typing import Any

from otel_traj.document import Trajectory
from otel_traj.formats import atif, letta_trajectory, otlp_export

# These write a whole run as one JSON value, or raise InvalidInputError with the reason why they can't.
WRITERS: dict[str, Callable[[Trajectory], Any]] = {
    "trajectory": lambda trajectory: trajectory,
    "atif": atif.write,
    "otlp": otlp_export.write,
    "letta": letta_trajectory.write,
}

TRAINING_FORMATS = ("chat", "trl-sft", "trl-kto", "trl-dpo", "art")

NAMES = (*WRITERS, *TRAINING_FORMATS)
