"""What many runs teach: how they fail, and on which tasks. Nothing here reads a store or asks a model."""

from otel_traj.learning.alignment import Pair, align
from otel_traj.learning.contrast import Departure, departure
from otel_traj.learning.digests import Digest, digest
from otel_traj.learning.effects import StateTools
from otel_traj.learning.modes import Blame, Mode, Report, analyse
from otel_traj.learning.significance import FailureRate
from otel_traj.learning.steps import Step, steps_of
from otel_traj.learning.tasks import Task

__all__ = [
    "Blame",
    "Departure",
    "Digest",
    "FailureRate",
    "Mode",
    "Pair",
    "Report",
    "StateTools",
    "Step",
    "Task",
    "align",
    "analyse",
    "departure",
    "digest",
    "steps_of",
]
