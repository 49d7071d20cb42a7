"""Where spans go: an otel-traj service, or wherever the standard OTLP settings say."""

import gzip
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol
from urllib.parse import SplitResult, urlsplit

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_traj.capture.proxies import LOOPBACK
from otel_traj.errors import InvalidInputError, SetupError, UnavailableError, why_unreached
from otel_traj.otlp.writing import write_protobuf_traces

if TYPE_CHECKING:
    from otel_traj.capture.posting import Poster

DEFAULT_URL = "http://127.0.0.1:6318"
THREAD_NAME = "otel-traj-export"

_TRACES_PATH = "/v1/traces"
_RETRYABLE = frozenset({408, 429, 502, 503, 504})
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


class NoAnswerError(UnavailableError):
    """Nothing listens there, as opposed to a service that is busy."""


class Destination(Protocol):
    # Fit for a log: without the URL's user and query.
    name: str

    def send(self, spans: Sequence[ReadableSpan]) -> None:
        """Raises UnavailableError if sending again may work, and another of our errors if it cannot."""

    def disconnect(self) -> None:
        """Let go of connections, which a forked child must not share with its parent."""


def choose_destination(endpoint: str | None) -> Destination:
    if url := endpoint or os.environ.get("OTEL_TRAJ_URL"):
        return _Service(url)
    if url := _standard_setting("ENDPOINT"):
        return _Standard(url)
    return _Service(DEFAULT_URL)


def _standard_setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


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


class _Service:
    """Not the SDK's exporter, which would add OTEL_EXPORTER_OTLP_HEADERS: the keys of some other backend."""

    def __init__(self, url: str) -> None:
        parsed = _http_url(url)
        self._url = parsed._replace(path=parsed.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH)
        self.name = _printable(self._url.geturl()).removesuffix(_TRACES_PATH)
        self._is_local = parsed.hostname in LOOPBACK
        self._headers = {"content-type": "application/x-protobuf"}
        if key := os.environ.get("OTEL_TRAJ_API_KEY", "").strip():
            if not (key.isascii() and key.isprintable()):
                raise SetupError("OTEL_TRAJ_API_KEY holds characters that no key has. Copy the key again.")
            self._headers["authorization"] = f"Bearer {key}"
        if not self._is_local:
            self._headers["content-encoding"] = "gzip"
        self._poster: Poster | None = None

    def send(self, spans: Sequence[ReadableSpan]) -> None:
        body = write_protobuf_traces(spans)
        if not self._is_local:
            body = gzip.compress(body, compresslevel=1)
        with _importing:
            from otel_traj.capture import posting

            self._poster = self._poster or posting.Poster(self._url, self._headers)
        try:
            status = self._poster.post(body)
        except posting.FAILURES as error:
            kind = NoAnswerError if isinstance(error, posting.NO_ANSWER) else UnavailableError
            fix = "Start `otel-traj serve`, or set OTEL_TRAJ_URL."
            raise kind(why_unreached(self.name, error, fix)) from error
        if status in _RETRYABLE:
            raise UnavailableError(f"{self.name} is busy or has no database (HTTP {status}). See its log.")
        if status in (401, 403):
            fix = "Set OTEL_TRAJ_API_KEY to a key with the scope ingest."
            raise SetupError(f"{self.name} refused the spans (HTTP {status}). {fix}")
        if not 200 <= status < 300:
            raise InvalidInputError(f"{self.name} refused the spans (HTTP {status}). Check the URL, and see its log.")

    def disconnect(self) -> None:
        self._poster = None


class _Standard:
    """The SDK's own exporters, which read their settings and retry by themselves."""

    def __init__(self, url: str) -> None:
        self.name = _printable(url)
        # Imported now: it cannot be while Python exits, which is when a short program sends its spans.
        self._connect = _standard_exporter()
        self._exporter: SpanExporter | None = None

    def send(self, spans: Sequence[ReadableSpan]) -> None:
        self._exporter = self._exporter or self._connect()
        if self._exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise SetupError(f"{self.name} took no spans. Check OTEL_EXPORTER_OTLP_*, or set OTEL_TRAJ_URL.")

    def disconnect(self) -> None:
        self._exporter = None


def _standard_exporter() -> Callable[[], SpanExporter]:
    if (_standard_setting("PROTOCOL") or "").strip().lower() == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        logging.getLogger("opentelemetry.exporter.otlp.proto.grpc.exporter").addFilter(_is_not_about_our_export)
        return grpc.OTLPSpanExporter
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

    logging.getLogger(http.__name__).addFilter(_is_not_about_our_export)
    return http.OTLPSpanExporter


def _is_not_about_our_export(record: logging.LogRecord) -> bool:
    """The SDK logs every attempt. We report a failure once."""
    return threading.current_thread().name != THREAD_NAME
