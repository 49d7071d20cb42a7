"""The runs among which one search looks."""

from dataclasses import dataclass
from typing import Any

from otel_traj.store.filters import Filters


@dataclass(frozen=True)
class Scope:
    filters: Filters
    # The id of a run to leave out.
    without: str | None = None

    def where(self) -> tuple[str, dict[str, Any]]:
        """A condition on `otel_traj.trajectories t`, and its named parameters."""
        where, parameters = self.filters.where()
        if self.without is None:
            return where, parameters
        return f"{where} AND t.id <> %(without)s", parameters | {"without": self.without}
