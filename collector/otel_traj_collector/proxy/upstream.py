"""The one place that a port of the proxy forwards to, and how a request's target and headers change on the way."""

import base64
import os
import re
import ssl
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import httpcore
import httpx

from otel_traj.capture.http.proxies import CAPTURED_HEADER, upstream_behind
from otel_traj.client.sender import default_trust, proxy_for
from otel_traj.errors import SetupError
from otel_traj_collector.proxy.sockets import Sockets

Headers = list[tuple[bytes, bytes]]

OUR_HEADERS = "x-otel-traj-"

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)
# A client behind the proxy makes no TLS connection, so the authorities that it was given apply to ours.
_AUTHORITY_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# Some servers take a backslash for a slash, and ignore what follows a semicolon in a segment.
_PARENT_SEGMENT = re.compile(rb"[/\\]\.\.(?:[/\\;?#\s\0]|$)")
_KEY_NAME = re.compile(rb"auth|key|token|secret|cookie|sig", re.IGNORECASE)
# These gateways take the provider's own key, and their own settings beside it.
_GATEWAY_HEADER = re.compile(rb"helicone-|cf-aig-|x-(?:portkey|litellm|bt|bf)-|ocp-apim-", re.IGNORECASE)
# A browser's WebSocket can set no header but this one.
_KEY_AS_PROTOCOL = re.compile(rb"api-key\.([^\s,]+)")


class Guess(NamedTuple):
    """A provider's address, taken because `variable` named none. The program may have meant a gateway instead."""

    url: str
    variable: str
    # Matches the keys that this provider issues. None if a file names another address, so that nothing is forwarded.
    own_keys: re.Pattern[bytes] | None


class Upstream:
    def __init__(self, given: str | Guess) -> None:
        self._guess = given if isinstance(given, Guess) else None
        url = given.url if isinstance(given, Guess) else given
        try:
            parsed = httpx.URL(url.strip())
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host or not 0 <= (parsed.port or 0) < 2**16:
            # The URL is not quoted, since it may hold a key.
            raise SetupError("An upstream is not an http or https URL. Give one such as https://api.openai.com/v1.")
        self.scheme, self.host = parsed.scheme, parsed.raw_host.decode()
        self.port = parsed.port or (443 if parsed.scheme == "https" else 80)
        path, _, self._query = parsed.raw_path.partition(b"?")
        self._path = path.rstrip(b"/")
        self.path = self._path.decode()
        # The name has no credentials, and so is fit to be shown.
        self.name = f"{parsed.scheme}://{parsed.netloc.decode()}{self.path}"
        self._own_headers: Headers = [(b"Host", parsed.netloc)]
        if parsed.userinfo:
            credentials = base64.b64encode(f"{parsed.username}:{parsed.password}".encode())
            self._own_headers.append((b"Authorization", b"Basic " + credentials))
        if upstream_behind(self.host, self.port):
            self._own_headers.append((CAPTURED_HEADER.encode(), b"true"))
        self._trust = _trust() if parsed.scheme == "https" else None
        self._proxy = _outer_proxy(proxy_for(self.scheme, self.host, self.port))

    def pool(self) -> httpcore.AsyncConnectionPool:
        """A pool of httpcore's, since httpx's client would keep cookies, add headers, tidy the path and log the URL."""
        return httpcore.AsyncConnectionPool(ssl_context=self._trust, proxy=self._proxy, network_backend=Sockets())

    def url_for(self, target: bytes) -> httpcore.URL | None:
        """The upstream URL for a target, which may or may not repeat the upstream's path.

        None if it would leave that path.
        """
        path, mark, query = target.partition(b"?")
        if not path.startswith(b"/") or _PARENT_SEGMENT.search(unquote_to_bytes(unquote_to_bytes(path))):
            return None
        if not (path + b"/").startswith(self._path + b"/"):
            path = self._path + path
        if self._query:
            mark, query = b"?", b"&".join(filter(None, (self._query, query)))
        return httpcore.URL(scheme=self.scheme, host=self.host, port=self.port, target=path + mark + query)

    def misdirected(self, target: bytes, headers: Headers, *, has_body: bool) -> str | None:
        """Why a request seems meant for another server, whose keys and prompts the provider must not get."""
        if self._guess is None:
            return None
        keys, own_keys = keys_in(target, headers), self._guess.own_keys
        if own_keys is None or any(_GATEWAY_HEADER.match(name) for name, _ in headers):
            reason = f"may be meant for a gateway and not for {self.host}"
        elif any(map(own_keys.match, keys)) or not (keys or has_body):
            return None
        else:
            reason = f"has no key of {self.host}"
        return (
            f"This request {reason}, so it was not sent there. "
            f"Export {self._guess.variable} with the address that the program should reach, such as {self.name}."
        )

    def headers_for(self, headers: Headers) -> Headers:
        # The proxy answers `Expect` itself.
        dropped = {b"expect", *(name.lower() for name, _ in self._own_headers)}
        return self._own_headers + [
            (name, value)
            for name, value in end_to_end(headers)
            if name.lower() not in dropped and not name.lower().startswith(OUR_HEADERS.encode())
        ]


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers to forward: all but those that describe one connection."""
    named = [(name.lower(), name, value) for name, value in headers]
    listed = {word.strip() for key, _, value in named if key == b"connection" for word in value.lower().split(b",")}
    # Chunks decide a body's length where there are any, and otherwise its header must stay.
    dropped = (_HOP_BY_HOP | listed) - {b"content-length"}
    if any(key == b"transfer-encoding" for key, _, _ in named):
        dropped |= {b"content-length"}
    return [(name, value) for key, name, value in named if key not in dropped]


def keys_in(target: bytes, headers: Headers) -> list[bytes]:
    """The request's API keys, both as sent and decoded."""
    fields = [field.partition(b"=")[::2] for field in target.partition(b"?")[2].split(b"&")]
    values = []
    for name, value in (*headers, *fields):
        if name.lower() == b"sec-websocket-protocol":
            values += _KEY_AS_PROTOCOL.findall(value)
        elif _KEY_NAME.search(name):
            values.append(value.rpartition(b" ")[2])
    return [key for value in values for key in (value, unquote_to_bytes(value))]


def _trust() -> ssl.SSLContext:
    context = default_trust()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_default_certs()
    for name in _AUTHORITY_VARIABLES:
        if path := os.environ.get(name):
            try:
                context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})  # noqa: PTH112
            except OSError:
                raise SetupError(f"Cannot read certificates from {path}. Set {name} to a PEM file of them.") from None
    return context


def _outer_proxy(url: str | None) -> httpcore.Proxy | None:
    if url is None:
        return None
    try:
        proxy = httpx.Proxy(url)
    except (ValueError, httpx.InvalidURL):
        raise SetupError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a proxy's URL. Give one such as http://proxy:3128."
        ) from None
    trust = _trust() if proxy.url.scheme == "https" else None
    return httpcore.Proxy(str(proxy.url), auth=proxy.raw_auth, ssl_context=trust)
