"""The axes and labels of charts. Their marks are drawn by templates/charts.html."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from otel_traj.store.stats.overview import Period
from otel_traj.store.stats.periods import Width
from otel_traj_collector.display import compact, day

_MAX_TIME_LABELS = 5
_DASH = "\N{EN DASH}"


class Axis(NamedTuple):
    """From 0 to `top`. The `labels` go down from the top, in even steps."""

    top: float
    labels: list[str]


SCORE_AXIS = Axis(1, ["1", "0.5", "0"])


def count_axis(values: Iterable[float | None]) -> Axis:
    ticks = _ticks(values, least_step=1)
    return Axis(ticks[0], [compact(tick) for tick in ticks])


def dollar_axis(values: Iterable[float | None]) -> Axis:
    ticks = _ticks(values, least_step=0.0001)
    step = ticks[-2]
    decimals = 0 if step >= 1 else max(2, -math.floor(math.log10(step) + 1e-9))
    return Axis(ticks[0], [f"${tick:.{decimals}f}" if decimals and tick else f"${compact(tick)}" for tick in ticks])


def width_name(width: Width) -> str:
    return width.unit if width.size == 1 else f"{width.size} {width.unit}s"


def period_name(period: Period, width: Width) -> str:
    start, end = period.start, period.end
    last = end - timedelta(microseconds=1)
    match width.unit:
        case "second":
            return f"{day(start)}, {start:%H:%M:%S}{_DASH}{end:%H:%M:%S}"
        case "minute" | "hour":
            return f"{day(start)}, {start:%H:%M}{_DASH}{end:%H:%M}"
        case "day" | "week":
            names = day(start), day(last)
        case "month":
            names = f"{start:%b %Y}", f"{last:%b %Y}"
        case _:
            names = str(start.year), str(last.year)
    return f" {_DASH} ".join(dict.fromkeys(names))


def time_labels(periods: Sequence[Period], width: Width) -> list[str]:
    """One for each period, most of them empty. They fall on round times where the periods allow it."""
    per_round = {"second": 60, "minute": 60, "hour": 24, "month": 12}.get(width.unit, 0) // width.size
    fitting = (every for every in range(1, len(periods) + 1) if len(periods) <= every * _MAX_TIME_LABELS)
    every = next((n for n in fitting if not per_round or per_round % n == 0 or n % per_round == 0), len(periods))
    start = periods[0].start
    within = {"second": start.second, "minute": start.minute, "hour": start.hour, "month": start.month - 1}
    offset = within.get(width.unit, 0) // width.size
    return [
        "" if (offset + place) % every else _time_label(period.start, width.unit)
        for place, period in enumerate(periods)
    ]


def _ticks(values: Iterable[float | None], least_step: float) -> list[float]:
    """At most five steps of 1, 2 or 5 times a power of ten."""
    highest = max([least_step, *(value for value in values if value)])
    rough = max(highest / 5, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * place for place in range(math.ceil(highest / step), -1, -1)]


def _time_label(start: datetime, unit: str) -> str:
    if unit == "second":
        return f"{start:%H:%M:%S}"
    if unit in ("minute", "hour") and (start.hour or start.minute):
        return f"{start:%H:%M}"
    return {"year": str(start.year), "month": f"{start:%b %Y}"}.get(unit, f"{start.day} {start:%b}")
