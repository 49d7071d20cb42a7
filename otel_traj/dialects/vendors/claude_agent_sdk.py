"""The Claude Agent SDK as OpenInference traces it: one span for a whole query, with every reply and the total usage."""

import hashlib

from msgspec.structs import replace

from otel_traj.document import Message, Text
from otel_traj.observation import ModelCall, Observation, Run

LIBRARY = "claude_agent_sdk"


def read_query(run: Run, whole: ModelCall, task: str | None, said: list[Message]) -> list[Observation]:
    """`whole` is the span read as one call, and `said` has a message for each block of the replies.

    The span does not tell where a reply ends, or when. Here one ends where words follow a tool call. The last has the
    usage of them all.
    """
    replies: list[Message] = []
    for block in said:
        if replies and not (replies[-1].tool_calls and block.content):
            last = replies.pop()
            block = Message("assistant", last.content + block.content, last.tool_calls + block.tool_calls)
        replies.append(block)
    if not (replies or task or whole.response_model or whole.input_tokens):
        return [run]
    run.task = task
    calls: list[ModelCall] = []
    for number, reply in enumerate(replies or [None]):
        call = whole if number >= len(replies) - 1 else _without_usage(whole, number)
        span_id = hashlib.sha256(f"{run.span_id} {number}".encode()).hexdigest()[:16]
        calls.append(replace(call, span_id=span_id, parent_id=run.span_id, parent_is_remote=False, output=reply))
    if len(calls) > 1:
        calls[-1].start_ns = calls[-1].end_ns
    if task:
        calls[0].input, calls[0].gaps = [Message("user", [Text(task)])], [*calls[0].gaps, "no_input"]
    return [*calls, run]


def _without_usage(whole: ModelCall, number: int) -> ModelCall:
    counts = dict.fromkeys(name for name in whole.__struct_fields__ if name.endswith("_tokens"))
    times = dict.fromkeys(["start_ns", "end_ns"], whole.start_ns + number)
    return replace(whole, **counts, **times, error=None, cancelled=False, stop_reason=None)
