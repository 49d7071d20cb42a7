import json
import re

import pytest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from support.collector import REQUESTS, logs_of, pass_through, recorded, spans_of, values
from support.needs import ROOT, shared
from support.spans import Tracing, otlp

PRIVATE = "Ada's diagnosis"
MEASURE = re.compile(r"(?i)usage|token_count|tokens$|cost|duration|time_to|(^|[._])model([._]name|\.id)?$")
RECORDINGS = {
    path.parent.name: path.parent
    for corpus in (ROOT / "tests/recordings/otlp", ROOT.parent / "shared/recordings/otlp")
    for path in sorted(corpus.glob("*/truth.json"))
}


def strings_in(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def phrases_of(truth):
    """What was said, cut into runs of plain words, which no quoting or escaping changes."""
    said = [message["text"] for message in truth["messages"]]
    said += [call["arguments"] for message in truth["messages"] for call in message.get("tool_calls") or []]
    said += list(truth["reworded_in_telemetry"].values())
    runs = {run.strip() for text in strings_in(said) for run in re.findall(r"[A-Za-z0-9 ,]+", text)}
    # A lone word of a longer text, such as "result" or "agent", is also found in attributes' names.
    return {run for run in runs if len(run) > 3 and (" " in run or run in strings_in(said))}


def outline(span):
    events = [(event.name, event.time_unix_nano) for event in span.events]
    measures = {key: value for key, value in values(span).items() if MEASURE.search(key)}
    times = span.start_time_unix_nano, span.end_time_unix_nano
    return span.trace_id, span.parent_span_id, span.name, times, span.status.code, events, measures


def test_the_whole_corpus_is_here():
    assert {path.parent.name for path in shared("recordings/otlp").glob("*/truth.json")} <= RECORDINGS.keys()


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_backend_gets_a_recordings_spans_and_usage_but_nothing_that_was_said(fork, name):
    requests = recorded(RECORDINGS[name])
    pass_through(fork, requests)

    phrases = phrases_of(json.loads((RECORDINGS[name] / "truth.json").read_bytes()))
    sent, ours, theirs = b"".join(body for _, body in requests), fork.ours.bytes, fork.backend.bytes
    in_telemetry = {phrase for phrase in phrases if phrase.encode() in sent}
    assert in_telemetry or name.endswith("http429")
    assert {phrase for phrase in phrases if phrase.encode() in ours} == in_telemetry
    assert {phrase for phrase in phrases if phrase.encode() in theirs} == set()
    assert b"otel_traj.strip" not in ours + theirs

    for signal, body in requests:
        assert body.startswith(b"{") or REQUESTS[signal].FromString(body) in fork.ours.decoded(signal)
    assert {s.span_id: outline(s) for s in fork.backend.spans} == {s.span_id: outline(s) for s in fork.ours.spans}


def test_ordinary_spans_and_logs_pass_untouched(fork):
    tracing = Tracing(scope="opentelemetry.instrumentation.flask")
    attributes = {"http.route": "/orders", "db.query.text": "SELECT 1", "message": "hello", "metadata.plan": "gold"}
    attributes |= {f"otel_traj.run.{label}": "a" for label in ("agent_id", "conversation_id", "group", "tags")}
    with tracing.span("SELECT id, total FROM orders WHERE id = ?", attributes, error="no such order") as span:
        span.add_event("cache miss", {"key": "order:7"})
        span.record_exception(KeyError("order 7"))
    logs = REQUESTS["logs"]()
    logs.resource_logs.add().scope_logs.add().log_records.add(body=AnyValue(string_value="Order 7 has shipped"))
    body = otlp(tracing.spans)

    pass_through(fork, [("traces", body), ("logs", logs.SerializeToString())])

    assert fork.backend.spans == spans_of(REQUESTS["traces"].FromString(body))
    assert fork.backend.logs == logs_of(logs)


def test_content_is_stripped_where_no_recording_has_it(fork):
    tracing = Tracing()
    keys = """gen_ai.not_invented_yet gen_ai.evaluation.explanation gen_ai.request.user ai.values ai.response.object
        retrieval.documents.0.document.content embedding.embeddings.0.embedding.text llm.prompt_template.variables
        gcp.vertex.agent.llm_request langfuse.trace.input langfuse.observation.status_message tool_arguments
        tool_response events all_messages_events logfire.msg otel_traj.run.task otel_traj.prompt_token_ids"""
    with tracing.span("POST /ask", {"tenant": "acme"}, error=PRIVATE) as request:
        stack = 'File "/app/lib/site-packages/pydantic_ai/tools.py", line 1'
        request.add_event("exception", {"exception.message": PRIVATE, "exception.stacktrace": stack})
        with tracing.tool(error=PRIVATE, **dict.fromkeys(keys.split(), PRIVATE)) as tool:
            tool.record_exception(ValueError(PRIVATE))
            tool.add_event("looked up", {"patient": PRIVATE})
        with tracing.span(f"lookup(text={PRIVATE!r})", {"gen_ai.operation.name": "execute_tool"}):
            pass
        with tracing.span("Summarise diagnosis.task", {"traceloop.entity.name": "Summarise diagnosis"}):
            pass
        with tracing.agent("Senior Research and Data Analyst"):
            pass
        with tracing.span("plain") as plain:
            plain.add_event("gen_ai.user.message", {"content": PRIVATE})
    logs = REQUESTS["logs"]()
    resource, body = logs.resource_logs.add(), AnyValue(string_value=PRIVATE)
    resource.scope_logs.add(scope={"name": "openai._base_client"}).log_records.add(body=body)
    named_the_old_way = [{"key": "event.name", "value": {"string_value": "gen_ai.user.message"}}]
    resource.scope_logs.add().log_records.add(body=body, attributes=named_the_old_way)

    pass_through(fork, [("traces", otlp(tracing.spans)), ("logs", logs.SerializeToString())])

    assert b"diagnosis" not in fork.backend.bytes
    spans = {span.name: span for span in fork.backend.spans}
    assert spans.keys() == {
        *("POST /ask", "execute_tool lookup", "execute_tool", "redacted", "plain"),
        "invoke_agent Senior Research and Data Analyst",
    }
    assert values(spans["POST /ask"]) == {"tenant": "acme"}
    assert values(spans["execute_tool lookup"].events[0])["exception.type"] == "ValueError"


# Each producer's scope, and attributes in which it puts content or secrets.
CONTENT = {
    "pydantic-ai": "tool_arguments tool_response final_result model_request_parameters",
    "strands.telemetry.tracer": "content system_prompt",
    "ai": """ai.response.object ai.response.reasoning ai.response.files ai.value ai.values ai.documents
        ai.request.headers.authorization""",
    "gcp.vertex.agent": """gcp.vertex.agent.llm_request gcp.vertex.agent.llm_response gcp.vertex.agent.tool_call_args
        gcp.vertex.agent.tool_response gcp.vertex.agent.data""",
    "traceloop.tracer": """gen_ai.prompt gen_ai.completion gen_ai.request.instructions traceloop.prompt.template
        traceloop.prompt.template_variables.name""",
    "com.anthropic.sdk.python": "anthropic.tool_result.content",
    "logfire.openai": "events logfire.scrubbed",
    "litellm": "llm.openai.messages llm.anthropic.system llm.openai.choices error.message error.stack_trace",
    "openinference.instrumentation.openai": """llm.prompts llm.prompts.0.prompt.text llm.choices.0.completion.text
        llm.prompt_template.template llm.function_call llm.invocation_parameters retrieval.documents.0.document.content
        reranker.query reranker.input_documents.0.document.content embedding.embeddings.0.embedding.text metadata""",
    "mlflow.tracing.provider": "mlflow.chunk.value mlflow.trace.intermediate_outputs",
    "langfuse-sdk": """langfuse.observation.metadata langfuse.observation.metadata.note langfuse.trace.input
        langfuse.observation.status_message langfuse.trace.output langfuse.trace.metadata
        langfuse.trace.metadata.note""",
    "otel_traj": """otel_traj.run.task otel_traj.run.attributes otel_traj.request.settings otel_traj.prompt_token_ids
        otel_traj.completion_token_ids otel_traj.logprobs otel_traj.response.outline""",
}


@pytest.mark.parametrize("scope", CONTENT)
def test_a_producers_rarer_content_is_stripped_from_spans_events_and_logs(fork, scope):
    tracing = Tracing(scope=scope)
    content = dict.fromkeys(CONTENT[scope].split(), PRIVATE)
    with tracing.span("step", content | {"tenant": "acme"}) as span:
        for name in ("memory.query", "gen_ai.content.prompt", "gen_ai.choice"):
            span.add_event(name, content | {"content": PRIVATE, "gen_ai.event.content": PRIVATE})
    logs = REQUESTS["logs"]()
    nameless = logs.resource_logs.add().scope_logs.add(scope={"name": scope}).log_records.add()
    nameless.body.string_value = PRIVATE
    for key in content:
        nameless.attributes.add(key=key).value.string_value = PRIVATE

    pass_through(fork, [("traces", otlp(tracing.spans)), ("logs", logs.SerializeToString())])

    assert values(fork.ours.spans[0]) == content | {"tenant": "acme"}
    assert values(fork.backend.spans[0]) == {"tenant": "acme"}
    assert b"diagnosis" not in fork.backend.bytes


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/recordings/coding-agents").iterdir()), ids=lambda path: path.stem
)
def test_a_coding_agents_words_are_stripped_and_its_usage_stays(fork, path):
    lines = path.read_bytes().splitlines()
    pass_through(fork, [("logs" if line.startswith(b'{"resourceLogs') else "traces", line) for line in lines])

    words = rb"the build|the tests|Looking|Done\.|echo|exit 3|seq 6|Count|are 42|missing\.txt|/ada|Instr|run out"
    assert re.search(words, fork.ours.bytes) or "no-content" in path.name
    assert re.findall(rb"[ -~]{0,40}(?:%s)" % words, fork.backend.bytes) == []
    usage = rb"input_tokens|input_token_count|token_count\.prompt"
    assert len(re.findall(usage, fork.backend.bytes)) >= 2
