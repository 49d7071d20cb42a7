"""What the statistics say."""

from msgspec import Struct


class Aggregate(Struct):
    """One measure, over the `count` runs or calls for which it is known. If there are none, the rest is null."""

    count: int
    sum: float | None
    mean: float | None
    min: float | None
    max: float | None
    median: float | None
    p95: float | None


class Results(Struct):
    """How a set of `count` runs went."""

    count: int
    by_status: dict[str, int]
    by_outcome: dict[str, int]
    outcome_score: Aggregate


class Figures(Results):
    """Counts and aggregates over a set of runs."""

    reward: Aggregate
    input_tokens: Aggregate
    output_tokens: Aggregate
    total_tokens: Aggregate
    step_count: Aggregate
    duration_ns: Aggregate
    cost_usd: Aggregate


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


class Stats(Figures):
    """The figures for all that was selected, and its breakdowns. `notices` say what these leave out."""

    by_agent: dict[str, Figures]
    by_model: dict[str, ModelFigures]
    by_tool: dict[str, ToolFigures]
    by_day: dict[str, Figures]
    tool_errors: list[ToolError]
    tool_sequences: ToolSequences
    notices: list[str]
