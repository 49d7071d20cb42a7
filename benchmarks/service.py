"""`otel-traj serve` on its embedded Postgres, with a connection by which a benchmark looks into the database."""

import sysconfig
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import psutil
import psycopg
import workload
from measuring import Server, cpu_s

from otel_traj_collector.api.trajectories import PREFIX

STAGING_TABLES = ("staged", "join_keys")


class Service(Server):
    name = "otel-traj"
    ready_path = "/readyz"

    def __init__(self, folder: Path, *options: str) -> None:
        super().__init__(folder)
        self._options = options

    def command(self) -> list[str]:
        program = Path(sysconfig.get_path("scripts")) / "otel-traj"
        return [
            str(program),
            "serve",
            f"--data-dir={self.folder}",
            f"--port={self.port}",
            "--grpc-port=0",
            *self._options,
        ]

    def __enter__(self) -> Self:
        super().__enter__()
        with ExitStack() as stack:
            stack.callback(self._stop)
            host = quote(str(self.folder / "postgres/data"))
            url = f"postgresql://postgres@/postgres?host={host}&port=5432"
            # A prepared plan would stay the one that suited an empty table.
            self.database = stack.enter_context(psycopg.connect(url, autocommit=True, prepare_threshold=None))
            self.api = httpx.Client(base_url=f"http://127.0.0.1:{self.port}{PREFIX}", timeout=120, trust_env=False)
            stack.enter_context(self.api)
            self._observer = psutil.Process(self.database.info.backend_pid)
            self._last_earlier_key = self.value("SELECT coalesce(max(key), 0) FROM otel_traj.trajectories")
            if self._observer.parent() not in self.processes():
                raise self._failure("did not start its own Postgres, whose CPU would go uncounted")
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def processes(self) -> list[psutil.Process]:
        """Without the backend that answers the benchmark's own queries."""
        return [process for process in super().processes() if process != getattr(self, "_observer", None)]

    def own_and_postgres(self) -> tuple[list[psutil.Process], list[psutil.Process]]:
        postmaster = psutil.Process(self._observer.ppid())
        tree, postgres = self.processes(), {postmaster, *postmaster.children()}
        # The observer is counted here, since it holds a share of the shared buffers.
        return [process for process in tree if process not in postgres and process.is_running()], list(postgres)

    def postgres_cpu_s(self) -> float:
        return cpu_s(lambda: [process for process in self.own_and_postgres()[1] if process != self._observer])

    def value(self, query: str, *parameters: object) -> Any:
        return self.database.execute(query, parameters or None).fetchall()[0][0]

    def is_busy(self) -> bool:
        return self.is_assembling() or self.value("SELECT EXISTS (TABLE otel_traj.linking_queue)")

    def is_assembling(self) -> bool:
        return self.value("SELECT min(due_at) FROM otel_traj.traces") is not None

    def stored_runs(self) -> int:
        # The sum of tokens shows that no model call is missing.
        query = """SELECT count(*) FROM otel_traj.trajectories
            WHERE key > %s AND status IN ('completed', 'failed') AND input_tokens = %s"""
        return int(self.value(query, self._last_earlier_key, sum(workload.INPUT_TOKENS)))

    def rows(self, table: str) -> int:
        return int(self.value(f"SELECT count(*) FROM otel_traj.{table}"))

    def wait_until_processed(self) -> None:
        self.wait_until(lambda: not self.rows("processing_queue"), "to process its backlog", interval_s=0.1)

    def database_bytes(self) -> int:
        return int(self.value("SELECT pg_database_size(current_database())"))

    def staging_bytes(self) -> int:
        return sum(self.value("SELECT pg_total_relation_size(%s)", f"otel_traj.{table}") for table in STAGING_TABLES)
