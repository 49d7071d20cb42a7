"""Which of the environment's proxies our own requests take."""

import ipaddress
from contextlib import suppress

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    if host in LOOPBACK:
        return None
    import urllib.request

    # NO_PROXY may name a host, or one port of it.
    places = [host, f"{host}:{port or (443 if scheme == 'https' else 80)}"]
    proxies = {} if any(map(urllib.request.proxy_bypass, places)) else urllib.request.getproxies()
    if any(_is_in_range(host, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    return proxies.get(scheme) or proxies.get("all")


def _is_in_range(host: str, network: str) -> bool:
    """Clusters list their own addresses in NO_PROXY as ranges, such as 10.0.0.0/8."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False
