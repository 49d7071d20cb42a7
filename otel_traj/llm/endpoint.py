"""Requests to a model's endpoint. What the OPENAI_* variables hold goes only to the host that they name."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from opentelemetry.instrumentation.utils import suppress_instrumentation

from otel_traj import jsontext
from otel_traj.errors import Error
from otel_traj.otlp.answers import read_retry_after
from otel_traj.providers.values import mapping, objects

if TYPE_CHECKING:
    import openai

# A 429 with one of these as its code or type lasts until somebody pays.
_SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit_reached", "exceeded_current_quota_error")
_LONGEST_WAIT_S = 3600.0


@dataclass(eq=False)
class RequestError(Error):
    """A request failed, and so did its retries."""

    # What the endpoint did, such as "answered 503". It quotes nothing, and is safe to log.
    what: str
    # None if no answer came.
    status: int | None = None
    timed_out: bool = False
    # The endpoint's own words, without the key. They may quote the request.
    said: str = ""
    code: str | None = None
    param: str | None = None
    spent_quota: bool = False
    # Set if asking again after at least this long may work.
    retry_after_s: float | None = None

    def __str__(self) -> str:
        return f"The model's endpoint {self.what}."


class Endpoint:
    """Threads may share one. Its requests are never captured as an agent's."""

    def __init__(self, own_url: str | None, key: str | None, *, follow_redirects: bool = True) -> None:
        """Without `own_url` the address is OPENAI_BASE_URL, or else OpenAI's. `key_for` gives the key to use."""
        self.url = url_for(own_url)
        self._is_own = bool(own_url)
        self._key, self._follow_redirects = key, follow_redirects

    def prepare(self) -> None:
        """Loads the SDK, which would otherwise take a second of the first request's time."""
        _ = self._client

    def post(self, path: str, body: dict[str, Any], *, timeout_s: float, retries: int) -> bytes:
        """The reply's body, unparsed: the SDK checks no types, and compatible servers leave much out.

        The SDK backs off between retries, and follows Retry-After.
        """
        import openai  # It takes a second, which only a remote model should cost.

        client = self._client.with_options(timeout=timeout_s, max_retries=retries)
        try:
            with suppress_instrumentation():
                return client.post(path, body=body, cast_to=bytes)
        except openai.APITimeoutError:
            raise RequestError(f"did not answer within {timeout_s:g} s", timed_out=True, retry_after_s=0) from None
        except openai.APIConnectionError:
            raise RequestError("cannot be reached", retry_after_s=0) from None
        except openai.APIStatusError as error:
            raise self._refusal(error) from None

    def embed(self, model: str, texts: Sequence[str], *, timeout_s: float, retries: int) -> list[list[float]]:
        """The vectors in the order of the texts. Raises ValueError for a reply that holds none."""
        # No encoding is named. Some servers refuse base64, and Voyage refuses "float".
        body = self.post("/embeddings", {"model": model, "input": list(texts)}, timeout_s=timeout_s, retries=retries)
        items = msgspec.convert(jsontext.loads(body), _Embeddings).data
        return [item.embedding for item in sorted(items, key=lambda item: item.index or 0)]

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        key = self._key or "none"  # The SDK wants one, also for a server that takes none.
        headers: dict[str, Any] = {}
        if self._is_own:
            # The SDK would send any host the account and the headers that the environment names.
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            names = ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in custom)]
            headers = {name: openai.Omit() for name in names if name.lower() not in ("", "authorization")}
            headers["Authorization"] = f"Bearer {key}"
        http = openai.DefaultHttpxClient(event_hooks={"response": [_classify]}, follow_redirects=self._follow_redirects)
        return openai.OpenAI(base_url=self.url, api_key=key, default_headers=headers, http_client=http)

    def _refusal(self, error: "openai.APIStatusError") -> RequestError:
        status, body = error.status_code, _error_in(error.response.content) or error.body
        said = jsontext.as_text(mapping(body).get("message", body))
        if self._key:
            said = re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", "(key)", said)
        refusal = RequestError(f"answered {status}", status, said=said, code=error.code, param=error.param)
        refusal.spent_quota = status == 402 or _is_spent_quota(error.body)
        if not refusal.spent_quota and (status >= 500 or status in (408, 409, 429)):
            wait_s = read_retry_after(error.response.headers.get("retry-after", "")) or 0
            refusal.retry_after_s = min(wait_s, _LONGEST_WAIT_S)
        return refusal


def url_for(own_url: str | None) -> str:
    return own_url or os.environ.get("OPENAI_BASE_URL", "").strip() or "https://api.openai.com/v1"


def key_for(own_url: str | None, own_key: str | None) -> str | None:
    return own_key or (None if own_url else os.environ.get("OPENAI_API_KEY", "").strip() or None)


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int | None = None


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


def _error_in(body: bytes) -> Any:
    """The error that a reply reports, at its top or in a choice, whatever its status."""
    if b'"error"' not in body:
        return None
    reply = mapping(jsontext.parsed(body.decode(errors="replace")))
    choices = objects(reply.get("choices"))
    error = next((part["error"] for part in (reply, *choices) if part.get("error")), None)
    if error is None and any(choice.get("finish_reason") == "error" for choice in choices):
        return "The model failed while it was answering"
    return error


def _is_spent_quota(error: Any) -> bool:
    return any(mapping(error).get(key) in _SPENT_QUOTA for key in ("code", "type"))


def _classify(response: Any) -> None:
    """The SDK decides on a retry from the status and headers alone, so what the body says is put there."""
    if not (error := _error_in(response.read())):
        return
    if response.is_success:
        # A gateway such as OpenRouter has sent its 200 before the model fails.
        code = str(mapping(error).get("code"))
        is_status = len(code) == 3 and code.isdecimal() and code[0] in "45"
        response.status_code = int(code) if is_status else 502
    if _is_spent_quota(error):
        response.headers["x-should-retry"] = "false"
