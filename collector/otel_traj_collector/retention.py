"""Pruning on a schedule. Importing this module needs nothing from the [server] extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_traj.store.database import Database


@dataclass(frozen=True)
class RetentionSettings:
    pass


@contextmanager
def pruning(database: "Database", settings: RetentionSettings) -> Iterator[None]:
    yield
