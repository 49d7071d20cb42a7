"""The CPU time, in Python and in PostgreSQL, that statistics and the overview take over many runs.

    python benchmarks/stats.py [--runs 100000] [--data-dir FOLDER]

A run has five model calls, four tool calls and about 9 KB of document. 400 such runs are stored, and SQL copies them
over 90 days. A FOLDER keeps the store for the next time. Needs Linux.
"""

import argparse
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx

from otel_traj.document.scores import RewardRange
from otel_traj.store.db.database import Database, open_database
from otel_traj.store.records.calls import ModelCallRow, ToolCallRow
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.trajectories import Records
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings

ORIGINALS, ROUNDS = 400, 7
MODELS = ("gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5", "gemini-2.5-flash")
WORDS = (Path(__file__).parents[1] / "docs/stats.md").read_text().split()


def document(chance: random.Random) -> dict[str, Any]:
    def said(role: str, words: int, **more: Any) -> dict[str, Any]:
        return {"role": role, "content": [{"type": "text", "text": " ".join(chance.choices(WORDS, k=words))}], **more}

    model, tools = chance.choice(MODELS), [f"tool_{chance.randrange(15)}" for _ in range(4)]
    turns: list[dict[str, Any]] = [{"messages": [said("system", 200), said("user", 25)]}]
    for tool in tools:
        call = {"id": "call", "function": {"name": tool, "arguments": "{}"}}
        failed = {"is_error": True, "content": [{"type": "text", "text": f"No order {chance.randrange(999)}"}]}
        result = said("tool", 200, tool_call_id="call") | (failed if chance.random() < 0.05 else {})
        turns[-1]["messages"] += [said("assistant", 20, tool_calls=[call]), result]
        turns[-1]["tool_runs"] = [{"name": tool, "tool_call_id": "call", "duration_ns": chance.randrange(10**9)}]
        turns.append({"messages": []})
    turns[-1]["messages"].append(said("assistant", 60))
    for turn in turns:
        turn |= {"model": model, "input_tokens": chance.randrange(4000), "output_tokens": chance.randrange(400)}
        turn["duration_ns"] = chance.randrange(5 * 10**9)
    status, outcome = chance.choices([("completed", "success"), ("failed", "failure")], [9, 1])[0]
    totals = {name: sum(turn[name] for turn in turns) for name in ("input_tokens", "output_tokens", "duration_ns")}
    metadata = {"status": status, "step_count": 5, "models": [model], "tools_used": sorted(set(tools)), **totals}
    return {"metadata": metadata, "turns": turns, "outcome": {"type": outcome}}


def seed(database: Database, runs: int) -> None:
    chance, records = random.Random(1), Records(database, RewardRange())
    for _ in range(ORIGINALS):
        records.create("originals", f"agent-{chance.randrange(8)}", document(chance))
    copied = "agent_id, status, outcome, tools, models, step_count, task, packed_data"
    with database.autocommit() as connection:
        for first in range(0, runs, 10 * ORIGINALS):
            connection.execute(
                f"""INSERT INTO otel_traj.trajectories (key, organization_id, id, created_at, duration_ns, input_tokens,
                    output_tokens, cost_usd, reward, reward_score, searchable_summary, processing_state, {copied})
                OVERRIDING SYSTEM VALUE SELECT {ORIGINALS + 1} + n, 'default', 'trajectory-' || gen_random_uuid(),
                    now() - interval '90 days' * (1 - n / {runs}.0),
                    duration_ns + n, input_tokens + n % 997, output_tokens + n % 97, cost_usd * (1 + random()),
                    score, score, repeat(task, 3), 'done', {copied}
                FROM (SELECT n, random() score FROM generate_series({first}, {first + 10 * ORIGINALS - 1}) n) numbers
                JOIN otel_traj.trajectories ON key = 1 + n % {ORIGINALS} ORDER BY n"""
            )
        for table, columns, more in (
            ("model_calls", ModelCallRow._fields, ", organization_id"),
            ("tool_calls", ToolCallRow._fields, ""),
        ):
            connection.execute(
                f"""INSERT INTO otel_traj.{table} ({", ".join(columns)}, trajectory_key{more})
                SELECT {", ".join(f"c.{name}" for name in columns)}, t.key{more and ", t.organization_id"}
                FROM otel_traj.trajectories t JOIN otel_traj.{table} c ON trajectory_key = 1 + (key - 1) % {ORIGINALS}
                WHERE key > {ORIGINALS} ORDER BY key"""
            )
        connection.execute("VACUUM ANALYZE")


def measure(database: Database, client: httpx.Client, path: str) -> None:
    def postgres_s() -> float:
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in backends) / 1e9

    client.get(path).raise_for_status()
    with database.autocommit() as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
        backends = [pid for (pid,) in connection.execute(query)]
    rounds = []
    for _ in range(ROUNDS):
        python, postgres = time.process_time(), postgres_s()
        client.get(path).raise_for_status()
        rounds.append((time.process_time() - python, postgres_s() - postgres))
    python, postgres = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{path:40} {python + postgres:5.0f} ms: Python {python:.0f}, PostgreSQL {postgres:.0f}")


def main(runs: int, data_dir: Path) -> None:
    week = (datetime.now(UTC) - timedelta(days=7)).date()
    with open_database(data_dir=data_dir) as database:
        if not Records(database, RewardRange()).newest(Filters("default"), limit=1):
            seed(database, runs)
        settings = Settings(port=0, data_dir=data_dir, processing=False)
        with running(settings) as service, httpx.Client(base_url=service.url, timeout=60) as client:
            for path in ("/v1/trajectories/stats", "/overview"):
                for query in ("", f"?since={week}"):
                    measure(database, client, path + query)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100_000, help="a multiple of 4,000")
    parser.add_argument("--data-dir", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        main(arguments.runs, arguments.data_dir or Path(scratch))
