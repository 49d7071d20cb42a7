"""Browser sessions. Each is a row, so that signing out holds on every replica. Only a token's hash is stored.

A browser sends a cookie to every port of a host. So the cookie holds a token, which expires and is no API key.
"""

import secrets

from otel_traj.store.database import Database
from otel_traj.store.keys import Lookup, hash_of

LIFETIME_S = 14 * 86_400

_BEGIN = """
WITH expired AS (DELETE FROM otel_traj.browser_sessions WHERE expires_at < now())
INSERT INTO otel_traj.browser_sessions (hash, key_id, expires_at)
SELECT %s, id, now() + make_interval(secs => %s) FROM otel_traj.api_keys WHERE hash = %s
"""

_LOOK_UP = """
SELECT k.organization_id, k.scopes, k.revoked_at IS NOT NULL
FROM otel_traj.browser_sessions s JOIN otel_traj.api_keys k ON k.id = s.key_id
WHERE s.hash = %s AND s.expires_at > now()
"""


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, secret: str, lifetime_s: int = LIFETIME_S) -> str:
        """A token that stands for this key, which must exist."""
        token = secrets.token_hex(32)
        with self._database.autocommit() as connection:
            connection.execute(_BEGIN, (hash_of(token), lifetime_s, hash_of(secret)))
        return token

    def look_up(self, token: str) -> Lookup | None:
        """The token's key. None if the session has ended, or was not begun here."""
        with self._database.autocommit() as connection:
            row = connection.execute(_LOOK_UP, (hash_of(token),)).fetchone()
        return Lookup(True, *row) if row else None

    def end(self, token: str) -> None:
        """Safe to repeat."""
        with self._database.autocommit() as connection:
            connection.execute("DELETE FROM otel_traj.browser_sessions WHERE hash = %s", (hash_of(token),))
