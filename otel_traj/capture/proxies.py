"""Which of the environment's proxies our own requests take."""

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    if host in LOOPBACK:
        return None
    import urllib.request

    # NO_PROXY may name a host, or one port of it.
    places = [host, f"{host}:{port or (443 if scheme == 'https' else 80)}"]
    proxies = {} if any(map(urllib.request.proxy_bypass, places)) else urllib.request.getproxies()
    return proxies.get(scheme) or proxies.get("all")
