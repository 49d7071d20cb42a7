import json

import pytest

from support.spans import Tracing, said


def generation(**fields):
    given = {"type": "generation", "input": [{"role": "user", "content": "Hi."}], **fields}
    tracing = Tracing(scope="langfuse-sdk")
    written = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
    with tracing.span("call", {f"langfuse.observation.{key}": value for key, value in written.items()}):
        pass
    return tracing.document()["data"]["turns"][0]


@pytest.mark.parametrize("output", ["Hello.", '{"city": "Bern"}', "[1, 2]"])
def test_a_bare_reply_is_text_even_if_it_is_json(output):
    assert said(generation(output=output)) == ["user: Hi.", f"assistant: {output}"]


@pytest.mark.parametrize("output", ["<fully masked due to failed mask function>", '{"role": "assistant", "conte'])
def test_a_masked_or_cut_reply_is_not_shown_as_text(output):
    assert said(generation(output=output)) == ["user: Hi."]


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 6, "input_cache_read": 4, "output": 2, "output_reasoning": 3, "total": 15},
        {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}},
        {"input_tokens": 6, "output_tokens": 5, "cache_read_input_tokens": 4},
    ],
)
def test_input_includes_cached_tokens(usage):
    turn = generation(usage_details=usage)
    assert (turn["input_tokens"], turn["cache_read_tokens"], turn["output_tokens"]) == (10, 4, 5)


def test_settings_that_the_wrapper_made_up_are_left_out():
    sent = {"temperature": 0.2, "max_tokens": "Infinity", "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    assert generation(**{"model.parameters": sent})["settings"] == {"temperature": 0.2}


def test_an_uploaded_image_is_kept_by_its_id():
    image = {"type": "image_url", "image_url": {"url": "@@@langfuseMedia:type=image/png|id=f1|source=bytes@@@"}}
    [part] = generation(input=[{"role": "user", "content": [image]}])["messages"][0]["content"]
    assert part == {"type": "media", "modality": "image", "mime_type": "image/png", "file_id": "f1"}


def test_the_error_level_fails_a_call():
    assert generation(level="ERROR", status_message="No.")["error"]["message"] == "No."
