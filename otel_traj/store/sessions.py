"""Browser sessions. A token is signed with its key's hash, so nothing is stored and every replica can check it.

A browser sends a cookie to every port of a host. So the cookie holds a token, which expires and is no API key.
"""

import hmac
import re
import time

from otel_traj.store.database import Database
from otel_traj.store.keys import Lookup, hash_of

LIFETIME_S = 14 * 86_400

_TOKEN = re.compile(r"(?P<claim>(?P<key_id>key-[0-9a-f]{1,32})\.(?P<expires_s>[0-9]{1,12}))\.(?P<mark>[0-9a-f]{64})")


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, secret: str, lifetime_s: int = LIFETIME_S) -> str:
        """A token that stands for this key, which must exist."""
        with self._database.autocommit() as connection:
            [(key_id,)] = connection.execute("SELECT id FROM otel_traj.api_keys WHERE hash = %s", (hash_of(secret),))
        claim = f"{key_id}.{int(time.time()) + lifetime_s}"
        return f"{claim}.{_mark(hash_of(secret), claim)}"

    def look_up(self, token: str) -> Lookup | None:
        """The token's key. None if the token has expired, or was not made here."""
        parts = _TOKEN.fullmatch(token)
        if not parts or int(parts["expires_s"]) < time.time():
            return None
        with self._database.autocommit() as connection:
            row = connection.execute(
                "SELECT hash, organization_id, scopes, revoked_at IS NOT NULL FROM otel_traj.api_keys WHERE id = %s",
                (parts["key_id"],),
            ).fetchone()
        if row and hmac.compare_digest(_mark(row[0], parts["claim"]), parts["mark"]):
            return Lookup(True, *row[1:])
        return None


def _mark(key_hash: bytes, claim: str) -> str:
    return hmac.new(key_hash, claim.encode(), "sha256").hexdigest()
