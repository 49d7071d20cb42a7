"""Which addresses are our own proxy's, so that a call through it is recorded once, and with its true host.

`otel-traj run --proxy` tells the processes under it in a variable. A standing proxy keeps a file for each of its ports.
"""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from otel_traj.settings import LOOPBACK, state_folder

# For each "host:port" of the proxy, its upstream's host and port, in JSON.
PROXY_VARIABLE = "OTEL_TRAJ_RUN_PROXY"
# Tells the proxy that capture has dealt with a request.
CAPTURED_HEADER = "x-otel-traj-captured"


def upstream_behind(host: str, port: int | None) -> tuple[str, int] | None:
    """None unless our proxy listens there."""
    upstream = _parsed(os.environ.get(PROXY_VARIABLE) or "{}").get(f"{host}:{port}")
    if upstream is None and port and host in LOOPBACK:
        with suppress(OSError, ValueError, RuntimeError):
            process_id, upstream_host, upstream_port = json.loads(_file(port).read_bytes())
            # A proxy that was killed leaves its file. On Windows, no signal is harmless.
            if os.name == "posix":
                os.kill(process_id, 0)
            return upstream_host, upstream_port
    return upstream


@contextmanager
def announced(port: int, upstream: tuple[str, int]) -> Iterator[None]:
    """A proxy without a home folder, as in a container, has no neighbours to tell."""
    with suppress(OSError, RuntimeError):
        _file(port).parent.mkdir(parents=True, exist_ok=True)
        _file(port).write_text(json.dumps([os.getpid(), *upstream]))
    try:
        yield
    finally:
        with suppress(OSError, RuntimeError):
            _file(port).unlink()


def _file(port: int) -> Path:
    return state_folder() / "proxies" / str(port)


@functools.lru_cache(maxsize=1)
def _parsed(setting: str) -> dict[str, tuple[str, int]]:
    return {address: (host, port) for address, (host, port) in json.loads(setting).items()}
