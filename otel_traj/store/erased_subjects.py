"""Remembers an erased user or conversation, as a hash, for as long as a run that had begun may still report."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.store.blanking import Subject
from otel_traj.store.staging import UNFINISHED_WINDOW

_REMEMBER = """
INSERT INTO otel_traj.erased_subjects (organization_id, digest) SELECT %s, unnest(%b::bytea[])
ON CONFLICT (organization_id, digest) DO UPDATE SET erased_at = now()
"""
_ERASED_AT = """
SELECT digest, (extract(epoch FROM erased_at) * 1e9)::int8 FROM otel_traj.erased_subjects
WHERE organization_id = %s AND digest = ANY(%b::bytea[])
"""


class Ownership(NamedTuple):
    """Whose a run is, and a time by which it had begun."""

    run_id: str
    start_ns: int
    user_id: str | None
    conversation_id: str | None


def remember(connection: Connection, organization_id: str, subject: Subject) -> None:
    connection.execute(_REMEMBER, (organization_id, [_digest(subject.field, form) for form in subject.forms]))


def begun_before_erasure(connection: Connection, organization_id: str, runs: Iterable[Ownership]) -> set[str]:
    """Their run ids."""
    named = [
        (run, _digest(field, value))
        for run in runs
        for field in ("user_id", "conversation_id")
        if (value := getattr(run, field))
    ]
    if not named:
        return set()
    rows = connection.execute(_ERASED_AT, (organization_id, [digest for _, digest in named]))
    erased_ns: dict[bytes, int] = dict(rows.fetchall())
    return {run.run_id for run, digest in named if run.start_ns < erased_ns.get(digest, 0)}


def expire(connection: Connection) -> None:
    connection.execute("DELETE FROM otel_traj.erased_subjects WHERE erased_at < now() - %s", (UNFINISHED_WINDOW,))


def _digest(field: str, value: str) -> bytes:
    return hashlib.sha256(jsontext.dumps([field, value])).digest()[:16]
