import json
from urllib.parse import quote

import botocore.session
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError, EventStreamError

from otel_traj.dialects import names
from otel_traj.document import Media, Message, Reasoning, Text
from support import llm_anthropic
from support.llm import Answer, json_answer
from support.llm_bedrock import HEADERS, USAGE, body, frame, frames, reply, tool_use
from support.llm_loop import ANSWER, CALLS, CITY, QUESTION, SCHEMA, SIGNATURE, SYSTEM, THOUGHT, document, result, said

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ASKED = [{"role": "user", "content": [{"text": QUESTION}]}]


@pytest.fixture(scope="module")
def session():
    """Reads none of this machine's files or settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, "/dev/null")
        for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
            patch.delenv(name, raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        made = botocore.session.Session()
        made.set_credentials("dummy", "dummy")
        yield made


@pytest.fixture
def client(session, llm, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    return session.create_client("bedrock-runtime", "us-east-1", endpoint_url=llm.url, config=Config(proxies={}))


def ask(client, streams, **request):
    request = {"modelId": MODEL, "messages": ASKED} | request
    return list(client.converse_stream(**request)["stream"]) if streams else client.converse(**request)


both = pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])


@both
def test_a_tool_loop_is_one_run(llm, captured, client, streams):
    thought = {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": SIGNATURE}}}
    first = [thought, tool_use("c1", "weather", CITY), tool_use("c2", "clock", {})]
    lasting = {"usage": USAGE | {"cacheDetails": [{"ttl": "1h", "inputTokens": 3}]}}
    llm.script(reply(*first), reply({"text": ANSWER}, **lasting))
    request = {
        "system": [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {"maxTokens": 50},
    }
    image = {"image": {"format": "png", "source": {"bytes": b"png"}}}
    results = [
        {"toolResult": {"toolUseId": "c1", "content": [{"json": {"c": 14}}, image]}},
        {"toolResult": {"toolUseId": "c2", "content": [{"text": "Stopped."}], "status": "error"}},
        {"cachePoint": {"type": "default"}},
    ]
    ask(client, streams, **request)
    history = [*ASKED, {"role": "assistant", "content": first}, {"role": "user", "content": results}]
    ask(client, streams, **request, messages=history)

    data = document(captured)
    picture = Media.from_base64("image", "image/png", "cG5n")
    assert [said(turn) for turn in data.turns] == [
        [
            Message("system", [Text(SYSTEM)]),
            Message("user", [Text(QUESTION)]),
            Message("assistant", [Reasoning(THOUGHT, SIGNATURE)], CALLS),
            Message("tool", [Text('{"c": 14}'), picture], tool_call_id="c1", is_error=False),
            result("c2", "Stopped.", True),
        ],
        [Message("assistant", [Text(ANSWER)])],
    ]
    for turn, reason in zip(data.turns, ["tool_calls", "end_turn"], strict=True):
        assert (turn.stop_reason, turn.fidelity, turn.model, turn.provider) == (reason, "exact", MODEL, "aws.bedrock")
        assert (turn.input_tokens, turn.cache_read_tokens, turn.cache_write_tokens, turn.output_tokens) == (
            30,
            20,
            3,
            9,
        )
    assert data.turns[1].billing.cache_write_1h_tokens == 3
    assert (data.metadata.status, data.metadata.gaps, data.tools[0].parameters) == ("completed", [], SCHEMA)
    assert captured.named("chat")[0].attributes["gen_ai.request.max_tokens"] == 50


def test_an_arn_is_the_model_and_the_signature_holds(llm, captured, client):
    arn = f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{MODEL}"
    llm.script(reply({"text": ANSWER}))
    ask(client, False, modelId=arn)
    (sent,) = llm.requests
    assert (sent.path, document(captured).turns[0].model) == (f"/model/{quote(arn, safe='')}/converse", arn)
    signed = sent.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    request = AWSRequest("POST", llm.url + sent.path, {name: sent.headers[name] for name in signed}, sent.body)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    auth = SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1")
    signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    assert sent.headers["authorization"].endswith(signature)


@both
def test_a_throttled_call_is_retried_within_its_run(llm, captured, client, streams):
    throttled = json_answer({"message": "Slow down."}, 429, {"x-amzn-errortype": "ThrottlingException"})
    llm.script(throttled, reply({"text": ANSWER}))
    ask(client, streams)
    assert document(captured).metadata.status == "completed"
    first, second = captured.named("chat")
    assert (first.status.description, second.attributes[names.RESEND_COUNT]) == ("Slow down.", 1)


def test_errors_before_and_within_a_stream(llm, captured, client):
    broken = frame("modelStreamErrorException", {"message": "It broke."}, message_type="exception")
    begun = list(frames(body({"text": "Hello there"})))[:2]
    llm.script(json_answer({"message": "No such model."}, 400), Answer([*begun, broken], headers=HEADERS))
    with pytest.raises(ClientError):
        ask(client, True)
    stream = client.converse_stream(modelId=MODEL, messages=ASKED)["stream"]
    with pytest.raises(EventStreamError):
        list(stream)
    stream.close()
    spans = captured.named("chat")
    found = [(span.attributes[names.ERROR_TYPE], span.status.description) for span in spans]
    assert found == [("400", "No such model."), ("modelStreamErrorException", "It broke.")]
    assert "Hell" in spans[1].attributes[names.OUTPUT_MESSAGES]


@both
def test_anthropics_own_format_by_invoke_model(llm, captured, client, streams):
    message = llm_anthropic.message(llm_anthropic.text(ANSWER))
    asked = {"anthropic_version": "bedrock-2023-05-31", "messages": [{"role": "user", "content": QUESTION}]}
    request = {"modelId": MODEL, "body": json.dumps(asked)}
    if streams:
        wrapped = llm_anthropic.bedrock_answer(llm_anthropic.events(message))
        llm.script(wrapped)
        assert list(client.invoke_model_with_response_stream(**request)["body"])
    else:
        llm.script(json_answer(message))
        assert json.load(client.invoke_model(**request)["body"]) == message
    (turn,) = document(captured).turns
    assert ([each.text for each in turn.messages], turn.request_model) == ([QUESTION, ANSWER], MODEL)
