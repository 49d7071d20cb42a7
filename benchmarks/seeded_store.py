"""Large data folders, made once and kept under build/bench-stores.

    python benchmarks/seeded_store.py RUNS    prints the folder

A thousand runs are ingested by the service, and nine in ten of them processed. SQL then multiplies their rows, with new
ids, keys and times, in every table that ingest writes. All revision windows stay open, so staging is as full as it can
be. Vectors and search words are not multiplied: these stores are not for timing search. Use a copy (`cp -a`).
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from measuring import ROOT, Load, scratch

from service import Service

CACHE = ROOT / "build/bench-stores"
ORIGINALS = 1000


def _new_id(old: str) -> str:
    return f"'trajectory-' || md5({old} || n)::uuid"


# For each table, the columns in which copy number `n` differs from the original row `o`.
_TRACE = {"trace_id": "md5(o.trace_id || n)"}
_CHANGES = {
    "ledger": {"id": _new_id("o.id"), "run_id": "md5(o.run_id || n)"},
    "traces": _TRACE | {"trajectory_ids": f"ARRAY(SELECT {_new_id('id')} FROM unnest(o.trajectory_ids) id)"},
    "staged": _TRACE,
    "join_keys": _TRACE | {"key": "left(o.key, 2) || left(md5(o.key || n) || md5(n || o.key), length(o.key) - 2)"},
    "trajectories": {
        "id": _new_id("o.id"),
        "created_at": "o.created_at - (%(copies)s + 1 - n) * interval '10 minutes'",
        "conversation_id": "'talk-' || left(md5(o.conversation_id || n), 12)",
        "responses": "ARRAY(SELECT hashint8extended(response, n) FROM unnest(o.responses) response)",
        "duration_ns": "o.duration_ns + n",
    },
}
# A copy keeps its original's `digest`, by which it finds the calls.
_COPY_CALLS = """INSERT INTO otel_traj.{table} (trajectory_key, {columns})
    SELECT t.key, {values} FROM otel_traj.{table} c JOIN otel_traj.trajectories o ON o.key = c.trajectory_key
    JOIN otel_traj.trajectories t ON t.digest = o.digest AND t.key <> o.key ORDER BY t.key"""
_COLUMNS = """SELECT array_agg(attname::text) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attidentity = '' AND attgenerated = ''"""


def _multiply(service: Service, copies: int) -> None:
    execute = service.database.execute
    execute("UPDATE otel_traj.traces SET expires_at = expires_at + interval '10 years'")
    for table, changes in _CHANGES.items():
        columns = service.value(_COLUMNS, f"otel_traj.{table}")
        values = ", ".join(changes.get(column, f"o.{column}") for column in columns)
        execute(f"CREATE TEMPORARY TABLE originals AS TABLE otel_traj.{table}")
        insert = f"""INSERT INTO otel_traj.{table} ({", ".join(columns)})
            SELECT {values} FROM originals o, (SELECT %(number)s::int AS n) copy"""
        for number in range(1, copies + 1):
            execute(insert, {"number": number, "copies": copies})
        execute("DROP TABLE originals")
    for table in ("model_calls", "tool_calls"):
        columns = [column for column in service.value(_COLUMNS, f"otel_traj.{table}") if column != "trajectory_key"]
        values = ", ".join(f"c.{column}" for column in columns)
        execute(_COPY_CALLS.format(table=table, columns=", ".join(columns), values=values))
    execute("""INSERT INTO otel_traj.processing_queue (trajectory_key, revision)
        SELECT key, revision FROM otel_traj.trajectories WHERE processing_state = 'pending' ON CONFLICT DO NOTHING""")
    execute("VACUUM ANALYZE")


def _copy(source: Path, target: Path) -> None:
    # Unlike shutil, cp keeps the owner, who is not root when root runs the service.
    subprocess.run(["cp", "-a", "--reflink=auto", source, target], check=True)


def _build(folder: Path, runs: int, originals: int) -> None:
    if runs == originals:
        with Service(folder) as service:
            service.ingest(Load.of(runs - runs // 10, seed=101))
            service.wait_until_processed()
        with Service(folder, "--no-processing") as service:
            service.ingest(Load.of(runs // 10, seed=102))
        return
    _copy(seeded(originals, originals), folder)
    with Service(folder, "--no-processing") as service:
        _multiply(service, runs // originals - 1)
        counts = {table: service.rows(table) for table in ("trajectories", "ledger", "traces")}
        if set(counts.values()) != {runs}:
            raise SystemExit(f"The seeded store should have {runs:,} rows in each of {counts}.")


def seeded(runs: int, originals: int = ORIGINALS) -> Path:
    """The kept store of so many runs. It is made anew when the schema or the workload has changed."""
    if runs % originals:
        raise SystemExit(f"Give a number of runs that is a multiple of {originals:,}.")
    sources = [Path(__file__), ROOT / "benchmarks/workload.py", *sorted(ROOT.glob("otel_traj/store/migrations/*.sql"))]
    name = f"{runs}-from-{originals}"
    kept = CACHE / f"{name}-{hashlib.sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()[:8]}"
    if not kept.exists():
        print(f"Seeding {runs:,} runs, once", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        for stale in CACHE.glob(f"{name}-*"):
            shutil.rmtree(stale)
        with scratch() as folder:
            _build(folder / "store", runs, originals)
            subprocess.run(["mv", folder / "store", kept.with_suffix(".partial")], check=True)
        kept.with_suffix(".partial").rename(kept)
    return kept


def copy_of(runs: int, folder: Path, originals: int = ORIGINALS) -> Path:
    _copy(seeded(runs, originals), folder / str(runs))
    return folder / str(runs)


if __name__ == "__main__":
    print(seeded(int(sys.argv[1])))
