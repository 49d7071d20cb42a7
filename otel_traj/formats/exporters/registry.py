"""The output formats, by the names that `--to` takes, and the options of an export."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters import atif, letta_trajectory, otlp

# These write a whole run as one JSON value, or raise InvalidInputError with the reason why they can't.
WRITERS: dict[str, Callable[[Trajectory], Any]] = {
    "trajectory": lambda trajectory: trajectory,
    "atif": atif.write,
    "otlp": otlp.write,
    "letta": letta_trajectory.write,
}

TRAINING_FORMATS = ("chat", "trl-sft", "trl-kto", "trl-dpo", "art")

NAMES = (*WRITERS, *TRAINING_FORMATS)


RewardField = Literal["reward", "outcome_score", "judge_score", "rank_score"]
Split = Literal["train", "validation"]


@dataclass(frozen=True)
class Options:
    to: str = "trajectory"
    reward_from: RewardField = "reward"
    threshold: float = 0.5
    allow_inexact: bool = False
    per_reply: bool = False
    group_by_task: bool = False
    drop_duplicates: bool = False
    validation_share: float = 0.0
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.to not in NAMES:
            raise InvalidInputError(f"{self.to!r} is not an output format. Choose from: {', '.join(NAMES)}.")
        if self.reward_from not in get_args(RewardField):
            raise InvalidInputError(f"Take the reward from one of: {', '.join(get_args(RewardField))}.")
        if not math.isfinite(self.threshold):
            raise InvalidInputError("The threshold must be a finite number.")
        if not 0 <= self.validation_share < 1:
            raise InvalidInputError("The validation share must be at least 0 and less than 1, such as 0.1.")
