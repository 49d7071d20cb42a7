"""How a reward on the user's own scale becomes an `outcome_score` from 0 to 1, and how sure a rate is."""

import logging
import math
import os
from dataclasses import dataclass
from functools import cache

from otel_traj.errors import SetupError

logger = logging.getLogger(__name__)

RANGE_VARIABLE = "OTEL_TRAJ_REWARD_RANGE"
# 95% of a normal distribution lies within so many standard deviations.
Z_95 = 1.959964


@dataclass(frozen=True)
class RewardRange:
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def parse(cls, text: str) -> "RewardRange":
        try:
            low, high = (float(bound) for bound in text.split(","))
        except ValueError:
            low = high = math.nan
        if not (low < high and math.isfinite(high - low)):
            raise SetupError(f"The reward range ({RANGE_VARIABLE}) must be LOW,HIGH such as -1,1, not {text!r}.")
        return cls(low, high)

    @classmethod
    def from_environment(cls) -> "RewardRange":
        return cls.parse(os.environ.get(RANGE_VARIABLE) or "0,1")

    def score(self, reward: float) -> float:
        if not self.low <= reward <= self.high:
            _warn_once_of_clamping(self)
        return (min(max(reward, self.low), self.high) - self.low) / (self.high - self.low)


@cache
def _warn_once_of_clamping(declared: RewardRange) -> None:
    logger.warning(
        "A reward lies outside %g to %g. It is kept, but its outcome_score is clamped. Set %s=LOW,HIGH to your scale.",
        declared.low,
        declared.high,
        RANGE_VARIABLE,
    )


def wilson_interval(rate: float, count: float) -> tuple[float, float]:
    """The 95% interval of a rate among `count` runs. It also holds for few runs, and for rates near 0 or 1."""
    middle = rate * count + Z_95**2 / 2
    spread = Z_95 * math.sqrt(rate * (1 - rate) * count + Z_95**2 / 4)
    low, high = (middle - spread) / (count + Z_95**2), (middle + spread) / (count + Z_95**2)
    # Rounding must not put the rate outside its own interval.
    return max(0.0, min(rate, low)), min(1.0, max(rate, high))
