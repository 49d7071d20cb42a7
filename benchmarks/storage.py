"""Database bytes a run once staging has expired, relation by relation, and how fast runs are processed.

    python benchmarks/storage.py [--runs 3000] [--random-vectors]

The runs of workload.py go over OTLP into a scratch service, 500 at a time. Each lot is processed, its staging expires,
and a plain VACUUM follows, as autovacuum's would. What the empty database takes is subtracted. Staged spans and queues
are empty by then, and their files are shown apart: their size follows the rate of ingest, not the number of runs.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import httpx
import psutil
import workload

from otel_traj.background import Processor
from otel_traj.search.local_model import REPOSITORY
from otel_traj.store.db.database import Database
from otel_traj.store.ingest import staging
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings

LOT = 500
TRANSIENT = ("staged", "join_keys", "processing_queue")

_SIZES = """
SELECT t.relname, 'rows', pg_table_size(t.oid) - coalesce(pg_total_relation_size(nullif(reltoastrelid, 0)), 0)
FROM pg_class t WHERE relnamespace = 'otel_traj'::regnamespace AND relkind = 'r'
UNION ALL SELECT t.relname, 'TOAST', pg_total_relation_size(reltoastrelid)
FROM pg_class t WHERE relnamespace = 'otel_traj'::regnamespace AND reltoastrelid <> 0
UNION ALL SELECT t.relname, i.relname, pg_table_size(i.oid)
FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
WHERE t.relnamespace = 'otel_traj'::regnamespace
"""


class RandomVectors:
    """Takes as many bytes as the local model, and almost no time."""

    name = REPOSITORY

    def load(self) -> None:
        pass

    def download(self) -> None:
        pass

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        return [[dice.random() - 0.5 for _ in range(384)] for dice in map(random.Random, texts)]


def sizes(database: Database) -> Counter[tuple[str, str]]:
    with database.autocommit() as connection:
        return Counter({(table, part): size for table, part, size in connection.execute(_SIZES)})


def cpu_s() -> float:
    """Of this process and its PostgreSQL."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def expire(database: Database) -> None:
    with database.transaction() as connection:
        connection.execute("UPDATE otel_traj.traces SET expires_at = now() - interval '1s' WHERE expires_at > now()")
        staging.expire(connection, LOT)
    with database.autocommit() as connection:
        assert not connection.execute("SELECT 1 FROM otel_traj.staged").fetchone()
        connection.execute("VACUUM")


def report(grown: Counter[tuple[str, str]], runs: int) -> None:
    kept = {key: size / runs for key, size in grown.items() if key[0] not in TRANSIENT}
    for (table, part), size in sorted(kept.items(), key=lambda item: (item[0][0], -item[1])):
        print(f"{table:16} {part:40} {size:6.0f}")
    print(f"{'bytes a run':57} {sum(kept.values()):6.0f}")
    print(f"Beside these, {(grown.total() - runs * sum(kept.values())) / 1e6:.1f} MB in all: {', '.join(TRANSIENT)}.")


def main(runs: int, random_vectors: bool, data_dir: Path) -> None:
    settings = Settings(port=0, data_dir=data_dir, processing=False)
    with running(settings) as service, httpx.Client(base_url=service.url, trust_env=False, timeout=600) as http:
        database, wall_s, busy_s = service.backend.database, 0.0, 0.0
        processor = Processor(database, embedder=RandomVectors() if random_vectors else None)
        empty = sizes(database)
        for first in range(0, runs, LOT):
            for body in workload.batches(min(LOT, runs - first), seed=first):
                headers = {"content-type": "application/x-protobuf"}
                http.post("/v1/traces", content=body, headers=headers).raise_for_status()
            service.drain(600)
            began, busy = time.monotonic(), cpu_s()
            processor.start()
            if not processor.drain(1200):
                raise SystemExit("A lot was not processed within 20 minutes.")
            wall_s, busy_s = wall_s + time.monotonic() - began, busy_s + cpu_s() - busy
            processor.stop()
            expire(database)
        report(sizes(database) - empty, runs)
        print(f"Processing: {runs / wall_s:.0f} runs a second, {runs / busy_s:.0f} a CPU second with PostgreSQL's.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3000)
    parser.add_argument("--random-vectors", action="store_true", help="skip the model, if only the bytes matter")
    parser.add_argument("--data-dir", type=Path, help="a new folder in which to keep the store")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        main(arguments.runs, arguments.random_vectors, arguments.data_dir or Path(scratch))
