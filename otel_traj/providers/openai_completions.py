"""OpenAI's legacy Completions, which vLLM and other servers offer for base models. Read as a chat of one message."""

from collections.abc import Iterable
from typing import Any

from otel_traj.document import Message, Part, Text
from otel_traj.providers import openai_chat
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.values import items, mapping, objects, other, text, token_ids

_NOT_SETTINGS = frozenset({"model", "prompt", "suffix"})


def is_request(body: Any) -> bool:
    return isinstance(mapping(body).get("prompt"), str | list)


def read_request(body: Any) -> Request:
    """A prompt is text or token ids. Each prompt of a batch becomes a message, and each completion a choice."""
    body = mapping(body)
    given = body.get("prompt")
    prompts = given if isinstance(given, list) and not token_ids(given) else [given]
    suffix: list[Part] = [other("suffix", body["suffix"])] if body.get("suffix") else []
    return Request(
        model=text(body.get("model")),
        messages=[
            Message("user", [Text(prompt) if isinstance(prompt, str) else other("token_ids", prompt), *suffix])
            for prompt in prompts
        ],
        settings=read_settings(body, _NOT_SETTINGS),
        stream=body.get("stream") is True,
    )


def read_reply(body: Any) -> Reply:
    return openai_chat.read_reply(_as_chat(body, "message"))


def read_stream(events: Iterable[Any]) -> Reply:
    return openai_chat.read_stream(_as_chat(event, "delta") for event in events)


def _as_chat(body: Any, key: str) -> Any:
    """A choice without `text` is left as it is: Mistral answers its `/fim/completions` as a chat."""
    if not (choices := objects(mapping(body).get("choices"))):
        return body
    rewritten = []
    for choice in choices:
        logprobs = [{"logprob": value} for value in items(mapping(choice.get("logprobs")).get("token_logprobs"))]
        as_chat = {key: {"content": choice.get("text")}, "logprobs": {"content": logprobs}}
        rewritten.append(choice | as_chat if "text" in choice else choice)
    # vLLM has these with each choice here, and once for the whole of a chat.
    return {"prompt_token_ids": choices[0].get("prompt_token_ids"), **body, "choices": rewritten}
