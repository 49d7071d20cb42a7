"""Opens a port, for the service and the proxy. It needs no [server] extra."""

import errno
import os
import socket

from otel_traj.errors import SetupError


def listen(host: str, port: int, option: str, host_option: str = "--host") -> socket.socket:
    try:
        # IPv4 first, since that is what most clients make of "localhost".
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # asyncio switches Nagle's algorithm off only on sockets that name their protocol.
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError):
        raise SetupError(f"Cannot listen on {host!r}. Give {host_option} an address of this machine.") from None
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what listens there, or choose another {option}.") from None
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Change {host_option} or {option}."
        ) from None
    return listener
