"""MLflow and Phoenix, each from an environment of its own, on its default SQLite store, on loopback and offline."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import ClassVar

import workload
from measuring import ROOT, Server, free_port

# Phoenix opens its gRPC port on every address, whatever its host, and has no setting against that.
_PHOENIX_WITHOUT_GRPC = """
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main

async def stay_closed(self): pass

assert hasattr(GrpcServer, "__aenter__")
GrpcServer.__aenter__ = stay_closed
main()
"""


class Peer(Server):
    package: str
    database_file: str

    @classmethod
    def home(cls) -> Path:
        return ROOT / f".venv-bench-{cls.name.lower()}"

    @classmethod
    def version(cls) -> str:
        for folder in cls.home().glob(f"lib/*/site-packages/{cls.package}-*.dist-info"):
            return folder.stem.partition("-")[2]
        raise SystemExit(f"{cls.name} is not installed: run `make bench BENCH=ingest`, or pass --no-peers.")

    def stored_runs(self) -> int:
        return self.stored_spans() // workload.SPANS_PER_RUN

    def stored_spans(self) -> int:
        return self._value("SELECT count(*) FROM spans")

    def database_bytes(self) -> int:
        """Pages that are still in the write-ahead log count once."""
        return self._value("PRAGMA page_count") * self._value("PRAGMA page_size")

    def _value(self, query: str) -> int:
        with closing(sqlite3.connect(self.folder / self.database_file, timeout=120)) as connection:
            return int(connection.execute(query).fetchone()[0])


class MLflow(Peer):
    name, package, database_file, ready_path = "MLflow", "mlflow", "mlflow.db", "/health"
    headers: ClassVar[Mapping[str, str]] = {"x-mlflow-experiment-id": "0"}

    def command(self) -> list[str]:
        store = f"--backend-store-uri=sqlite:///{self.folder / self.database_file}"
        return [
            str(self.home() / "bin/mlflow"),
            "server",
            "--host=127.0.0.1",
            f"--port={self.port}",
            "--workers=1",
            store,
        ]

    def environment(self) -> dict[str, str]:
        return {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            # Ingest does not need the job runners, whose processes would count against it.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }


class Phoenix(Peer):
    name, package, database_file, ready_path = "Phoenix", "arize_phoenix", "phoenix.db", "/healthz"

    def command(self) -> list[str]:
        return [str(self.home() / "bin/python"), "-c", _PHOENIX_WITHOUT_GRPC, "serve"]

    def environment(self) -> dict[str, str]:
        return {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(free_port()),
            "PHOENIX_WORKING_DIR": str(self.folder),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }
