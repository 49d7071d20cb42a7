"""The runs among which one search looks."""

from dataclasses import dataclass
from typing import Any

from otel_traj.store.filters import Filters


@dataclass(frozen=True)
class Scope:
    filters: Filters
    # The id of a run to leave out.
    without: str | None = None
    # The keys of all its runs as a Postgres array, if they have been looked up.
    listed: str | None = None

    def keys(self) -> tuple[str, dict[str, Any]]:
        """SQL for an array of its runs' keys, and the named parameters."""
        if self.listed is not None:
            # The subquery keeps the planner from weighing each key.
            return "(SELECT %(listed)s::bigint[])::bigint[]", {"listed": self.listed}
        where, parameters = self.where()
        return f"ARRAY(SELECT t.key FROM otel_traj.trajectories t WHERE {where})", parameters

    def where(self) -> tuple[str, dict[str, Any]]:
        """A condition on `otel_traj.trajectories t`, and its named parameters."""
        where, parameters = self.filters.where()
        if self.without is None:
            return where, parameters
        return f"{where} AND t.id <> %(without)s", parameters | {"without": self.without}
