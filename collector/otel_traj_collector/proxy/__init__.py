"""The recording proxy: forwards HTTP to model APIs and records the calls. It needs no [server] extra.

Start with `server.py`, which listens, and `forwarding.py`, which serves one connection. `upstream.py` says where a
request goes, and `sockets.py` connects there. `recording.py` hands each exchange to capture on another thread, and
`sub_runs.py` keeps sub-agents and side calls in the run that they serve.
"""

from otel_traj_collector.proxy.server import Proxy

__all__ = ["Proxy"]
