"""Each model's HNSW index: making it, and replacing the two that the first release had."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from psycopg import Connection, errors, sql

from otel_traj.errors import UnavailableError
from otel_traj.store.database import Database
from otel_traj.store.patience import patience

MAX_INDEXED_WIDTH = 4000  # pgvector's limit for an index on halfvec.

# Searches queue up behind a DROP INDEX that waits, so it gives up soon, and is tried again later.
BEFORE_DROPPING = "SET LOCAL lock_timeout = '500ms'"
BUSY = (errors.LockNotAvailable, UnavailableError)

_EARLIER = ("task", "summary")
_IS_VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(%s)"


@dataclass(frozen=True)
class VectorIndexes:
    database: Database

    def ensure(self, model: str, width: int) -> None:
        with self.database.autocommit() as connection:
            connection.execute(
                "INSERT INTO otel_traj.embedding_models (model) VALUES (%s) ON CONFLICT DO NOTHING", (model,)
            )
            # The long build is left to `replace_earlier`.
            if width > MAX_INDEXED_WIDTH or _is_valid(connection, model, "summary"):
                return
        self._build(model, width)

    def replace_earlier(self, model: str) -> None:
        """The first release had an index for each column. No migration replaces them: it would hold up the start."""
        with self.database.autocommit() as connection:
            if not _is_valid(connection, model, "summary"):
                return
            width = f"SELECT {self.schema}.vector_dims(summary) FROM otel_traj.embeddings WHERE model = %s LIMIT 1"
            row = connection.execute(width, (model,)).fetchone()
        if not row or self._build_beside_writers(model, row[0]):
            with suppress(*BUSY), self.database.transaction() as connection:
                connection.execute(BEFORE_DROPPING)
                drop_indexes(connection, model, _EARLIER)

    def blend(self, width: int, row: str = "") -> str:
        """Midway between task and summary. One index on this takes half the space and time of one on each."""
        unit, plus = f"{self.schema}.l2_normalize", f"OPERATOR({self.schema}.+)"
        task, summary = f"coalesce({row}task, {row}summary)", f"{row}summary"
        return f"({unit}({task}) {plus} {unit}({summary}))::{self.schema}.halfvec({width})"

    @property
    def schema(self) -> str:
        """pgvector's, quoted."""
        return sql.Identifier(self.database.vector_schema).as_string()

    def _build(self, model: str, width: int) -> None:
        with patience(math.inf), self.database.transaction() as connection:
            connection.execute("SET LOCAL statement_timeout = 0")
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('otel_traj.embeddings'))")
            # IF NOT EXISTS would lock the table even when there is nothing to do.
            if not _is_valid(connection, model, "blend"):
                drop_indexes(connection, model, ["blend"])
                connection.execute(f"CREATE INDEX {self._definition(connection, model, width)}")

    def _build_beside_writers(self, model: str, width: int) -> bool:
        """A plain build would hold up every deletion and merge of runs. False if another process is building."""
        with patience(math.inf), self.database.transaction() as guard, self.database.autocommit() as connection:
            [(is_ours,)] = guard.execute("SELECT pg_try_advisory_xact_lock(hashtext('otel_traj.earlier_indexes'))")
            # As the last statement, this also lets go of the snapshot, for which the build would wait.
            guard.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            if not is_ours or _is_valid(connection, model, "blend"):
                return bool(is_ours)
            with suppress(errors.QueryCanceled, errors.LockNotAvailable):
                # A build that was interrupted leaves an index that cannot be used.
                connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS otel_traj.{index_name(model, 'blend')}")
                connection.execute(f"CREATE INDEX CONCURRENTLY {self._definition(connection, model, width)}")
                return True
        with self.database.transaction() as connection:
            # Apart from the build, or searches would wait for that too.
            connection.execute(BEFORE_DROPPING)
            drop_indexes(connection, model, ["blend"])
        # Only a transaction can lift the server's statement_timeout without leaving state on the connection.
        self._build(model, width)
        return True

    def _definition(self, connection: Connection, model: str, width: int) -> str:
        return (
            f"{index_name(model, 'blend')} ON otel_traj.embeddings USING hnsw "
            f"(({self.blend(width)}) {self.schema}.halfvec_cosine_ops) "
            f"WHERE model = {sql.Literal(model).as_string(connection)}"
        )


def drop_indexes(connection: Connection, model: str, kinds: Sequence[str] = ("blend", *_EARLIER)) -> None:
    names = ", ".join(f"otel_traj.{index_name(model, kind)}" for kind in kinds)
    connection.execute(f"DROP INDEX IF EXISTS {names}")


def index_name(model: str, kind: str) -> str:
    return f"embeddings_{kind}_{hashlib.sha256(model.encode()).hexdigest()[:16]}"


def _is_valid(connection: Connection, model: str, kind: str) -> bool:
    return connection.execute(_IS_VALID, (f"otel_traj.{index_name(model, kind)}",)).fetchone() == (True,)
