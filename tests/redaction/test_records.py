"""What redaction does to observations and documents."""

import base64
import json

import msgspec
import pytest

from otel_traj import jsontext, pipeline
from otel_traj.document import Media, Message
from otel_traj.observation import ModelCall
from otel_traj.otlp import read_sdk_spans
from otel_traj.redaction import Redactor, pseudonym
from support.secrets import planted
from support.spans import Tracing, assistant, call, result, user

SECRET, MARK = planted(1), "[REDACTED:github_token]"
TOKENS = {"otel_traj.prompt_token_ids": "[1]", "otel_traj.completion_token_ids": "[2]", "otel_traj.logprobs": "[-0.5]"}


def leaky_run(found=SECRET, **attributes):
    tracing, history = Tracing(), [user("Read the file.")]
    with tracing.agent(**attributes):
        for number, text in enumerate((found, "nothing")):
            asks = assistant(None, call(f"c{number}"))
            tracing.chat(history, asks, **TOKENS)
            history = [*history, asks, result(f"c{number}", text)]
        tracing.chat(history, assistant("Done."), **TOKENS)
    return tracing


@pytest.mark.parametrize("found", [SECRET, MARK], ids=["now", "earlier"])
def test_the_turns_that_saw_it_are_altered_and_lose_their_token_ids(found):
    data = leaky_run(found).document()["data"]
    assert [turn["fidelity"] for turn in data["turns"]] == ["exact", "altered", "altered"]
    assert [sum("token_ids" in key or key == "logprobs" for key in turn) for turn in data["turns"]] == [3, 0, 0]
    assert data["metadata"]["message_count"] == 6
    assert not any(turn["history_rewritten"] for turn in data["turns"])


def test_a_document_is_redacted_as_its_spans_are(monkeypatch):
    tracing = leaky_run(**{"user.id": SECRET, "otel_traj.run.attributes": json.dumps({SECRET: SECRET})})
    expected = tracing.document()
    monkeypatch.setenv("OTEL_TRAJ_REDACT", "off")
    raw = tracing.document()
    assert SECRET in json.dumps(raw)
    assert Redactor().data(raw["data"]) == expected["data"] == Redactor().data(expected["data"])


def test_calls_still_share_one_object_for_each_message():
    calls = [item for item in pipeline.observe(read_sdk_spans(leaky_run().spans)) if isinstance(item, ModelCall)]
    assert calls[1].input[2].text == MARK
    assert all(earlier is later for earlier, later in zip(calls[1].input, calls[2].input, strict=False))


def test_ids_stay_distinct_and_the_structure_survives_any_pattern(monkeypatch):
    tracing = leaky_run(**{"user.id": "ann@example.com", "gen_ai.conversation.id": "bob@example.com"})
    before = tracing.document()
    monkeypatch.setenv("OTEL_TRAJ_REDACT_PATTERN", ".+")
    after = tracing.document()
    metadata = after["data"]["metadata"]
    assert (metadata["user_id"], metadata["conversation_id"]) == tuple(
        map(pseudonym, ("ann@example.com", "bob@example.com"))
    )
    assert (after["id"], metadata["message_count"]) == (before["id"], 6)
    assert Redactor.from_environment().data(before["data"])["turns"] == after["data"]["turns"]


def test_a_field_that_is_added_later_is_covered():
    class Later(ModelCall, kw_only=True):
        notes: dict

    item = Later(
        trace_id="a" * 32, span_id="b" * 16, start_ns=1, end_ns=2, notes={SECRET: [{"password": "sword-fish"}]}
    )
    assert Redactor().observations([item])[0].notes == {pseudonym(SECRET): [{"password": "[REDACTED:secret]"}]}


def test_an_inline_text_file_with_a_secret_is_left_out():
    files = [
        Media.from_base64("file", None, base64.b64encode(raw).decode()) for raw in (SECRET.encode(), b"\xff", b"hi")
    ]
    message = Message("user", [*files, Media("image", uri=f"https://shop.internal/a?t={SECRET}")])
    redacted = Redactor().field("", message)
    assert [part.is_elided for part in redacted.content] == [True, False, False, False]
    assert redacted.content[3].uri.endswith(MARK)
    assert Redactor().field("", msgspec.to_builtins(message))["content"][0].get("data") is None


@pytest.mark.parametrize("turns", [None, [1], [{"messages": 3, "thread": []}], [{"messages": [SECRET, {"a": SECRET}]}]])
def test_posted_data_may_have_any_shape(turns):
    deep = jsontext.loads('{"content":' * 200 + json.dumps(SECRET) + "}" * 200)
    assert SECRET not in json.dumps(Redactor().data({"turns": turns, "metadata": deep}))


@pytest.mark.parametrize("value", [False, "false"])
def test_spans_that_opt_out_leave_nothing(value):
    tracing = Tracing()
    with tracing.agent(**{"otel_traj.capture": value}):
        tracing.tool_loop(**{"otel_traj.capture": value})
    assert pipeline.observe(read_sdk_spans(tracing.spans)) == []
