"""Rewards that are no finite number. Our JSON reader makes those null, after which nobody could be told."""

import json
import math
from typing import Any

from otel_traj.providers.values import mapping

ATIF_EVALUATION = "com.harborframework.evaluation"


def spell_out_rewards(record: Any) -> Any:
    """Takes what Python's own parser gave, and turns such rewards into text, in place."""
    for holder in _holders(record):
        if isinstance(reward := holder.get("reward"), float) and not math.isfinite(reward):
            holder["reward"] = json.dumps(reward)
    return record


def has_nan_reward(record: Any) -> bool:
    rewards = (holder.get("reward") for holder in _holders(record))
    return any(isinstance(reward, str) and reward.strip().lower() == "nan" for reward in rewards)


def _holders(record: Any) -> list[dict[str, Any]]:
    """The record itself, and the places that ATIF has."""
    top = mapping(record)
    extras = [mapping(holder.get("extra")) for holder in (top, mapping(top.get("final_metrics"))) if "steps" in top]
    return [top, *extras, *(mapping(extra.get(ATIF_EVALUATION)) for extra in extras)]
