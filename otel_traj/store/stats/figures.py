"""What the statistics say."""

from typing import Self

from msgspec import Struct

from otel_traj.document.scores import wilson_interval


class Rate(Struct):
    """`hits` of `count` runs, with Wilson's 95% interval."""

    rate: float
    hits: int
    count: int
    interval: tuple[float, float]

    @classmethod
    def of(cls, hits: int, count: int) -> Self | None:
        if not count:
            return None
        low, high = wilson_interval(hits / count, count)
        return cls(hits / count, hits, count, (round(low, 6), round(high, 6)))


class Aggregate(Struct):
    """One measure, over the `count` runs or calls for which it is known. If there are none, the rest is null."""

    count: int
    sum: float | None
    mean: float | None
    min: float | None
    max: float | None
    median: float | None
    p95: float | None


class NamedFigure(Aggregate):
    """A metric, or feedback of one name. If its values are only 1, 0 or -1, `rate` is the share of 1."""

    rate: Rate | None


class Results(Struct):
    """How a set of `count` runs went. `failure_rate` is among those that failed or passed."""

    count: int
    by_result: dict[str, int]
    by_status: dict[str, int]
    by_outcome: dict[str, int]
    outcome_score: Aggregate
    failure_rate: Rate | None


class Figures(Results):
    """Counts and aggregates over a set of runs."""

    reward: Aggregate
    input_tokens: Aggregate
    output_tokens: Aggregate
    total_tokens: Aggregate
    step_count: Aggregate
    duration_ns: Aggregate
    cost_usd: Aggregate


class RatedFigures(Figures):
    """With the figures that the user names."""

    metrics: dict[str, NamedFigure]
    feedback: dict[str, NamedFigure]


class Slice(RatedFigures):
    """The runs that have one `value`, or with null those that have none.

    `first_id` and `first_seen` are of the earliest. `first_words` are a system prompt's, whose `value` is its hash.
    """

    value: str | None
    first_id: str
    first_seen: str
    first_words: str | None


class ModelFigures(Results):
    """The runs that used a model. Tokens, duration and cost are over that model's own calls."""

    calls: int
    errors: int
    input_tokens: Aggregate
    output_tokens: Aggregate
    total_tokens: Aggregate
    duration_ns: Aggregate
    cost_usd: Aggregate


class ToolFigures(Results):
    """The runs that called a tool. `duration_ns` is over its measured calls; `run_*` are those of the whole runs."""

    calls: int
    errors: int
    duration_ns: Aggregate
    run_total_tokens: Aggregate
    run_cost_usd: Aggregate


class ToolError(Struct):
    """The errors of one tool that differ only in ids and numbers. The example is from the newest of the `runs`."""

    tool: str
    pattern: str
    calls: int
    runs: int
    example: str
    example_id: str


class ToolSequence(Struct):
    """Consecutive tool calls, and how an agent's scored runs did with and without them."""

    agent_id: str
    tools: list[str]
    runs_with: int
    runs_without: int
    mean_score_with: float
    mean_score_without: float
    p_value: float
    example_id: str


class ToolSequences(Struct):
    """What separates high from low scores, strongest first. `notice` says why there is none, or that it sampled."""

    scored_runs: int
    compared_runs: int
    sequences: list[ToolSequence]
    notice: str | None


class Stats(RatedFigures):
    """The figures for all that was selected, and its breakdowns. `notices` say what these leave out."""

    by_agent: dict[str, Figures]
    by_model: dict[str, ModelFigures]
    by_tool: dict[str, ToolFigures]
    by_day: dict[str, Figures]
    # Null unless `by` was given.
    slices: list[Slice] | None
    tool_errors: list[ToolError]
    tool_sequences: ToolSequences
    notices: list[str]
