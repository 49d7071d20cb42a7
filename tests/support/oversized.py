"""Bodies past the service's limits, and long runs. The benchmark of limits uses them too."""

import zlib

import zstandard

from otel_traj.document import Function, Message, Text, ToolCall
from otel_traj.observation import ModelCall, Run, ToolExecution

MIB = 2**20
LONG_RUNS = ("full", "short", "same_words", "kept_by_provider", "sub_agents")


def bomb(encoding, size_mib):
    packer = zlib.compressobj(1, wbits=31) if encoding == "gzip" else zstandard.ZstdCompressor().compressobj()
    return b"".join(packer.compress(bytes(MIB)) for _ in range(size_mib)) + packer.flush()


def field(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def empty_spans(count):
    return field(1, field(2, b"\x12\x00" * count))


def empty_arrays(count):
    return b'{"resourceSpans":[' + b"[]," * count + b"[]]}"


def long_run(kind, steps):
    """The observations of one agent run, in the order in which their spans end."""

    def span(number, parent=1):
        ids = {"trace_id": "1" * 32, "span_id": f"{number:016x}", "parent_id": f"{parent:016x}"}
        return ids | {"start_ns": number * 1000, "end_ns": number * 1000 + 500}

    opening = [Message("system", [Text("Be brief.")]), Message("user", [Text("Check every order.")])]
    history, found = [], []
    for step in range(steps):
        mark, number = 0 if kind == "same_words" else step, 10 + 4 * step
        call_id = None if kind == "sub_agents" else f"call-{mark}"
        asks = Message(
            "assistant", [], tool_calls=[ToolCall(id=call_id, function=Function("lookup", f'{{"n":{mark}}}'))]
        )
        result = Message("tool", [Text(f"Order {mark} has shipped.")], tool_call_id=call_id)
        call = ModelCall(**span(number), output=asks, response_id=f"response-{step}")
        call.input = opening + (history if kind == "full" else history[-2:])
        if kind == "kept_by_provider" and step:
            call.input, call.previous_response_id = history[-1:], f"response-{step - 1}"
        found += [call, ToolExecution(**span(number + 1), name="lookup", call_id=call_id)]
        if kind == "sub_agents":
            question, answer = Message("user", [Text(f"Order {step}?")]), Message("assistant", [Text("Shipped.")])
            found.append(ModelCall(**span(number + 2, number + 1), input=[question], output=answer))
        history += [asks, result]
    return [*found, Run(**span(1) | {"parent_id": None, "end_ns": (20 + 4 * steps) * 1000}, agent_name="support")]
