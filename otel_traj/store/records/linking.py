"""Gives a conversation to runs that name none, by finding for each the earlier run that it continues.

A run's parent follows from the stored runs alone, and is chosen again when one arrives that could change the choice.
So the order of arrival does not matter. A run that could continue either of two people's runs continues neither.
"""

from collections.abc import Sequence
from typing import Any

from psycopg import Connection, errors

from otel_traj.document import Data, read_data
from otel_traj.document.conversations import is_held, keys_of, lacks_topic, repeats_request
from otel_traj.errors import UnavailableError
from otel_traj.providers.owners import Owner, owner_of
from otel_traj.store.db.database import Database
from otel_traj.store.records.columns import label
from otel_traj.store.records.rows import DOCUMENT, read_document

# An inferred conversation's id is that of its first run, with this in the place of `trajectory-`.
INFERRED = "conversation-"

_BATCH = 50

# One process links at a time. It gives way to ingest and erasure before Postgres would look for a deadlock.
_BEGIN = """
SELECT pg_try_advisory_xact_lock(hashtextextended('otel_traj.linking', 0)), set_config('lock_timeout', '200ms', true),
    set_config('synchronous_commit', 'off', true), set_config('jit', 'off', true)
"""

_TAKE = f"""
WITH taken AS (
    DELETE FROM otel_traj.linking_queue
    WHERE position = ANY(ARRAY(SELECT position FROM otel_traj.linking_queue ORDER BY position LIMIT {_BATCH}))
    RETURNING trajectory_key
)
SELECT (SELECT count(*) FROM taken), ARRAY(SELECT DISTINCT trajectory_key FROM taken)
"""
_READ = f"""
SELECT t.key, t.organization_id, t.created_at, {DOCUMENT} FROM otel_traj.trajectories t
WHERE t.key = ANY(%s) FOR KEY SHARE
"""
_SAVE = """
INSERT INTO otel_traj.conversation_links
    (trajectory_key, started_at, has_user, quotes_earlier, given_id, offers, needs, request)
VALUES (%s, %s, %s, %s, %s, %s::bigint[], %s::bigint[], %s)
ON CONFLICT (trajectory_key) DO UPDATE SET started_at = excluded.started_at, has_user = excluded.has_user,
    quotes_earlier = excluded.quotes_earlier, given_id = excluded.given_id,
    offers = excluded.offers, needs = excluded.needs, request = excluded.request
"""
_UNLINK = "DELETE FROM otel_traj.conversation_links WHERE trajectory_key = %s"
_NAME_OWNER = """
UPDATE otel_traj.trajectories SET user_id = coalesce(user_id, %s), conversation_id = coalesce(%s, conversation_id)
WHERE key = %s
"""

# OFFSET keeps the planner on the indexes of the keys, which are far more selective than it can know.
_AFFECTED = """
WITH own AS (SELECT * FROM otel_traj.conversation_links WHERE trajectory_key = ANY(%s))
SELECT trajectory_key FROM (
    SELECT trajectory_key, started_at FROM own WHERE needs <> '{}' OR parent_key IS NOT NULL
    UNION SELECT l.trajectory_key, l.started_at FROM own, LATERAL (
        (SELECT * FROM otel_traj.conversation_links WHERE needs && own.offers OFFSET 0)
        UNION ALL SELECT * FROM otel_traj.conversation_links WHERE parent_key = own.trajectory_key
    ) l WHERE l.started_at > own.started_at OR NOT l.has_user
) found ORDER BY started_at
"""
_OWN = """
SELECT needs, has_user, request, parent_key, started_at, given_id
FROM otel_traj.conversation_links WHERE trajectory_key = %s
"""
_OFFERING = "(SELECT * FROM otel_traj.conversation_links WHERE offers @> ARRAY[%(need)s::bigint] OFFSET 0) offering"
# A run that names its conversation continues none that names another.
_CANDIDATES = f"""
SELECT trajectory_key FROM {_OFFERING}
WHERE started_at < %(at)s AND (given_id <> %(given_id)s) IS NOT TRUE {{order}} LIMIT 2
"""
# Another run that has no candidate but this parent, and asks something else.
_RIVAL = f"""
SELECT 1 FROM (SELECT * FROM otel_traj.conversation_links WHERE needs @> ARRAY[%(need)s::bigint] OFFSET 0) rival
WHERE request <> %(request)s AND (SELECT count(*) FROM {_OFFERING} WHERE started_at < rival.started_at) = 1
UNION ALL SELECT 1 FROM otel_traj.conversation_links
WHERE %(is_weak)s AND parent_key = %(parent)s AND request <> %(request)s LIMIT 1
"""
_CHILDREN = "SELECT trajectory_key FROM otel_traj.conversation_links WHERE parent_key = ANY(%s)"
_SET_PARENT = "UPDATE otel_traj.conversation_links SET parent_key = %s, needs = %s::bigint[] WHERE trajectory_key = %s"
_EXISTS = "SELECT 1 FROM otel_traj.conversation_links WHERE trajectory_key = %s"

# A run whose parent was deleted keeps its conversation. A first run has one only while another continues it.
_CONVERSATION = f"""
SELECT coalesce(l.given_id, CASE
    WHEN l.parent_key IS NOT NULL THEN coalesce(parent.conversation_id, t.conversation_id)
    WHEN EXISTS (SELECT FROM otel_traj.conversation_links WHERE parent_key = l.trajectory_key)
        THEN left('{INFERRED}' || regexp_replace(t.id, '^trajectory-', ''), 512)
END), t.conversation_id
FROM otel_traj.conversation_links l JOIN otel_traj.trajectories t ON t.key = l.trajectory_key
LEFT JOIN otel_traj.trajectories parent ON parent.key = l.parent_key WHERE l.trajectory_key = %s
"""
_RENAME = """
WITH RECURSIVE line (key) AS (
    SELECT %(key)s::bigint
    UNION SELECT l.trajectory_key FROM line, LATERAL (
        SELECT trajectory_key FROM otel_traj.conversation_links
        WHERE parent_key = line.key AND given_id IS NULL OFFSET 0
    ) l
)
UPDATE otel_traj.trajectories SET conversation_id = %(id)s, updated_at = now()
WHERE key = ANY(ARRAY(SELECT key FROM line)) AND conversation_id IS DISTINCT FROM %(id)s
"""


def last_queued(database: Database) -> int:
    with database.autocommit() as connection:
        [(position,)] = connection.execute("SELECT coalesce(max(position), 0) FROM otel_traj.linking_queue")
    return int(position)


def is_queue_empty(database: Database, *, up_to: int | None = None) -> bool:
    """Whether no run waits for linking. With `up_to`, from `last_queued`, runs that were queued later are ignored."""
    with database.autocommit() as connection:
        [(first,)] = connection.execute("SELECT min(position) FROM otel_traj.linking_queue")
    return first is None or (up_to is not None and first > up_to)


def link_queued(database: Database) -> bool:
    """Link a batch of runs. False if none was queued, or another process is at work or holds one of them."""
    if is_queue_empty(database):
        return False
    try:
        with database.transaction() as connection:
            [(is_ours, *_)] = connection.execute(_BEGIN)
            return bool(is_ours) and _link_batch(connection)
    except (UnavailableError, errors.LockNotAvailable) as error:
        if not isinstance(error.__cause__ or error, errors.LockNotAvailable):
            raise
        return False


def _link_batch(connection: Connection) -> bool:
    [(taken, keys)] = connection.execute(_TAKE)
    rows = [link for row in connection.execute(_READ, (keys,)).fetchall() if (link := _link_row(connection, row))]
    with connection.cursor() as cursor:
        cursor.executemany(_SAVE, rows)
    for (key,) in connection.execute(_AFFECTED, ([row[0] for row in rows],)).fetchall():
        for sibling in _choose_parent(connection, key):
            _choose_parent(connection, sibling)
    return bool(taken)


def _link_row(connection: Connection, row: Sequence[Any]) -> tuple[Any, ...] | None:
    key, organization_id, started_at, stored = row
    data = read_data(read_document(stored))
    # A log or posted data has no sure time, and is known by its content when it is imported again.
    # A fork repeats its origin, whose place in a conversation it would take.
    if not (data and data.turns and data.metadata.trace_ids) or data.metadata.fork_of:
        connection.execute(_UNLINK, (key,))
        return None
    metadata, owner = data.metadata, _owner(data)
    if owner != (metadata.user_id or None, metadata.conversation_id or None):
        connection.execute(_NAME_OWNER, (*(given and label(given) for given in owner), key))
    given_id = label(owner.conversation_id) if owner.conversation_id else None
    offers, needs, request = keys_of(data, organization_id, owner.user_id)
    quotes_earlier = lacks_topic(data)
    # A run that names its conversation needs a parent only for its summary.
    needs = needs if quotes_earlier or not given_id else []
    # All runs of a conversation that the provider keeps are one person's.
    return key, started_at, bool(owner.user_id) or is_held(data), quotes_earlier, given_id, offers, needs, request


def _owner(data: Data) -> Owner:
    """The run's user and conversation: from its metadata, or else from the settings of its first request."""
    owners = [Owner(data.metadata.user_id, data.metadata.conversation_id), owner_of(data.turns[0].settings)]
    return Owner(*(next(filter(None, given), None) for given in zip(*owners, strict=True)))


def _choose_parent(connection: Connection, key: int) -> list[int]:
    """Chooses the run that this one continues. Returns the runs whose own choice that may have put in doubt."""
    if not (own := connection.execute(_OWN, (key,)).fetchone()):
        return []
    needs, has_user, request, former, started_at, given_id = own
    # Of one user's equal runs, the latest is meant.
    query = _CANDIDATES.format(order="ORDER BY started_at DESC, trajectory_key" if has_user else "")
    parent, doubted, still_needed = None, [], needs
    for rank, need in enumerate(needs):
        values = {"need": need, "at": started_at, "request": request, "is_weak": rank > 0, "given_id": given_id}
        if not (found := connection.execute(query, values).fetchall()):
            continue
        # Less sure keys no longer matter. Nor does an ambiguous one, even if a candidate is deleted later.
        is_ambiguous = len(found) > 1 and not has_user
        still_needed = needs[: rank if is_ambiguous else rank + 1]
        parent = None if is_ambiguous else found[0][0]
        # A stock or cached reply is also shown to people who asked something else.
        if parent and rank and not has_user and not _repeats_request(connection, key, parent):
            parent = None
        if parent and request is not None:
            doubted = [child for (child,) in connection.execute(_CHILDREN, ([parent],)) if child != key]
            # One exchange that goes on in different ways may be a cached reply, or an example in a prompt.
            if connection.execute(_RIVAL, values | {"parent": parent}).fetchone():
                parent = None
        break
    if former and not parent and not connection.execute(_EXISTS, (former,)).fetchone():
        parent = former
    if (parent, still_needed) != (former, needs):
        connection.execute(_SET_PARENT, (parent, still_needed, key))
    for each in dict.fromkeys(filter(None, (former, parent, key))):
        _name(connection, each)
    return doubted


def _repeats_request(connection: Connection, key: int, parent: int) -> bool:
    found = {row[0]: read_data(read_document(row[-1])) for row in connection.execute(_READ, ([key, parent],))}
    own, earlier = found.get(key), found.get(parent)
    return bool(own and earlier and repeats_request(own, earlier))


def _name(connection: Connection, key: int) -> None:
    if (ids := connection.execute(_CONVERSATION, (key,)).fetchone()) and ids[0] != ids[1]:
        connection.execute(_RENAME, {"key": key, "id": ids[0]})
