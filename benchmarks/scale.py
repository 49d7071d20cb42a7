"""List, get and stats at 100,000 runs against 10,000, and ingest into 100,000 runs against an empty store.

The two services of a pair take turns, so that both meet the same machine. seeded_store.py says what the stores hold.
Reads go through REST. Needs Linux.
"""

import argparse
import os
import random
import statistics
from collections.abc import Callable
from functools import partial

import workload
from measuring import Cost, Load, hardware, milliseconds, p95, scratch
from seeded_store import ORIGINALS, copy_of

from service import Service

INGEST_ROUNDS = 4
WARM_UP_READS = 3


def reads(service: Service) -> dict[str, Callable[[], object]]:
    rng = random.Random(0)
    ids = service.value("SELECT array_agg(id ORDER BY created_at) FROM otel_traj.trajectories")

    def page(**filters: str) -> None:
        if not service.api.get("/", params=filters).raise_for_status().content.startswith(b"[{"):
            raise SystemExit(f"The list with {filters} is empty.")

    return {
        "list": page,
        "list, no documents": partial(page, include_data="false"),
        "list, from anywhere": lambda: page(after=rng.choice(ids[50:])),
        "list, one agent": lambda: page(agent_id=rng.choice(list(workload.AGENTS))),
        "list, failed": partial(page, status="failed"),
        "get": lambda: service.api.get(f"/{rng.choice(ids)}").raise_for_status(),
        "stats": lambda: service.api.get("/stats").raise_for_status(),
    }


def compare_reads(small: Service, large: Service, requests: int) -> None:
    sizes = [f"{service.rows('trajectories'):,} runs" for service in (small, large)]
    print(f"{'ms, median (p95)':22}{sizes[0]:>18}{sizes[1]:>18}{'ratio':>8}")
    on_large = reads(large)
    for name, on_small in reads(small).items():
        count = WARM_UP_READS + max(2, requests // 10 if name == "stats" else requests)
        turns = [(milliseconds(on_small), milliseconds(on_large[name])) for _ in range(count)]
        times = list(zip(*turns[WARM_UP_READS:], strict=True))
        cells = "".join(f"{statistics.median(each):.1f} ({p95(each):.1f})".rjust(18) for each in times)
        print(f"{name:22}{cells}{statistics.median(times[1]) / statistics.median(times[0]):7.2f}x", flush=True)


def compare_ingest(empty: Service, large: Service, runs: int) -> None:
    name = f"{large.rows('trajectories'):,} runs"
    warm_up, *rounds = (Load.of(runs // INGEST_ROUNDS, seed) for seed in range(INGEST_ROUNDS + 1))
    empty.ingest(warm_up)
    large.ingest(warm_up)
    # Around all rounds, so that what a store does after its turn (vacuum, checkpoints) is counted too.
    before = [service.cpu_s() for service in (empty, large)]
    turns = [(empty.ingest(load), large.ingest(load)) for load in rounds]
    into_empty, into_large = (
        Cost(sum(cost.runs for cost in costs), service.cpu_s() - cpu_s, sum(cost.wall_s for cost in costs))
        for service, cpu_s, costs in zip((empty, large), before, zip(*turns, strict=True), strict=True)
    )
    print(f"\n{'ingest':22}{'empty':>18}{name:>18}{'ratio':>8}")
    for unit, first, second in [
        ("spans per CPU second", into_empty.spans_per_cpu_s, into_large.spans_per_cpu_s),
        ("spans per second", into_empty.spans_per_s, into_large.spans_per_s),
    ]:
        print(f"{unit:22}{first:18,.0f}{second:18,.0f}{second / first:7.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="in the large store; the small one has a tenth")
    parser.add_argument("--ingest-runs", type=int, default=4096)
    parser.add_argument("--requests", type=int, default=100, help="of each kind; a tenth as many for stats")
    options = parser.parse_args()
    originals = min(ORIGINALS, options.runs // 10)

    print(hardware())
    with scratch() as folder:
        small_store, large_store = (copy_of(runs, folder, originals) for runs in (options.runs // 10, options.runs))
        os.sync()  # Or the copies would be written out while the clock runs.
        with Service(large_store, "--no-processing") as large:
            with Service(small_store, "--no-processing") as small:
                compare_reads(small, large, options.requests)
            with Service(folder / "empty", "--no-processing") as empty:
                compare_ingest(empty, large, options.ingest_runs)


if __name__ == "__main__":
    main()
