"""Create, read, change and delete stored trajectories."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import UNSET, UnsetType
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import Trajectory, read_data
from otel_traj.document.media import decoded
from otel_traj.document.record import require_whole
from otel_traj.document.scores import RewardRange
from otel_traj.errors import NotFoundError
from otel_traj.store import histories, media
from otel_traj.store.db.database import Database
from otel_traj.store.erasure import deletion
from otel_traj.store.ingest.revisions import QUEUE_WRITTEN
from otel_traj.store.records import ledger
from otel_traj.store.records.calls import RunCalls, replace_calls
from otel_traj.store.records.columns import data_columns, label, labels, task_in
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.rows import (
    DOCUMENT,
    Files,
    Packed,
    document_text,
    read_listed,
    read_record,
    record_columns,
    save_histories,
)

_ONE = "t.organization_id = %(organization_id)s AND t.id = %(id)s"

_QUEUE = f"""
WITH written AS (
    SELECT key, revision, status FROM otel_traj.trajectories WHERE organization_id = %s AND id = ANY(%s)
){QUEUE_WRITTEN}"""

_POSITION = """
SELECT coalesce(t.created_at, l.listed_at)
FROM otel_traj.ledger l LEFT JOIN otel_traj.trajectories t USING (organization_id, id)
WHERE l.organization_id = %s AND l.id = %s
"""


def queue_for_processing(connection: Connection, organization_id: str, ids: list[str]) -> None:
    connection.execute(_QUEUE, (organization_id, ids))


def not_found(trajectory_id: str) -> NotFoundError:
    return NotFoundError(f"No trajectory has the id {trajectory_id!r}. `otel-traj list` shows the newest.")


@dataclass(frozen=True)
class Records:
    """Every method takes superseded ids too, and raises NotFoundError for an unknown or deleted one."""

    database: Database
    reward_range: RewardRange

    def create(self, organization_id: str, agent_id: str, data: dict[str, Any]) -> Trajectory:
        new_id = f"trajectory-{uuid.uuid4()}"
        values, calls, document = _derived(organization_id, data)
        values |= {"organization_id": organization_id, "id": new_id, "agent_id": label(agent_id)}
        with self.database.transaction() as connection:
            connection.execute(
                "INSERT INTO otel_traj.ledger (organization_id, id, frozen) VALUES (%s, %s, true)",
                (organization_id, new_id),
            )
            save_histories(connection, [document])
            connection.execute(
                f"INSERT INTO otel_traj.trajectories (created_at, {', '.join(values)}) "
                f"VALUES (now(), {', '.join(f'%({name})s' for name in values)})",
                values,
            )
            replace_calls(connection, organization_id, {new_id: calls})
            queue_for_processing(connection, organization_id, [new_id])
            return _read(connection, organization_id, new_id)

    def get(self, organization_id: str, trajectory_id: str, files: Files | None = None) -> Trajectory:
        """One run, with the bytes of its files, unless `files` puts something else in their place."""
        with self.database.autocommit() as connection:
            return _read(connection, organization_id, trajectory_id, files)

    def file(self, organization_id: str, trajectory_id: str, sha256: str) -> tuple[Any, bytes]:
        """The stated type and the bytes of a file that this run holds."""
        with self.database.autocommit() as connection:
            [stored] = _row(connection, DOCUMENT, organization_id, trajectory_id)
            file = media.by_hash(document_text(stored)).get(sha256, {})
            file = jsontext.loads(media.restored(connection, organization_id, jsontext.dumps(file)))
        if not (content := decoded(file.get("data", ""))):
            raise NotFoundError("This run holds no such file. Reload its page.")
        return file.get("mime_type"), content

    def page(
        self,
        filters: Filters,
        *,
        limit: int,
        after: str | None = None,
        after_time: datetime | None = None,
        include_data: bool | None = True,
    ) -> Iterator[Trajectory]:
        """A page of runs, newest first. The rows are read at once, and each run's files when its turn comes.

        `after_time` is where `after` stood when it was read. Late spans may have moved it since.
        """
        columns = record_columns(include_data=include_data)
        rows = self.newest_rows(filters, columns=columns, limit=limit, after=after, after_time=after_time)
        return (read_listed(self.database.autocommit, row) for row in rows)

    def newest(self, filters: Filters, **options: Any) -> list[Trajectory]:
        return list(self.page(filters, **options))

    def every(self, filters: Filters, page_size: int) -> Iterator[Trajectory]:
        """Every matching run, whole. The first page is read at once, and no connection is held between pages."""

        def runs(page: Iterator[Trajectory]) -> Iterator[Trajectory]:
            while True:
                count = 0
                for last in page:
                    count += 1
                    yield last
                if count < page_size:
                    return
                position = datetime.fromisoformat(last.created_at)
                page = self.page(filters, limit=page_size, after=last.id, after_time=position)

        return runs(self.page(filters, limit=page_size))

    def newest_rows(
        self,
        filters: Filters,
        *,
        columns: str,
        limit: int,
        after: str | None = None,
        after_time: datetime | None = None,
    ) -> list[Sequence[Any]]:
        where, parameters = filters.where()
        with self.database.autocommit() as connection:
            if after is not None:
                after_time = after_time or position_of(connection, filters.organization_id, after)
                where += " AND (t.created_at, t.id) < (%(after_time)s, %(after)s)"
                parameters |= {"after_time": after_time, "after": label(after)}
            rows = connection.execute(
                f"SELECT {columns} FROM otel_traj.trajectories t WHERE {where} "
                "ORDER BY t.created_at DESC, t.id DESC LIMIT %(limit)s",
                parameters | {"limit": limit},
            )
            return list(rows)

    def update(
        self,
        organization_id: str,
        trajectory_id: str,
        *,
        data: dict[str, Any] | UnsetType = UNSET,
        reward: float | UnsetType | None = UNSET,
        outcome_score: float | UnsetType | None = UNSET,
        tags: list[str] | UnsetType = UNSET,
    ) -> Trajectory:
        """Change what is given. None clears a reward or a directly set score."""
        values: dict[str, Any] = {}
        calls = None
        with self.database.transaction() as connection:
            entry = ledger.lock_current(connection, organization_id, trajectory_id)
            if data is not UNSET:
                values, calls, document = _derived(organization_id, data)
                entry.frozen, values["digest"] = True, None
                save_histories(connection, [document])
            if reward is not UNSET:
                values |= self._take_reward(entry, reward)
            if outcome_score is not UNSET:
                values["direct_score"] = outcome_score
            if tags is not UNSET:
                values |= {"tags": labels(tags), "judge_tags": []}
            if not _change(connection, organization_id, entry, values):
                raise not_found(trajectory_id)
            if calls is not None:
                replace_calls(connection, organization_id, {entry.id: calls})
                queue_for_processing(connection, organization_id, [entry.id])
            changed = _read(connection, organization_id, entry.id)
        if data is not UNSET:
            histories.delete_unused(self.database)
        return changed

    def reward(self, organization_id: str, trajectory_id: str, reward: float) -> Trajectory | None:
        """Sets a run's reward. Returns None if the run does not exist yet, and it then gets the reward when it does."""
        with self.database.transaction() as connection:
            entry = ledger.lock_current(connection, organization_id, trajectory_id)
            if entry.deleted:
                raise not_found(trajectory_id)
            exists = _change(connection, organization_id, entry, self._take_reward(entry, reward))
            return _read(connection, organization_id, entry.id) if exists else None

    def delete(self, organization_id: str, trajectory_id: str) -> None:
        def work(connection: Connection) -> None:
            # Raising also takes back the mark that would keep the id from ever being stored.
            if not deletion.delete(connection, organization_id, [label(trajectory_id)]).erased:
                raise not_found(trajectory_id)

        deletion.in_transaction(self.database, work)

    def _take_reward(self, entry: ledger.LedgerRow, reward: float | None) -> dict[str, Any]:
        # A correction wins even over a reward from an agent whose clock runs ahead.
        entry.reward, entry.reward_time_ns = reward, max(time.time_ns(), (entry.reward_time_ns or 0) + 1)
        return {"reward": reward, "reward_score": None if reward is None else self.reward_range.score(reward)}


def position_of(connection: Connection, organization_id: str, trajectory_id: str) -> datetime:
    row = connection.execute(_POSITION, (organization_id, label(trajectory_id))).fetchone()
    if not row or not isinstance(row[0], datetime):
        raise not_found(trajectory_id)
    return row[0]


def _derived(organization_id: str, data: dict[str, Any]) -> tuple[dict[str, Any], RunCalls, Packed]:
    """The row's columns that follow from posted data, its calls, and its document."""
    require_whole(data)
    typed = read_data(data)
    calls, document = RunCalls.of(typed), Packed.of(organization_id, media.encode_posted(data))
    columns = {**document.columns(), "task": task_in(data), "cost_usd": calls.cost_usd}
    return columns | data_columns(data, typed), calls, document


def _change(connection: Connection, organization_id: str, entry: ledger.LedgerRow, values: dict[str, Any]) -> bool:
    ledger.save(connection, organization_id, [entry])
    assignments = ["updated_at = now()", *(f"{name} = %({name})s" for name in values)]
    if "packed_data" in values:
        assignments.append("revision = revision + 1, processing_state = 'pending', processing_error = NULL")
    changed = connection.execute(
        f"UPDATE otel_traj.trajectories t SET {', '.join(assignments)} WHERE {_ONE}",
        values | {"organization_id": organization_id, "id": entry.id},
    )
    return changed.rowcount > 0


def _read(connection: Connection, organization_id: str, trajectory_id: str, files: Files | None = None) -> Trajectory:
    row = _row(connection, record_columns(), organization_id, trajectory_id)
    return read_record(row, files or partial(media.restored, connection, organization_id))


def _row(connection: Connection, columns: str, organization_id: str, trajectory_id: str) -> Sequence[Any]:
    query = f"SELECT {columns} FROM otel_traj.trajectories t WHERE {_ONE}"
    wanted = label(trajectory_id)
    while not (row := connection.execute(query, {"organization_id": organization_id, "id": wanted}).fetchone()):
        if (successor := ledger.current_id(connection, organization_id, wanted)) == wanted:
            raise not_found(trajectory_id)
        wanted = successor
    return row
