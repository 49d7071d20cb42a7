"""Where spans go: an otel-traj service, or wherever the standard OTLP settings say."""

import gzip
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol
from urllib.parse import SplitResult, urlsplit

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.util.re import parse_env_headers

from otel_traj.capture import settings
from otel_traj.capture.export.proxies import LOOPBACK
from otel_traj.errors import AccessError, Error, InvalidInputError, SetupError, UnavailableError, why_unreached
from otel_traj.otlp.answers import BusyError, NoAnswerError, Rejection, TooLargeError, read_rejection, read_retry_after
from otel_traj.otlp.writing import write_protobuf_traces

if TYPE_CHECKING:
    from otel_traj.capture.export.over_http import Poster

DEFAULT_URL = "http://127.0.0.1:6318"

_TRACES_PATH = "/v1/traces"
_RETRYABLE = frozenset({408, 429, 502, 503, 504})
_COMPRESSIONS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": partial(gzip.compress, compresslevel=1),
    "deflate": partial(zlib.compress, level=1),
}
_FORK_WAIT_S = 2

# The export thread's first request imports httpcore. A fork waits for that: its child would be left with half a
# module.
_importing = threading.RLock()


def _before_fork() -> None:
    # Held until the fork is over, since other handlers give the export thread time to begin.
    _importing.acquire(timeout=_FORK_WAIT_S)


def _after_fork_in_parent() -> None:
    with suppress(RuntimeError):  # The wait ran out, so this thread does not hold it.
        _importing.release()


def _after_fork() -> None:
    global _importing
    _importing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork)


class Destination(Protocol):
    # Fit for a log: without the URL's user and query.
    name: str

    def send(self, spans: Sequence[ReadableSpan]) -> Rejection:
        """Raises UnavailableError if sending again may work, and another of our errors if it cannot."""

    def disconnect(self) -> None:
        """Let go of connections, which a forked child must not share with its parent."""


def choose_destination(endpoint: str | None) -> Destination:
    if url := settings.standard_endpoint(endpoint):
        return _standard_destination(url)
    return _Service(endpoint or os.environ.get("OTEL_TRAJ_URL") or DEFAULT_URL)


def _standard_destination(url: str) -> Destination:
    protocol = settings.standard_protocol()
    _, has_scheme, rest = url.partition("://")
    if protocol == "http" or (protocol is None and has_scheme and "/" in rest.rstrip("/")):
        return _StandardHttp(url)
    # Imported now: it cannot be while Python exits, which is when a short program sends its spans.
    from otel_traj.capture.export.over_grpc import GrpcDestination

    over_grpc = GrpcDestination(_printable(url))
    if protocol == "grpc" or not has_scheme:
        return over_grpc
    return _EitherProtocol(_StandardHttp(url), over_grpc)


def _printable(url: str) -> str:
    scheme, separator, rest = url.partition("?")[0].rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]


def _http_url(url: str) -> SplitResult:
    with suppress(ValueError):
        parsed = urlsplit(url.strip())
        if parsed.scheme in ("http", "https") and parsed.hostname and parsed.port != 0 and " " not in parsed.netloc:
            parsed.hostname.encode("idna")  # Raises for a name such as a..b.
            return parsed
    raise SetupError(f"{_printable(url)!r} is no HTTP URL. Set endpoint=, --url or OTEL_TRAJ_URL like {DEFAULT_URL}.")


class _Http:
    """Not the SDK's exporter, which discards the answer, and adds some other backend's keys to every request."""

    name: str
    _if_silent: str
    _if_locked: str
    _compression = ""
    _poster: "Poster | None" = None

    def send(self, spans: Sequence[ReadableSpan]) -> Rejection:
        body = write_protobuf_traces(spans)
        if self._compression:
            body = _COMPRESSIONS[self._compression](body)
        with _importing:
            from otel_traj.capture.export import over_http as posting

            poster = self._poster = self._poster or self._connect()
        try:
            answer = poster.post(body)
        except posting.FAILURES as error:
            kind = NoAnswerError if isinstance(error, posting.NO_ANSWER) else UnavailableError
            raise kind(why_unreached(self.name, error, self._if_silent)) from error
        status = answer.status
        if 200 <= status < 300:
            return read_rejection(answer.content)
        if status in _RETRYABLE:
            asked = next((value for name, value in answer.headers if name.lower() == b"retry-after"), b"")
            message = f"{self.name} is busy or has no database (HTTP {status}). See its log."
            raise BusyError(message, read_retry_after(asked.decode("latin-1")))
        refused = f"{self.name} refused the spans (HTTP {status})."
        if status in (401, 403):
            raise AccessError(f"{refused} {self._if_locked}")
        if status == 413:
            raise TooLargeError(f"{refused} Raise its limit on a request's size, or that of the proxy before it.")
        raise InvalidInputError(f"{refused} Check the URL, and see its log.")

    def disconnect(self) -> None:
        self._poster = None

    def _connect(self) -> "Poster":
        raise NotImplementedError

    def _body_headers(self) -> dict[str, str]:
        encoding = {"content-encoding": self._compression} if self._compression else {}
        return {"content-type": "application/x-protobuf"} | encoding


class _Service(_Http):
    _if_silent = "Start `otel-traj serve`, or set OTEL_TRAJ_URL."
    _if_locked = "Set OTEL_TRAJ_API_KEY to a key with the scope ingest."

    def __init__(self, url: str) -> None:
        parsed = _http_url(url)
        self._url = parsed._replace(path=parsed.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH)
        self.name = _printable(self._url.geturl()).removesuffix(_TRACES_PATH)
        self._compression = "" if parsed.hostname in LOOPBACK else "gzip"
        self._headers = self._body_headers()
        if key := os.environ.get("OTEL_TRAJ_API_KEY", "").strip():
            if not (key.isascii() and key.isprintable()):
                raise SetupError("OTEL_TRAJ_API_KEY holds characters that no key has. Copy the key again.")
            self._headers["authorization"] = f"Bearer {key}"

    def _connect(self) -> "Poster":
        from otel_traj.capture.export.over_http import Poster

        return Poster(self._url, self._headers)


class _StandardHttp(_Http):
    """A bad setting is logged and not raised: it is the operator's, and must not stop the application."""

    _if_silent = "Check OTEL_EXPORTER_OTLP_*, or set OTEL_TRAJ_URL."
    _if_locked = "Check OTEL_EXPORTER_OTLP_HEADERS."

    def __init__(self, url: str) -> None:
        self.name = _printable(url)
        is_whole = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
        self._url = url if is_whole else url.removesuffix("/") + _TRACES_PATH
        if (compression := settings.standard("COMPRESSION").lower()) in _COMPRESSIONS:
            self._compression = compression

    def _connect(self) -> "Poster":
        from otel_traj.capture.export import over_http as posting

        try:
            url = _http_url(self._url)
        except SetupError:
            raise SetupError(f"{self.name!r} is no HTTP URL. {self._if_silent}") from None
        headers = dict(parse_env_headers(settings.standard("HEADERS"), liberal=True)) | self._body_headers()
        if not all(text.isascii() and text.isprintable() for header in headers.items() for text in header):
            raise SetupError("OTEL_EXPORTER_OTLP_HEADERS holds characters that no header has. Correct it.")
        if url.username:
            headers["authorization"] = posting.basic_authorization(url)
        trust = posting.standard_trust() if url.scheme == "https" else None
        return posting.Poster(url, headers, trust, settings.standard_timeout_s())


class _EitherProtocol:
    """Where no setting names the protocol, some SDKs send HTTP, and Python's sends gRPC. The first to work is kept."""

    def __init__(self, over_http: Destination, over_grpc: Destination) -> None:
        self.name = over_http.name
        self._http, self._grpc = over_http, over_grpc
        self._chosen: Destination | None = None

    def send(self, spans: Sequence[ReadableSpan]) -> Rejection:
        if self._chosen:
            return self._chosen.send(spans)
        try:
            rejection, self._chosen = self._http.send(spans), self._http
        except Error as error:
            # With TLS, a gRPC server may refuse the handshake of a client that speaks only HTTP/1.1.
            is_closed = isinstance(error, NoAnswerError) and not self.name.startswith("https")
            if is_closed or _speaks_otlp(error):
                raise
            try:
                rejection, self._chosen = self._grpc.send(spans), self._grpc
            except Error as second:
                # A gRPC port hangs up on HTTP/1.1.
                hung_up = type(error) is UnavailableError and not isinstance(second, NoAnswerError)
                raise (second if hung_up or _speaks_otlp(second) else error) from None
        return rejection

    def disconnect(self) -> None:
        self._http.disconnect()
        self._grpc.disconnect()


def _speaks_otlp(error: Error) -> bool:
    return isinstance(error, AccessError | TooLargeError) or (isinstance(error, BusyError) and error.wait_s is not None)
