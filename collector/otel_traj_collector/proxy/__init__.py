"""The recording proxy: forwards HTTP to model APIs and records the calls. It needs no [server] extra."""

from otel_traj_collector.proxy.server import Proxy

__all__ = ["Proxy"]
