"""The runs among which failure modes are sought, and the causes that the judge gave for some of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.store import media
from otel_traj.store.db.database import Database
from otel_traj.store.processing import SELECT_REVISION, RunRevision
from otel_traj.store.queue import Lease, Queue
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.rows import BYTES_A_RUN, read_record, record_columns

_RUNS_A_PAGE = 50
_TRIES_TOGETHER = 32

# The `_OWNER` filters say whose runs may be read, and `_CONDITIONS` under which conditions runs were made. Only those
# two kinds apply to the runs to compare with. Other filters select by what happened, and would hide the successes.
_OWNER = ("agent_id", "group", "user_id", "attributes", "visible_to")
_CONDITIONS = ("model", "tag", "conversation_id", "system_prompt", "since", "until")

# A unit is up to _TRIES_TOGETHER tries of one task. Units are taken whole, in the order of their task's hash, and in
# turn from each agent, so that a quiet agent is seen. Those without a matching run take every other turn.
_SAMPLE = f"""
WITH runs AS MATERIALIZED (
    SELECT t.key, t.agent_id, coalesce({{matches}}, false) AS matches,
        hashtextextended(coalesce(t.group_id, left(t.task, 1000), t.id), 0) AS task, hashtextextended(t.id, 0) AS place,
        greatest(1, pg_column_size(t.packed_data) / {BYTES_A_RUN}) AS weight
    FROM otel_traj.trajectories t WHERE {{around}}
), tries AS (
    SELECT *, (row_number() OVER (PARTITION BY agent_id, task, matches ORDER BY place) - 1) / {_TRIES_TOGETHER} AS round
    FROM runs WHERE agent_id IN (SELECT agent_id FROM runs WHERE matches)
), units AS (
    SELECT agent_id, bool_or(matches) AS matches, sum(weight) AS weight, array_agg(key) AS keys,
        array_agg(key) FILTER (WHERE matches) AS matching,
        row_number() OVER (PARTITION BY agent_id, bool_or(matches) ORDER BY round, task) AS turn
    FROM tries GROUP BY agent_id, task, round
), ordered AS (
    SELECT *, sum(weight) OVER (ORDER BY turn, matches DESC, agent_id) - weight AS before FROM units
)
SELECT keys, matching, (SELECT count(*) FROM runs WHERE matches), (SELECT count(*) FROM tries)
FROM ordered WHERE before < %(size)s
"""

_ANY_SUCCESS = """
SELECT FROM otel_traj.trajectories t
WHERE {where} AND coalesce(t.outcome_score >= 0.5, t.status = 'completed') LIMIT 1
"""

_ASK = """
INSERT INTO otel_traj.causes AS c (trajectory_key, evidence)
SELECT key, %s FROM otel_traj.trajectories WHERE key = %s AND revision = %s FOR SHARE
ON CONFLICT (trajectory_key) DO UPDATE SET evidence = excluded.evidence, state = 'pending', reason = NULL
WHERE c.state = 'failed'
"""

_READ_LEASED = f"""
{SELECT_REVISION} JOIN otel_traj.cause_queue q ON (q.trajectory_key, q.revision) = (t.key, t.revision)
WHERE t.key = %s AND q.holder = %s
"""


class Sample(NamedTuple):
    """The keys of the runs to read, and of those among them that match. `all_matching` counts the store's."""

    keys: list[int]
    matching: frozenset[int]
    all_matching: int
    is_whole: bool


class SampledRun(NamedTuple):
    key: int
    revision: int
    cost_usd: float | None
    record: Trajectory


def choose_sample(database: Database, filters: Filters, size: int) -> Sample:
    """About `size` runs: those that match, and others of the same agents to compare them with."""
    matches, parameters = filters.where()
    owned = Filters(filters.organization_id, **{name: getattr(filters, name) for name in _OWNER}).as_evidence()
    alike = replace(owned, **{name: getattr(filters, name) for name in _CONDITIONS})
    with database.transaction() as connection:
        connection.execute("SET LOCAL jit = off; SET LOCAL work_mem = '32MB'")
        has_successes = connection.execute(_ANY_SUCCESS.format(where=alike.where()[0]), parameters).rowcount
        around = (alike if has_successes else owned).where()[0]
        if filters.visible_to is not None:
            around += " AND t.other_user_ids IS NULL"  # As in recall, nobody is shown a run of several users.
        query = _SAMPLE.format(matches=matches, around=around)
        units = connection.execute(query, parameters | {"size": size}).fetchall()
    keys = sorted(key for unit in units for key in unit[0])
    all_matching, available = units[0][2:] if units else (0, 0)
    return Sample(keys, frozenset(key for unit in units for key in unit[1] or ()), all_matching, len(keys) == available)


def read_sample(database: Database, sample: Sample) -> Iterator[SampledRun]:
    """Reads the sample's runs, without their large files. No connection is held between pages."""
    query = (
        f"SELECT {record_columns()}, t.key, t.revision, t.cost_usd FROM otel_traj.trajectories t WHERE key = ANY(%s)"
    )
    for start in range(0, len(sample.keys), _RUNS_A_PAGE):
        with database.autocommit() as connection:
            rows = connection.execute(query, (sample.keys[start : start + _RUNS_A_PAGE],)).fetchall()
        for row in rows:
            yield SampledRun(row[-3], row[-2], row[-1], read_record(row, media.without_files))


@dataclass(frozen=True)
class Cause:
    """The judge's answer for one run. Without a `title` it found no cause."""

    title: str | None = None
    detail: str | None = None
    turn: int | None = None
    tool: str | None = None
    embedding: Sequence[float] | None = None
    embedding_model: str | None = None


class Inquiry(NamedTuple):
    """`state` is pending, done or failed, and `reason` says why there is no answer."""

    state: str
    reason: str | None
    cause: Cause


class Causes:
    def __init__(self, database: Database) -> None:
        self.queue = Queue(database, "cause_queue")
        self._database = database

    def ask(self, evidence: Mapping[tuple[int, int], list[str]]) -> int:
        """Queues runs, by key and revision, unless they have an answer or wait for one. Returns how many."""
        queued = 0
        for (key, revision), lines in evidence.items():
            # One run a transaction: locking several could deadlock with a writer that takes them in another order.
            with self._database.transaction() as connection:
                if connection.execute(_ASK, ([*map(jsontext.plain_text, lines)], key, revision)).rowcount:
                    self.queue.put(connection, key, revision)
                    queued += 1
        return queued

    def of(self, keys: list[int]) -> dict[int, Inquiry]:
        query = (
            "SELECT trajectory_key, state, reason, title, detail, turn, tool, embedding, embedding_model "
            "FROM otel_traj.causes WHERE trajectory_key = ANY(%s)"
        )
        with self._database.autocommit() as connection:
            return {row[0]: Inquiry(row[1], row[2], Cause(*row[3:])) for row in connection.execute(query, (keys,))}

    def read(self, lease: Lease) -> tuple[RunRevision, list[str]] | None:
        """The run and its evidence. None if the run has changed, which also takes it out of the queue."""
        with self._database.autocommit() as connection:
            run = connection.execute(_READ_LEASED, (lease.key, lease.holder)).fetchone()
            query = "SELECT evidence FROM otel_traj.causes WHERE trajectory_key = %s"
            asked = connection.execute(query, (lease.key,)).fetchone()
        return (RunRevision(*run), asked[0]) if run and asked else None

    def finish(self, lease: Lease, cause: Cause, failure: str | None = None) -> None:
        """Stores the judge's answer, unless the run has changed or the lease was lost."""
        with self._database.transaction() as connection:
            # A deletion reaches the cause before its queue row, so the locks are taken in that order.
            connection.execute("SELECT FROM otel_traj.causes WHERE trajectory_key = %s FOR UPDATE", (lease.key,))
            if self.queue.complete(connection, lease):
                connection.execute(
                    "UPDATE otel_traj.causes SET state = %s, reason = %s, title = %s, detail = %s, turn = %s, "
                    "tool = %s, embedding = %s, embedding_model = %s WHERE trajectory_key = %s",
                    ("failed" if failure else "done", failure, *astuple(cause), lease.key),
                )

    def retry(self, lease: Lease, delay_s: float) -> None:
        with self._database.autocommit() as connection:
            self.queue.retry(connection, lease, delay_s)
