"""What a process remembers of each organisation's latest long prompts. Forgetting it costs time, and nothing else."""

import threading
import time

from otel_traj.pipeline import Recent
from otel_traj.settings import MIB
from otel_traj.store.ingest.packing import Packer

# A history takes up to five times its size here.
MAX_BYTES = 128 * MIB
# It holds text as it arrived, before redaction.
MAX_AGE_S = 300


class Cache:
    def __init__(self, organization_id: str) -> None:
        self.recent = Recent()
        self.packer = Packer(organization_id)
        self.expires_at = time.monotonic() + MAX_AGE_S

    @property
    def size_bytes(self) -> int:
        return self.recent.size_bytes + self.packer.size_bytes


class Caches:
    """A cache is dropped whole, since its parts know messages by identity. A request keeps the one that it got."""

    def __init__(self) -> None:
        self._caches: dict[str, Cache] = {}
        self._lock = threading.Lock()

    def of(self, organization_id: str) -> Cache:
        self.trim()
        with self._lock:
            return self._caches.get(organization_id) or self._caches.setdefault(organization_id, Cache(organization_id))

    def trim(self) -> None:
        """Drop those that are too old, then the largest until the rest fit."""
        with self._lock:
            now = time.monotonic()
            sizes = {name: cache.size_bytes for name, cache in self._caches.items() if cache.expires_at > now}
            while sum(sizes.values()) > MAX_BYTES:
                del sizes[max(sizes, key=sizes.__getitem__)]
            self._caches = {name: self._caches[name] for name in sizes}
