"""What the proxy does to HTTP, seen from a socket on each side."""

import json
import logging
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx
import pytest
import trustme

from otel_traj.dialects import names
from otel_traj.errors import SetupError
from otel_traj_collector.proxy import Proxy
from support.canned import refusing_url
from support.llm_openai import streamed
from support.waiting import wait_for

BODY = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
CALL = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
EMPTY = b"HTTP/1.1 204 No Content\r\n\r\n"


class Sides:
    """A proxy, with a socket as its client and another as its upstream."""

    def __init__(self, stack, upstream):
        self._stack = stack
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(10)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self._upstream = upstream
        self.proxy = None

    def send(self, request):
        self.proxy = self.proxy or self._stack.enter_context(Proxy([self._upstream.format(self.address)]))
        address = ("127.0.0.1", urlsplit(self.proxy.urls[0]).port)
        client = self._stack.enter_context(socket.create_connection(address, 10))
        client.sendall(request)
        return client

    def accept(self):
        server = self._stack.enter_context(self.listener.accept()[0])
        server.settimeout(10)
        return server


@pytest.fixture
def sides(captured):
    with ExitStack() as stack:
        yield lambda upstream="http://{}/v1": Sides(stack, upstream)


def read(peer, until=None):
    data = b""
    while not (until and until in data) and (more := peer.recv(2**16)):
        data += more
    return data


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def test_all_but_the_connections_own_headers_and_ours_pass_unchanged(sides, captured):
    both = sides()
    kept = b"X-API-Key: k\r\nx-twice: 1\r\nx-twice: \xe9\r\nContent-Length: 3\r\n"
    dropped = b"Connection: x-hop\r\nX-Hop: 1\r\nTE: trailers\r\nProxy-Authorization: p\r\nX-Otel-Traj-User: u\r\n"
    client = both.send(b"PUT /v1/a%2Fb//c?q=%7e&r=a|b HTTP/1.1\r\nHost: localhost\r\n" + dropped + kept + b"\r\n\0\1\2")
    server = both.accept()
    head = b"PUT /v1/a%2Fb//c?q=%7e&r=a|b HTTP/1.1\r\nHost: " + both.address.encode() + b"\r\n"
    assert read(server, b"\2") == head + kept + b"\r\n\0\1\2"

    reply = b"HTTP/1.1 307 Over There\r\nLocation: /v1/b\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Length: 2\r\n"
    server.sendall(reply + b"Keep-Alive: timeout=5\r\n\r\n\3\4")
    assert read(client, b"\4") == reply + b"\r\n\3\4"

    # Both connections are used again. No redirect was followed, and no cookie kept.
    client.sendall(b"GET /models HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert read(server, b"\r\n\r\n") == b"GET /v1/models HTTP/1.1\r\nHost: " + both.address.encode() + b"\r\n\r\n"
    assert captured.spans == []


def test_an_upstreams_own_credentials_are_sent_and_never_shown(sides):
    both = sides("http://me:secret@{}/v1/?key=secret")
    both.send(b"GET /v1/models?a=1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    request = read(both.accept(), b"\r\n\r\n")
    assert request.startswith(b"GET /v1/models?key=secret&a=1 ")
    assert b"Authorization: Basic bWU6c2VjcmV0\r\n" in request
    assert "secret" not in repr([both.proxy.urls, both.proxy.upstreams[0].name, both.proxy.environment({})])


def test_what_must_not_be_forwarded_is_refused(sides):
    both = sides()
    ours = "Host: localhost\r\n"
    paths = ["/v1/../admin", "/v1/%2e%2E/admin", "/v1/..%2fadmin", "/v1/%252e%252e/a", "/v1\\..\\a", "/v1/..;/a", "/.."]
    refused = [
        *((f"GET {target}", ours, 400) for target in [*paths, f"http://{both.address}/v1/models", "*"]),
        (f"CONNECT {both.address}", ours, 400),
        ("GET /v1/models", "Host: site.invalid\r\n", 403),
        ("HEAD /v1/models", "Host: localhost.site.invalid\r\n", 403),
        ("GET /v1/models", ours + "Origin: https://site.invalid\r\n", 403),
        ("GET /v1/models", ours + "Origin: null\r\n", 403),
        ("GET /v1/responses", ours + "Connection: Upgrade\r\nUpgrade: websocket\r\noriginator: codex_exec\r\n", 426),
        ("nonsense", "", 400),
    ]
    for line, headers, status in refused:
        assert read(both.send(f"{line} HTTP/1.1\r\n{headers}\r\n".encode())).startswith(b"HTTP/1.1 %d " % status), line
    both.listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        both.listener.accept()


def test_a_chunked_request_that_waits_for_100_continue_is_forwarded_and_recorded(sides, captured):
    both = sides()
    client = both.send(
        CALL.partition(b"Content-Length")[0] + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
    )
    assert read(client, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
    client.sendall(chunk(BODY[:9]) + chunk(BODY[9:]) + chunk(b""))
    server = both.accept()
    assert read(server, b"\r\n0\r\n\r\n").endswith(chunk(BODY) + chunk(b""))
    server.sendall(CHUNKED + chunk(b"".join(streamed("Hello").chunks)) + chunk(b""))
    wait_for(lambda: captured.seen)
    assert "Hello" in captured.only().attributes[names.OUTPUT_MESSAGES]


def test_another_upload_is_forwarded_as_it_arrives(sides):
    both = sides()
    client = both.send(
        b"POST /v1/files HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"one")
    )
    server = both.accept()
    assert read(server, b"one\r\n").partition(b"\r\n\r\n")[2] == chunk(b"one")
    client.sendall(chunk(b"two") + chunk(b""))
    assert read(server, b"\r\n\r\n") == chunk(b"two") + chunk(b"")


@pytest.mark.parametrize("leaver", ["client", "upstream", "client before the reply"])
def test_a_chunk_passes_at_once_and_so_does_the_end_of_either_side(sides, captured, leaver):
    both = sides()
    client, server = both.send(CALL), both.accept()
    read(server, BODY)
    if leaver != "client before the reply":
        server.sendall(CHUNKED + chunk(start := b"".join(streamed("Hello there").chunks[:2])))
        assert read(client, start + b"\r\n") == CHUNKED + chunk(start)
    leaving, staying = (server, client) if leaver == "upstream" else (client, server)
    leaving.close()
    # No last chunk, which would make the reply look whole.
    assert read(staying) == b""
    wait_for(lambda: captured.seen)
    attributes = captured.only().attributes
    assert ("Hell" in attributes.get(names.OUTPUT_MESSAGES, "")) == (leaver != "client before the reply")
    found = (attributes.get(names.ERROR_TYPE), attributes.get(names.CANCELLED))
    assert found == (("RemoteProtocolError", None) if leaver == "upstream" else (None, True))


@pytest.mark.parametrize("leaver", ["client", "upstream"])
def test_a_websocket_passes_both_ways_to_its_last_byte(sides, leaver):
    both, upgrade = sides(), b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    client = both.send(b"GET /v1/realtime?model=m HTTP/1.1\r\nHost: localhost\r\nSec-WebSocket-Key: k\r\n" + upgrade)
    server = both.accept()
    assert read(server, upgrade).endswith(b"Sec-WebSocket-Key: k\r\n" + upgrade)
    server.sendall(reply := b"HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: a\r\n" + upgrade + b"\1")
    assert read(client, b"\1") == reply
    client.sendall(b"\2")
    assert read(server, b"\2") == b"\2"
    leaving, staying = (server, client) if leaver == "upstream" else (client, server)
    leaving.sendall(b"\3")
    leaving.close()
    assert read(staying) == b"\3"


def test_an_idle_connection_that_the_upstream_has_closed_is_not_used_again(sides):
    both, request = sides(), b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n"
    client = both.send(request)
    for _ in range(2):
        server = both.accept()
        read(server, b"\r\n\r\n")
        server.sendall(EMPTY)
        assert read(client, b"\r\n\r\n") == EMPTY
        server.close()
        # A whole exchange on another connection, by the end of which the proxy has seen the close.
        read(both.send(b"nonsense\r\n\r\n"))
        client.sendall(request)


def test_a_slow_reader_slows_its_upstream_and_nobody_else(sides):
    both = sides()
    request = b"GET /v1/files/big HTTP/1.1\r\nHost: localhost\r\n\r\n"
    both.send(request)
    server = both.accept()
    server.sendall(CHUNKED)
    server.settimeout(0.2)
    with pytest.raises(TimeoutError):
        server.sendall(chunk(bytes(2**26)))
    other = both.send(request)
    both.accept().sendall(EMPTY)
    assert read(other, b"\r\n\r\n") == EMPTY


def test_a_dead_upstream_is_a_502_and_a_failed_call(captured, caplog):
    caplog.set_level(logging.DEBUG)
    with refusing_url() as url, Proxy([url]) as proxy, ExitStack() as stack:
        client = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(proxy.urls[0]).port), 10))
        client.sendall(CALL.replace(b"completions", b"completions?key=planted-key"))
        reply = read(client)
    assert reply.startswith(b"HTTP/1.1 502 ")
    assert url in json.loads(reply.partition(b"\r\n\r\n")[2])["error"]["message"]
    assert captured.only().attributes[names.ERROR_TYPE] == "ConnectError"
    assert "planted-key" not in caplog.text + captured.only().to_json()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", None])
def test_the_users_https_proxy_and_authorities_apply(sides, monkeypatch, tmp_path, variable):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("model.invalid").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    both = sides("https://model.invalid/v1")
    monkeypatch.setenv("https_proxy", f"http://me:pw@{both.address}")
    monkeypatch.setenv("no_proxy", "other.invalid")
    client, tunnel = both.send(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n"), both.accept()
    request = read(tunnel, b"\r\n\r\n")
    assert request.startswith(b"CONNECT model.invalid:443 ")
    assert b"Proxy-Authorization: Basic bWU6cHc=" in request
    tunnel.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(tunnel, server_side=True) as server:
        assert read(server, b"\r\n\r\n") == b"GET /v1/models HTTP/1.1\r\nHost: model.invalid\r\n\r\n"
        server.sendall(EMPTY)
    assert read(client, b"\r\n\r\n").startswith(EMPTY if variable else b"HTTP/1.1 502 ")
    added = both.proxy.environment({"https_proxy": "http://proxy.invalid", "no_proxy": "other.invalid"})
    assert added["NO_PROXY"] == added["no_proxy"] == "other.invalid,127.0.0.1"


def test_stopping_lets_a_reply_in_flight_finish(llm, strict_capture):
    gate, answer = llm.gate(), streamed("Hello")
    whole = b"".join(answer.chunks)
    answer.chunks.insert(1, gate)
    llm.script(answer)
    with httpx.Client(trust_env=False) as client:
        with Proxy([llm.url], grace_s=10) as proxy:
            request = client.build_request("POST", f"{proxy.urls[0]}/chat/completions", content=BODY)
            response = client.send(request, stream=True)
            threading.Timer(0.05, gate.set).start()
        assert response.read() == whole


@pytest.mark.parametrize("url", ["api.openai.com/v1?key=secret", "ftp://secret@h", "http://", "http://h:99999", ""])
def test_a_bad_upstream_is_refused_without_being_quoted(url):
    with pytest.raises(SetupError, match="Give one such as") as error:
        Proxy([url])
    assert "secret" not in str(error.value)


def test_a_port_that_is_taken_or_is_the_upstreams_is_refused(llm):
    port = urlsplit(llm.url).port
    for upstream, message in [(llm.url, "forward to itself"), ("http://model.invalid", "is in use")]:
        with pytest.raises(SetupError, match=message), Proxy([upstream], port=port):
            pass
