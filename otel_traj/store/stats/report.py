"""Puts the statistics together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from otel_traj.document import format_time
from otel_traj.store.db.database import Database
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats.columns import (
    MEASURES,
    Array,
    Calls,
    Columns,
    RunColumns,
    aggregate,
    distinct,
    groups,
    read_columns,
    total,
)
from otel_traj.store.stats.figures import Figures, ModelFigures, NamedFigure, Rate, Slice, Stats, ToolError, ToolFigures
from otel_traj.store.stats.selection import TOOL_ERRORS, Selection, select
from otel_traj.store.stats.sequences import separating_sequences
from otel_traj.store.stats.slices import MAX_NAMES, attribute_name, attribute_names, read_groups, read_named

MAX_GROUPS = 100
_MAX_DAYS = 366
_DAY_S = 86_400

_COMMONEST_ERRORS = f"""{TOOL_ERRORS}
SELECT tool, error_pattern, calls, runs, example, example_id FROM examples
ORDER BY calls DESC, tool, error_pattern LIMIT 10
"""


def compute_stats(database: Database, filters: Filters, by: str | None = None) -> Stats:
    """`by` is the label or the attribute whose values make the `slices`."""
    with select(database, filters) as selection:
        columns = read_columns(selection)
        metrics, feedback = read_named(selection, columns.runs["key"])
        return _Report(selection, columns, _named(metrics), _named(feedback)).stats(by)


@dataclass(frozen=True)
class _Named:
    """A metric, or feedback of one name. Whether it is a rate is decided once, so that slices can be compared."""

    name: str
    values: Array
    is_rate: bool

    def figure(self, runs: Array) -> NamedFigure:
        known = aggregate(self.values, runs)
        rate = Rate.of(int((self.values[runs] == 1).sum()), known.count) if self.is_rate else None
        return NamedFigure(**structs.asdict(known), rate=rate)


def _named(columns: Columns) -> list[_Named]:
    return [
        _Named(name, values, bool(np.isin(values[~np.isnan(values)], (-1, 0, 1)).all()))
        for name, values in columns.items()
    ]


@dataclass(frozen=True)
class _Report:
    selection: Selection
    columns: RunColumns
    metrics: list[_Named]
    feedback: list[_Named]
    notices: list[str] = field(default_factory=list)

    def stats(self, by: str | None) -> Stats:
        if max(len(self.metrics), len(self.feedback)) > MAX_NAMES:
            self.notices.append(f"Only the {MAX_NAMES} commonest names of metrics, and of feedback, are listed.")
        if self.selection.calls_after:
            self.notices.append(
                "Models, tools, errors and sequences come from a sample: "
                f"the runs after {format_time(self.selection.calls_after)}. Narrow the filters to see older ones."
            )
        return Stats(
            **self._rated(np.arange(len(self.columns.runs["key"]))),
            by_agent=self._by_agent(),
            by_model={calls.name: self._model(calls) for calls in self._busiest(self.columns.models, "models")},
            by_tool={calls.name: self._tool(calls) for calls in self._busiest(self.columns.tools, "tools")},
            by_day=self._by_day(),
            slices=None if by is None else self._slices(by),
            tool_errors=[ToolError(*row) for row in self.selection.query(_COMMONEST_ERRORS)],
            tool_sequences=separating_sequences(self.selection, self.columns),
            notices=self.notices,
        )

    def _note_limit(self, count: int, plural: str) -> None:
        if count > MAX_GROUPS:
            self.notices.append(f"Only the {MAX_GROUPS} busiest of {count:,} {plural} are listed.")

    def _busiest(self, by_name: list[Calls], plural: str) -> list[Calls]:
        named = [calls for calls in by_name if calls.name]
        self._note_limit(len(named), plural)
        return named[:MAX_GROUPS]

    def _by_agent(self) -> dict[str, Figures]:
        names = self.columns.labels["agent_id"]
        self._note_limit(len(names), "agents")
        agents = groups(self.columns.runs["agent_id"], MAX_GROUPS)[0]
        return {names[agent]: Figures(**self._figures(runs)) for agent, runs in agents.items()}

    def _by_day(self) -> dict[str, Figures]:
        days, left_out = groups(self.columns.runs["created_s"] // _DAY_S, _MAX_DAYS, by_size=False)
        if left_out:
            self.notices.append(f"Only the latest {_MAX_DAYS} of {_MAX_DAYS + left_out:,} days are listed.")
        return {str(np.datetime64(day, "D")): Figures(**self._figures(days[day])) for day in sorted(days)}

    def _slices(self, by: str) -> list[Slice]:
        found, count = read_groups(self.selection, self.columns.runs, by, MAX_GROUPS)
        self._note_limit(count, "values")
        if found and not count and (name := attribute_name(by)):
            others = ", ".join(attribute_names(self.selection))
            advice = (
                f"They have {others}." if others else "Give runs attributes, or split by tag, group or system_prompt."
            )
            self.notices.append(f"None of these runs has the attribute {name}. {advice}")
        return [
            Slice(
                **self._rated(group.runs),
                value=group.value,
                first_id=group.first_id,
                first_seen=group.first_seen,
                first_words=group.first_words,
            )
            for group in found
        ]

    def _rated(self, runs: Array) -> dict[str, Any]:
        return self._figures(runs) | {
            "metrics": {each.name: each.figure(runs) for each in self.metrics[:MAX_NAMES]},
            "feedback": {each.name: each.figure(runs) for each in self.feedback[:MAX_NAMES]},
        }

    def _results(self, runs: Array) -> dict[str, Any]:
        results = self._tally("result", runs)
        return {
            "count": len(runs),
            "by_result": results,
            "by_status": self._tally("status", runs),
            "by_outcome": self._tally("outcome", runs),
            "failure_rate": Rate.of(results.get("failed", 0), len(runs) - results.get("undecided", 0)),
            "outcome_score": aggregate(self.columns.runs["outcome_score"], runs),
        }

    def _tally(self, column: str, runs: Array) -> dict[str, int]:
        counts, labels = np.bincount(self.columns.runs[column][runs]), self.columns.labels[column]
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {labels[index]: int(counts[index]) for index in commonest if labels[index] is not None}

    def _figures(self, runs: Array) -> dict[str, Any]:
        results = self._results(runs)
        measures = [name for name in (*MEASURES, "total_tokens") if name not in results]
        return results | {name: aggregate(self.columns.runs[name], runs) for name in measures}

    def _call_figures(self, calls: Calls, runs: Array) -> dict[str, Any]:
        duration_ns = aggregate(calls.columns["duration_ns"])
        return self._results(runs) | {"calls": len(calls.runs), "errors": calls.errors, "duration_ns": duration_ns}

    def _model(self, calls: Calls) -> ModelFigures:
        inputs, outputs = calls.columns["input_tokens"], calls.columns["output_tokens"]
        return ModelFigures(
            **self._call_figures(calls, distinct(calls.runs)),
            input_tokens=aggregate(inputs),
            output_tokens=aggregate(outputs),
            total_tokens=aggregate(total(inputs, outputs)),
            cost_usd=aggregate(calls.columns["cost_usd"]),
        )

    def _tool(self, calls: Calls) -> ToolFigures:
        runs = distinct(calls.runs)
        return ToolFigures(
            **self._call_figures(calls, runs),
            run_total_tokens=aggregate(self.columns.runs["total_tokens"], runs),
            run_cost_usd=aggregate(self.columns.runs["cost_usd"], runs),
        )
