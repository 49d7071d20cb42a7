"""Where spans go: an otel-traj service, or wherever the standard OTLP settings say."""

import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.util.re import parse_env_headers

from otel_traj.capture import settings
from otel_traj.errors import AccessError, Error, SetupError, TooLargeError, UnavailableError
from otel_traj.otlp.answers import BusyError, NoAnswerError, Rejection
from otel_traj.settings import fits_a_header, is_http_url, text, without_secrets

if TYPE_CHECKING:
    from otel_traj.client.sender import Sender

_NO_ANSWER = "Check OTEL_EXPORTER_OTLP_*, or set OTEL_TRAJ_URL."
_NO_ACCESS = "Check OTEL_EXPORTER_OTLP_HEADERS."


class Destination(Protocol):
    # Fit for a log: without the URL's user and query.
    name: str

    @property
    def takes_references(self) -> bool | None:
        """Whether it is an otel-traj service that takes references and uncut spans. None until it has answered."""

    def send(self, spans: Sequence[ReadableSpan], *, references: bool = False) -> Rejection:
        """Raises UnavailableError if sending again may work, and another of our errors if it cannot."""

    def disconnect(self) -> None:
        """Let go of connections, which a forked child must not share with its parent."""


def choose_destination(endpoint: str | None) -> Destination:
    # Imported here, on the application's thread. Under `otel-traj run` an import of httpx starts capture, so it must
    # not happen while this package is still being imported.
    from otel_traj.client.sender import Sender

    if url := settings.standard_endpoint(endpoint):
        return _standard_destination(url)
    return Sender.to_service(endpoint)


def _standard_destination(url: str) -> Destination:
    protocol = settings.standard_protocol()
    _, has_scheme, rest = url.partition("://")
    if protocol == "http" or (protocol is None and has_scheme and "/" in rest.rstrip("/")):
        return _StandardHttp(url)
    # Imported now: it cannot be while Python exits, which is when a short program sends its spans.
    from otel_traj.capture.export.over_grpc import GrpcDestination

    over_grpc = GrpcDestination(without_secrets(url))
    if protocol == "grpc" or not has_scheme:
        return over_grpc
    return _EitherProtocol(_StandardHttp(url), over_grpc)


class _StandardHttp:
    """Not the SDK's exporter, which discards the answer.

    The settings are read at the first request, so that a bad one is logged and not raised: it is the operator's, and
    must not stop the application.
    """

    def __init__(self, url: str) -> None:
        self.name = without_secrets(url)
        self._url = url if text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") else url.removesuffix("/") + "/v1/traces"
        self._sender: Sender | None = None

    @property
    def takes_references(self) -> bool | None:
        return self._sender.takes_references if self._sender else None

    def send(self, spans: Sequence[ReadableSpan], *, references: bool = False) -> Rejection:
        sender = self._sender = self._sender or self._new_sender()
        return sender.send(spans, references=references)

    def disconnect(self) -> None:
        self._sender = None

    def _new_sender(self) -> "Sender":
        from otel_traj.client.sender import Advice, Sender

        if not is_http_url(self._url):
            raise SetupError(f"{self.name!r} is no HTTP URL. {_NO_ANSWER}")
        headers = parse_env_headers(settings.standard("HEADERS"), liberal=True)
        if not all(fits_a_header(name + value) for name, value in headers.items()):
            raise SetupError("OTEL_EXPORTER_OTLP_HEADERS holds characters that no header has. Correct it.")
        return Sender(
            self._url,
            Advice(_NO_ANSWER, _NO_ACCESS),
            headers,
            name=self.name,
            compression=settings.standard("COMPRESSION").lower(),
            timeout_s=settings.standard_timeout_s(),
            trust=_standard_trust() if self._url.lower().startswith("https") else None,
        )


def _standard_trust() -> ssl.SSLContext:
    """The authorities and the client's certificate that the SDK's exporter would use."""
    from otel_traj.client.sender import default_trust

    path = settings.standard("CERTIFICATE") or text("REQUESTS_CA_BUNDLE") or text("CURL_CA_BUNDLE")
    try:
        if path and Path(path).is_dir():
            context = ssl.create_default_context(capath=path)
        else:
            context = ssl.create_default_context(cafile=path) if path else default_trust()
        if certificate := settings.standard("CLIENT_CERTIFICATE"):
            # An empty password: OpenSSL would otherwise ask the terminal for that of an encrypted key.
            context.load_cert_chain(certificate, settings.standard("CLIENT_KEY") or None, password="")
    except OSError as error:
        fix = "Check OTEL_EXPORTER_OTLP_CERTIFICATE, _CLIENT_CERTIFICATE and _CLIENT_KEY."
        raise SetupError(f"Cannot read a certificate or key ({error.strerror}). {fix}") from None
    return context


class _EitherProtocol:
    """Where no setting names the protocol, some SDKs send HTTP, and Python's sends gRPC. The first to work is kept."""

    def __init__(self, over_http: Destination, over_grpc: Destination) -> None:
        self.name = over_http.name
        self._http, self._grpc = over_http, over_grpc
        self._chosen: Destination | None = None

    @property
    def takes_references(self) -> bool | None:
        return self._chosen.takes_references if self._chosen else None

    def send(self, spans: Sequence[ReadableSpan], *, references: bool = False) -> Rejection:
        if self._chosen:
            return self._chosen.send(spans, references=references)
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
