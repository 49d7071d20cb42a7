"""The proxy's ports, one for each upstream, and the thread that serves them."""

import asyncio
import functools
import json
import socket
import sys
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from otel_traj.capture.guard import Guard
from otel_traj.capture.http.proxies import PROXY_VARIABLE
from otel_traj.errors import SetupError
from otel_traj.settings import LOOPBACK
from otel_traj_collector.http.ports import listen
from otel_traj_collector.proxy.forwarding import Connection, Reader
from otel_traj_collector.proxy.recording import Recording
from otel_traj_collector.proxy.upstream import Guess, Upstream
from otel_traj_collector.settings.access import Hosts

if TYPE_CHECKING:
    from otel_traj.replay.replayer import Replayer

_BACKLOG = 1024
_POLL_S = 0.02
# Forwarding waits this long for the interpreter after each system call, while a call is recorded. The default is 5 ms.
_SWITCH_S = 0.0002


class Proxy:
    """Serves inside a `with` block, and records through whatever `instrument()` has set up.

    The upstreams get the ports from `port` on, or free ones. Calls join the `run()` in which the proxy is made, if
    there is one. When the block ends, requests in flight get `grace_s` to finish. With a `replayer`, only what
    that lets pass is forwarded.
    """

    def __init__(
        self,
        upstreams: Sequence[str | Guess],
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        allowed_hosts: Collection[str] = (),
        agent_id: str | None = None,
        grace_s: float = 0.0,
        replayer: "Replayer | None" = None,
    ) -> None:
        self.upstreams = [Upstream(url) for url in upstreams]
        self._host, self._port, self._allowed_hosts, self._grace_s = host, port, allowed_hosts, grace_s
        self._recording = Recording(agent_id)
        self._replayer = replayer
        self._addresses: list[str] = []
        self._connections: dict[asyncio.Task[Any], Connection] = {}

    @property
    def urls(self) -> list[str]:
        """The base URL that stands for each upstream."""
        return [f"http://{at}{upstream.path}" for at, upstream in zip(self._addresses, self.upstreams, strict=True)]

    @property
    def calls(self) -> int:
        """How many model calls were recorded."""
        return self._recording.calls

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The variables to add for a child, so that it comes here directly, and is recorded once if it is captured."""
        known = json.loads(inherited.get(PROXY_VARIABLE) or "{}")
        known |= {at: (each.host, each.port) for at, each in zip(self._addresses, self.upstreams, strict=True)}
        added = {PROXY_VARIABLE: json.dumps(known)}
        # Without any such variable, Python takes the system's proxy settings, which a NO_PROXY would switch off.
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in inherited):
            for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
                listed = inherited.get(name) or inherited.get(other)
                added[name] = listed if listed == "*" else ",".join(filter(None, (listed, self._host)))
        return added

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            listeners = [stack.enter_context(self._listen(number)) for number in range(len(self.upstreams))]
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_S)
            self._recording.start()
            stack.callback(self._recording.stop)
            loop, stopping = asyncio.new_event_loop(), asyncio.Event()
            stack.callback(loop.close)
            serve = functools.partial(loop.run_until_complete, self._serve(listeners, stopping))
            thread = threading.Thread(target=serve, name="otel-traj-proxy", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, stopping.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _listen(self, number: int) -> socket.socket:
        port = self._port and self._port + number
        if port >= 2**16:
            raise SetupError("Each upstream takes a port, and there are too few from --port on. Choose a lower one.")
        if any(each.port == port and each.host in (self._host, *LOOPBACK) for each in self.upstreams):
            raise SetupError(f"The proxy would forward to itself on port {port}. Choose another --port.")
        listener = listen(self._host, port, "--port")
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        self._addresses.append(f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        return listener

    async def _serve(self, listeners: list[socket.socket], stopping: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        servers = [
            await loop.create_server(functools.partial(self._protocol, upstream), sock=listener, backlog=_BACKLOG)
            for upstream, listener in zip(self.upstreams, listeners, strict=True)
        ]
        await stopping.wait()
        for server in servers:
            server.close()
        deadline = time.monotonic() + self._grace_s
        while any(each.is_busy for each in self._connections.values()) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)
        await loop.shutdown_asyncgens()

    def _protocol(self, upstream: Upstream) -> asyncio.Protocol:
        reader = Reader()

        def connected(_: object, writer: asyncio.StreamWriter) -> None:
            # Clients on a network may use the address that they reached, which no web page can make its own.
            names = [*self._allowed_hosts, writer.get_extra_info("sockname")[0]]
            hosts = Hosts(names, self._host, is_loopback=True)
            connection = Connection(reader, writer, upstream, hosts, self._recording, self._replayer)
            task = asyncio.create_task(connection.serve())
            self._connections[task] = connection
            task.add_done_callback(functools.partial(self._closed, writer))
            reader.on_end = task.cancel

        return asyncio.StreamReaderProtocol(reader, connected)

    def _closed(self, writer: asyncio.StreamWriter, task: asyncio.Task[None]) -> None:
        del self._connections[task]
        if task.cancelled():
            # What a slow reader has yet to take would keep the connection open.
            writer.transport.abort()
            return
        with Guard("forwarding a request"):
            task.result()
