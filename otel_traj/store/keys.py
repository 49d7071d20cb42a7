"""API keys, and the browser sessions that they open. Only hashes are stored."""

import hashlib
import re
import secrets
import string
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from otel_traj.errors import InvalidInputError, NotFoundError
from otel_traj.store.db.database import Database

PREFIX = "otraj_"
LIFETIME_S = 14 * 86_400

_RANDOM_CHARACTERS = 43  # 256 bits, so a fast hash without salt is enough.
_ORGANIZATION = re.compile(r"\w[\w.@-]{0,99}")
_MAX_NAME_LENGTH = 100
_COLUMNS = "id, organization_id, name, scopes, ends_with, created_at, revoked_at"

# One statement, so that both answers are of the same moment.
_LOOK_UP = """
SELECT EXISTS (SELECT FROM otel_traj.api_keys), k.organization_id, k.scopes, k.revoked_at IS NOT NULL
FROM (SELECT) one LEFT JOIN otel_traj.api_keys k ON k.hash = %s
"""

_BEGIN_SESSION = """
WITH expired AS (DELETE FROM otel_traj.browser_sessions WHERE expires_at < now())
INSERT INTO otel_traj.browser_sessions (hash, key_id, expires_at)
SELECT %s, id, now() + make_interval(secs => %s) FROM otel_traj.api_keys WHERE hash = %s
"""

_LOOK_UP_SESSION = """
SELECT k.organization_id, k.scopes, k.revoked_at IS NOT NULL
FROM otel_traj.browser_sessions s JOIN otel_traj.api_keys k ON k.id = s.key_id
WHERE s.hash = %s AND s.expires_at > now()
"""


class Key(Struct):
    """All that is known of a key, which is not enough to use it."""

    id: str
    organization_id: str
    name: str | None
    scopes: list[str]
    ends_with: str
    created_at: datetime
    revoked_at: datetime | None


class Lookup(NamedTuple):
    """`any_key` counts revoked keys too. `organization_id` is None for a key that was never made here."""

    any_key: bool
    organization_id: str | None
    scopes: list[str] | None
    is_revoked: bool


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, organization_id: str, scopes: Collection[str], name: str | None = None) -> tuple[str, Key]:
        """Makes a key. Returns the secret, which cannot be read again later, and its record."""
        if not _ORGANIZATION.fullmatch(organization_id):
            raise InvalidInputError("Give --org a name of up to 100 letters, digits and . _ @ -, such as acme.")
        if name and not (name.isprintable() and len(name) <= _MAX_NAME_LENGTH):
            raise InvalidInputError(f"Give --name one line of up to {_MAX_NAME_LENGTH} characters.")
        alphabet = string.ascii_letters + string.digits
        secret = PREFIX + "".join(secrets.choice(alphabet) for _ in range(_RANDOM_CHARACTERS))
        values = (f"key-{secrets.token_hex(6)}", hash_of(secret), organization_id, name or None, [*scopes], secret[-4:])
        with self._database.autocommit() as connection:
            [row] = connection.execute(
                f"""INSERT INTO otel_traj.api_keys (id, hash, organization_id, name, scopes, ends_with)
                VALUES (%s, %s, %s, %s, %s, %s) RETURNING {_COLUMNS}""",
                values,
            )
        return secret, Key(*row)

    def all(self) -> list[Key]:
        with self._database.autocommit() as connection:
            rows = connection.execute(f"SELECT {_COLUMNS} FROM otel_traj.api_keys ORDER BY created_at, id")
            return [Key(*row) for row in rows]

    def revoke(self, id_or_secret: str) -> Key:
        """Safe to repeat."""
        with self._database.autocommit() as connection:
            row = connection.execute(
                f"""UPDATE otel_traj.api_keys SET revoked_at = coalesce(revoked_at, now())
                WHERE id = %s OR hash = %s RETURNING {_COLUMNS}""",
                # A secret must not reach the database's log.
                (id_or_secret if re.fullmatch(r"key-[0-9a-f]+", id_or_secret) else None, hash_of(id_or_secret)),
            ).fetchone()
        if row is None:
            raise NotFoundError("This database has no such key. `otel-traj keys list` shows the ids.")
        return Key(*row)

    def look_up(self, secret: str | None) -> Lookup:
        with self._database.autocommit() as connection:
            [row] = connection.execute(_LOOK_UP, (hash_of(secret) if secret else None,))
        return Lookup(*row)


class Sessions:
    """Browser sessions. A cookie goes to every port of a host, so it holds a token that expires, not an API key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, secret: str, lifetime_s: int = LIFETIME_S) -> str:
        """A token that stands for this key, which must exist."""
        token = secrets.token_hex(32)
        with self._database.autocommit() as connection:
            connection.execute(_BEGIN_SESSION, (hash_of(token), lifetime_s, hash_of(secret)))
        return token

    def look_up(self, token: str) -> Lookup | None:
        """The token's key. None if the session has ended, or was not begun here."""
        with self._database.autocommit() as connection:
            row = connection.execute(_LOOK_UP_SESSION, (hash_of(token),)).fetchone()
        return Lookup(True, *row) if row else None

    def end(self, token: str) -> None:
        """Safe to repeat."""
        with self._database.autocommit() as connection:
            connection.execute("DELETE FROM otel_traj.browser_sessions WHERE hash = %s", (hash_of(token),))


def hash_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
