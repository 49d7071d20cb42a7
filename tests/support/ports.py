import socket
from contextlib import suppress

# Below the ports that systems hand out for port 0 and for outgoing connections, so nothing takes one by chance.
_candidates = iter(range(20_000, 32_768))
_claims = []


def free_port():
    """A TCP port that stays free, also while a server on it restarts."""
    for port in _candidates:
        # Holding the UDP port of that number keeps this function in other processes off it.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError), socket.socket() as probe:
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _claims.append(claim)
            return port
        claim.close()
    raise AssertionError("no free port is left")
