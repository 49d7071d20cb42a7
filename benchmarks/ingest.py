"""OTLP to stored runs, beside MLflow and Phoenix on the same batches. Also idle memory, start-up time and bytes a run.

CPU is that of the server's whole process tree, Postgres included, from the first byte until every run is counted in the
database. The sender shares the machine, and its CPU is left out. Start-up is a second start, on an existing database.
Memory is PSS, three seconds after one run has been stored (and by otel-traj embedded, so that its model is loaded).
Needs Linux.
"""

import argparse
import time
from dataclasses import dataclass

import workload
from measuring import Cost, Load, hardware, memory_mb, scratch
from peers import MLflow, Peer, Phoenix

from service import Service

# The fewest runs that fill their batches exactly, so that a slow peer can take the start of the same load.
BLOCK_RUNS, BLOCK_BATCHES = 256, 5
WARM_UP_RUNS = 100
SETTLING_S = 3


@dataclass
class Result:
    name: str
    cost: Cost
    bytes_a_run: float
    start_up_s: float
    idle_mb: float | None = None
    note: str = ""


def measure_ours(load: Load, warm_up: Load, workers: int) -> Result:
    with scratch() as folder, Service(folder, "--no-processing", f"--workers={workers}") as service:
        service.ingest(warm_up, 2 * workers)
        size, staging = service.database_bytes(), service.staging_bytes()
        postgres_s = service.postgres_cpu_s()
        cost = service.ingest(load, 2 * workers)
        postgres_s = service.postgres_cpu_s() - postgres_s
        size, staging = service.database_bytes() - size, service.staging_bytes() - staging
    name = "otel-traj" if workers == 1 else f"otel-traj, {workers} workers"
    note = (
        f"Postgres took {postgres_s / cost.cpu_s:.0%} of the CPU. Staging is {staging / load.runs / 1000:.1f} KB a run."
    )
    return Result(name, cost, size / load.runs, 0, note=note)


def add_footprint(result: Result, one_run: Load) -> None:
    with scratch() as folder:
        with Service(folder) as service:
            first_start_s = service.start_up_s
        with Service(folder) as service:
            service.ingest(one_run)
            service.wait_until(lambda: service.rows("embeddings"), "to embed a run")
            embedded_s = time.perf_counter() - service.started_at
            time.sleep(SETTLING_S)
            own, postgres = service.own_and_postgres()
            result.start_up_s, result.idle_mb = service.start_up_s, memory_mb(own + postgres)
            result.note += (
                f"\n  Postgres holds {memory_mb(postgres):.0f} MB of the idle memory."
                f" A first run was stored and embedded {embedded_s:.1f} s after launch."
                f"\n  The very first start, which creates the database, took {first_start_s:.1f} s."
            )


def measure_peer(kind: type[Peer], load: Load, warm_up: Load, one_run: Load) -> Result:
    with scratch() as folder:
        with kind(folder):
            pass
        with kind(folder) as peer:
            peer.ingest(one_run)
            time.sleep(SETTLING_S)
            idle_mb = memory_mb(peer.processes())
            peer.ingest(warm_up)
            size = peer.database_bytes()
            cost = peer.ingest(load)
            size = peer.database_bytes() - size
    return Result(f"{kind.name} {kind.version()}", cost, size / load.runs, peer.start_up_s, idle_mb)


def start_of(load: Load, share: float) -> Load:
    if not (blocks := min(max(1, round(load.runs * share / BLOCK_RUNS)), load.runs // BLOCK_RUNS)):
        return load
    return Load(blocks * BLOCK_RUNS, load.batches[: blocks * BLOCK_BATCHES])


def show(result: Result) -> Result:
    cost = result.cost
    footprint = f"{result.idle_mb:9.0f}{result.start_up_s:12.1f}" if result.idle_mb else ""
    print(
        f"{result.name:22}{cost.runs * workload.SPANS_PER_RUN:8,}{cost.spans_per_cpu_s:13,.0f}{cost.spans_per_s:9,.0f}"
        f"{result.bytes_a_run / 1000:10.1f}{footprint}",
        flush=True,
    )
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20 * BLOCK_RUNS, help="MLflow gets a fifth, Phoenix a twentieth")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2], help="each is measured; ratios use the first")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--no-footprint", action="store_true", help="skip otel-traj's idle memory and start-up")
    options = parser.parse_args()
    shares = {} if options.no_peers else {MLflow: 1 / 5, Phoenix: 1 / 20}
    for kind in shares:
        kind.version()

    print(hardware())
    load, warm_up, one_run = Load.of(options.runs, 1), Load.of(min(WARM_UP_RUNS, options.runs), 2), Load.of(1, 3)
    print(f"{'':22}{'spans':>8}{'spans/CPU s':>13}{'spans/s':>9}{'KB a run':>10}{'idle MB':>9}{'start-up s':>12}")
    ours = measure_ours(load, warm_up, options.workers[0])
    if not options.no_footprint:
        add_footprint(ours, one_run)
    results = [show(ours), *(show(measure_ours(load, warm_up, workers)) for workers in options.workers[1:])]
    peers = [show(measure_peer(kind, start_of(load, share), warm_up, one_run)) for kind, share in shares.items()]

    print()
    for result in results:
        print(f"{result.name}: {result.note}")
    for other in results[1:] + peers:
        top, bottom = (other, ours) if other in results else (ours, other)
        ratios = {
            "spans per CPU second": top.cost.spans_per_cpu_s / bottom.cost.spans_per_cpu_s,
            "spans per second": top.cost.spans_per_s / bottom.cost.spans_per_s,
        }
        if other in peers:
            ratios["bytes, staging included"] = top.bytes_a_run / bottom.bytes_a_run
        if top.idle_mb and bottom.idle_mb:
            ratios |= {"idle memory": top.idle_mb / bottom.idle_mb, "start-up": top.start_up_s / bottom.start_up_s}
        print(f"{top.name} / {bottom.name}: " + "; ".join(f"{ratio:.2f}x {name}" for name, ratio in ratios.items()))


if __name__ == "__main__":
    main()
