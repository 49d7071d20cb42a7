"""Files that are sent ahead of a record too large for one request. They wait as a staged trace without spans."""

from typing import Any

from otel_traj import jsontext
from otel_traj.document.media import LEFT_OUT
from otel_traj.errors import InvalidInputError
from otel_traj.redaction import Redactor
from otel_traj.store import histories, media
from otel_traj.store.db.database import Database
from otel_traj.store.ingest.packing import FORMAT, Packer

# Such a trace is never assembled, and expires as any other does.
_HOLD = """
WITH trace AS (
    INSERT INTO otel_traj.traces (organization_id, trace_id, relevant, expires_at)
    VALUES (%(organization_id)s, %(trace_id)s, false, now() + interval '1 hour')
    ON CONFLICT (organization_id, trace_id) DO UPDATE SET expires_at = excluded.expires_at
)
INSERT INTO otel_traj.staged (organization_id, trace_id, format, body, histories)
VALUES (%(organization_id)s, %(trace_id)s, %(format)s, %(body)s, %(keys)s)
"""
_RENEW = """
UPDATE otel_traj.traces SET expires_at = now() + interval '1 hour' WHERE organization_id = %s AND trace_id = %s
"""
_RELEASE = "DELETE FROM otel_traj.staged WHERE organization_id = %s AND trace_id = %s"


def add(database: Database, organization_id: str, upload_id: str, files: list[str], redactor: Redactor) -> list[str]:
    """Holds files, given as base64. Returns for each the text to put in its `data` in the record."""
    kept = redactor.field("content", [{"type": "media", "data": data} for data in files])
    encoded, held = media.cut(organization_id, media.encode_posted({"files": kept}))
    row = {"format": FORMAT, "body": Packer(organization_id).pack([]).body, "keys": [file.key for file in held] or None}
    with database.transaction() as connection:
        histories.save(connection, held)
        connection.execute(_HOLD, row | {"organization_id": organization_id, "trace_id": _trace_id(upload_id)})
    return [file.get("data") or LEFT_OUT for file in jsontext.loads(encoded)["files"]]


def check(database: Database, organization_id: str, upload_id: str, data: dict[str, Any]) -> None:
    """Refuses a record whose files have expired, since it would be stored without them."""
    with database.autocommit() as connection:
        connection.execute(_RENEW, (organization_id, _trace_id(upload_id)))
        if missing := media.count_missing(connection, organization_id, media.encode_posted(data)):
            raise InvalidInputError(
                f"{missing} of its files are not here: an upload waits for an hour. Upload them, and import it again."
            )


def release(database: Database, organization_id: str, upload_id: str) -> None:
    with database.autocommit() as connection:
        connection.execute(_RELEASE, (organization_id, _trace_id(upload_id)))
    histories.delete_unused(database)


def _trace_id(upload_id: str) -> str:
    return f"upload-{upload_id}"
