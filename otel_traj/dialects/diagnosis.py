"""What the counts of a batch, or of all that a service received, say is missing, and which switch would bring it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from otel_traj.dialects.coding_agents import claude_code, codex, gemini_cli
from otel_traj.dialects.reading import NO_DIALECT

# By dialect and kind of observation.
Counts = Mapping[tuple[str, str], int]

_CALLS = ("calls", "calls_without_content", "logged_calls")
_INSTRUMENT = "Instrument the model's client: call otel_traj.instrument(), or add a GenAI instrumentation."
_LOGS = ("logged_calls", "other_log_records", "requests", "replies")
_SPANS = ("calls", "other_spans", "tools", "tools_without_content")


class Switch(NamedTuple):
    """It is needed if one of the kinds `seen` has arrived, and none of `wanted`."""

    dialect: str
    seen: tuple[str, ...]
    wanted: tuple[str, ...]
    lack: str
    fix: str


_SWITCHES = (
    Switch(claude_code.NAME, _SPANS, _LOGS, "log records, which hold the replies", "Set OTEL_LOGS_EXPORTER=otlp."),
    Switch(
        claude_code.NAME,
        ("logged_calls",),
        _SPANS,
        "spans, which hold the tools' output",
        "Set CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1 and OTEL_TRACES_EXPORTER=otlp.",
    ),
    Switch(claude_code.NAME, ("prompts_without_content",), ("prompts",), "prompts", "Set OTEL_LOG_USER_PROMPTS=1."),
    Switch(claude_code.NAME, ("logged_calls",), ("replies",), "replies", "Set OTEL_LOG_ASSISTANT_RESPONSES=1."),
    Switch(
        claude_code.NAME,
        ("logged_tools_without_content",),
        ("logged_tools", "requests", "cut_bodies"),
        "arguments of tools",
        "Set OTEL_LOG_TOOL_DETAILS=1.",
    ),
    Switch(claude_code.NAME, ("tools_without_content",), ("tools",), "output of tools", "Set OTEL_LOG_TOOL_CONTENT=1."),
    Switch(
        claude_code.NAME,
        ("logged_calls",),
        ("requests", "cut_bodies"),
        "request bodies, so its turns are reconstructed",
        "Set OTEL_LOG_RAW_API_BODIES=1, or run `otel-traj watch claude-code`.",
    ),
    Switch(
        claude_code.NAME,
        ("cut_bodies",),
        (),
        "whole bodies above 60 KiB",
        "Run `otel-traj watch claude-code`, which reads whole requests from its files.",
    ),
    Switch(
        gemini_cli.NAME,
        ("prompts_without_content",),
        ("prompts",),
        "messages",
        "Set GEMINI_TELEMETRY_LOG_PROMPTS=true.",
    ),
    Switch(
        gemini_cli.NAME,
        ("calls",),
        _LOGS,
        "log records, which hold whole messages",
        "It exports them with its spans. Let your Collector pass logs on too.",
    ),
    Switch(
        gemini_cli.NAME,
        ("logged_calls",),
        _SPANS,
        "spans, which hold the instructions and the tools",
        "It exports them with its log records. Let your Collector pass traces on too.",
    ),
    Switch(
        codex.NAME,
        ("other_spans",),
        _LOGS,
        "log records, and its spans make no run",
        'Under [otel] in its config.toml, set exporter = { otlp-http = { endpoint = "ADDRESS/v1/logs", '
        'protocol = "binary" } }. trace_exporter is not needed.',
    ),
    Switch(
        codex.NAME,
        ("prompts_without_content",),
        ("prompts",),
        "prompts",
        "Under [otel] in its config.toml, set log_user_prompt = true.",
    ),
    Switch(codex.NAME, ("logged_calls",), (), "replies", "It has no switch for them. Run `otel-traj watch codex`."),
)


def has_calls(counts: Counts) -> bool:
    return any(kind in _CALLS and count for (_, kind), count in counts.items())


def needed_switches(counts: Counts) -> Iterator[Switch]:
    """The content switches that coding agents need. Any other dialect has one, its CONTENT_SWITCH."""
    for switch in _SWITCHES:
        if any(counts.get((switch.dialect, kind)) for kind in switch.seen) and not any(
            counts.get((switch.dialect, kind)) for kind in switch.wanted
        ):
            yield switch


def what_was_seen(counts: Counts) -> str:
    kinds: dict[str, list[str]] = defaultdict(list)
    for (dialect, kind), count in sorted(counts.items()):
        if count:
            kinds[dialect].append(
                f"{kind.replace('_', ' ').removeprefix('other ' * (dialect == NO_DIALECT))}: {count:,}"
            )
    return "; ".join(
        f"{'in no known dialect' if dialect == NO_DIALECT else f'from {dialect}'}, {', '.join(its)}"
        for dialect, its in kinds.items()
    )


def how_to_get_calls(counts: Counts) -> str:
    """For counts that have no call."""
    if switch := next((s for s in needed_switches(counts) if s.seen == ("other_spans",)), None):
        return f"{switch.dialect} sends no {switch.lack}. {switch.fix}"
    if agents := sorted({dialect for dialect, _ in counts} & {switch.dialect for switch in _SWITCHES}):
        return f"{' and '.join(agents)} reported no call to a model. Make a request, and let it finish."
    if any(kind.startswith("log_records") for _, kind in counts):
        return "These log records only add content to the spans of calls. Export those too: OTEL_TRACES_EXPORTER=otlp."
    if any(kind == "evaluations" for _, kind in counts):
        return "Evaluations count once the spans of their runs are there too."
    return _INSTRUMENT


def why_no_run(counts: Counts) -> str | None:
    """None if nothing was seen, or if a model call was."""
    if has_calls(counts) or not any(counts.values()):
        return None
    seen, fix = what_was_seen(counts), how_to_get_calls(counts)
    return f"This telemetry holds no model call, so it makes no run. Seen {seen}. {fix}"
