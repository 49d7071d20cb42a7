import gzip
import json
import re

from otel_traj import pipeline
from otel_traj.otlp import read_json, read_protobuf_traces
from support.collector import pass_through, values
from support.needs import shared
from support.ports import free_port
from support.spans import Tracing, otlp
from support.waiting import wait_for

SECRET = "planted-agent-secret"
# What a trajectory is built from, by the name of the span that holds it.
NEEDED = {
    r"LettaAgentV[23]\.(step|stream)": ["run_id", "input_messages"],
    r"RunManager\.update_run_by_id_async": ["run_id", "update"],
    r"StepManager\.log_step_async": ["step_id", "run_id", "agent_id", "model"],
    r"StepManager\.update_step_success_async": ["step_id", "usage", "stop_reason"],
    r"MessageManager\.create_many_messages_async": ["pydantic_msgs"],
    r"LettaAgentV3\._execute_tool": ["tool_args", "step_id"],
    r"OpenAIClient\.(request|stream)_async": ["request_data"],
    r"OpenAIClient\.convert_response_to_chat_completion": ["response_data"],
}


def test_recorded_spans_keep_what_we_need_and_give_the_backend_no_content(fork):
    folder = shared("recordings/letta-server")
    files = [path.read_bytes() for path in sorted(folder.glob("*/native_otlp.jsonl*"))]
    lines = [line for data in files for line in (data if data[:1] == b"{" else gzip.decompress(data)).splitlines()]
    pass_through(fork, [("traces", line) for line in lines])

    resources = [resource for line in lines for resource in json.loads(line)["resourceSpans"]]
    sent = [span for resource in resources for scope in resource["scopeSpans"] for span in scope["spans"]]
    ours, theirs = ({span.span_id.hex(): span for span in sink.spans} for sink in (fork.ours, fork.backend))
    for pattern, names in NEEDED.items():
        spans = [span for span in sent if re.fullmatch(pattern, span["name"])]
        for key in (f"parameter.{name}" for name in names):
            given = {s["spanId"]: a["value"]["stringValue"] for s in spans for a in s["attributes"] if a["key"] == key}
            assert given, (pattern, key)
            assert {span_id: values(ours[span_id]).get(key) for span_id in given} == given
            if key.endswith(("_id", "model", "usage")):
                assert {span_id: values(theirs[span_id]).get(key) for span_id in given} == given
    forwarded = pipeline.convert(read_protobuf_traces(body) for _, body in fork.ours.requests)
    assert forwarded == pipeline.convert(read_json(line, "traces") for line in lines)
    for branch in (ours, theirs):
        assert [branch[span["spanId"]].name for span in sent] == [span["name"] for span in sent]
        steps = [span for span in branch.values() if span.name == "agent_step"]
        assert all("step_id" in values(span) for span in steps)
        assert {"duration_ms" in values(e) for span in steps for e in span.events if e.name == "step_ms"} == {True}

    replies = [r for path in folder.glob("*/truth.json") for r in json.loads(path.read_bytes())["model_requests"]]
    said = {reply["text"] for reply in replies if " " in (reply.get("text") or "")} | {"Paris", "[s:"}
    our_bytes, their_bytes = fork.ours.bytes, fork.backend.bytes
    assert {text for text in said if text.encode() in our_bytes} >= {"Paris", "[s:", "Let me check.", "Hello there."}
    assert [text for text in said if text.encode() in their_bytes] == []


def spans_with_secrets():
    tracing = Tracing(service="letta-server", scope="letta.otel.tracing")
    keys = """http.request.body.secrets http.request.body.tool_exec_environment_variables http.request.body.api_key
        http.request.header.authorization parameter.agent_create parameter.request parameter.sandbox_env_vars
        parameter.agent_update parameter.additional_env_vars parameter.update parameter.request_data
        parameter.response_data
        parameter.access_key_id parameter.token parameter.not_invented_yet llm_config.model_endpoint"""
    attributes = dict.fromkeys(keys.split(), SECRET) | {"parameter.agent_id": "agent-kept"}
    attributes["http.url"] = f"http://127.0.0.1/v1/agents?key={SECRET}"
    with tracing.span("AgentManager.update_agent_async", attributes, error=f"IntegrityError: ({SECRET})") as span:
        span.add_event("finish_lookup_execution", {"agent_state": SECRET, "stdout": SECRET})
        span.add_event("start_lookup_execution", {"password": SECRET})
        span.record_exception(ValueError(SECRET))
    return otlp(tracing.spans)


def test_a_secret_reaches_neither_branch(fork):
    pass_through(fork, [("traces", spans_with_secrets())])

    for sink in (fork.ours, fork.backend):
        assert b"agent-kept" in sink.bytes
        assert SECRET.encode() not in sink.bytes
    assert fork.ours.spans[0].status.message == "IntegrityError"


def test_a_secret_never_reaches_the_disk(collector):
    running = collector(f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}")
    running.send(spans_with_secrets())

    def holding(text):
        return [path for path in running.queue.iterdir() if text.encode() in path.read_bytes()]

    wait_for(lambda: len(holding("agent-kept")) == 2)
    assert holding(SECRET) == []
    assert SECRET not in running.log
    assert running.queue.stat().st_mode & 0o077 == 0
