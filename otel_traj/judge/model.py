"""One question to an OpenAI-compatible endpoint, and the JSON object in its answer."""

import json
import re
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from opentelemetry.instrumentation.utils import suppress_instrumentation

from otel_traj import jsontext
from otel_traj.errors import Error
from otel_traj.jsontext import shorten
from otel_traj.judge.material import estimate_tokens
from otel_traj.judge.settings import JudgeSettings
from otel_traj.llm import error_in, is_spent_quota, openai_client, url_for
from otel_traj.otlp.answers import read_retry_after
from otel_traj.providers import hosts
from otel_traj.providers.usage import cost_of, read_chat_usage
from otel_traj.providers.values import mapping

if TYPE_CHECKING:
    import openai

# The SDK backs off between these, and follows Retry-After.
_RETRIES = 2
_ANSWER_TOKENS = 500
_LONGEST_ANSWER = 200_000
_OBJECT_START = re.compile(r'\{\s*"')
_BARE_OBJECT = re.compile(r"\s*(?:```\w*\s*)?\{")
_LONGEST_WAIT_S = 3600.0
# The most exact first. The question spells the format out, so the last needs nothing from the server.
_FORMATS = ("json_schema", "json_object", None)
_NAMES_FORMAT = re.compile(r"response.format|json.schema|json.object|json mode|structured output", re.IGNORECASE)
_UNSUPPORTED = re.compile(
    r"support|unavailable|not (?:available|implemented|allowed|permitted)|unknown|unrecognized|must be|should be",
    re.IGNORECASE,
)
_FILTERED = ("content_filter", "content_policy_violation")
# Refusals of what a run holds, which no other format changes.
_ABOUT_THE_RUN = (*_FILTERED, "context_length_exceeded")
# Tokenizers split text about like this before they split it further, so a text has no fewer tokens than such pieces.
# Whatever is not ASCII counts as a letter, since many scripts have marks inside their words.
_PIECE = re.compile(r"[ -/:-@\[-`{-~]?[^\0-@\[-`{-\x7f]{1,16}|[0-9]{1,3}|[!-/:-@\[-`{-~]+")
_IDEOGRAPHS = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{3}")
# The share of those pieces that a server must report, which allows for tokenizers that join a few.
_FEWEST_TOKENS_A_PIECE = 0.9
# No context window leaves less. A lower count is a placeholder, or leaves out what the server had cached.
_SMALLEST_WINDOW = 1024
_MOST_TOKENS = 2**40
_ADVICE = {401: "Check OTEL_TRAJ_JUDGE_API_KEY.", 403: "Check OTEL_TRAJ_JUDGE_API_KEY."}
_ADVICE |= dict.fromkeys((400, 413, 422), "If the run is too long for it, lower --judge-max-input-tokens.")

T = TypeVar("T")


class JudgeError(Error):
    """The judge gave no usable answer. With `retry_after_s`, asking again after at least that long may work."""

    def __init__(self, message: str, *, retry_after_s: float | None = None, billed_tokens: int = 0) -> None:
        super().__init__(message)
        self.retry_after_s, self.billed_tokens = retry_after_s, billed_tokens


@dataclass(frozen=True)
class Question:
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


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    refusal: str | None = None
    cut_short: bool = False
    question_was_cut: bool = False

    def read(self, kind: type[T]) -> T:
        if self.question_was_cut:
            raise JudgeError(
                f"The judge's server read only {self.usage.input_tokens:,} tokens of a longer prompt, so its answer "
                "is not used. Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama) to "
                "--judge-max-input-tokens plus room for the answer, or lower that option."
            )
        if self.refusal:
            raise JudgeError(f"The judge refused: {shorten(self.refusal, 200)}")
        text = self.text if _BARE_OBJECT.match(self.text) else self.text.split("</think>", 1)[-1]
        text = text.strip()[-_LONGEST_ANSWER:]
        limit = " It stopped at its token limit." if self.cut_short else ""
        if not text:
            raise JudgeError(f"The judge's answer was empty.{limit}")
        if self.cut_short and not _BARE_OBJECT.match(text):
            # An object in the midst of unfinished thinking is a draft.
            raise JudgeError("The judge stopped at its token limit before it had answered. Raise that on its server.")
        if (found := _last_object(text)) is None:
            raise JudgeError(f"The judge's answer is not a JSON object: {shorten(text, 80)!r}.{limit}")
        try:
            return msgspec.convert(jsontext.valid_json(found), kind, strict=False)
        except msgspec.ValidationError as error:
            raise JudgeError(f"The judge's answer cannot be used: {shorten(str(error), 200)}.{limit}") from None


class JudgeModel:
    def __init__(self, name: str, settings: JudgeSettings) -> None:
        self._name, self._settings = name, settings
        self._lock = threading.Lock()
        self._client: openai.OpenAI | None = None
        self._first_format = 0

    def ask(self, question: Question) -> Answer:
        import openai  # It takes a second, which only a judge should cost.

        try:
            with suppress_instrumentation():
                return self._answer(question, self._negotiate(question))
        except openai.APITimeoutError:
            raise JudgeError(
                f"The judge did not answer within {self._settings.timeout_s:g} s. If it is that slow, raise "
                "--judge-timeout.",
                retry_after_s=0,
                billed_tokens=question.expected_tokens * (_RETRIES + 1),
            ) from None
        except openai.APIConnectionError:
            raise JudgeError("The judge cannot be reached. Check --judge-base-url.", retry_after_s=0) from None
        except openai.APIStatusError as error:
            raise self._refusal(error) from None

    def _negotiate(self, question: Question) -> bytes:
        import openai

        at = first = self._first_format
        lacking = True
        while True:
            try:
                body = self._send(question, _FORMATS[at])
            except openai.APIStatusError as error:
                # Some servers name the parameter, under any status. Others only say that the request is bad.
                said = _message(error)
                named = _NAMES_FORMAT.search(said) or error.param == "response_format"
                may_be_the_format = named or error.status_code in (400, 422, 501)
                if not _FORMATS[at] or not may_be_the_format or error.code in _ABOUT_THE_RUN:
                    raise
                # Later runs skip only a format that the server says it lacks. Any other refusal may be this run's.
                lacking = lacking and bool(named and _UNSUPPORTED.search(said))
                at += 1
                first = at if lacking else first
            else:
                self._first_format = max(self._first_format, first)
                return body

    def _send(self, question: Question, answer_format: str | None) -> bytes:
        request: dict[str, Any] = {
            "model": self._name,
            "messages": [
                {"role": "system", "content": question.instructions},
                {"role": "user", "content": question.material},
            ],
        }
        if answer_format:
            request["response_format"] = {"type": answer_format}
        if answer_format == "json_schema":
            request["response_format"][answer_format] = {
                "name": question.name,
                "strict": True,
                "schema": question.schema,
            }
        return self._sdk().chat.completions.with_raw_response.create(**request).http_response.read()

    def _sdk(self) -> "openai.OpenAI":
        settings = self._settings
        with self._lock:
            self._client = self._client or openai_client(
                settings.base_url, settings.api_key, timeout=settings.timeout_s, max_retries=_RETRIES
            )
            return self._client

    def _answer(self, question: Question, body: bytes) -> Answer:
        """The body is read here because the SDK checks no types, and compatible servers leave much out."""
        try:
            completion = msgspec.convert(reply := jsontext.loads(body), _Completion)
        except ValueError:
            raise JudgeError("The judge's reply is not a chat completion. Check --judge-base-url.") from None
        usage = self._usage(jsontext.plain_text(completion.model or self._name)[:200], reply)
        choice = completion.choices[0] if completion.choices else _Choice()
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text") or "") for part in content)
        cut_short = choice.finish_reason == "length"
        return Answer(text, usage, choice.message.refusal, cut_short, question.was_cut(usage.input_tokens))

    def _usage(self, model: str, reply: dict[str, Any]) -> Usage:
        used = read_chat_usage(reply.get("usage"), reply)
        if max(used.input_tokens or 0, used.output_tokens or 0) >= _MOST_TOKENS:
            return Usage(model, None, None, None)
        provider = hosts.provider_at(urlsplit(url_for(self._settings.base_url)).hostname or "")
        return Usage(model, used.input_tokens, used.output_tokens, cost_of(used, model, provider))

    def _refusal(self, error: "openai.APIStatusError") -> JudgeError:
        status, said = error.status_code, _message(error)
        if key := self._settings.api_key:
            said = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "(key)", said)
        message = f"The judge answered {status}: {shorten(said, 200).rstrip('.')}."
        if status == 402 or is_spent_quota(error.body):
            return JudgeError(f"{message} Add credit to its account, or raise its spending limit.")
        if error.code in _FILTERED:
            return JudgeError(f"{message} Relax the endpoint's content filter, or name another judge.")
        if status < 500 and status not in (408, 409, 429):
            return JudgeError(f"{message} {_ADVICE.get(status, 'Check --judge-model and --judge-base-url.')}")
        wait_s = read_retry_after(error.response.headers.get("retry-after", "")) or 0
        return JudgeError(message, retry_after_s=min(wait_s, _LONGEST_WAIT_S))


def _message(error: "openai.APIStatusError") -> str:
    body = error_in(error.response.content) or error.body
    return jsontext.as_text(mapping(body).get("message", body))


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None


def _last_object(text: str) -> Any:
    """Without a schema to hold them, models put fences and remarks around their answer."""
    decoder, found, at = json.JSONDecoder(strict=False), None, 0
    while start := _OBJECT_START.search(text, at):
        try:
            found, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            at = start.end()
    return found
