"""Connections to Postgres: how they are made, pooled, and explained when they fail."""

import os
import re
import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import psycopg
from pgvector import HalfVector
from pgvector.psycopg.halfvec import HalfVectorBinaryDumper
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus
from psycopg.rows import TupleRow
from psycopg.types.json import JsonbBinaryDumper

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.store.db import timeouts

Connection = psycopg.Connection[TupleRow]

_POOL_SIZE = 16
_POOL_TIMEOUT_S = 5.0
# The URL may override these. They bound the wait for a server that has silently gone.
_DEFAULT_OPTIONS = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": "otel-traj",
}
# SQLSTATE classes: connection, rollback, resources, operator intervention, system error. Then single codes.
_READ_ONLY = "25006"
_TRANSIENT_STATES = ("08", "40", "53", "57", "58", "55P03", "25P03", "25P04", _READ_ONLY)
_ADVICE = {
    r"password|authentication": "check the user and password in --database-url",
    r"role .* does not exist": "check the user in --database-url",
    r"database .* does not exist": "create it with CREATE DATABASE, or correct its name in --database-url",
    r"permission denied for database": "have an administrator GRANT CONNECT on it",
    r"pg_hba": "have an administrator allow this user and host",
    r"SSL|certificate": "check the sslmode and certificates in --database-url",
}
_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class _BinaryCursor(psycopg.Cursor[TupleRow]):
    """Asks for binary results, as text depends on settings such as DateStyle, and a pooler keeps no SET of ours.

    For the same reason, a query must not turn a float or a time into text or JSON.
    """

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        # Several statements in one query can only be answered in text.
        if options.get("binary") is None and (params is not None or ";" not in str(query)):
            options["binary"] = True
        return super().execute(query, params, **options)


class _UtcLoader(Loader):
    """Loads times as UTC. psycopg would use the session's zone, and Python compares times of one zone by wall clock."""

    format = Format.BINARY

    def load(self, data: Buffer) -> datetime:
        return _POSTGRES_EPOCH + timedelta(microseconds=int.from_bytes(data, signed=True))


class Pool:
    """Connects in the caller's thread, so an outage fails at once and the first call after it succeeds.

    psycopg_pool reconnects in the background with back-off, and makes callers wait out both.
    """

    def __init__(self, url: str) -> None:
        self._options = {**_DEFAULT_OPTIONS, **_parse_url(url), "client_encoding": "UTF8"}
        self._closed = False
        self._stalled_at = float("-inf")
        self.out_of_space_at = float("-inf")
        self._inherited: list[Connection] = []
        self._start_empty()

    def _start_empty(self) -> None:
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._slots = threading.BoundedSemaphore(_POOL_SIZE)
        self._pid = os.getpid()

    def check_settings(self) -> None:
        """Make the first connection, treating a failure as a mistake in the URL."""
        try:
            self._idle.append(self._connect())
        except (psycopg.Error, UnicodeError) as error:
            reason = self._describe(error)
            advice = next(
                (advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason)),
                "check that Postgres is running, and the host and port in --database-url",
            )
            # The cause is left out, since its text could hold the password.
            raise SetupError(f"Cannot connect to the database ({reason}): {advice}.") from None

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        self._forget_after_fork()
        slots = self._slots
        self._refuse_after_a_stall()
        if not slots.acquire(timeout=_POOL_TIMEOUT_S):
            raise UnavailableError("The database is too busy to answer: try again shortly.")
        connection = None
        try:
            self._refuse_after_a_stall()
            connection = self._take_idle() or self._connect()
            yield connection
        except psycopg.Error as error:
            if not _is_transient(error, connection):
                raise
            if isinstance(error, timeouts.NoAnswer | psycopg.errors.ConnectionTimeout):
                self._stalled_at = time.monotonic()
                # The idle connections may be dead too, and each would cost a caller the same wait.
                self._close_idle()
            if isinstance(error, psycopg.errors.DiskFull):
                self.out_of_space_at = time.monotonic()
            if connection and error.sqlstate == _READ_ONLY:
                # After a failover, a new connection finds the new primary.
                connection.close()
            raise UnavailableError(
                f"The database is unavailable ({self._describe(error)}): try again shortly."
            ) from error
        finally:
            if connection:
                self._give_back(connection)
            slots.release()

    def close(self) -> None:
        """Close the idle connections now, and the others when they come back."""
        self._forget_after_fork()
        self._closed = True
        self._close_idle()

    def _close_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _refuse_after_a_stall(self) -> None:
        """Fail requests that were queued before a timeout. Otherwise each would wait out the timeout in its turn."""
        queued_at = timeouts.current.get().queued_at
        if queued_at is not None and queued_at < self._stalled_at:
            raise UnavailableError("The database is too slow to answer: try again shortly.")

    def _forget_after_fork(self) -> None:
        if self._pid != os.getpid():
            # The idle connections are the parent's. Using or closing them here would break them there.
            self._inherited += self._idle
            self._start_empty()

    def _connect(self) -> Connection:
        # Prepared statements are session state, which a transaction-mode pooler does not keep.
        connection = timeouts.TimeoutConnection.connect(**self._options, autocommit=True, prepare_threshold=None)
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        connection.cursor_factory = _BinaryCursor
        connection.adapters.register_loader("timestamptz", _UtcLoader)
        # The server infers the type from the query. `register_vector` would look it up on the search path, where the
        # extension may not be, and before the migration that installs it.
        connection.adapters.register_dumper(dict, JsonbBinaryDumper)
        connection.adapters.register_dumper(HalfVector, HalfVectorBinaryDumper)
        return connection

    def _take_idle(self) -> Connection | None:
        with self._lock:
            if self._closed:
                raise UnavailableError("The database is shutting down: try again shortly.")
            while self._idle:
                connection = self._idle.pop()
                if not _server_hung_up(connection):
                    return connection
                connection.close()
        return None

    def _give_back(self, connection: Connection) -> None:
        with self._lock:
            if self._closed or connection.info.transaction_status != TransactionStatus.IDLE:
                connection.close()
            else:
                self._idle.append(connection)

    def _describe(self, error: Exception) -> str:
        text = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
        text = " ".join(text.removeprefix("connection is bad: ").split())
        if password := self._options.get("password"):
            # The password is hidden only within quotes. Hiding it in Postgres's own words would give away one such as
            # "password".
            text = re.sub(r"""(["']).*?\1""", lambda quoted: quoted[0].replace(str(password), "***"), text)
        return text


def _parse_url(url: str) -> dict[str, Any]:
    # SQLAlchemy's URLs name a driver.
    url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url.strip())
    try:
        options = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        options = {}
    # A bare "@" or "/" in a password puts pieces of it in the host, port or database, which errors quote.
    misread = "://" in url and (
        any("@" in str(options.get(name, "")) for name in ("host", "dbname"))
        or not re.fullmatch(r"[0-9,]*", str(options.get("port", "")))
    )
    if not options or misread:
        raise SetupError(
            "The database URL is not valid: write it as postgresql://user:password@host:5432/database, "
            "with special characters in the password percent-encoded."
        )
    return options


def _server_hung_up(connection: Connection) -> bool:
    """Needs no round trip: all that a server sends to an idle connection is the notice that it is closing it."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


def _is_transient(error: psycopg.Error, connection: Connection | None) -> bool:
    return connection is None or connection.broken or (error.sqlstate or "").startswith(_TRANSIENT_STATES)
