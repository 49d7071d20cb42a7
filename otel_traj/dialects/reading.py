"""Hands each span to the first dialect that knows it. docs/architecture.md shows how to add one."""

import logging
from typing import Protocol, runtime_checkable

from otel_traj.dialects import coding_agents, evaluations, genai, letta, names, shapes, usage
from otel_traj.dialects.coding_agents import codex
from otel_traj.dialects.genai_messages import Memo, Parsed
from otel_traj.dialects.node import add_request_owner, read_link
from otel_traj.dialects.resolving import FindBases, resolve
from otel_traj.dialects.vendors import (
    anthropic_sdk,
    any_agent,
    copilot,
    google_adk,
    langfuse,
    langsmith,
    litellm,
    logfire,
    mlflow,
    openinference,
    openlit,
    openllmetry,
    pipecat,
    pydantic_ai,
    strands,
    vercel_ai,
)
from otel_traj.observation import SAW_THE_WIRE, CallDetail, Link, ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import Batch, LogRecord, Span

logger = logging.getLogger(__name__)


class Dialect(Protocol):
    """A module that reads one producer's spans."""

    NAME: str
    # What to set in the producer so that it sends message content.
    CONTENT_SWITCH: str

    def read(self, span: Span, memo: Memo) -> Observation | list[Observation] | None:
        """None if the span is not this dialect's."""


@runtime_checkable
class LogDialect(Protocol):
    """A dialect that also reads its producer's log records."""

    def read_log(self, record: LogRecord, piece: int, memo: Memo) -> CallDetail | None:
        """None if the record is not this dialect's. `piece` orders the records of one span that have the same time."""


# Many producers add to the GenAI conventions, so those come last.
DIALECTS: list[Dialect] = [
    letta,
    openinference,
    mlflow,
    langfuse,
    langsmith,
    logfire,
    pydantic_ai,
    strands,
    vercel_ai,
    google_adk,
    anthropic_sdk,
    litellm,
    openlit,
    openllmetry,
    copilot,
    any_agent,
    pipecat,
    genai,
]

# Stands for the dialect in a batch's counts where there is none.
NO_DIALECT = "none"


def read_batch(batch: Batch, parsed: Parsed | None = None, find_bases: FindBases | None = None) -> list[Observation]:
    """`find_bases` is asked for the earlier calls that spans refer to. Without its base, a call has no input."""
    memo = Memo(parsed)
    referring: list[tuple[ModelCall, Span]] = []
    observations: list[Observation] = []
    for span in batch.spans:
        try:
            observations += (found := _read_span(span, memo, batch))
            if names.INPUT_REFERENCE in span.attributes and type(found[0]) is ModelCall and found[0].input is None:
                referring.append((found[0], span))
        except Exception as error:
            # One odd span must not cost the others, nor cut its children off from the tree.
            _reject(batch, span, error)
            link = letta.server.read_link(span) if letta.is_from_server(span) else read_link(span)
            link.gaps.append("unreadable_span")
            observations.append(link)
    if referring:
        batch.missing_bases = resolve(referring, observations, memo, find_bases)
    log_dialects: list[LogDialect] = [each for each in DIALECTS if batch.logs and isinstance(each, LogDialect)]
    earlier: LogRecord | None = None
    piece = 0
    for record in batch.logs:
        # Clocks can be too coarse to order one prompt's messages. Their order in the request then does.
        piece = piece + 1 if earlier and (earlier.span_id, earlier.time_ns) == (record.span_id, record.time_ns) else 0
        earlier = record
        try:
            observations += _read_log(record, piece, log_dialects, memo, batch)
        except Exception as error:
            _reject(batch, record, error)
    for call in observations:
        if isinstance(call, ModelCall) and call.authority < SAW_THE_WIRE and not call.hosted:
            shapes.normalise(call, memo.parsed.plain)
    return observations


def _read_span(span: Span, memo: Memo, batch: Batch) -> list[Observation]:
    given = evaluations.in_span(span)
    if agent := coding_agents.BY_SCOPE.get(span.scope):
        piece = agent.read_span(span)
        batch.counts[agent.NAME, _kind_of_piece(piece)] += 1
        return [piece, *given]
    for dialect in DIALECTS:
        if (found := dialect.read(span, memo)) is not None:
            observations = found if isinstance(found, list) else [found]
            for observation in observations:
                if isinstance(observation, ModelCall):
                    usage.add_billing(observation, span.attributes)
                    add_request_owner(observation, span.attributes)
            batch.counts[dialect.NAME, _kind(observations[0])] += 1
            return [*observations, *given]
    producer = codex.NAME if span.scope.startswith(codex.SCOPE_PREFIX) else NO_DIALECT
    batch.counts[(genai.NAME, "evaluations") if given else (producer, "other_spans")] += 1
    return [read_link(span), *given]


def _read_log(record: LogRecord, piece: int, dialects: list[LogDialect], memo: Memo, batch: Batch) -> list[Observation]:
    if found := evaluations.in_log(record):
        batch.counts[genai.NAME, "evaluations"] += 1
        return list(found)
    if agent := coding_agents.agent_of(record):
        pieces = agent.read_log(record)
        batch.counts[agent.NAME, _kind_of_piece(pieces[0]) if pieces else "other_log_records"] += 1
        return pieces
    details = (dialect.read_log(record, piece, memo) for dialect in dialects)
    if record.span_id and (detail := next(filter(None, details), None)):
        has_content = detail.input or detail.output
        batch.counts[genai.NAME, "log_records" if has_content else "log_records_without_content"] += 1
        return [detail]
    batch.counts[NO_DIALECT, "other_log_records"] += 1
    return []


def _kind_of_piece(item: Observation) -> str:
    """Finer than `_kind`, since a coding agent has a switch for each kind of content."""
    if not (piece := item.part_of):
        return "other_spans"
    if isinstance(item, Run):
        return "prompts" if item.task else "prompts_without_content"
    if isinstance(item, ToolExecution):
        has_content = item.result is not None if piece.is_span else item.arguments is not None
        return ("tools" if piece.is_span else "logged_tools") + ("" if has_content else "_without_content")
    if piece.kind == "call":
        return "calls" if piece.is_span else "logged_calls"
    if "unreadable_content" in item.gaps:
        return "cut_bodies"
    return {"request": "requests", "reply": "replies", "text": "replies"}[piece.kind]


def _kind(observation: Observation) -> str:
    # Letta's server spreads each run and step over many spans, of which one is counted.
    is_spread = observation.hosted and observation.hosted.source == "server"
    if is_spread and observation.hosted and observation.hosted.part not in ("request", "end"):
        return "tools" if isinstance(observation, ToolExecution) and not observation.inferred else "other_spans"
    if isinstance(observation, ModelCall):
        return "calls" if observation.input or observation.output or observation.error else "calls_without_content"
    return "runs" if isinstance(observation, Run) else "other_spans" if isinstance(observation, Link) else "tools"


def _reject(batch: Batch, item: Span | LogRecord, error: Exception) -> None:
    what = "Span" if isinstance(item, Span) else "A log record of span"
    reason = f"{what} {item.span_id} from {item.scope!r} could not be read ({type(error).__name__})."
    if not batch.rejected:
        logger.warning("%s", reason)
    batch.reject(reason)
