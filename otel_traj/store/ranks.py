"""The runs of a group, and their scores relative to each other."""

from dataclasses import dataclass

from otel_traj.store.database import Database
from otel_traj.store.filters import Filters


@dataclass(frozen=True)
class Ranks:
    database: Database

    def members(self, filters: Filters, limit: int) -> tuple[list[str], int]:
        """Up to `limit` ids, oldest first, and how many runs match in all."""
        where, parameters = filters.where()
        with self.database.autocommit() as connection:
            rows = connection.execute(
                f"SELECT t.id, count(*) OVER () FROM otel_traj.trajectories t WHERE {where} "
                "ORDER BY t.created_at, t.id LIMIT %(limit)s",
                parameters | {"limit": limit},
            ).fetchall()
        return [row[0] for row in rows], rows[0][1] if rows else 0

    def save(self, scores: dict[tuple[int, int], float]) -> bool:
        """Scores by key and revision. They mean something only together: if one run has changed, none is stored."""
        with self.database.transaction() as connection:
            current = connection.execute(
                "SELECT key, revision FROM otel_traj.trajectories WHERE key = ANY(%s) ORDER BY id FOR NO KEY UPDATE",
                ([key for key, _ in scores],),
            ).fetchall()
            if set(current) != scores.keys():
                return False
            with connection.cursor() as cursor:
                cursor.executemany(
                    "UPDATE otel_traj.trajectories SET rank_score = %s, updated_at = now() WHERE key = %s",
                    [(score, key) for (key, _), score in scores.items()],
                )
        return True
