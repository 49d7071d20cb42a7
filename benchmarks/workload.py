"""The load of every service benchmark: seeded agent runs of 10 spans and about 36 KB, as OTLP requests.

A run is a root span, five model calls and four tool calls. Each model call repeats the conversation so far, which
starts with one of four long system prompts. Runs of different seeds share no id and no text but those prompts.
"""

import json
import random
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

SPANS_PER_RUN = 10
SPANS_PER_BATCH = 512
INPUT_TOKENS = (600, 860, 1120, 1380, 1640)
MODEL = "gpt-4o-mini"
MILLISECOND_NS = 10**6

_words = str.split
THINGS = _words("""
    aircraft allowance annex auction audit badge barcode battery beacon bracket brochure bulletin cabinet cargo
    carrier charter circuit clinic compressor consignment container courier crane deposit diagram dispatch dividend
    dock draft elevator enrolment envelope exhibit fixture freight furnace generator grant handbook harbour hostel
    inspection instalment journal kiosk laboratory lease locker manifest membership meter mortgage nursery orchard
    pallet pension permit pharmacy pipeline portfolio prescription printer pump quotation rebate register reservoir
    roster router salary sample scanner shelter signature statement studio syllabus tariff template tender timetable
    tractor transcript turbine valve voucher workshop
""")
ACTIONS = _words("""
    adjust allocate amend appraise assemble assign attach calibrate certify collect configure consolidate convert
    declare decline deliver describe enable examine finance inspect isolate locate migrate observe prepare publish
    purchase release relocate retire review revoke settle suspend validate
""")
QUALITIES = _words("""
    approximate borrowed central chilled coastal disputed dormant faulty foreign fragile frozen incoming licensed
    mobile northern obsolete optional outgoing portable private quarterly rented sealed seasonal spare surplus weekly
""")
JOINTS = ["since", "whereas", "once", "until", "if", "though", "and so", "as soon as", "yet"]
OWNERS = ["one", "its", "your", "that"]
TOOLS = ["find_entries", "open_file", "query_table", "save_entry"]


def _clause(rng: random.Random) -> str:
    pick = rng.choice
    action = pick(ACTIONS)
    clause = f"the {pick(QUALITIES)} {pick(THINGS)} {action.removesuffix('e')}ed {pick(OWNERS)} {pick(THINGS)}"
    match rng.randrange(5):
        case 0:
            return f"{clause} no. {rng.randrange(10**6)}"
        case 1:
            return f"{clause} at {rng.randrange(90_000) / 100:.2f}"
        case 2:
            return f"{clause} by the {pick(THINGS)}"
    return clause


class Writer:
    """Prose from a stock of clauses, which is large enough that a batch seldom repeats one."""

    def __init__(self, rng: random.Random, clauses: int = 50_000) -> None:
        self._rng = rng
        self._clauses = [_clause(rng) for _ in range(clauses)]

    def text(self, length: int) -> str:
        count = length // 80 + 1  # No sentence is shorter than that, or hardly.
        choices = self._rng.choices
        parts = zip(
            choices(self._clauses, k=count), choices(JOINTS, k=count), choices(self._clauses, k=count), strict=True
        )
        return " ".join([f"T{first[1:]} {joint} {second}." for first, joint, second in parts])[:length]

    def paragraph(self) -> str:
        return self.text(self._rng.randint(300, 600))


def task(rng: random.Random) -> str:
    """One of some millions. It also serves as a search query."""
    return (
        f"{rng.choice(ACTIONS).title()} the {rng.choice(QUALITIES)} {rng.choice(THINGS)} for the {rng.choice(THINGS)}"
    )


AGENTS = {
    f"desk-{number}": f"You run a back office. {Writer(random.Random(number), 500).text(2025)}" for number in range(4)
}


def _text(content: str) -> dict[str, Any]:
    return {"type": "text", "content": content}


def _message(role: str, *parts: dict[str, Any], **more: str) -> str:
    return json.dumps({"role": role, "parts": parts, **more})


def _run(rng: random.Random, writer: Writer, start_ns: int) -> list[Span]:
    trace_id, root_id, agent = rng.randbytes(16), rng.randbytes(8), rng.choice(list(AGENTS))
    shared = {"provider.name": "openai", "conversation.id": f"talk-{rng.randbytes(6).hex()}"}
    spans: list[Span] = []

    def add(operation: str, subject: str, duration_ms: int, attributes: dict[str, Any]) -> Span:
        begin_ns = spans[-1].end_time_unix_nano + 10 * MILLISECOND_NS if spans else start_ns
        span = Span(trace_id=trace_id, span_id=rng.randbytes(8), parent_span_id=root_id, name=f"{operation} {subject}")
        span.kind = Span.SPAN_KIND_CLIENT if operation == "chat" else Span.SPAN_KIND_INTERNAL
        span.start_time_unix_nano, span.end_time_unix_nano = begin_ns, begin_ns + duration_ms * MILLISECOND_NS
        for name, content in {"operation.name": operation, **attributes}.items():
            value = span.attributes.add(key=f"gen_ai.{name}").value
            if isinstance(content, str):
                value.string_value = content
            elif isinstance(content, int):
                value.int_value = content
            else:
                value.array_value.values.add(string_value=content[0])
        spans.append(span)
        return span

    request = _message("user", _text(f"{task(rng)}. {writer.paragraph()}"))
    history = [_message("system", _text(AGENTS[agent])), request]
    for turn, input_tokens in enumerate(INPUT_TOKENS):
        tool, call_id, arguments = rng.choice(TOOLS), f"call_{rng.randbytes(8).hex()}", {"query": writer.text(60)}
        parts = [_text(writer.paragraph())]
        if calls_tool := turn < 4:
            parts.append({"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments})
        reply = f"[{_message('assistant', *parts, finish_reason='tool_call' if calls_tool else 'stop')}]"
        call = {
            "request.model": MODEL,
            "response.model": MODEL,
            "response.id": f"chatcmpl-{rng.randbytes(8).hex()}",
            "response.finish_reasons": ["tool_calls" if calls_tool else "stop"],
            "usage.input_tokens": input_tokens,
            "usage.output_tokens": rng.randint(70, 170),
            "input.messages": f"[{', '.join(history)}]",
            "output.messages": reply,
        }
        add("chat", MODEL, rng.randint(400, 1200), shared | call)
        if calls_tool:
            result = writer.paragraph()
            execution = {"name": tool, "type": "function", "call.id": call_id, "call.arguments": json.dumps(arguments)}
            execution["call.result"] = result
            add(
                "execute_tool", tool, rng.randint(50, 250), {f"tool.{name}": value for name, value in execution.items()}
            )
            answer = {"type": "tool_call_response", "id": call_id, "response": result}
            history += [_message("assistant", *parts), _message("tool", answer)]

    ends = {"agent.name": agent, "input.messages": f"[{request}]", "output.messages": reply}
    root = add("invoke_agent", agent, 0, shared | ends)
    root.span_id, root.parent_span_id, root.start_time_unix_nano = root_id, b"", start_ns
    if rng.random() < 0.2:
        root.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message="gave up"))
    return spans


def runs(count: int, seed: int, start_ns: int | None = None, gap_ms: float = 1) -> Iterator[list[Span]]:
    """Each run's spans in the order of export, root last. By default the last run ended a little while ago."""
    rng = random.Random(f"runs {seed}")
    writer = Writer(rng, min(50_000, 500 * count))
    if start_ns is None:
        start_ns = time.time_ns() - int((count * gap_ms + 60_000) * MILLISECOND_NS)
    for number in range(count):
        yield _run(rng, writer, start_ns + int(number * gap_ms * MILLISECOND_NS))


def request(spans: list[Span]) -> bytes:
    export = ExportTraceServiceRequest()
    source = export.resource_spans.add()
    source.resource.attributes.add(key="service.name").value.string_value = "back-office"
    source.scope_spans.add(scope={"name": "workload"}, spans=spans)
    return export.SerializeToString()


def batches(run_count: int, seed: int, start_ns: int | None = None, gap_ms: float = 1) -> Iterator[bytes]:
    """Requests of 512 spans, so that runs straddle them as with a batch processor. The last may be shorter."""
    spans = (span for run in runs(run_count, seed, start_ns, gap_ms) for span in run)
    while batch := list(islice(spans, SPANS_PER_BATCH)):
        yield request(batch)
