"""A steady load for 20 minutes, with a short revision window: memory, staging and the backlog must level off.

The verdict compares the mean of the last quarter with that of the second. The exit status is 1 if something still
grows, if the rate was not kept, or if a run is missing. Memory is PSS. Postgres's leaves out its shared buffers, a
cache of fixed size that fills as the store grows. Needs Linux.
"""

import argparse
import statistics
import time
from typing import NamedTuple

import workload
from measuring import Load, hardware, memory_mb, private_memory_mb, scratch

from service import Service

SAMPLES = 80
RUNS_PER_BATCH = workload.SPANS_PER_BATCH / workload.SPANS_PER_RUN


class Sample(NamedTuple):
    service_mb: float
    postgres_mb: float
    staged_rows: float
    staging_mb: float
    backlog_runs: float


# Growth up to a factor plus an amount is noise: staging is a sawtooth, and the backlog is near zero.
FACTORS = Sample(service_mb=1.1, postgres_mb=1.1, staged_rows=1.2, staging_mb=1.2, backlog_runs=1.2)
AMOUNTS = Sample(service_mb=0, postgres_mb=0, staged_rows=0, staging_mb=0, backlog_runs=2 * RUNS_PER_BATCH)


def sample(service: Service, processing: bool) -> Sample:
    own, postgres = service.own_and_postgres()
    backlog = service.value("SELECT count(*) FROM otel_traj.traces WHERE due_at < now()")
    backlog += service.rows("processing_queue") if processing else 0
    return Sample(
        memory_mb(own), private_memory_mb(postgres), service.rows("staged"), service.staging_bytes() / 1e6, backlog
    )


def third_of_a_core(service: Service, processing: bool) -> float:
    """In runs a second. The first load only warms up."""
    for load in (Load.of(50, 2), Load.of(512, 3)):
        cpu_s = service.cpu_s()
        service.ingest(load)
        if processing:
            service.wait_until_processed()
    return load.runs / (service.cpu_s() - cpu_s) / 3


def soak(service: Service, seconds: float, rate: float, processing: bool) -> tuple[list[list[Sample]], float]:
    """The samples of each quarter, and the rate that was reached."""
    runs, earlier = int(seconds * rate), service.stored_runs()
    quarters: list[list[Sample]] = [[], [], [], []]
    print(f"{'minute':>7}{'runs':>10}{'cores':>7}" + "".join(f"{name:>14}" for name in Sample._fields))
    began = sampled_at = time.monotonic()
    cpu_s = service.cpu_s()
    for number, batch in enumerate(workload.batches(runs, 1, time.time_ns() - 10**10, 1000 / rate), 1):
        sent = min(runs, number * RUNS_PER_BATCH)
        time.sleep(max(0, began + sent / rate - time.monotonic()))
        if (now := time.monotonic()) - sampled_at >= seconds / SAMPLES:
            quarters[min(3, int(4 * sent / runs))].append(latest := sample(service, processing))
            cores = (service.cpu_s() - cpu_s) / (now - sampled_at)
            cpu_s, sampled_at = service.cpu_s(), now
            cells = "".join(f"{value:14,.0f}" for value in latest)
            print(f"{(now - began) / 60:7.1f}{sent:10,.0f}{cores:7.2f}{cells}", flush=True)
        service.send(batch)
    reached = runs / (time.monotonic() - began)
    service.wait_until_stored(earlier + runs)
    print(f"\nAll {runs:,} runs are stored, at {reached:.1f} a second.")
    return quarters, reached


def still_growing(second: list[Sample], last: list[Sample]) -> list[str]:
    if not (second and last):
        raise SystemExit("Too few batches for a verdict: raise --minutes or --rate.")
    print(f"{'':14}{'2nd quarter':>13}{'4th quarter':>13}{'limit':>10}")
    growing = []
    for column, name in enumerate(Sample._fields):
        before, after = (statistics.mean(each[column] for each in quarter) for quarter in (second, last))
        limit = before * FACTORS[column] + AMOUNTS[column]
        print(f"{name:14}{before:13,.1f}{after:13,.1f}{limit:10,.1f}  {'level' if after <= limit else 'grows'}")
        if after > limit:
            growing.append(name)
    return growing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument(
        "--rate", type=float, help="runs a second; by default what takes a third of a core at the start"
    )
    parser.add_argument("--window", type=int, default=60, help="the revision window, in seconds")
    parser.add_argument("--no-processing", action="store_true", help="ingest only, which makes the default rate higher")
    options = parser.parse_args()
    processing = not options.no_processing
    flags = [f"--revision-window={options.window}s", f"--idle-timeout={options.window}s"]

    print(hardware())
    with scratch() as folder, Service(folder, *flags, *([] if processing else ["--no-processing"])) as service:
        rate = options.rate or third_of_a_core(service, processing)
        print(f"{rate:.1f} runs a second for {options.minutes:g} minutes, {'with' if processing else 'no'} processing")
        quarters, reached = soak(service, 60 * options.minutes, rate, processing)
    faults = [f"{name} grows" for name in still_growing(quarters[1], quarters[3])]
    if reached < 0.95 * rate:
        faults.append("the rate was not kept")
    if faults:
        raise SystemExit(f"Failed: {', '.join(faults)}.")
    print("Passed: everything levels off.")


if __name__ == "__main__":
    main()
