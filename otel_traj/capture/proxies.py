"""Which of the environment's proxies our own requests take."""

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def proxy_for(scheme: str, host: str) -> str | None:
    if host in LOOPBACK:
        return None
    import urllib.request

    proxies = {} if urllib.request.proxy_bypass(host) else urllib.request.getproxies()
    return proxies.get(scheme) or proxies.get("all")
