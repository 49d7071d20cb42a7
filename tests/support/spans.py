"""Builds GenAI spans on the real SDK with a scripted clock, and turns them into OTLP bytes and documents."""

import itertools
import json
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_traj import jsontext, pipeline
from otel_traj.otlp import read_protobuf_traces

SECOND = 10**9
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def _text(content):
    return [{"type": "text", "content": content}] if content else []


def system(content):
    return {"role": "system", "parts": _text(content)}


def user(content):
    return {"role": "user", "parts": _text(content)}


def assistant(content=None, *calls, reasoning=None):
    thinking = [{"type": "reasoning", "content": reasoning}] if reasoning else []
    return {"role": "assistant", "parts": [*thinking, *_text(content), *calls]}


def call(call_id, name="lookup", **arguments):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def result(call_id, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": response}]}


class Tracing:
    """Spans nest as their `with` blocks do. Each start and end takes a second."""

    def __init__(self, service="shop", scope="tests", processor=None):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(resource=Resource({"service.name": service}), shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        if processor:
            self.provider.add_span_processor(processor)
        self.scope = scope
        self.now = 1_790_000_000 * SECOND
        self._context = Context()
        self._responses = itertools.count(1)

    @property
    def spans(self):
        return list(self._exporter.get_finished_spans())

    def _tick(self):
        self.now += SECOND
        return self.now

    @contextmanager
    def under(self, span, remote=False):
        """Make `span` the parent of what follows."""
        known = span.get_span_context()
        parent = trace.NonRecordingSpan(trace.SpanContext(known.trace_id, known.span_id, remote, known.trace_flags))
        outer, self._context = self._context, trace.set_span_in_context(parent)
        yield
        self._context = outer

    @contextmanager
    def span(self, name="handle", attributes=None, error=None, scope=None):
        given = {key: value for key, value in (attributes or {}).items() if value is not None}
        tracer = self.provider.get_tracer(scope or self.scope)
        span = tracer.start_span(name, self._context, attributes=given, start_time=self._tick())
        with self.under(span):
            yield span
        if error:
            span.set_status(trace.StatusCode.ERROR, error)
        span.end(self._tick())

    def agent(self, name="support", error=None, **attributes):
        given = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **attributes}
        return self.span(f"invoke_agent {name}", given, error)

    def tool(self, call_id=None, name="lookup", arguments=None, result=None, error=None, **attributes):
        given = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": None if arguments is None else json.dumps(arguments),
            "gen_ai.tool.call.result": result,
        }
        return self.span(f"execute_tool {name}", given | attributes, error)

    def ran_tool(self, *args, **kwargs):
        with self.tool(*args, **kwargs):
            pass

    def chatting(self, messages, reply, *, error=None, tokens=(100, 10), finish=None, scope=None, **attributes):
        calls_tools = reply and any(part["type"] == "tool_call" for part in reply["parts"])
        answered = {
            "gen_ai.response.id": f"response-{next(self._responses)}",
            "gen_ai.response.model": "model-1",
            "gen_ai.response.finish_reasons": [finish or ("tool_calls" if calls_tools else "stop")],
            "gen_ai.usage.input_tokens": tokens and tokens[0],
            "gen_ai.usage.output_tokens": tokens and tokens[1],
        }
        given = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "model",
            "gen_ai.input.messages": None if messages is None else json.dumps(messages),
            "gen_ai.output.messages": None if reply is None else json.dumps([reply]),
            **({} if error else answered),
        }
        return self.span("chat model", given | attributes, error, scope)

    def chat(self, *args, **kwargs):
        with self.chatting(*args, **kwargs) as span:
            return span

    def tool_loop(self, request="Where is order 7?", call_id="c1", found="shipped", **attributes):
        """Two model calls with a tool call between them."""
        history = [system("Be brief."), user(request)]
        asks = assistant(None, call(call_id, order=7))
        self.chat(history, asks, **attributes)
        self.chat([*history, asks, result(call_id, found)], assistant(f"It has {found}."), **attributes)

    def documents(self):
        return documents(self.spans)

    def document(self):
        [only] = self.documents()
        return only


def otlp(spans):
    return encode_spans(spans).SerializeToString()


def one_run(request="Where is order 7?"):
    """The body of an OTLP request with one whole run."""
    tracing = Tracing()
    with tracing.agent():
        tracing.tool_loop(request)
    return otlp(tracing.spans)


def documents(*batches):
    """What `otel-traj convert` makes of these batches of spans."""
    found = pipeline.convert(read_protobuf_traces(otlp(spans)) for spans in batches)
    return jsontext.loads(jsontext.dumps(found))


def said(turn):
    """A turn's messages as `role: text [tool calls]`."""
    lines = []
    for message in turn["messages"]:
        words = [part["text"] for part in message["content"] if part["type"] == "text"]
        words += [f"[{tool_call['id']}]" for tool_call in message.get("tool_calls", [])]
        lines.append(f"{message['role']}{' (context)' if message.get('context') else ''}: {' '.join(words)}")
    return lines
