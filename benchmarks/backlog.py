"""Runs embedded per second, and what a processing backlog does to ingest and to search in the same process.

Ingest without a backlog is ingest with --no-processing, since any fast load makes one. Search is timed through REST,
query embedding included: when all runs are processed, and again while as many more are being worked off. Needs Linux.
"""

import argparse
import random
import statistics
import time

import workload
from measuring import Cost, Load, hardware, milliseconds, p95, scratch

from service import Service


def search_ms(service: Service, count: int, seed: int) -> list[float]:
    rng = random.Random(seed)

    def search() -> None:
        service.api.post("/search", json={"query": workload.task(rng)}).raise_for_status()

    return [milliseconds(search) for _ in range(count + 5)][5:]


def work_off(service: Service) -> Cost:
    """From the first embedded run, when the model is loaded, to the last."""
    service.wait_until(lambda: service.rows("embeddings"), "to load its model")
    done, cpu_s, began = service.rows("embeddings"), service.cpu_s(), time.perf_counter()
    service.wait_until_processed()
    wall_s, cpu_s, embedded = time.perf_counter() - began, service.cpu_s() - cpu_s, service.rows("embeddings")
    if embedded != service.rows("trajectories") or embedded == done:
        raise SystemExit(f"{embedded:,} runs were embedded, {done:,} of them before the clock started: raise --runs.")
    return Cost(embedded - done, cpu_s, wall_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1536, help="in each of the two loads")
    parser.add_argument("--searches", type=int, default=150)
    options = parser.parse_args()

    print(hardware())
    first, second = Load.of(options.runs, 1), Load.of(options.runs, 2)
    warm_up, head_start = Load.of(options.runs // 10, 3), Load.of(options.runs // 3, 4)
    with scratch() as folder:
        with Service(folder, "--no-processing") as service:
            service.ingest(warm_up)
            calm_ingest = service.ingest(first)
        with Service(folder) as service:
            cost = work_off(service)
            rate, cpu_rate = cost.runs / cost.wall_s, cost.runs / cost.cpu_s
            print(f"Embedded and indexed {rate:,.0f} runs per second, {cpu_rate:,.0f} per CPU second", flush=True)
            calm_search = search_ms(service, options.searches, 1)
            service.ingest(head_start)
            busy_ingest = service.ingest(second)
            waiting = service.rows("processing_queue")
            busy_search = search_ms(service, options.searches, 2)
            left = service.rows("processing_queue")

    print(f"{'':22}{'no backlog':>12}{'backlog':>12}{'ratio':>8}")
    for name, calm, busy in [
        ("ingest, spans/s", calm_ingest.spans_per_s, busy_ingest.spans_per_s),
        ("search, median ms", statistics.median(calm_search), statistics.median(busy_search)),
        ("search, p95 ms", p95(calm_search), p95(busy_search)),
    ]:
        print(f"{name:22}{calm:12,.1f}{busy:12,.1f}{busy / calm:7.2f}x")
    print(f"The backlog went from {waiting:,} to {left:,} runs during the searches.")
    if not left:
        raise SystemExit("It ran out too early for those times to count: raise --runs, or lower --searches.")


if __name__ == "__main__":
    main()
