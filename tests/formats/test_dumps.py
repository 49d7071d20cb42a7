"""Other tools' dumps of one small run, which must all read as that run."""

import csv
import io
import json
from datetime import UTC, datetime

import msgspec
import pytest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otel_traj import pipeline
from otel_traj.formats.files.sources import Fault, Request
from otel_traj.formats.importers.registry import read_paths
from otel_traj.otlp import read_json
from otel_traj.otlp.json_writing import write_json_traces
from support.needs import shared
from support.spans import said

TRACE = "5b8aa5a2d2c872e8321cf37308d69df2"
CALL = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"item": "tea"}'}}
CHAT = [
    {"role": "user", "content": "Any tea, café?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "3 tins"},
    {"role": "assistant", "content": 'Yes:\n"3 tins".'},
]
# Each call's span id, start in seconds, prompt and reply.
CALLS = [("00000000000000a1", 1, CHAT[:1], CHAT[1]), ("00000000000000a2", 3, CHAT[:3], CHAT[3])]
START = 1_780_000_000


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def conventions(prompt, reply):
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2}
    content = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps([reply])}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"} | usage | content


def jaeger():
    spans = [
        {
            "spanID": span_id.lstrip("0"),
            "operationName": "chat",
            "startTime": (START + start) * 10**6,
            "duration": 10**6,
            "tags": [{"key": key, "value": value} for key, value in conventions(prompt, reply).items()],
            "processID": "p1",
        }
        for span_id, start, prompt, reply in CALLS
    ]
    return {"data": [{"traceID": TRACE, "spans": spans, "processes": {"p1": {"serviceName": "shop"}}}]}


def observations():
    return [
        {"id": span_id, "traceId": TRACE, "type": "GENERATION", "startTime": at(start), "endTime": at(start + 1)}
        | {"model": "m", "input": prompt, "output": reply, "usageDetails": {"input": 10, "output": 2}}
        for span_id, start, prompt, reply in CALLS
    ]


def scheduled():
    renamed = {"traceId": "trace_id", "startTime": "start_time", "endTime": "end_time", "usageDetails": "usage_details"}
    return [{renamed.get(key, key): value for key, value in row.items()} for row in observations()]


def from_vercel():
    """Langfuse moved the content out of the attributes, and made every number text."""
    asked = {"toolCallId": "c1", "toolName": "stock", "input": {"item": "tea"}}
    result = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "3 tins"}}
    history = [
        {"role": "assistant", "content": [{"type": "tool-call", **asked}]},
        {"role": "tool", "content": [result]},
    ]
    kept = {"ai.operationId": "ai.generateText.doGenerate", "ai.usage.inputTokens": "10", "ai.usage.outputTokens": "2"}
    metadata = {"metadata": json.dumps({"attributes": kept | {"ai.model.id": "m"}, "scope": {"name": "ai"}})}
    first, second = observations()
    return [
        first | metadata | {"output": [asked]},
        second | metadata | {"input": CHAT[:1] + history, "output": CHAT[3]["content"]},
    ]


def from_events():
    """As Langfuse stores a call of the older conventions, whose messages were events."""
    metadata = {"attributes": {"gen_ai.operation.name": "chat"}, "scope": {"name": "pydantic-ai"}}
    return [
        row
        | {"metadata": metadata, "output": {"index": 0, "message": row["output"]}}
        | {"input": [message | {"event.name": f"gen_ai.{message['role']}.message"} for message in row["input"]]}
        for row in observations()
    ]


def dataframe():
    def nested(message):
        asked = [
            {"tool_call.id": call["id"]} | {f"tool_call.function.{key}": v for key, v in call["function"].items()}
            for call in message.get("tool_calls", [])
        ]
        return {f"message.{key}": value for key, value in (message | {"tool_calls": asked}).items() if value}

    return [
        {"name": "llm", "span_kind": "LLM", "parent_id": None, "start_time": at(start), "end_time": at(start + 1)}
        | {"context.span_id": span_id, "context.trace_id": TRACE, "attributes.llm.model_name": "m"}
        | {"attributes.llm.token_count.prompt": 10.0, "attributes.llm.token_count.completion": 2.0}
        | {"attributes.llm.input_messages": list(map(nested, prompt))}
        | {"attributes.llm.output_messages": [nested(reply)]}
        for span_id, start, prompt, reply in CALLS
    ]


def table(rows, spell=json.dumps, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows({key: spell(v) if isinstance(v, dict | list) else v for key, v in row.items()} for row in rows)
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def printed():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=(out := io.StringIO()))))
    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("request"):
        for _, start, prompt, reply in CALLS:
            out.write("The program's own {line}\n")
            span = tracer.start_span("chat", attributes=conventions(prompt, reply), start_time=(START + start) * 10**9)
            span.end((START + start + 1) * 10**9)
    return out.getvalue()


def numbered_ids():
    """As any-agent saves a trace."""
    return {
        "spans": [
            {"name": "chat", "context": {"trace_id": int(TRACE, 16), "span_id": 2**64 - start}}
            | {"parent": {"span_id": None}, "start_time": (START + start) * 10**9, "end_time": at(start + 1)}
            | {"attributes": conventions(prompt, reply)}
            for _, start, prompt, reply in CALLS
        ]
    }


@pytest.fixture
def read(tmp_path):
    def read(*contents):
        for number, content in enumerate(contents):
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / f"dump{number}").write_bytes(text.encode())
        return converted([tmp_path])

    return read


def converted(paths):
    items = list(read_paths(paths))
    batches = [item.batch for item in items if isinstance(item, Request)]
    for batch in batches:
        # As `import` sends them.
        batch.spans = read_json(write_json_traces(batch.spans), "traces").spans
    runs = pipeline.convert(batches)
    return msgspec.to_builtins(runs), [item.message for item in items if isinstance(item, Fault)]


DUMPS = {
    "jaeger": jaeger,
    "jaeger, one trace": lambda: jaeger()["data"][0],
    "langfuse page": lambda: {"trace": {"id": TRACE, "timestamp": at(0)}, "observations": observations()},
    "langfuse trace": lambda: {"id": TRACE, "timestamp": at(0), "observations": observations()},
    "langfuse list": lambda: {"data": observations(), "meta": {}},
    "langfuse lines": lambda: lines(scheduled()),
    "langfuse csv": lambda: table(observations()),
    "langfuse of vercel": from_vercel,
    "langfuse of events": from_events,
    "phoenix records": lambda: lines(dataframe()),
    "phoenix columns": lambda: {
        key: {row["context.span_id"]: row[key] for row in dataframe()} for key in dataframe()[0]
    },
    "phoenix split": lambda: {"columns": list(dataframe()[0]), "data": [list(row.values()) for row in dataframe()]},
    "phoenix csv": lambda: table(dataframe(), repr, ";"),
    "console": printed,
    "numbered ids": numbered_ids,
}


@pytest.mark.parametrize("name", DUMPS)
def test_every_dump_gives_the_same_run(read, name):
    [run], faults = read(DUMPS[name]())

    first, second = run["data"]["turns"]
    _, asked, result = first["messages"]
    assert (faults, run["task"]) == ([], CHAT[0]["content"])
    assert [call["function"] for call in asked["tool_calls"]] == [CALL["function"]]
    assert (result["tool_call_id"], result["content"][0]["text"]) == ("c1", "3 tins")
    assert said(second) == [f"assistant: {CHAT[3]['content']}"]
    assert [(t["model"], t["input_tokens"], t["output_tokens"], t["fidelity"]) for t in (first, second)] == [
        ("m", 10, 2, "exact")
    ] * 2
    assert second["start_time"] == "2026-05-28T20:26:43.000000Z"
    assert name in ("console", "numbered ids") or run["id"] == read(jaeger())[0][0]["id"]


def test_langfuses_traces_and_scores_join_their_observations_from_other_files(read, tmp_path):
    trace = {
        "id": TRACE,
        "timestamp": at(0),
        "project_id": "p",
        "name": "shop",
        "session_id": "s1",
        "user_id": "u1",
        "tags": ["eu"],
    }
    score = {"id": "s", "timestamp": at(900), "trace_id": TRACE, "source": "EVAL", "data_type": "NUMERIC"}

    root = scheduled()[0] | {"id": "r", "type": "AGENT", "name": "clerk"}
    request = scheduled()[0] | {"id": "q", "type": "SPAN", "metadata": {"scope": {"name": "web"}}}
    rows = [request, root | {"parent_observation_id": "q"}, *(r | {"parent_observation_id": "r"} for r in scheduled())]

    [run], faults = read(lines(rows), lines([score | {"name": "toxicity", "value": 0.9}]), lines([trace]))

    metadata = run["data"]["metadata"]
    assert (faults, run["reward"], metadata["metrics"]) == ([], None, {"toxicity": 0.9})
    assert (metadata["conversation_id"], metadata["user_id"], run["tags"]) == ("s1", "u1", ["eu"])
    assert converted(sorted(tmp_path.glob("dump*"))) == ([run], [])


def test_a_langfuse_download_without_content_keeps_its_task_and_counts_no_wrapper(read):
    calls = [row | {"input": None, "output": None, "parentObservationId": "w"} for row in observations()]
    wrapper = {"id": "w", "type": "GENERATION", "name": "reply", "startTime": at(0), "endTime": at(5)}
    trace = {"id": TRACE, "timestamp": at(0), "input": json.dumps("Any tea?")}

    [run], _ = read({"trace": trace, "observations": [wrapper, *calls]})

    assert (run["task"], [turn["input_tokens"] for turn in run["data"]["turns"]]) == ("Any tea?", [10, 10])
    assert run["data"]["metadata"]["gaps"]


def test_a_failure_in_jaeger_has_its_exception(read):
    dump = jaeger()
    last = dump["data"][0]["spans"][1]
    last["tags"] = [tag for tag in last["tags"] if "output" not in tag["key"]] + [{"key": "error", "value": True}]
    fields = {"event": "exception", "exception.type": "APIError", "exception.message": "overloaded"}
    last["logs"] = [{"timestamp": last["startTime"], "fields": [{"key": k, "value": v} for k, v in fields.items()]}]

    [run], _ = read(dump)

    assert (run["agent_id"], run["data"]["metadata"]["error"]) == (
        "shop",
        {"type": "APIError", "message": "overloaded"},
    )


@pytest.mark.parametrize(
    ("dump", "fault"),
    [
        (lines([scheduled()[0], scheduled()[1] | {"start_time": "soon"}]), "dump0:2: start time is 'soon'"),
        (lines([scheduled()[0], {"note": 1}]), "dump0:2: not a trace, an observation or a score"),
        (table(observations())[:-40], "dump0:3: 8 cells"),
        (printed().partition('"3 tins')[0].partition("3 tins")[0], "broken JSON"),
    ],
    ids=["time", "foreign", "cut table", "cut console"],
)
def test_a_bad_record_is_named_and_costs_no_other(read, dump, fault):
    [run], [message] = read(dump)

    assert fault in message
    assert len(run["data"]["turns"]) == 1


# As @opentelemetry/sdk-trace-base 2 printed it, less some fields.
NODE = r"""listening on { port: 3000 }
{
  resource: { attributes: { 'service.name': 'shop' } },
  instrumentationScope: { name: 'shop', version: undefined, schemaUrl: undefined },
  traceId: '35166ea4da5029f17e496122d6ed6ee5',
  parentSpanContext: undefined,
  name: 'chat',
  id: '7926fba3f0dc26be',
  kind: 0,
  timestamp: 1780000001000000,
  duration: 1000000,
  attributes: {
    'gen_ai.operation.name': 'chat',
    'gen_ai.response.finish_reasons': [ 'stop' ],
    'gen_ai.input.messages': `[{"role":"user","parts":[{"type":"text","content":"It's \\"late\\": undefined"}]}]`
  },
  status: { code: 0 },
  events: [
    {
      name: 'gen_ai.choice',
      attributes: {
        content: 'One\n' +
          'It\'s `two`\x07'CUT
      },
      time: [ 1780000002, 0 ],
      droppedAttributesCount: 0
    }
  ],
  links: []
}
"""


@pytest.mark.parametrize("cut", ["", "... 12 more characters"])
def test_javascripts_console_is_read_and_what_node_cut_is_a_gap(read, cut):
    [run], faults = read(NODE.replace("CUT", cut))

    [turn] = run["data"]["turns"]
    assert (faults, said(turn)) == ([], ['user: It\'s "late": undefined', "assistant: One\nIt's `two`\x07"])
    assert (turn["fidelity"] == "exact", "dropped_attributes" in run["data"]["metadata"]["gaps"]) == (
        not cut,
        bool(cut),
    )


def test_content_in_printed_log_records_joins_its_span(read):
    tracing, logging, out = (
        TracerProvider(shutdown_on_exit=False),
        LoggerProvider(shutdown_on_exit=False),
        io.StringIO(),
    )
    tracing.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    logging.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter(out=out)))
    logger = logging.get_logger("shop")
    logger.emit(body="Started")
    with tracing.get_tracer("shop").start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}):
        logger.emit(event_name="gen_ai.user.message", body={"content": "Any tea?"})
        logger.emit(event_name="gen_ai.choice", body={"index": 0, "message": {"content": "Yes."}})

    [run], faults = read(out.getvalue())

    assert (faults, said(run["data"]["turns"][0])) == ([], ["user: Any tea?", "assistant: Yes."])


def test_a_chat_log_with_ids_of_a_trace_is_no_dump(tmp_path):
    ids = {"id": "r", "trace_id": TRACE, "span_id": "a1", "project_id": "p", "timestamp": at(0), "start_time": at(0)}
    (path := tmp_path / "log").write_text(json.dumps(ids | {"attributes": {}, "messages": CHAT}))

    [record] = read_paths([path])

    assert record.trajectory.task == CHAT[0]["content"]


@pytest.mark.parametrize(
    ("name", "tool", "tokens"),
    [
        ("jaeger-agentevals/helm.json", "helm_list_releases", (3776, 130)),
        ("langfuse-exports/langgraph-js-2025-10-30.trace.json", "get_weather", (321, 123)),
        ("langfuse-exports/openai-agents-2025-09-30.trace.json", "get_weather", (140, 44)),
    ],
)
def test_public_dumps(name, tool, tokens):
    [run], faults = converted([shared("public") / name])

    metadata = run["data"]["metadata"]
    assert (faults, metadata["tools_used"], (metadata["input_tokens"], metadata["output_tokens"])) == (
        [],
        [tool],
        tokens,
    )
    assert [turn["fidelity"] for turn in run["data"]["turns"]] == ["exact", "exact"]
