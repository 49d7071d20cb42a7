"""The export thread's HTTP requests.

They go through httpcore, and not httpx. openai takes httpx from sys.modules, so while our thread imported it, the
application's calls would fail on half a module. A client would also write each request to the application's log.
"""

import os
import ssl
from urllib.parse import SplitResult, quote, unquote, urlsplit

import certifi
import httpcore

from otel_traj.capture.proxies import proxy_for

NO_ANSWER = (httpcore.ConnectError, httpcore.ConnectTimeout)
FAILURES = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, httpcore.TimeoutException)

_TIMEOUT = {"connect": 3, "read": 30, "write": 30, "pool": 30}
_KEEP_ALIVE_S = 5


class Poster:
    def __init__(self, url: SplitResult, headers: dict[str, str]) -> None:
        self._url = _for_httpcore(url)
        host = self._url.host.decode()
        authority = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
        self._headers = [("host", authority), *headers.items()]
        self._pool = httpcore.ConnectionPool(
            ssl_context=_trust() if url.scheme == "https" else None, proxy=_proxy(url), keepalive_expiry=_KEEP_ALIVE_S
        )

    def post(self, body: bytes) -> int:
        """The answer's status."""
        extensions = {"timeout": _TIMEOUT}
        return self._pool.request("POST", self._url, headers=self._headers, content=body, extensions=extensions).status


def _for_httpcore(url: SplitResult) -> httpcore.URL:
    target = quote(f"{url.path}?{url.query}" if url.query else url.path or "/", safe="%/?=&:@+,;!$'()*")
    return httpcore.URL(scheme=url.scheme, host=(url.hostname or "").encode("idna"), port=url.port, target=target)


def _proxy(url: SplitResult) -> httpcore.Proxy | None:
    if not (given := proxy_for(url.scheme, url.hostname or "")):
        return None
    proxy = urlsplit(given if "://" in given else f"http://{given}")
    auth = (unquote(proxy.username).encode(), unquote(proxy.password or "").encode()) if proxy.username else None
    return httpcore.Proxy(_for_httpcore(proxy), auth)


def _trust() -> ssl.SSLContext:
    """The same authorities as httpx's."""
    bundle, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if folder and not bundle:
        return ssl.create_default_context(capath=folder)
    return ssl.create_default_context(cafile=bundle or certifi.where())
