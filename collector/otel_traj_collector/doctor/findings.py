"""The result of a check, and helpers that several checks use."""

import re
import socket
from collections.abc import Iterator
from typing import Literal

import httpx
from msgspec import Struct

from otel_traj.settings import LOOPBACK

THIS_HOST = (*LOOPBACK, "0.0.0.0")
_SAFE_PGVECTOR = (0, 8, 4)

Level = Literal["ok", "warning", "problem"]


class Finding(Struct):
    check: str
    level: Level
    message: str
    fix: str | None = None


def old_pgvector(version: str | None) -> Iterator[Finding]:
    if version and tuple(map(int, re.findall(r"\d+", version))) < _SAFE_PGVECTOR:
        message = f"The database has pgvector {version}. Before 0.8.4, vacuum can corrupt the index that search uses."
        fix = (
            "Install 0.8.4 or later. Run ALTER EXTENSION vector UPDATE, "
            "then REINDEX TABLE CONCURRENTLY otel_traj.embeddings."
        )
        yield Finding("pgvector", "warning", message, fix)


def port_of(address: httpx.URL) -> int:
    return address.port or (443 if address.scheme == "https" else 80)


def is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=3).close()
    except OSError:
        return False
    return True
