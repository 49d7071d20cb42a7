"""Where a run's time went: bars for model calls and for tools, as shares of the whole."""

from dataclasses import dataclass
from typing import NamedTuple

from otel_traj.document.record import parse_time
from otel_traj.document.transcript import Transcript
from otel_traj_collector.display import duration, joined
from otel_traj_collector.web.entries import Entry
from otel_traj_collector.web.texts import glimpse

# In per cent. Bars that begin closer together than this become one, so a long run draws a few hundred.
_NARROWEST = 0.4
_LONGEST_NS = 2**63


class Bar(NamedTuple):
    start: float
    end: float
    entry: Entry
    is_error: bool
    name: str | None = None
    duration_ns: int | None = None
    is_inferred: bool = False
    merged: int = 0

    @property
    def title(self) -> str:
        took = ("at most " if self.is_inferred else "") + duration(self.duration_ns)
        title = joined(f"Step {self.entry.step}", glimpse(self.name, 60), took, "failed" if self.is_error else "")
        return f"{title}, and {self.merged} more" if self.merged else title


@dataclass(frozen=True)
class Lane:
    name: str
    style: str
    bars: list[Bar]
    total_ns: int | None


@dataclass(frozen=True)
class Timeline:
    """Without recorded times there is no `span_ns`, and the steps stand in order at equal widths."""

    lanes: list[Lane]
    span_ns: int | None


def timeline(transcript: Transcript, entries: list[Entry]) -> Timeline | None:
    lanes = _timed(transcript, entries)
    bars = [bar for each in lanes.values() for bar in each]
    is_timed = any(bar.end > bar.start for bar in bars)
    if not is_timed:
        lanes = _in_order(entries)
        if len(bars := [bar for each in lanes.values() for bar in each]) < 2:
            return None
    first, last = min(bar.start for bar in bars), max(bar.end for bar in bars)
    drawn = [
        Lane(name, name.lower(), _scaled(each, first, last), _busy_ns(each) if is_timed else None)
        for name, each in lanes.items()
        if each
    ]
    return Timeline(drawn, round((last - first) * 1e9) if is_timed else None)


def _timed(transcript: Transcript, entries: list[Entry]) -> dict[str, list[Bar]]:
    lanes: dict[str, list[Bar]] = {"Model": [], "Sub-agents": [], "Tools": []}
    calls = {entry.use: entry for entry in entries if entry.use}
    for entry in entries:
        if not (turn := entry.turn):
            continue
        if span := _span(turn.start_time, turn.duration_ns):
            bar = Bar(*span, entry, bool(turn.error), turn.model, turn.duration_ns)
            lanes["Sub-agents" if entry.within else "Model"].append(bar)
        for use in transcript.turns[entry.step - 1].uses:
            if (run := use.run) and (span := _span(run.start_time, run.duration_ns)):
                bar = Bar(*span, calls.get(use, entry), use.failed, use.name, run.duration_ns, run.inferred)
                lanes["Tools"].append(bar)
    return lanes


def _in_order(entries: list[Entry]) -> dict[str, list[Bar]]:
    lanes: dict[str, list[Bar]] = {"Model": [], "Sub-agents": [], "Tools": []}
    place = 0
    for entry in entries:
        if entry.turn:
            bar = Bar(place, place + 0.9, entry, bool(entry.turn.error))
            lanes["Sub-agents" if entry.within else "Model"].append(bar)
            place += 1
        if entry.use and not entry.is_context:
            lanes["Tools"].append(Bar(place, place + 0.9, entry, entry.use.failed, entry.name))
            place += 1
    return lanes


def _span(start_time: str | None, duration_ns: int | None) -> tuple[float, float] | None:
    if (start := parse_time(start_time)) is None or duration_ns is None or not 0 <= duration_ns < _LONGEST_NS:
        return None
    return start.timestamp(), start.timestamp() + duration_ns / 1e9


def _busy_ns(bars: list[Bar]) -> int:
    """Time in which several ran at once counts once."""
    total_s, reached = 0.0, float("-inf")
    for bar in sorted(bars, key=lambda bar: bar.start):
        total_s += max(0.0, bar.end - max(bar.start, reached))
        reached = max(reached, bar.end)
    return round(total_s * 1e9)


def _scaled(bars: list[Bar], first: float, last: float) -> list[Bar]:
    scale = (100 - _NARROWEST) / (last - first)
    groups: list[list[Bar]] = []
    for bar in sorted(bars, key=lambda bar: bar.start):
        if groups and (bar.start - groups[-1][0].start) * scale < _NARROWEST:
            groups[-1].append(bar)
        else:
            groups.append([bar])
    drawn = []
    for group in groups:
        start, end = (group[0].start - first) * scale, (max(bar.end for bar in group) - first) * scale
        lead = next((bar for bar in group if bar.is_error), group[0])
        drawn.append(lead._replace(start=start, end=max(end, start + _NARROWEST), merged=len(group) - 1))
    return drawn
