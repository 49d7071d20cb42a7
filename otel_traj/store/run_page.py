"""What the page of one run needs besides its record. None of it reads a run's data."""

from dataclasses import dataclass
from datetime import datetime

from otel_traj.document import format_time
from otel_traj.store import ledger
from otel_traj.store.columns import label
from otel_traj.store.database import Database
from otel_traj.store.filters import Filters
from otel_traj.store.records import not_found

_BRIEF = """
SELECT t.id, t.created_at, t.updated_at, t.status, t.outcome, t.outcome_score, t.step_count, t.cost_usd, t.group_id
FROM otel_traj.trajectories t
"""


@dataclass(frozen=True)
class Brief:
    id: str
    created_at: datetime
    updated_at: datetime
    status: str | None
    outcome: str | None
    score: float | None
    step_count: int | None
    cost_usd: float | None
    group: str | None

    @property
    def version(self) -> str:
        return format_time(self.updated_at)


@dataclass(frozen=True)
class Briefs:
    database: Database

    def get(self, organization_id: str, trajectory_id: str) -> Brief:
        """Takes a superseded id too. Raises NotFoundError."""
        query, wanted = f"{_BRIEF} WHERE t.organization_id = %s AND t.id = %s", label(trajectory_id)
        with self.database.autocommit() as connection:
            while not (row := connection.execute(query, (organization_id, wanted)).fetchone()):
                if (successor := ledger.current_id(connection, organization_id, wanted)) == wanted:
                    raise not_found(trajectory_id)
                wanted = successor
        return Brief(*row)

    def beside(self, run: Brief, filters: Filters, *, older: bool, limit: int = 1) -> list[Brief]:
        """The nearest runs on one side of `run` in the list, which need not pass the filters itself."""
        where, parameters = filters.where()
        side, order = ("<", "DESC") if older else (">", "ASC")
        query = (
            f"{_BRIEF} WHERE {where} AND (t.created_at, t.id) {side} (%(at)s, %(id)s) "
            f"ORDER BY t.created_at {order}, t.id {order} LIMIT %(limit)s"
        )
        with self.database.autocommit() as connection:
            parameters |= {"at": run.created_at, "id": run.id, "limit": limit}
            return [Brief(*row) for row in connection.execute(query, parameters, prepare=False)]
