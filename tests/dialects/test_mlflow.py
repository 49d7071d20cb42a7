import json

import pytest

from support import llm_anthropic
from support.spans import Tracing, said

REQUEST = {"model": "m", "max_tokens": 9, "system": "Be brief.", "messages": [{"role": "user", "content": "Hi."}]}


def traced(attributes):
    tracing = Tracing(scope="mlflow.tracing.provider")
    with tracing.span("call", attributes):
        pass
    return tracing.document()["data"]


def native(inputs, outputs, **more):
    given = {"mlflow.spanType": "CHAT_MODEL", "mlflow.spanInputs": inputs, "mlflow.spanOutputs": outputs, **more}
    return {key: json.dumps(value) for key, value in given.items()}


def test_an_anthropic_call_counts_its_cache_and_keeps_no_client_options():
    usage = {"input_tokens": 3, "output_tokens": 2, "cache_read_input_tokens": 40}
    reply = llm_anthropic.message(llm_anthropic.text("Hello."), usage=usage)
    data = traced(native(REQUEST | {"extra_headers": {"x-key": "k"}}, reply, **{"session.id": "s", "user.id": "u"}))
    [turn] = data["turns"]
    assert said(turn) == ["system: Be brief.", "user: Hi.", "assistant: Hello."]
    assert (turn["input_tokens"], turn["cache_read_tokens"], turn["settings"]) == (43, 40, {"max_tokens": 9})
    assert (data["metadata"]["conversation_id"], data["metadata"]["user_id"]) == ("s", "u")


@pytest.mark.parametrize(
    ("outputs", "gap"),
    [('"<anthropic.Stream object at 0x7f3c>"', "no_output"), ('{"choices": [{"mess', "unreadable_content")],
)
def test_what_is_no_reply_is_a_gap(outputs, gap):
    data = traced(native(REQUEST, None) | {"mlflow.spanOutputs": outputs})
    assert said(data["turns"][0]) == ["system: Be brief.", "user: Hi."]
    assert gap in data["metadata"]["gaps"]


def test_translated_spans_tell_the_requested_model_from_the_reported_one():
    [turn] = traced({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m-2026", "model": '"m"'})["turns"]
    assert (turn["request_model"], turn["model"]) == ("m", "m-2026")
