"""Deletes trajectories with all that was made from them: by id, by user or conversation, or by a retention rule."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec
import zstandard
from msgspec import Struct
from psycopg import Connection, errors

from otel_traj.assembly.erasure import Subject
from otel_traj.assembly.runs import run_id_from
from otel_traj.document import trajectory_id
from otel_traj.errors import UnavailableError
from otel_traj.observation import Observation
from otel_traj.store import histories, playbooks
from otel_traj.store.db.database import Database
from otel_traj.store.erasure import staged
from otel_traj.store.ingest.packing import Unpacker
from otel_traj.store.records import ledger, linking
from otel_traj.store.records.columns import label
from otel_traj.store.records.filters import Filters

_Result = TypeVar("_Result")

# The batch is small, since ingest has to wait for a trace that is being erased.
BATCH = 100
_ATTEMPTS = 10
_LINKING_POLL_S = 0.05
# The value of `resume` once the staged spans have all been searched. Before that it is the next trace's id.
_SEARCHED = "0"

_STAGED_AFTER = """
SELECT trace_id, arrival, format, body FROM otel_traj.staged s
WHERE organization_id = %s AND (trace_id, arrival) > (%s, %s) AND {} ORDER BY trace_id, arrival LIMIT 50
"""
_OWNED = """
SELECT id, conversation_id FROM otel_traj.trajectories
WHERE organization_id = %s AND ({} = ANY(%s) OR (%s AND other_user_ids IS NOT NULL AND other_user_ids && %s::text[]))
LIMIT %s
"""
# A fork repeats its origin's text, but is in no conversation, and a posted one may name no user.
_FORKS = """
WITH RECURSIVE forks (id) AS (
    SELECT fork.id FROM otel_traj.trajectories fork LEFT JOIN otel_traj.trajectories origin
        ON (origin.organization_id, origin.id) = (fork.organization_id, fork.fork_of)
    WHERE fork.organization_id = %(organization_id)s AND fork.fork_of IS NOT NULL AND ({})
    UNION SELECT t.id FROM otel_traj.trajectories t JOIN forks ON t.fork_of = forks.id
    WHERE t.organization_id = %(organization_id)s
)
SELECT id FROM forks
"""
_FORKED_FROM = {
    "id": "fork.fork_of = ANY(%(given)s)",
    "conversation_id": "origin.conversation_id = ANY(%(given)s)",
    "user_id": "origin.user_id = ANY(%(given)s) OR origin.other_user_ids && %(given)s::text[]",
}
_UNASSEMBLED = """(
    SELECT changed OR error IS NOT NULL OR trajectory_ids = '{}' FROM otel_traj.traces t
    WHERE (t.organization_id, t.trace_id) = (s.organization_id, s.trace_id)
)"""

_TOO_OLD = "t.created_at < now() - make_interval(secs => %(older_than_s)s)"
_TOO_LOW = "(t.outcome_score < %(below_score)s AND t.status IS DISTINCT FROM 'running') IS TRUE"

_ORGANIZATIONS = """
WITH RECURSIVE found (name) AS (
    SELECT min(organization_id) FROM otel_traj.trajectories
    UNION ALL SELECT (SELECT min(organization_id) FROM otel_traj.trajectories WHERE organization_id > name)
    FROM found WHERE name IS NOT NULL
)
SELECT name FROM found WHERE name IS NOT NULL
"""

# The lock lasts for one transaction, which is all that a pooler guarantees.
_TRY_LOCK = "SELECT pg_try_advisory_xact_lock(hashtextextended('otel_traj.pruning ' || %s, 0))"


class Erased(Struct):
    """`erased` counts stored trajectories, `staged_traces` the traces whose staged spans were cleared.

    Unless `resume` is null, time ran out: send the request again with it.
    """

    erased: int = 0
    staged_traces: int = 0
    resume: str | None = None

    def add(self, other: "Erased") -> None:
        self.resume = other.resume
        self.erased += other.erased
        self.staged_traces += other.staged_traces


class _ConcurrentChangeError(Exception):
    """Assembly changed a run between our look at it and our lock on it."""


@dataclass(frozen=True)
class RetentionRules:
    """A run is pruned if it breaks any rule. `keep` counts among the runs that the other two leave."""

    older_than_s: float | None = None
    keep: int | None = None
    below_score: float | None = None


def in_transaction(database: Database, work: Callable[[Connection], _Result]) -> _Result:
    """Retries when assembly changed a run meanwhile, or when Postgres ended this transaction to break a deadlock."""
    for _ in range(_ATTEMPTS):
        try:
            with database.transaction() as connection:
                result = work(connection)
        except _ConcurrentChangeError:
            continue
        except UnavailableError as error:
            if not isinstance(error.__cause__, errors.DeadlockDetected):
                raise
        else:
            histories.delete_unused(database)
            return result
    raise UnavailableError("These runs keep changing, so they could not be deleted: try again shortly.")


def delete(
    connection: Connection,
    organization_id: str,
    ids: Collection[str],
    confirm: Callable[[list[str]], list[str]] = list,
) -> Erased:
    """Delete these ids, or their successors, whether or not they exist yet. Call it through `in_transaction`.

    Once the runs are locked, `confirm` says which of them are still to go.
    """
    ids = ledger.current_ids(connection, organization_id, ids)
    groups = staged.lock(connection, organization_id, staged.traces_of(connection, organization_id, ids), wait=True)
    entries = ledger.lock(connection, organization_id, dict.fromkeys(ids))
    unlocked = staged.traces_of(connection, organization_id, ids).difference(*groups)
    if unlocked or any(entry.successor_id for entry in entries.values()):
        raise _ConcurrentChangeError
    deleted = ledger.mark_deleted(connection, organization_id, dict.fromkeys(confirm(list(ids))))
    result = erase_traces(connection, organization_id, groups)
    result.erased += deleted
    return result


def erase_traces(
    connection: Connection, organization_id: str, groups: list[list[str]], subject: Subject | None = None
) -> Erased:
    """Erase deleted runs and the subject from these locked traces, and mark the erased runs as deleted."""
    gone, rewritten = staged.erase(connection, organization_id, groups, subject)
    run_ids = {trajectory_id(run_id): run_id for ids in gone for run_id in ids}
    # A run may be stored under the id of a part, if it has not been assembled since.
    going = dict.fromkeys(ledger.current_ids(connection, organization_id, run_ids)) | run_ids
    kept = ledger.kept_among(connection, organization_id, going) if going and subject is None else set()
    return Erased(
        ledger.mark_deleted(connection, organization_id, {i: going[i] for i in going.keys() - kept}), rewritten
    )


@dataclass(frozen=True)
class Eraser:
    database: Database
    organization_id: str

    def by_ids(self, ids: list[str], resume: str | None = None, deadline: float = math.inf) -> Erased:
        ids = [label(given) for given in ids]
        total = self._delete_forks("id", ids)
        with self.database.autocommit() as connection:
            playbooks.withdraw_runs(connection, self.organization_id, ids)
        for start in range(0, 0 if resume else len(ids), BATCH):
            total.add(self._delete(ids[start : start + BATCH]))
        query = "SELECT id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s) AND listed_at IS NULL"
        if never_stored := {row[0] for row in self._fetch(query, ids)}:
            total.add(self._search(_UNASSEMBLED, lambda item: bool(_ids(item) & never_stored), None, resume, deadline))
        return total

    def by_subject(self, subject: Subject, resume: str | None = None, deadline: float = math.inf) -> Erased:
        """Erases a user or a conversation.

        Staged spans go first, so a run that is assembled meanwhile is still found.
        """
        if resume is None:
            with self.database.autocommit() as connection:
                staged.remember_erasure(connection, self.organization_id, subject)
                playbooks.withdraw_subject(connection, self.organization_id, subject.field, subject.forms)
        queued = linking.last_queued(self.database)
        forms = [label(form) for form in subject.forms]
        # Forks are deleted first, since they are found through their origins.
        total = self._delete_forks(subject.field, forms)
        if resume != _SEARCHED:
            total.add(self._search("true", subject.owns, subject, resume, deadline))
        # Runs that wait for linking do not show their conversation or, if a request named it, their user yet.
        while not (total.resume or linking.is_queue_empty(self.database, up_to=queued)):
            if not linking.link_queued(self.database):
                time.sleep(_LINKING_POLL_S)
            if time.monotonic() > deadline:
                total.resume = _SEARCHED
        owned = (forms, subject.field == "user_id", forms, BATCH)
        while not total.resume and (rows := self._fetch(_OWNED.format(subject.field), *owned)):
            with self.database.autocommit() as connection:
                staged.forget_feedback(connection, self.organization_id, (), {row[1] for row in rows if row[1]})
            total.add(self._delete([row[0] for row in rows]))
            if time.monotonic() > deadline:
                total.resume = _SEARCHED
        return total

    def _search(
        self,
        condition: str,
        wanted: Callable[[Observation], bool],
        subject: Subject | None,
        resume: str | None,
        deadline: float,
    ) -> Erased:
        """Read the staged rows that meet the condition, and erase from the traces that hold a wanted observation."""
        total, position = Erased(), (resume or "", 0)
        while rows := self._fetch(_STAGED_AFTER.format(condition), *position):
            if found := {row[0] for row in rows if any(map(wanted, _read(row[2], row[3])))}:
                total.add(self._erase_staged(found, subject))
            position = rows[-1][0], rows[-1][1]
            if time.monotonic() > deadline and position[0] != resume:
                total.resume = position[0]
                break
        return total

    def _fetch(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.database.autocommit() as connection:
            return connection.execute(query, (self.organization_id, *parameters), binary=True).fetchall()

    def _delete(self, ids: list[str]) -> Erased:
        return in_transaction(self.database, lambda connection: delete(connection, self.organization_id, ids))

    def _delete_forks(self, field: str, given: list[str]) -> Erased:
        """Deletes the forks of the runs that have one of these values, and their forks in turn."""
        with self.database.autocommit() as connection:
            parameters = {"organization_id": self.organization_id, "given": given}
            ids = [row[0] for row in connection.execute(_FORKS.format(_FORKED_FROM[field]), parameters)]
        total = Erased()
        for start in range(0, len(ids), BATCH):
            total.add(self._delete(ids[start : start + BATCH]))
        return total

    def _erase_staged(self, trace_ids: set[str], subject: Subject | None) -> Erased:
        def work(connection: Connection) -> Erased:
            groups = staged.lock(connection, self.organization_id, trace_ids, wait=True)
            return erase_traces(connection, self.organization_id, groups, subject)

        return in_transaction(self.database, work)


def organizations(database: Database) -> list[str]:
    with database.autocommit() as connection:
        return [name for (name,) in connection.execute(_ORGANIZATIONS)]


def count_prunable(database: Database, filters: Filters, rules: RetentionRules) -> int:
    """How many runs `prune` would delete."""
    with database.autocommit() as connection:
        where, parameters = _prunable(connection, filters, rules)
        [(found,)] = connection.execute(f"SELECT count(*) FROM otel_traj.trajectories t WHERE {where}", parameters)
    return int(found)


def prune(database: Database, filters: Filters, rules: RetentionRules, *, give_way: bool = False) -> Iterator[int]:
    """Yields how many runs each transaction deleted, so that the caller can stop between any two.

    With `give_way`, this stops if another process is pruning the organisation with `give_way` too.

    Pruned runs go on supporting a playbook's rules, since a rule that works is never learnt again, and they go on
    counting in a running trial. To keep no run at all is an erasure, which ends both.
    """
    is_erasure = rules.keep == 0
    with database.autocommit() as connection:
        if is_erasure:
            playbooks.withdraw_pruned(connection, filters)
        where, parameters = _prunable(connection, filters, rules)
    select = f"SELECT t.id, t.created_at FROM otel_traj.trajectories t WHERE {where}"

    def delete_batch(ids: list[str], connection: Connection) -> int | None:
        def confirm(locked: list[str]) -> list[str]:
            # A score or a tag may have changed since the run was chosen.
            query = f"{select} AND t.id = ANY(%(ids)s) ORDER BY t.id FOR UPDATE"
            going = [row[0] for row in connection.execute(query, parameters | {"ids": locked})]
            if not is_erasure:
                playbooks.keep_evidence(connection, filters.organization_id, going)
            return going

        if give_way and connection.execute(_TRY_LOCK, (filters.organization_id,)).fetchone() != (True,):
            return None
        return delete(connection, filters.organization_id, ids, confirm).erased

    onward = ""
    while True:
        with database.autocommit() as connection:
            query = f"{select}{onward} ORDER BY t.created_at, t.id LIMIT {BATCH}"
            rows = connection.execute(query, parameters).fetchall()
        if not rows or (deleted := in_transaction(database, partial(delete_batch, [row[0] for row in rows]))) is None:
            return
        yield deleted
        onward = " AND (t.created_at, t.id) > (%(last_time)s, %(last_id)s)"
        parameters |= {"last_id": rows[-1][0], "last_time": rows[-1][1]}


def _ids(item: Observation) -> set[str]:
    """The ids that a run could take from this span."""
    run_ids = item.run_id, item.hosted.run_id if item.hosted else None, run_id_from(item)
    return {trajectory_id(run_id) for run_id in run_ids if run_id}


def _read(row_format: int, body: bytes) -> list[Observation]:
    try:
        return Unpacker({}).unpack([(row_format, body)])
    except (ValueError, msgspec.MsgspecError, zstandard.ZstdError):
        return []  # One damaged row must not stop everybody's erasure.


def _prunable(connection: Connection, filters: Filters, rules: RetentionRules) -> tuple[str, dict[str, Any]]:
    where, parameters = filters.where()
    parameters |= {"older_than_s": rules.older_than_s, "below_score": rules.below_score, "keep": rules.keep}
    given = (_TOO_OLD, rules.older_than_s), (_TOO_LOW, rules.below_score)
    broken = " OR ".join(condition for condition, value in given if value is not None) or "false"
    if rules.keep is not None:
        query = (
            f"SELECT t.created_at, t.id FROM otel_traj.trajectories t WHERE {where} AND NOT ({broken}) "
            "ORDER BY t.created_at DESC, t.id DESC OFFSET %(keep)s LIMIT 1"
        )
        if surplus := connection.execute(query, parameters).fetchone():
            broken += " OR (t.created_at, t.id) <= (%(surplus_time)s, %(surplus_id)s)"
            parameters |= {"surplus_time": surplus[0], "surplus_id": surplus[1]}
    return f"{where} AND ({broken})", parameters
