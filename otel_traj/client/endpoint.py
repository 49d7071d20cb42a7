"""Where the service is, how a request goes onto the wire, and what its answer means."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from otel_traj import jsontext, settings
from otel_traj.client import offers
from otel_traj.client.requests import ApiRequest, Json
from otel_traj.errors import AccessError, Error, InvalidInputError, NotFoundError, SetupError, UnavailableError
from otel_traj.settings import DEFAULT_URL

DEFAULT_TIMEOUT_S = 60.0

_CONNECT_TIMEOUT_S = 5.0


class Endpoint:
    def __init__(self, url: str | None, api_key: str | None, timeout_s: float | None) -> None:
        self._address = parse_url(settings.service_url(url)).copy_with(query=None, fragment=None)
        self._api_key = settings.service_key(api_key)
        self._timeout_s = timeout_s
        # Messages show this form, so it leaves out a password.
        self.url = str(self._address.copy_with(userinfo=b"")).rstrip("/")

    def http_options(self) -> dict[str, Any]:
        """Arguments for an httpx client, sync or async."""
        connect_s = min(_CONNECT_TIMEOUT_S, self._timeout_s or _CONNECT_TIMEOUT_S)
        # A proxy from the environment cannot reach this host's loopback.
        trust_env = not (self._address.scheme == "http" and self._address.host in settings.LOOPBACK)
        if trust_env and (authorities := os.environ.get("SSL_CERT_FILE")) and not Path(authorities).is_file():
            raise SetupError(f"SSL_CERT_FILE names {authorities}, which is no file. Correct it, or unset it.")
        return {
            "base_url": self._address,
            "headers": {"Authorization": f"Bearer {self._api_key}"} if self._api_key else {},
            "timeout": httpx.Timeout(self._timeout_s, connect=connect_s),
            "trust_env": trust_env,
        }

    def request(self, http: httpx.Client | httpx.AsyncClient, call: ApiRequest) -> httpx.Request:
        content = None if call.body is None else jsontext.dumps(call.body)
        headers = {"Content-Type": "application/json"} if content else {}
        query = jsontext.valid_json(call.query)
        return http.build_request(call.method, call.path, params=query, content=content, headers=headers)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns httpx's failures into ours."""
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise SetupError(
                    f"The certificate of {self.url} is not trusted ({error}). "
                    "Use a name that it has, and for a private CA set SSL_CERT_FILE to the CA's certificate."
                ) from error
            raise UnavailableError(
                f"No service answers at {self.url} ({str(error) or 'timed out'}). "
                "Start one with `otel-traj serve`, or set OTEL_TRAJ_URL to where it runs."
            ) from error
        except httpx.TimeoutException as error:
            raise UnavailableError(
                f"The service at {self.url} did not answer within {self._timeout_s} s. Check its log and try again."
            ) from error
        except httpx.RequestError as error:
            raise UnavailableError(
                f"The connection to {self.url} broke ({str(error) or type(error).__name__}). "
                "Check that this is the service's HTTP address (https:// if it has TLS), and try again."
            ) from error

    def read(self, call: ApiRequest, response: httpx.Response) -> Any:
        """The answer's JSON, or the exception that it stands for."""
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            body = jsontext.loads(response.content)
        except ValueError:
            body = None
        if response.is_success and isinstance(body, call.answer):
            if call.changes_playbook:
                offers.note_change()
            return body
        raise self._failure(response, body)

    def _failure(self, response: httpx.Response, body: Any) -> Error:
        status, detail = response.status_code, _detail(body)
        answered = f"{self.url} answered {status} {response.reason_phrase}".rstrip()
        if status in (401, 403):
            said = f"{answered}: {detail}" if detail else f"{answered}."
            return AccessError(f"{said} Set OTEL_TRAJ_API_KEY, or pass api_key=, to a key that it accepts.")
        if status >= 500 or status in (408, 429):
            return UnavailableError(f"{answered}: {detail}" if detail else f"{answered}. Check its log and try again.")
        if response.is_redirect:
            return SetupError(f"{answered}, pointing to {response.headers.get('location')}. Use that address.")
        # A wrong URL is no wrong id. Our service then blames the field `path`, and other servers send no `field`.
        if status == 404 and detail and body.get("field", "path") != "path":
            return NotFoundError(detail)
        if status == 413 or (detail and status in (400, 409, 415, 422)):
            return InvalidInputError(detail or f"{answered}. Send less data.")
        return SetupError(
            f"{answered}, but not as an otel-traj service does. Give the service's address, such as {DEFAULT_URL}."
        )


def parse_url(url: str) -> httpx.URL:
    """httpx refuses a few hosts that `settings.is_http_url` lets through, such as 300.1.1.1."""
    try:
        return httpx.URL(url)
    except httpx.InvalidURL:
        raise SetupError(f"The host in the URL is not valid. Give an address such as {DEFAULT_URL}.") from None


def _detail(body: Any) -> str | None:
    detail = body.get("detail") if isinstance(body, dict) else None
    return " ".join(detail.split()) if isinstance(detail, str) else None


class ExportReader:
    """Takes the body piece by piece. Its last line is the report, without which the stream was cut off."""

    def __init__(self, on_report: Callable[[Json], object] | None) -> None:
        self._on_report = on_report
        self._unfinished: list[bytes] = []
        self._ending: Json = {}

    def lines(self, piece: bytes) -> Iterator[Json]:
        # httpx's own iter_lines also splits at U+2028, which JSON strings may hold.
        *ends, rest = piece.split(b"\n")
        for end in ends:
            text, self._unfinished = b"".join([*self._unfinished, end]), []
            try:
                line = jsontext.loads(text)
            except ValueError:
                raise _cut_off("A line is damaged.") from None
            if isinstance(line, dict) and line.keys() == {"export"}:
                self._ending = line["export"]
            else:
                yield line
        self._unfinished.append(rest)

    def finish(self) -> None:
        if not self._ending.get("complete"):
            raise _cut_off(self._ending.get("error") or "The stream ended early.")
        if self._on_report:
            self._on_report(self._ending)


def _cut_off(reason: str) -> UnavailableError:
    return UnavailableError(f"The export was cut off, so discard its lines and try again. {reason}")
