"""Decides whose request this is, and whether it may be made. It asks the database each time, and so blocks."""

import base64
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.store.db.database import Database
from otel_traj.store.keys import PREFIX, Keys, Lookup, Sessions
from otel_traj_collector.http.replies import Refusal
from otel_traj_collector.settings.access import SCOPES, AccessSettings, Scope

# Refusals of unknown senders are counted under these two names, which no organisation can have.
NOBODY = ""
# Every organisation may see the refusals for a missing or wrong key, so their reasons quote nothing of a request.
WITHOUT_KEY = "?"


@dataclass(frozen=True)
class Caller:
    organization_id: str
    scopes: frozenset[str]
    has_key: bool = True

    def require(self, scopes: Collection[Scope]) -> None:
        """Raises a Refusal of 403."""
        if lacking := [scope for scope in scopes if scope not in self.scopes]:
            raise Refusal(
                403,
                f"The API key lacks the scope {' and '.join(lacking)}. Create one with `otel-traj keys create`.",
                headers={"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{" ".join(scopes)}"'},
            )


_ANYONE = Caller(DEFAULT_ORGANIZATION, frozenset(SCOPES), has_key=False)


class Gate:
    def __init__(self, database: Database, settings: AccessSettings, *, is_loopback: bool) -> None:
        """Raises SetupError if the service must not start."""
        self.is_loopback = is_loopback
        self._keys, self._sessions = Keys(database), Sessions(database)
        # Once false it stays so, even if the keys' table is emptied under a running service.
        self._may_be_open = not self._keys.look_up(None).any_key
        if self._may_be_open and not (is_loopback or settings.allow_no_keys):
            raise SetupError(
                "There is no API key, so anyone who can reach this --host could read and change every trajectory. "
                "Create one with `otel-traj keys create --org default` (same --data-dir or --database-url), "
                "or pass --allow-no-keys."
            )

    def is_open(self) -> bool:
        """No key is asked for."""
        return self._may_be_open and not self._look_up(None).any_key

    def identify(self, key: str | None) -> Caller:
        """Whose key this is. Raises a Refusal of 401, or UnavailableError."""
        found = self._look_up(key)
        if found.is_revoked:
            raise _unauthorized("The API key was revoked. Create another with `otel-traj keys create`.")
        if found.organization_id is not None:
            return Caller(found.organization_id, frozenset(found.scopes or ()))
        if not self._may_be_open:
            if key:
                raise _unauthorized("The API key is not one of this service's. Check it against `otel-traj keys list`.")
            raise _unauthorized("An API key is required, as `Authorization: Bearer KEY`.", challenge="Bearer")
        # The sender of an otel-traj key expects keys to be checked. Any other token is meant for another backend.
        if key and key.startswith(PREFIX):
            raise _unauthorized(
                "This service has no keys, so the API key is from another database. "
                "Send none, or run `otel-traj keys create` with the service's --data-dir or --database-url."
            )
        return _ANYONE

    def resume(self, token: str) -> Caller:
        """Whose browser session this is. One that has ended counts as no key."""
        with self.hiding_database_errors():
            found = self._sessions.look_up(token)
        if found is None or found.is_revoked or found.organization_id is None:
            return self.identify(None)
        return Caller(found.organization_id, frozenset(found.scopes or ()))

    def identify_in_outage(self, key: str | None) -> Caller | None:
        """Who is calling while the database cannot say. Only a loopback service that last had no key can tell."""
        return _ANYONE if self._is_private() and not (key and key.startswith(PREFIX)) else None

    @contextmanager
    def hiding_database_errors(self) -> Iterator[None]:
        """For work on behalf of an unknown caller, who must not learn the database's host and user from an error."""
        try:
            yield
        except UnavailableError as error:
            if self._is_private() or error.__cause__ is None:
                raise
            raise UnavailableError("The database is unavailable: try again shortly, or see the log.") from None

    def _is_private(self) -> bool:
        return self.is_loopback and self._may_be_open

    def _look_up(self, key: str | None) -> Lookup:
        with self.hiding_database_errors():
            found = self._keys.look_up(key)
        if found.any_key:
            self._may_be_open = False
        return found


def bearer_token(authorization: str | None) -> str | None:
    return _credentials(authorization, "bearer")


def basic_password(authorization: str | None) -> str | None:
    try:
        return base64.b64decode(_credentials(authorization, "basic") or "").decode().partition(":")[2] or None
    except ValueError:
        return None


def _credentials(authorization: str | None, scheme: str) -> str | None:
    given, _, credentials = (authorization or "").strip().partition(" ")
    return credentials.strip() or None if given.lower() == scheme else None


def _unauthorized(detail: str, challenge: str = 'Bearer error="invalid_token"') -> Refusal:
    return Refusal(401, detail, headers={"WWW-Authenticate": challenge})
