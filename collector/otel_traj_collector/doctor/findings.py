"""What a check found, and the means that the checks share."""

import socket
from typing import Literal

import httpx
from msgspec import Struct

THIS_HOST = ("127.0.0.1", "::1", "localhost", "0.0.0.0")

Level = Literal["ok", "warning", "problem"]


class Finding(Struct):
    check: str
    level: Level
    message: str
    fix: str | None = None


def port_of(address: httpx.URL) -> int:
    return address.port or (443 if address.scheme == "https" else 80)


def is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=3).close()
    except OSError:
        return False
    return True
