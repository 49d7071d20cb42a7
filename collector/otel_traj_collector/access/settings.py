"""The settings of access. This module needs nothing from the [server] extra."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AccessSettings:
    tls_certificate: Path | None = None
    tls_key: Path | None = None
