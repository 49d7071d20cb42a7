"""What stands between a web page and a service without keys. This module needs nothing from the [server] extra.

A page can send requests to this machine, and by pointing its own name here it can read the answers too.
The browser then names the page's site in Origin or Host.
"""

import re
from collections.abc import Collection
from ipaddress import ip_address

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252}))(?::[0-9]{1,5})?")


def host_name(authority: str) -> str | None:
    """The name in `name:port`, in lower case and without brackets. None if it is malformed."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2].removesuffix(".")) if match else None


class Hosts:
    def __init__(self, allowed: Collection[str], listening_on: str, *, is_loopback: bool) -> None:
        self._names = {"localhost", listening_on.lower(), *allowed}
        # On a network the service goes by names that it cannot know, unless it is told them.
        self._any_host = not is_loopback and not allowed

    def objection(self, host: str | None, origin: str | None) -> str | None:
        """Why a request with these headers is foreign, if it is."""
        if host is not None and not self._any_host and not self._is_ours(host):
            return _refused("Host", host)
        if origin is not None:
            authority = origin.partition("://")[2]
            if not self._is_ours(authority) and authority != host:
                return _refused("Origin", origin)
        return None

    def _is_ours(self, authority: str) -> bool:
        if (name := host_name(authority)) is None:
            return False
        try:
            address = ip_address(name)
        except ValueError:
            return name in self._names
        return address.is_loopback or address.is_unspecified or name in self._names


def _refused(header: str, value: str) -> str:
    return (
        f"The service has no keys, so it refuses the {header} {value[:80]!r}. "
        "Start it with --allowed-host for that name, or create a key with `otel-traj keys create`."
    )
