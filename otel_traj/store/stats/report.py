"""Puts the statistics together from one scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from otel_traj.document import format_time
from otel_traj.store.db.database import Database
from otel_traj.store.records.calls import error_line, error_pattern
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats.arrays import Array, aggregate, distinct, groups, total
from otel_traj.store.stats.figures import Figures, ModelFigures, Stats, ToolError, ToolFigures
from otel_traj.store.stats.names import Names
from otel_traj.store.stats.scan import MEASURES, Columns, Scan, scan
from otel_traj.store.stats.sequences import separating_sequences
from otel_traj.store.stats.snapshot import snapshot

MAX_GROUPS = 100
_MAX_DAYS = 366
_MAX_ERRORS = 10
_DAY_US = 86_400 * 10**6

_Figures = TypeVar("_Figures")


def compute_stats(database: Database, filters: Filters) -> Stats:
    with snapshot(database) as view:
        return _Report(scan(view, filters), Names(view.connection)).stats()


@dataclass(frozen=True)
class _Report:
    scan: Scan
    names: Names
    notices: list[str] = field(default_factory=list)

    def stats(self) -> Stats:
        runs = self.scan.runs
        if self.scan.calls_after:
            self.notices.append(
                "Models, tools, errors and sequences come from a sample: "
                f"the runs after {format_time(self.scan.calls_after)}. Narrow the filters to see older ones."
            )
        agents = self._busiest(runs["agent_id"], "agents")
        return Stats(
            **self._figures(np.arange(len(runs["key"]))),
            by_agent={self.scan.labels["agent_id"][key]: Figures(**self._figures(agents[key])) for key in agents},
            by_model=self._by_name(self.scan.model_calls, "models", self._model),
            by_tool=self._by_name(self.scan.tool_calls, "tools", self._tool),
            by_day=self._by_day(),
            tool_errors=list(self._tool_errors()),
            tool_sequences=separating_sequences(self.scan, self.names),
            notices=self.notices,
        )

    def _busiest(self, keys: Array, plural: str) -> dict[int, Array]:
        found, left_out = groups(keys, MAX_GROUPS)
        if left_out:
            self.notices.append(f"Only the {MAX_GROUPS} busiest of {MAX_GROUPS + left_out:,} {plural} are listed.")
        return found

    def _by_day(self) -> dict[str, Figures]:
        days, left_out = groups(self.scan.runs["created_us"] // _DAY_US, _MAX_DAYS, by_size=False)
        if left_out:
            self.notices.append(f"Only the latest {_MAX_DAYS} of {_MAX_DAYS + left_out:,} days are listed.")
        return {str(np.datetime64(day, "D")): Figures(**self._figures(days[day])) for day in sorted(days)}

    def _by_name(self, calls: Columns, plural: str, figures: Callable[[Array, Array], _Figures]) -> dict[str, _Figures]:
        # Calls seldom lack a name, so they are seldom copied.
        named = None if calls["name"].all() else np.flatnonzero(calls["name"])
        by_name = {}
        for key, found in self._busiest(calls["name"] if named is None else calls["name"][named], plural).items():
            own = found if named is None else named[found]
            runs = distinct(calls["run"][own]).astype(np.intp)
            by_name[self.names.name(key, int(self.scan.runs["key"][runs[0]]))] = figures(runs, own)
        return dict(sorted(by_name.items(), key=lambda item: (-getattr(item[1], "calls", 0), item[0])))

    def _results(self, runs: Array) -> dict[str, Any]:
        return {
            "count": len(runs),
            "by_status": self._tally("status", runs),
            "by_outcome": self._tally("outcome", runs),
            "outcome_score": aggregate(self.scan.runs["outcome_score"], runs),
        }

    def _tally(self, column: str, runs: Array) -> dict[str, int]:
        counts, labels = np.bincount(self.scan.runs[column][runs]), self.scan.labels[column]
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {labels[index]: int(counts[index]) for index in commonest if labels[index] is not None}

    def _figures(self, runs: Array) -> dict[str, Any]:
        results = self._results(runs)
        measures = [name for name in (*MEASURES, "total_tokens") if name not in results]
        return results | {name: aggregate(self.scan.runs[name], runs) for name in measures}

    def _model(self, runs: Array, own: Array) -> ModelFigures:
        calls = self.scan.model_calls
        inputs, outputs = (
            np.where(tokens < 0, np.nan, tokens) for tokens in (calls["input_tokens"][own], calls["output_tokens"][own])
        )
        return ModelFigures(
            **self._results(runs),
            **_call_figures(calls, own),
            input_tokens=aggregate(inputs),
            output_tokens=aggregate(outputs),
            total_tokens=aggregate(total(inputs, outputs)),
            cost_usd=aggregate(calls["cost_usd"], own),
        )

    def _tool(self, runs: Array, own: Array) -> ToolFigures:
        return ToolFigures(
            **self._results(runs),
            **_call_figures(self.scan.tool_calls, own),
            run_total_tokens=aggregate(self.scan.runs["total_tokens"], runs),
            run_cost_usd=aggregate(self.scan.runs["cost_usd"], runs),
        )

    def _tool_errors(self) -> Iterator[ToolError]:
        calls = self.scan.tool_calls
        failed = np.flatnonzero(calls["error"])
        for key, found in groups(calls["error"][failed], _MAX_ERRORS)[0].items():
            runs = distinct(calls["run"][failed[found]])
            example = self.scan.newest(runs)
            if (use := self.names.error(key, example)) and (text := use.error) is not None:
                example_id = self.names.trajectory_id(example)
                yield ToolError(use.name, error_pattern(text), len(found), len(runs), error_line(text), example_id)


def _call_figures(calls: Columns, own: Array) -> dict[str, Any]:
    errors = int(np.count_nonzero(calls["error"][own]))
    return {"calls": len(own), "errors": errors, "duration_ns": aggregate(calls["duration_ns"], own)}
