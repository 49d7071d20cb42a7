"""The export thread's HTTP requests.

They go through httpcore, and not httpx. openai takes httpx from sys.modules, so while our thread imported it, the
application's calls would fail on half a module. A client would also write each request to the application's log.
"""

import base64
import importlib.util
import os
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

import certifi
import httpcore

from otel_traj.capture import settings
from otel_traj.capture.export.proxies import proxy_for
from otel_traj.errors import SetupError

NO_ANSWER = (httpcore.ConnectError, httpcore.ConnectTimeout)
FAILURES = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, httpcore.TimeoutException)

_CONNECT_TIMEOUT_S = 3
_TIMEOUT_S = 30
_KEEP_ALIVE_S = 5
_SOCKS = ("socks5", "socks5h")


class Poster:
    def __init__(
        self,
        url: SplitResult,
        headers: dict[str, str],
        trust: ssl.SSLContext | None = None,
        timeout_s: float | None = None,
    ) -> None:
        self._url = _for_httpcore(url)
        host = self._url.host.decode()
        authority = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
        # Some firewalls refuse a request that names no program.
        self._headers = [*({"host": authority, "user-agent": "otel-traj"} | headers).items()]
        self._timeout = dict.fromkeys(("read", "write", "pool"), timeout_s or _TIMEOUT_S)
        self._timeout["connect"] = timeout_s or _CONNECT_TIMEOUT_S
        self._pool = httpcore.ConnectionPool(
            ssl_context=trust or (_trust() if url.scheme == "https" else None),
            proxy=_proxy(url),
            keepalive_expiry=_KEEP_ALIVE_S,
        )

    def post(self, body: bytes) -> httpcore.Response:
        extensions = {"timeout": self._timeout}
        return self._pool.request("POST", self._url, headers=self._headers, content=body, extensions=extensions)


def basic_authorization(url: SplitResult) -> str:
    credentials = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


def standard_trust() -> ssl.SSLContext:
    """The authorities and the client's certificate that the SDK's exporter would use."""
    get = os.environ.get
    path = settings.standard("CERTIFICATE") or get("REQUESTS_CA_BUNDLE") or get("CURL_CA_BUNDLE")
    try:
        if path and Path(path).is_dir():
            context = ssl.create_default_context(capath=path)
        else:
            context = ssl.create_default_context(cafile=path) if path else _trust()
        if certificate := settings.standard("CLIENT_CERTIFICATE"):
            # An empty password: OpenSSL would otherwise ask the terminal for that of an encrypted key.
            context.load_cert_chain(certificate, settings.standard("CLIENT_KEY") or None, password="")
    except OSError as error:
        fix = "Check OTEL_EXPORTER_OTLP_CERTIFICATE, _CLIENT_CERTIFICATE and _CLIENT_KEY."
        raise SetupError(f"Cannot read a certificate or key ({error.strerror}). {fix}") from None
    return context


def _for_httpcore(url: SplitResult) -> httpcore.URL:
    target = quote(f"{url.path}?{url.query}" if url.query else url.path or "/", safe="%/?=&:@+,;!$'()*")
    return httpcore.URL(scheme=url.scheme, host=(url.hostname or "").encode("idna"), port=url.port, target=target)


def _proxy(url: SplitResult) -> httpcore.Proxy | None:
    if not (given := proxy_for(url.scheme, url.hostname or "", url.port)):
        return None
    # No message quotes the address, which may hold a password.
    which, bypass = f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY", f"add {url.hostname} to NO_PROXY"
    with suppress(ValueError):
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        if proxy.scheme in _SOCKS and not importlib.util.find_spec("socksio"):
            raise SetupError(f"{which} is a SOCKS proxy. Run `pip install socksio`, or {bypass}.")
        if proxy.scheme in ("http", "https", *_SOCKS) and proxy.hostname:
            user, password = unquote(proxy.username or "").encode(), unquote(proxy.password or "").encode()
            return httpcore.Proxy(_for_httpcore(proxy), (user, password) if user else None)
    raise SetupError(f"{which} is no http, https or socks5 URL. Correct it, or {bypass}.")


def _trust() -> ssl.SSLContext:
    """The same authorities as httpx's."""
    bundle, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if folder and not bundle:
        return ssl.create_default_context(capath=folder)
    path = bundle or certifi.where()
    try:
        return ssl.create_default_context(cafile=path)
    except OSError:
        raise SetupError(f"Cannot read certificates from {path}. Set SSL_CERT_FILE to a file of them in PEM.") from None
