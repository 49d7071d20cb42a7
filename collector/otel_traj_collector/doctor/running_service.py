"""Turns a running service's diagnostics (`facts`) into findings."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import httpx

from otel_traj.dialects import diagnosis
from otel_traj.dialects.reading import NO_DIALECT
from otel_traj_collector.doctor.findings import Finding, Level, is_listening, old_pgvector

Facts = dict[str, Any]

_RECENT_S = 900
_ASSEMBLY_DELAY_S = 60
_PROCESSING_BACKLOG = 1000
_RECORDS = {"traces": "spans", "logs": "log records"}
_LOSSES = {
    "refused": ("requests of {signal} refused", "Correct the exporter as the reason says."),
    "unusable": ("{records} unusable", "Check the producer. If its data is valid OTLP, report this."),
    "late": ("{records} came after the revision window", "Send sooner, or raise --revision-window."),
    "over_limit": (
        "{records} dropped from full traces",
        "Give each run a trace of its own, or raise --max-trace-spans and --max-trace-mib.",
    ),
}


def examine(address: httpx.URL, facts: Facts) -> Iterator[Finding]:
    received = facts["received"]
    process = f"process {received['process']}"
    if (workers := facts.get("workers", 1)) > 1:
        process = f"the {workers} workers of {process}"
    whose = f"Counts of arrivals are those of {process}, started {_ago(facts, received['since'])}."
    yield Finding("service", "ok", f"otel-traj answers at {address}. {whose}")
    yield _grpc(address, facts["grpc_port"])
    if facts["database_problem"]:
        yield Finding("database", "problem", "The service cannot use its database.", facts["database_problem"])
    else:
        yield from _store(facts)
    yield from old_pgvector(facts.get("pgvector"))
    yield from _arrivals(address, facts)
    yield from _keys(facts)
    yield from _losses(facts)
    yield from _content(facts)


def _grpc(address: httpx.URL, port: int | None) -> Finding:
    if not port:
        return Finding("ports", "ok", "OTLP/HTTP is on. gRPC is off (--grpc-port).")
    if is_listening(address.host, port):
        return Finding("ports", "ok", f"OTLP/HTTP is on, and gRPC is on port {port}.")
    return Finding("ports", "warning", f"The gRPC port {port} cannot be reached from here.", "Open it, or use HTTP.")


def _store(facts: Facts) -> Iterator[Finding]:
    counts = facts["backlog"]
    stored = f"Trajectories stored: {counts['trajectories']:,}, of which {counts['running']:,} still running."
    yield Finding("database", "ok", stored)
    if facts["model_problem"]:
        yield Finding("model", "warning", "Search goes by words, without the embedding model.", facts["model_problem"])
    else:
        yield Finding("model", "ok", "The embedding model is loaded.")
    waiting = f"Traces that await assembly: {counts['traces_awaiting_assembly']:,}."
    if (delay_s := counts["assembly_delay_s"]) > _ASSEMBLY_DELAY_S:
        more = f"raise --workers (now {facts['workers']}) or " if "workers" in facts else ""
        fix = f"Look in the service's log. If it is only busy, {more}add a replica."
        yield Finding("assembly", "problem", f"{waiting} The oldest is {delay_s:.0f} s overdue.", fix)
    else:
        yield Finding("assembly", "ok", waiting)
    if count := counts["traces_set_aside"]:
        message = f"Traces set aside after a fault: {count:,}, such as {', '.join(counts['set_aside_examples'])}."
        yield Finding("assembly", "problem", message, "Report this. They are kept, and tried again at each start.")
    if count := counts["incomplete"]:
        message = f"Incomplete runs, whose root span never came or whose tool calls went unanswered: {count:,}."
        fix = "See `otel-traj list --status incomplete`. Flush before the agent exits, or raise --idle-timeout."
        yield Finding("assembly", "warning", message, fix)
    waiting = f"Trajectories that await processing: {counts['awaiting_processing']:,}."
    if counts["awaiting_processing"] > (_PROCESSING_BACKLOG if facts["processing"] else 0):
        fix = "Wait, or add a worker." if facts["processing"] else "Run `otel-traj worker`, or drop --no-processing."
        yield Finding("processing", "warning", waiting, fix)
    else:
        yield Finding("processing", "ok", waiting)
    if count := counts["failed_processing"]:
        fix = "`otel-traj process --failed` tries again, and says why if it fails."
        yield Finding("processing", "warning", f"Trajectories whose processing failed: {count:,}.", fix)
    yield from _judge(counts, is_named=facts["judging"])


def _judge(counts: Facts, *, is_named: bool) -> Iterator[Finding]:
    reasons, count = counts["judge_reasons"], counts["awaiting_judge"]
    waiting = f"Trajectories that await the judge: {count:,}."
    if count and not is_named:
        yield Finding("judge", "warning", f"{waiting} This service has none.", "Give it, or a worker, --judge-model.")
    elif "pending" in reasons:
        yield Finding("judge", "warning", f"{waiting} Some wait for a retry.", reasons["pending"])
    else:
        yield Finding("judge", "ok", waiting if is_named else "No judge is named, so none scores runs (--judge-model).")
    if count := counts["skipped_by_judge"]:
        yield Finding("judge", "ok", f"Runs that the judge skipped: {count:,}. The latest: {reasons['skipped']}")


def _arrivals(address: httpx.URL, facts: Facts) -> Iterator[Finding]:
    signals, dialects = facts["received"]["signals"], facts["received"]["dialects"]
    for signal, its in signals.items():
        if requests := its["requests"]["count"]:
            held = f"{_RECORDS[signal]}: {its['records']['count']:,}" if signal in _RECORDS else "all discarded"
            last = _ago(facts, its["requests"]["last_at"])
            yield Finding("arrivals", "ok", f"Requests of {signal}: {requests:,}, the last {last}; {held}.")
    for dialect, kinds in dialects.items():
        listed = ", ".join(f"{kind.replace('_', ' ')}: {t['count']:,}" for kind, t in kinds.items() if t["count"])
        last = _ago(facts, max((tally["last_at"] for tally in kinds.values()), key=datetime.fromisoformat))
        name = "In no dialect, and discarded unless part of a run" if dialect == NO_DIALECT else f"In dialect {dialect}"
        yield Finding("arrivals", "ok", f"{name}: {listed}; the last {last}.")
    counts = _counts(facts)
    if diagnosis.has_calls(counts):
        return
    if not any(counts.values()):
        fix = f"Call otel_traj.instrument(), or export OTLP to {address}. Flush before the agent exits."
        if "metrics" in signals:
            fix += " Metrics make no run: set OTEL_TRACES_EXPORTER=otlp, and for Claude Code OTEL_LOGS_EXPORTER=otlp."
        yield Finding("arrivals", "warning", "No spans have arrived.", fix)
    else:
        what = "Spans" if _count(signals, "traces", "records") else "Log records"
        message = f"{what} arrive, but none is a model call, so they make no run."
        yield Finding("arrivals", "problem", message, diagnosis.how_to_get_calls(counts))


def _keys(facts: Facts) -> Iterator[Finding]:
    if not (tally := facts.get("refused_for_key")) or not tally["count"]:
        return
    last = f"the last {_ago(facts, tally['last_at'])}. {tally['last_reason']}"
    fix = (
        "If the sender is yours, give it a key with the scope ingest: OTEL_TRAJ_API_KEY for instrument(), "
        'or OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20KEY" for an exporter.'
    )
    # The refused sender may be a stranger, so this is a problem only if no spans arrive at all.
    level = "warning" if _count(facts["received"]["signals"], "traces", "records") else _level(facts, tally)
    yield Finding("keys", level, f"Requests of any sender refused for their key: {tally['count']:,}, {last}", fix)


def _losses(facts: Facts) -> Iterator[Finding]:
    for signal, counts in facts["received"]["signals"].items():
        for kind, (what, fix) in _LOSSES.items():
            if (tally := counts.get(kind)) and tally["count"]:
                what = what.format(signal=signal.replace("unknown", "unknown kind"), records=_RECORDS.get(signal))
                last = f"the last {_ago(facts, tally['last_at'])}. {tally['last_reason'] or ''}".strip()
                yield Finding(kind, _level(facts, tally), f"{what.capitalize()}: {tally['count']:,}, {last}", fix)


def _content(facts: Facts) -> Iterator[Finding]:
    received = facts["received"]
    for dialect, kinds in received["dialects"].items():
        if count := _count(received["dialects"], dialect, "calls_without_content"):
            tally = kinds["calls_without_content"]
            fix = f"In the producer: {facts['content_switches'].get(dialect, 'switch content on').rstrip('.')}."
            if not _count(received["signals"], "logs", "records"):
                fix += " No log records arrive: if it puts content in those, export logs too (OTEL_LOGS_EXPORTER=otlp)."
            message = (
                f"Calls without content in dialect {dialect}: {count:,}, the last {_ago(facts, tally['last_at'])}."
            )
            # If most calls have content, the rest may still be waiting for their log records.
            is_most = count >= _count(received["dialects"], dialect, "calls")
            yield Finding("content", _level(facts, tally) if is_most else "warning", message, fix)
    for switch in diagnosis.needed_switches(_counts(facts)):
        yield Finding("content", "warning", f"{switch.dialect} sends no {switch.lack}.", switch.fix)


def _counts(facts: Facts) -> diagnosis.Counts:
    dialects = facts["received"]["dialects"]
    return {(dialect, kind): tally["count"] for dialect, kinds in dialects.items() for kind, tally in kinds.items()}


def _count(groups: Facts, group: str, kind: str) -> int:
    return int(groups.get(group, {}).get(kind, {}).get("count", 0))


def _level(facts: Facts, tally: Facts) -> Level:
    """A fault that has not recurred lately is only a warning."""
    return "problem" if _age_s(facts, tally["last_at"]) < _RECENT_S else "warning"


def _age_s(facts: Facts, moment: str) -> float:
    return max(0, (datetime.fromisoformat(facts["now"]) - datetime.fromisoformat(moment)).total_seconds())


def _ago(facts: Facts, moment: str) -> str:
    age_s = _age_s(facts, moment)
    for unit, size_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if age_s >= 2 * size_s:
            return f"{age_s / size_s:.0f} {unit} ago"
    return f"{age_s:.0f} s ago"
