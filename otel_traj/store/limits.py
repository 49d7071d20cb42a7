"""How much staging takes on. This module needs nothing from the [server] extra."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    pass
