"""A chat model: completions with their token counts and cost, and questions that it answers with a JSON object."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from otel_traj import jsontext
from otel_traj.errors import Error
from otel_traj.jsontext import shorten
from otel_traj.llm.endpoint import Endpoint, RequestError
from otel_traj.providers import hosts
from otel_traj.providers.usage import cost_of, read_chat_usage

# Fewer than most tokenizers manage, since the model's is not known.
BYTES_PER_TOKEN = 3

_RETRIES = 2
_ANSWER_TOKENS = 500
_LONGEST_ANSWER = 200_000
_OBJECT_START = re.compile(r'\{\s*"')
_BARE_OBJECT = re.compile(r"\s*(?:```\w*\s*)?\{")
# The most exact first. The question spells the format out, so the last needs nothing from the server.
_FORMATS = ("json_schema", "json_object", None)
_NAMES_FORMAT = re.compile(r"response.format|json.schema|json.object|json mode|structured output", re.IGNORECASE)
_UNSUPPORTED = re.compile(
    r"support|unavailable|not (?:available|implemented|allowed|permitted)|unknown|unrecognized|must be|should be",
    re.IGNORECASE,
)
_FILTERED = ("content_filter", "content_policy_violation")
# Refusals of what a prompt holds, which no other format changes.
_ABOUT_THE_PROMPT = (*_FILTERED, "context_length_exceeded")
# Tokenizers first split text into pieces about like these, so a text has at least as many tokens as pieces.
# Whatever is not ASCII counts as a letter, since many scripts have marks inside their words.
_PIECE = re.compile(r"[ -/:-@\[-`{-~]?[^\0-@\[-`{-\x7f]{1,16}|[0-9]{1,3}|[!-/:-@\[-`{-~]+")
_IDEOGRAPHS = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{3}")
# The share of those pieces that a server must report, which allows for tokenizers that join a few.
_FEWEST_TOKENS_A_PIECE = 0.9
# No context window is smaller. A lower count of tokens is a placeholder, or leaves out what the server had cached.
_SMALLEST_WINDOW = 1024
_MOST_TOKENS = 2**40

T = TypeVar("T")


class LlmError(Error):
    """The model gave no usable answer. With `retry_after_s`, asking again after at least that long may work."""

    def __init__(self, message: str, *, retry_after_s: float | None = None, billed_tokens: int = 0) -> None:
        super().__init__(message)
        self.retry_after_s, self.billed_tokens = retry_after_s, billed_tokens
        # The HTTP status with which the endpoint refused, if it did.
        self.status: int | None = None


@dataclass(frozen=True)
class Wording:
    """What a feature's error messages call its model, and the settings that they tell the user to change."""

    subject: str = "The model"
    model: str = "the model's name"
    base_url: str = "the endpoint's address"
    api_key: str = "the API key"
    timeout: str = "the timeout"
    max_input_tokens: str = "the limit on input tokens"
    # The advice for a request that the server calls bad, where lowering `max_input_tokens` is not it.
    bad_request: str | None = None


@dataclass(frozen=True)
class Question:
    """`instructions` must spell out the answer's format too, for servers that cannot enforce `schema`."""

    name: str
    instructions: str
    material: str
    schema: dict[str, Any]

    @property
    def expected_tokens(self) -> int:
        return estimate_tokens(self.instructions + self.material) + _ANSWER_TOKENS

    def was_cut(self, input_tokens: int | None) -> bool:
        """Ollama and others drop what does not fit their context window, and only their count of tokens shows it."""
        if input_tokens is None or input_tokens < _SMALLEST_WINDOW:
            return False
        # Chinese and Japanese have no spaces to split at, and a token holds fewer than three of their characters.
        rest, triples = _IDEOGRAPHS.subn(" ", f"{self.instructions}\n{self.material}")
        return input_tokens < (triples + len(_PIECE.findall(rest))) * _FEWEST_TOKENS_A_PIECE


@dataclass(frozen=True)
class Usage:
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None

    @property
    def total_tokens(self) -> int | None:
        """None if the server did not count."""
        return self.input_tokens + (self.output_tokens or 0) if self.input_tokens else None


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    refusal: str | None = None
    cut_short: bool = False
    question_was_cut: bool = False
    # The whole chat completion, for what `text` leaves out, such as tool calls.
    completion: dict[str, Any] = field(default_factory=dict, repr=False)
    wording: Wording = Wording()

    def read(self, kind: type[T]) -> T:
        """The JSON object in the answer, as `kind`. Raises LlmError if there is none that can be trusted."""
        who = self.wording.subject
        if self.question_was_cut:
            raise LlmError(
                f"{who}'s server read only {self.usage.input_tokens:,} tokens of a longer prompt, so its answer "
                "is not used. Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama) to "
                f"{self.wording.max_input_tokens} plus room for the answer, or lower that option."
            )
        if self.refusal:
            raise LlmError(f"{who} refused: {shorten(self.refusal, 200)}")
        text = self.text if _BARE_OBJECT.match(self.text) else self.text.split("</think>", 1)[-1]
        text = text.strip()[-_LONGEST_ANSWER:]
        limit = " It stopped at its token limit." if self.cut_short else ""
        if not text:
            raise LlmError(f"{who}'s answer was empty.{limit}")
        if self.cut_short and not _BARE_OBJECT.match(text):
            # An object in the midst of unfinished thinking is a draft.
            raise LlmError(f"{who} stopped at its token limit before it had answered. Raise that on its server.")
        if (found := _last_object(text)) is None:
            raise LlmError(f"{who}'s answer is not a JSON object: {shorten(text, 80)!r}.{limit}")
        try:
            return msgspec.convert(jsontext.valid_json(found), kind, strict=False)
        except msgspec.ValidationError as error:
            raise LlmError(f"{who}'s answer cannot be used: {shorten(str(error), 200)}.{limit}") from None


class ChatModel:
    """Raises LlmError for whatever goes wrong. Threads may share one."""

    def __init__(
        self,
        endpoint: Endpoint,
        name: str,
        *,
        timeout_s: float,
        wording: Wording | None = None,
        retries: int = _RETRIES,
    ) -> None:
        self._endpoint = endpoint
        self._name = name
        self._timeout_s, self._retries = timeout_s, retries
        self._wording = wording or Wording()
        self._first_format = 0

    def complete(self, messages: list[dict[str, Any]], **options: Any) -> Answer:
        """One chat completion. `options` are further fields of the request, such as `tools`."""
        try:
            return self._complete(messages, options)
        except RequestError as error:
            expected_tokens = estimate_tokens(jsontext.as_text(messages)) + _ANSWER_TOKENS
            explained = self._explained(error, expected_tokens)
            explained.status = error.status
            raise explained from None

    def ask(self, question: Question) -> Answer:
        """Ask for a JSON object, in the most exact format that the server takes."""
        try:
            answer = self._negotiate(question)
        except RequestError as error:
            raise self._explained(error, question.expected_tokens) from None
        return replace(answer, question_was_cut=question.was_cut(answer.usage.input_tokens))

    def _negotiate(self, question: Question) -> Answer:
        messages = [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.material},
        ]
        at = first = self._first_format
        lacking = True
        while True:
            try:
                answer = self._complete(messages, _format_options(question, _FORMATS[at]))
            except RequestError as error:
                # Some servers name the parameter, under any status. Others only say that the request is bad.
                named = _NAMES_FORMAT.search(error.said) or error.param == "response_format"
                may_be_the_format = named or error.status in (400, 422, 501)
                if not _FORMATS[at] or not may_be_the_format or error.code in _ABOUT_THE_PROMPT:
                    raise
                # Later questions skip only a format that the server says it lacks. Other refusals may not recur.
                lacking = lacking and bool(named and _UNSUPPORTED.search(error.said))
                at += 1
                first = at if lacking else first
            else:
                self._first_format = max(self._first_format, first)
                return answer

    def _complete(self, messages: list[dict[str, Any]], options: dict[str, Any]) -> Answer:
        request, wording = {"model": self._name, "messages": messages, **options}, self._wording
        body = self._endpoint.post("/chat/completions", request, timeout_s=self._timeout_s, retries=self._retries)
        try:
            completion = msgspec.convert(reply := jsontext.loads(body), _Completion)
        except ValueError:
            raise LlmError(f"{wording.subject}'s reply is not a chat completion. Check {wording.base_url}.") from None
        usage = self._usage(jsontext.plain_text(completion.model or self._name)[:200], reply)
        choice = completion.choices[0] if completion.choices else _Choice()
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text") or "") for part in content)
        cut_short = choice.finish_reason == "length"
        return Answer(text, usage, choice.message.refusal, cut_short, completion=reply, wording=wording)

    def _usage(self, model: str, reply: dict[str, Any]) -> Usage:
        used = read_chat_usage(reply.get("usage"), reply)
        if max(used.input_tokens or 0, used.output_tokens or 0) >= _MOST_TOKENS:
            return Usage(model, None, None, None)
        provider = hosts.provider_at(urlsplit(self._endpoint.url).hostname or "")
        return Usage(model, used.input_tokens, used.output_tokens, cost_of(used, model, provider))

    def _explained(self, error: RequestError, expected_tokens: int) -> LlmError:
        """The failure with advice, in the feature's words."""
        wording = self._wording
        message = f"{wording.subject} {error.what}"
        if error.timed_out:
            # The server may have answered, and billed, each try.
            advice = f"If it is that slow, raise {wording.timeout}."
            return LlmError(
                f"{message}. {advice}", retry_after_s=0, billed_tokens=expected_tokens * (self._retries + 1)
            )
        if error.status is None:
            return LlmError(f"{message}. Check {wording.base_url}.", retry_after_s=0)
        message += f": {shorten(error.said, 200).rstrip('.')}."
        if error.spent_quota:
            advice = "Add credit to its account, or raise its spending limit."
        elif error.code in _FILTERED:
            advice = f"Relax the endpoint's content filter, or change {wording.model}."
        elif error.retry_after_s is not None:
            return LlmError(message, retry_after_s=error.retry_after_s)
        elif error.status in (401, 403):
            advice = f"Check {wording.api_key}."
        elif error.status in (400, 413, 422):
            advice = wording.bad_request or f"If the run is too long for it, lower {wording.max_input_tokens}."
        else:
            advice = f"Check {wording.model} and {wording.base_url}."
        return LlmError(f"{message} {advice}")


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None


def _format_options(question: Question, answer_format: str | None) -> dict[str, Any]:
    if answer_format != "json_schema":
        return {"response_format": {"type": answer_format}} if answer_format else {}
    schema = {"name": question.name, "strict": True, "schema": question.schema}
    return {"response_format": {"type": answer_format, answer_format: schema}}


def _last_object(text: str) -> Any:
    """Without a schema to hold them, models put fences and remarks around their answer."""
    decoder, found, at = json.JSONDecoder(strict=False), None, 0
    while start := _OBJECT_START.search(text, at):
        try:
            found, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            at = start.end()
    return found
