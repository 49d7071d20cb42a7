"""Finds runs by what people have at hand: the start of an id, or a run id."""

import re

from msgspec import Struct

from otel_traj.document import format_time, trajectory_id
from otel_traj.jsontext import plain_text
from otel_traj.redaction import pseudonym
from otel_traj.store.db.database import Database
from otel_traj.store.records.columns import label

_OPENING = "trajectory-"
_MAX_MATCHES = 10
# In a search, fewer digits could be a word or an order number.
_SEARCHED_PREFIX = re.compile(rf"{_OPENING}[0-9a-f-]{{4,36}}|[0-9a-f]{{8}}[0-9a-f-]{{0,28}}")

# An id that is known as a whole, even that of a deleted run, is never taken for the start of another.
_MATCHES = f"""
WITH RECURSIVE whole AS (
    SELECT id, successor_id, deleted FROM otel_traj.ledger WHERE organization_id = %(org)s AND id = %(prefix)s
), named AS (
    SELECT * FROM whole
    UNION SELECT id, successor_id, deleted FROM otel_traj.ledger
    WHERE organization_id = %(org)s AND (id ^@ %(prefix)s OR id ^@ %(completed)s) AND NOT EXISTS (SELECT FROM whole)
    UNION SELECT l.id, l.successor_id, l.deleted FROM named
    JOIN otel_traj.ledger l ON (l.organization_id, l.id) = (%(org)s, named.successor_id)
)
SELECT (SELECT coalesce(bool_or(deleted), false) FROM named), ARRAY(
    SELECT ROW(t.id, left(t.task, 300), t.created_at) FROM named
    JOIN otel_traj.trajectories t ON (t.organization_id, t.id) = (%(org)s, named.id)
    ORDER BY t.created_at DESC, t.id DESC LIMIT {_MAX_MATCHES + 1}
)
"""

_WITH_RUN_ID = f"""
SELECT id FROM otel_traj.trajectories WHERE organization_id = %s AND given_run_id = ANY(%s)
ORDER BY created_at DESC LIMIT {_MAX_MATCHES}
"""


class IdMatch(Struct):
    """`task` is only its start."""

    id: str
    task: str | None
    created_at: str


class IdMatches(Struct):
    """The ten newest runs whose id has the prefix. `more` says that others have it too, `deleted` that one had."""

    matches: list[IdMatch]
    more: bool
    deleted: bool


def match_ids(database: Database, organization_id: str, prefix: str) -> IdMatches:
    """`prefix` may lack "trajectory-". A superseded id stands for its successor."""
    prefix = label(prefix)
    parameters = {"org": organization_id, "prefix": prefix, "completed": _OPENING + prefix}
    with database.autocommit() as connection:
        [(deleted, rows)] = connection.execute(_MATCHES, parameters)
    matches = [IdMatch(found, task, format_time(created_at)) for found, task, created_at in rows]
    return IdMatches(matches[:_MAX_MATCHES], len(matches) > _MAX_MATCHES, deleted)


def ids_named_by(database: Database, organization_id: str, query: str) -> tuple[str, ...]:
    """The ids that a search's whole query could mean. Not all of them need exist."""
    query = plain_text(query.strip())
    ids = [query, trajectory_id(query)]
    if _SEARCHED_PREFIX.fullmatch(query):
        ids += [match.id for match in match_ids(database, organization_id, query).matches]
    with database.autocommit() as connection:
        ids += [found for (found,) in connection.execute(_WITH_RUN_ID, (organization_id, [query, pseudonym(query)]))]
    return tuple(ids)
