"""The one way that batches leave over HTTP: post a request, read the answer, and retry or refuse as OTLP says.

It uses httpx's transport without a client, which would write each request to the application's log.
Import this module on the application's thread, never on the export thread. There, a fork would leave the child with
half a module, and so would openai's look for httpx in sys.modules. For the same reason it imports the three modules
that the first request would load.
"""

import encodings.idna  # noqa: F401
import gzip
import ipaddress
import logging
import os
import ssl
import time
import urllib.request
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

import certifi  # noqa: F401
import httpcore  # noqa: F401
import httpx

from otel_traj import settings
from otel_traj.client.endpoint import parse_url
from otel_traj.errors import (
    AccessError,
    Error,
    InvalidInputError,
    SetupError,
    TooLargeError,
    UnavailableError,
    why_unreached,
)
from otel_traj.otlp import answers
from otel_traj.otlp.answers import BusyError, MissingBaseError, NoAnswerError, ReceiverError, Rejection
from otel_traj.otlp.writing import write_protobuf_traces

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

logger = logging.getLogger(__name__)

TRACES_PATH = "/v1/traces"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
# For a command. With the backoff, they last about half a minute.
RETRIES = 10

# https://opentelemetry.io/docs/specs/otlp/#retryable-response-codes, and a body that took too long.
_RETRYABLE = (408, 429, 502, 503, 504)
_COMPRESSIONS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": partial(gzip.compress, compresslevel=1),
    "deflate": partial(zlib.compress, level=1),
}
_TIMEOUT = httpx.Timeout(30, connect=3)
# An uncut span cannot be sent in parts. If the wait for its answer were too short, it would be sent again for ever.
_WAIT_S_PER_MIB = 10
_SILENT_WAIT_S = 10


class Advice(NamedTuple):
    """What a message tells the user to do when nobody answers, and when the key is refused."""

    no_answer: str
    no_access: str


class Sender:
    """Posts to one receiver. A failure is UnavailableError if the same request may work later, else another Error.

    `url` is where spans go. Other paths replace its ending /v1/traces. With `retries`, `post` waits and tries again.
    Without, that is left to a caller that has a queue.
    """

    def __init__(
        self,
        url: str,
        advice: Advice,
        headers: Mapping[str, str],
        *,
        name: str | None = None,
        retries: int = 0,
        compression: str = "",
        timeout_s: float | None = None,
        trust: ssl.SSLContext | None = None,
    ) -> None:
        self.name = name or settings.without_secrets(url)
        self._url, self._advice, self._retries, self._trust = parse_url(url), advice, retries, trust
        self._timeout = httpx.Timeout(timeout_s) if timeout_s else _TIMEOUT
        self._compress = _COMPRESSIONS.get(compression)
        # Some firewalls refuse a request that names no program.
        self._headers = httpx.Headers({"user-agent": "otel-traj"})
        self._headers.update(headers)
        if self._compress:
            self._headers["content-encoding"] = compression
        self._transport: httpx.HTTPTransport | None = None
        self._has_answered = False
        # By the last answer to `send`. None before the first.
        self.takes_references: bool | None = None

    @classmethod
    def to_service(cls, url: str | None, *, retries: int = 0) -> Self:
        """An otel-traj service, by default the one that the environment names."""
        url, key = settings.service_url(url), settings.service_key()
        return cls(
            traces_url(url),
            Advice(
                "Start `otel-traj serve`, or set OTEL_TRAJ_URL.",
                "Set OTEL_TRAJ_API_KEY to a key with the scope ingest for spans, or write for runs.",
            ),
            {"authorization": f"Bearer {key}"} if key else {},
            name=settings.without_secrets(traces_url(url)).removesuffix(TRACES_PATH),
            retries=retries,
            compression="" if parse_url(url).host in settings.LOOPBACK else "gzip",
        )

    def send(self, spans: Sequence["ReadableSpan"], *, references: bool = False) -> Rejection:
        response = self.post(write_protobuf_traces(spans), answers.REFERENCES_TYPE if references else PROTOBUF)
        self.takes_references = response.headers.get(answers.REFERENCES_HEADER) == "1"
        return rejection_in(response)

    def post(self, body: bytes, content_type: str = PROTOBUF, path: str | None = None) -> httpx.Response:
        """The answer, which is a success."""
        request = self._request(body, content_type, path)
        failures = 0
        while True:
            try:
                return self._post_once(request)
            except UnavailableError as error:
                # An address that has never answered is a wrong one more often than an outage.
                if failures >= self._retries or not self._has_answered:
                    raise
                if (wait_s := answers.backoff_s(failures, error)) > _SILENT_WAIT_S:
                    logger.warning("%s Trying again in %.0f s, as it asks.", error, wait_s)
                time.sleep(wait_s)
                failures += 1

    def disconnect(self) -> None:
        """Forgets the connections without closing them, since in a forked child they are the parent's."""
        self._transport = None

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _request(self, body: bytes, content_type: str, path: str | None) -> httpx.Request:
        url = self._url
        if path:
            base, mark, query = url.raw_path.partition(b"?")
            url = url.copy_with(raw_path=base.removesuffix(TRACES_PATH.encode()) + path.encode() + mark + query)
        timeout = self._timeout.as_dict()
        if content_type == answers.REFERENCES_TYPE:
            timeout["read"] = max(timeout["read"] or 0, _WAIT_S_PER_MIB * len(body) / 2**20)
        request = httpx.Request(
            "POST",
            url,
            headers={**self._headers, "content-type": content_type},
            content=self._compress(body) if self._compress else body,
            extensions={"timeout": timeout},
        )
        if url.userinfo and "authorization" not in request.headers:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        return request

    def _post_once(self, request: httpx.Request) -> httpx.Response:
        transport = self._transport = self._transport or _transport(self._url, self._trust)
        try:
            response = transport.handle_request(request)
            response.read()
        except httpx.RequestError as error:
            kind = NoAnswerError if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else UnavailableError
            raise kind(why_unreached(self.name, error, self._advice.no_answer)) from error
        self._has_answered = True
        if not response.is_success:
            raise self._failure(response)
        return response

    def _failure(self, response: httpx.Response) -> Error:
        status = response.status_code
        reason = answers.read_reason(response.content, response.headers.get("content-type", ""))
        if status in _RETRYABLE:
            wait_s = answers.read_retry_after(response.headers.get("retry-after", ""))
            return BusyError(f"{self.name} is unavailable (HTTP {status}). {reason or 'See its log.'}", wait_s)
        if status >= 500:
            return ReceiverError(f"{self.name} failed (HTTP {status}). See its log.")
        refused = f"{self.name} refused the request (HTTP {status})."
        if status in (401, 403):
            return AccessError(f"{refused} {self._advice.no_access}")
        if status == answers.MISSING_BASE_STATUS:
            return MissingBaseError(f"{refused} Check the URL, and see its log.", response.content)
        if status == 413:
            advice = "Raise its limit on a request's size, or that of the proxy before it."
            return TooLargeError(f"{refused} {reason or advice}")
        # Without a reason, the refusal may be any web server's, and says nothing about the batch.
        if reason and status in (400, 409, 422):
            return InvalidInputError(f"{refused} {reason}")
        return SetupError(f"{refused} Check the URL, and see its log.")


def rejection_in(response: httpx.Response) -> Rejection:
    return answers.read_rejection(response.content, response.headers.get(answers.LATE_HEADER, ""))


def traces_url(url: str) -> str:
    """From a receiver's base URL, or from its URL for spans."""
    base, mark, query = url.strip().partition("#")[0].partition("?")
    return base.rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH + mark + query


def default_trust() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError:
        path = os.environ.get("SSL_CERT_FILE")
        raise SetupError(f"Cannot read certificates from {path}. Set SSL_CERT_FILE to a file of them in PEM.") from None


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    """The environment's proxy for this address. httpx's transport reads no proxy variables."""
    if host in settings.LOOPBACK:
        return None
    # NO_PROXY may name a host, or one port of it.
    places = [host, f"{host}:{port or (443 if scheme == 'https' else 80)}"]
    proxies = {} if any(map(urllib.request.proxy_bypass, places)) else urllib.request.getproxies()
    if any(_is_in_range(host, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = proxies.get(scheme) or proxies.get("all")
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def _is_in_range(host: str, network: str) -> bool:
    """Clusters list their own addresses in NO_PROXY as ranges, such as 10.0.0.0/8."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False


def _transport(url: httpx.URL, trust: ssl.SSLContext | None) -> httpx.HTTPTransport:
    # Plain HTTP has no use for the authorities, which are slow to load.
    trust = trust or (default_trust() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    # No message quotes the proxy's address, which may hold a password.
    proxy, bypass = f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY", f"add {url.host} to NO_PROXY"
    try:
        return httpx.HTTPTransport(trust, proxy=proxy_for(url.scheme, url.host, url.port))
    except ImportError:
        raise SetupError(f"{proxy} is a SOCKS proxy. Run `pip install socksio`, or {bypass}.") from None
    except (ValueError, httpx.InvalidURL):
        raise SetupError(f"{proxy} is no http, https or socks5 URL. Correct it, or {bypass}.") from None
