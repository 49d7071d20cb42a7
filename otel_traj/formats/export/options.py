"""What an export can be asked for. The command line, the REST route and the client take the same options."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from otel_traj.errors import InvalidInputError
from otel_traj.formats.export.registry import NAMES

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
