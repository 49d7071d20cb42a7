"""One question to an OpenAI-compatible endpoint, and the JSON object in its answer."""

import json
import re
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from opentelemetry.instrumentation.utils import suppress_instrumentation

from otel_traj import jsontext
from otel_traj.errors import Error
from otel_traj.prices import cost_usd
from otel_traj.processing.judging.settings import JudgeSettings
from otel_traj.processing.judging.transcript import estimate_tokens
from otel_traj.processing.openai_client import openai_client
from otel_traj.processing.text import shorten
from otel_traj.store.judgements import Usage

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


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    refusal: str | None = None
    cut_short: bool = False

    def read(self, kind: type[T]) -> T:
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
                return self._answer(self._negotiate(question))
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

        at = self._first_format
        while True:
            try:
                body = self._send(question, _FORMATS[at])
            except openai.APIStatusError as error:
                # Some servers name the parameter, under any status. Others only say that the request is bad.
                named = re.search("response_format|json_schema|json_object", error.message)
                if not _FORMATS[at] or not (named or error.status_code in (400, 422, 501)):
                    raise
                at += 1
            else:
                self._first_format = at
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

    def _answer(self, body: bytes) -> Answer:
        """The body is read here because the SDK checks no types, and compatible servers leave much out."""
        try:
            completion = msgspec.convert(jsontext.loads(body), _Completion)
        except ValueError:
            raise JudgeError("The judge's reply is not a chat completion. Check --judge-base-url.") from None
        model = jsontext.plain_text(completion.model or self._name)[:200]
        counts = completion.usage or _Counts()
        read, written = counts.prompt_tokens, counts.completion_tokens
        cost = None if read is None or written is None else cost_usd(model, read, written)
        choice = completion.choices[0] if completion.choices else _Choice()
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text") or "") for part in content)
        return Answer(text, Usage(model, read, written, cost), choice.message.refusal, choice.finish_reason == "length")

    def _refusal(self, error: "openai.APIStatusError") -> JudgeError:
        status = error.status_code
        said = jsontext.as_text(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body)
        if key := self._settings.api_key:
            said = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "(key)", said)
        message = f"The judge answered {status}: {shorten(said, 200).rstrip('.')}."
        if status < 500 and status not in (408, 409, 429):
            return JudgeError(f"{message} {_ADVICE.get(status, 'Check --judge-model and --judge-base-url.')}")
        wait = error.response.headers.get("retry-after", "")
        return JudgeError(message, retry_after_s=min(float(wait), _LONGEST_WAIT_S) if wait.isdecimal() else 0)


class _Counts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    def __post_init__(self) -> None:
        if not all(0 <= (count or 0) < 2**40 for count in (self.prompt_tokens, self.completion_tokens)):
            self.prompt_tokens = self.completion_tokens = None


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Counts | None = None


def _last_object(text: str) -> Any:
    """Without a schema to hold them, models put fences and remarks around their answer."""
    decoder, found, at = json.JSONDecoder(strict=False), None, 0
    while start := _OBJECT_START.search(text, at):
        try:
            found, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            at = start.end()
    return found
