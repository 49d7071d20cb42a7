"""Brings a database up to this release's schema."""

import logging
import math
import re
import struct
from importlib.resources import files
from typing import NamedTuple

import psycopg
from psycopg import errors, sql
from psycopg.rows import TupleRow

from otel_traj import jsontext
from otel_traj.document import read_data
from otel_traj.errors import SetupError
from otel_traj.store.records.calls import RunCalls, copy_calls
from otel_traj.store.records.columns import DATA_COLUMNS, data_columns
from otel_traj.store.records.rows import DOCUMENT, read_document, unpack

logger = logging.getLogger(__name__)

# "oteltraj" as a 64-bit number. Every release must use the same lock.
_ADVISORY_LOCK = int.from_bytes(b"oteltraj")
_MIN_PGVECTOR = (0, 8)
# A batch's documents are held compressed, and are unpacked one at a time.
_BATCH_SIZE = 50
_MANY_RUNS = 10_000
# The cost within each record of the column `model_calls`. NaN is unknown.
_PACKED_COST = struct.Struct(">24xd1x")
_SLICE_COLUMNS = ("attributes", "metrics", "system_prompt_hash", "system_prompt_start", "given_run_id")
_FILL_SLICES = f"""
UPDATE otel_traj.trajectories t SET {", ".join(f"{name} = given.{name}" for name in _SLICE_COLUMNS)}
FROM json_to_recordset(%s::json) AS given (key bigint, {", ".join(f"{n} {DATA_COLUMNS[n]}" for n in _SLICE_COLUMNS)})
WHERE t.key = given.key
"""


class Migration(NamedTuple):
    version: int
    name: str
    script: str


def bundled_migrations() -> list[Migration]:
    scripts = [path for path in files("otel_traj.store").joinpath("migrations").iterdir() if path.name.endswith(".sql")]
    return sorted(Migration(int(path.name[:4]), path.name, path.read_text(encoding="utf-8")) for path in scripts)


def migrate(connection: psycopg.Connection[TupleRow], migrations: list[Migration] | None = None) -> str:
    """Apply what is missing, all or nothing, on an autocommit connection. Returns pgvector's schema."""
    migrations = bundled_migrations() if migrations is None else migrations
    _check_encoding(connection)
    _check_durability(connection)
    try:
        # An up-to-date database takes no lock and needs no right to create anything.
        if not _pending(connection, migrations) and (vector_schema := _find_pgvector(connection)):
            return vector_schema
        with connection.transaction():
            return _apply(connection, migrations)
    except errors.InsufficientPrivilege as error:
        user = _quoted(connection, connection.info.user)
        raise SetupError(
            f"The database user lacks a privilege ({error.diag.message_primary}): have an administrator run "
            f"CREATE SCHEMA IF NOT EXISTS otel_traj; GRANT ALL ON SCHEMA otel_traj TO {user}; "
            "and connect as the user that owns its tables."
        ) from error
    except errors.RaiseException as error:  # A migration refuses the data, and says what to do.
        raise SetupError(str(error.diag.message_primary)) from error
    except errors.ReadOnlySqlTransaction as error:
        raise SetupError("The database is read-only: point --database-url at the primary server.") from error


def _apply(connection: psycopg.Connection[TupleRow], migrations: list[Migration]) -> str:
    # After the wait for the lock, we must see what its last holder committed.
    connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
    connection.execute("SET LOCAL statement_timeout = 0")
    connection.execute("SET LOCAL lock_timeout = 0")
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])

    # IF NOT EXISTS would demand the right to create schemas even where this one exists.
    if not connection.execute("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = 'otel_traj'").fetchone():
        connection.execute("CREATE SCHEMA otel_traj")
    vector_schema = _find_pgvector(connection) or _install_pgvector(connection)
    connection.execute(
        """CREATE TABLE IF NOT EXISTS otel_traj.migrations (
            version integer PRIMARY KEY, name text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())"""
    )
    for migration in _pending(connection, migrations):
        connection.execute(migration.script.replace("@vector@", _quoted(connection, vector_schema)).encode())
        if migration.name == "0019_call_tables.sql":
            _fill_call_tables(connection)
        if migration.name.endswith("_slices.sql"):
            _fill_slice_columns(connection)
        connection.execute(
            "INSERT INTO otel_traj.migrations (version, name) VALUES (%s, %s)", [migration.version, migration.name]
        )
    return vector_schema


def _fill_call_tables(connection: psycopg.Connection[TupleRow]) -> None:
    """Fills the call tables in Python, since SQL cannot read compressed documents. Each call keeps its stored cost."""
    [(count,)] = connection.execute("SELECT count(*) FROM otel_traj.trajectories")
    if count >= _MANY_RUNS:
        logger.warning("Upgrading %s stored runs, two minutes or so for each 100,000. Let it finish.", f"{count:,}")
    with connection.cursor("runs", binary=True) as runs:
        runs.execute("SELECT key, organization_id, model_calls, packed_data FROM otel_traj.trajectories")
        while batch := runs.fetchmany(_BATCH_SIZE):
            copy_calls(connection, [(key, org_id, _stored_calls(*packed)) for key, org_id, *packed in batch])
    connection.execute("ANALYZE otel_traj.model_calls, otel_traj.tool_calls")


def _fill_slice_columns(connection: psycopg.Connection[TupleRow]) -> None:
    with connection.cursor("runs", binary=True) as runs:
        runs.execute(f"SELECT t.key, {DOCUMENT} FROM otel_traj.trajectories t")
        while batch := runs.fetchmany(_BATCH_SIZE):
            documents = ((key, read_document(stored)) for key, stored in batch)
            rows = [{"key": key, **data_columns(data, read_data(data))} for key, data in documents]
            connection.execute(_FILL_SLICES, [jsontext.dumps(rows).decode()])
    connection.execute("ANALYZE otel_traj.trajectories")


def _stored_calls(packed_calls: bytes, packed_data: bytes) -> RunCalls:
    costs = [None if math.isnan(cost) else cost for (cost,) in _PACKED_COST.iter_unpack(packed_calls)]
    return RunCalls.of(read_data(jsontext.loads(unpack(packed_data))), costs)


def _pending(connection: psycopg.Connection[TupleRow], migrations: list[Migration]) -> list[Migration]:
    recorded = "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'otel_traj' AND tablename = 'migrations'"
    if not connection.execute(recorded).fetchone():
        return migrations
    applied = {version for (version,) in connection.execute("SELECT version FROM otel_traj.migrations")}
    if applied and max(applied) > migrations[-1].version:
        raise SetupError(
            f"The database has schema version {max(applied)}, from a newer otel-traj; this one knows up to "
            f'{migrations[-1].version}: upgrade with pip install --upgrade "otel-traj[server]".'
        )
    return [migration for migration in migrations if migration.version not in applied]


def _check_encoding(connection: psycopg.Connection[TupleRow]) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise SetupError(
            f"The database's encoding is {encoding}, which cannot hold every text: "
            "use one made with CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0."
        )


def _check_durability(connection: psycopg.Connection[TupleRow]) -> None:
    # full_page_writes is not checked, since hosted servers switch it off where their storage makes it needless.
    for name in ("fsync", "synchronous_commit"):
        if connection.execute("SELECT 1 WHERE current_setting(%s) = 'off'", [name]).fetchone():
            logger.warning("The database has %s off, so a crash can lose what was acknowledged: set it to on.", name)


def pgvector_version(connection: psycopg.Connection[TupleRow]) -> str | None:
    """The older of the version on the server and the one enabled in this database. None if the server has none."""
    row = connection.execute(
        "SELECT default_version, installed_version FROM pg_catalog.pg_available_extensions WHERE name = 'vector'"
    ).fetchone()
    return min((str(version) for version in row or () if version), key=_numbers, default=None)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _find_pgvector(connection: psycopg.Connection[TupleRow]) -> str | None:
    row = connection.execute(
        """SELECT nspname, extversion, has_schema_privilege(n.oid, 'USAGE')
        FROM pg_catalog.pg_extension JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace
        WHERE extname = 'vector'"""
    ).fetchone()
    if row is None:
        return None
    schema, version, usable = row
    if _numbers(version) < _MIN_PGVECTOR:
        raise SetupError(
            f"The database has pgvector {version}: install 0.8.4 or later and run ALTER EXTENSION vector UPDATE."
        )
    if not usable:
        raise SetupError(
            "The database user may not use pgvector: have an administrator run "
            f"GRANT USAGE ON SCHEMA {_quoted(connection, schema)} TO {_quoted(connection, connection.info.user)}."
        )
    return str(schema)


def _install_pgvector(connection: psycopg.Connection[TupleRow]) -> str:
    if not pgvector_version(connection):
        raise SetupError(
            "The Postgres server has no pgvector: install pgvector 0.8.4 or later on it, "
            "or leave out --database-url to use the embedded database."
        )
    # Other applications in the database expect it where Supabase or Postgres itself would put it.
    usual = connection.execute(
        """SELECT nspname FROM pg_catalog.pg_namespace
        WHERE nspname IN ('extensions', 'public') AND has_schema_privilege(oid, 'USAGE') ORDER BY nspname"""
    ).fetchone()
    schema: str = usual[0] if usual else "otel_traj"
    try:
        connection.execute(sql.SQL("CREATE EXTENSION vector SCHEMA {}").format(sql.Identifier(schema)))
    except errors.InsufficientPrivilege as error:
        raise SetupError(
            "pgvector is not enabled in this database: have an administrator run CREATE EXTENSION vector in it."
        ) from error
    return _find_pgvector(connection) or schema


def _quoted(connection: psycopg.Connection[TupleRow], name: str) -> str:
    return sql.Identifier(name).as_string(connection)
