"""What the service benchmarks share: a server as a tree of processes, a timed load, and a line on the hardware."""

import http.client
import os
import platform
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import psutil
import workload

ROOT = Path(__file__).resolve().parents[1]
_FOREIGN_SETTINGS = ("OTEL_", "MLFLOW_", "PHOENIX_", "PYTHONDONTWRITEBYTECODE")
_OWN_SETTINGS = ("OTEL_TRAJ_EMBEDDING_MODEL_DIR",)


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return (
        f"{name}, {len(os.sched_getaffinity(0))} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f} at the start"
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        # Under root, the embedded Postgres runs as another user.
        Path(folder).chmod(0o755)
        yield Path(folder)


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def p95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def cpu_s(tree: Callable[[], Sequence[psutil.Process]]) -> float:
    """A process that has ended is counted in its parent. If one ends during the sum, the sum starts again."""
    while True:
        processes = tree()
        with suppress(psutil.NoSuchProcess):
            return sum(sum(process.cpu_times()[:4]) for process in processes)


def memory_mb(processes: Sequence[psutil.Process]) -> float:
    """By PSS, which counts a page that several processes share only once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def private_memory_mb(processes: Sequence[psutil.Process]) -> float:
    """Without shared memory and mapped files."""
    total_kib = 0
    for process in processes:
        with suppress(OSError):
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            total_kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon:"))
    return total_kib * 1024 / 1e6


@dataclass(frozen=True)
class Load:
    runs: int
    batches: list[bytes]

    @classmethod
    def of(cls, runs: int, seed: int) -> Self:
        return cls(runs, list(workload.batches(runs, seed)))


@dataclass(frozen=True)
class Cost:
    runs: int
    cpu_s: float
    wall_s: float

    @property
    def spans_per_cpu_s(self) -> float:
        return self.runs * workload.SPANS_PER_RUN / self.cpu_s

    @property
    def spans_per_s(self) -> float:
        return self.runs * workload.SPANS_PER_RUN / self.wall_s


class Server:
    """A program that takes OTLP on loopback and keeps its data in `folder`. It runs inside a `with` block."""

    name: str
    ready_path: str
    headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = free_port()

    def command(self) -> list[str]:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return {}

    def stored_runs(self) -> int:
        """How many whole runs the database holds that it did not hold at the start."""
        raise NotImplementedError

    def is_busy(self) -> bool:
        """A cheap sign that it is too early to count."""
        return False

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if k in _OWN_SETTINGS or not k.startswith(_FOREIGN_SETTINGS)}
        self.started_at = time.perf_counter()
        with (self.folder / "output.log").open("wb") as log:
            self._child = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                env=inherited | {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"} | self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.wait_until(self._answers, "to start", interval_s=0.02)
        except BaseException:
            self._stop()
            raise
        self.start_up_s = time.perf_counter() - self.started_at
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def processes(self) -> list[psutil.Process]:
        root = psutil.Process(self._child.pid)
        return [root, *root.children(recursive=True)]

    def cpu_s(self) -> float:
        self._check_alive()
        return cpu_s(self.processes)

    def wait_until(self, condition: Callable[[], object], what: str, interval_s: float = 0.05) -> None:
        deadline = time.monotonic() + 600
        while not condition():
            self._check_alive()
            if time.monotonic() > deadline:
                raise self._failure(f"took over ten minutes {what}")
            time.sleep(interval_s)

    def send(self, batch: bytes) -> None:
        """As an exporter would: again after 429 or 503."""

        def accepted() -> bool:
            status, body = self._request("POST", "/v1/traces", batch)
            if status not in (200, 429, 503):
                raise self._failure(f"answered {status} {body[:200]!r}")
            return status == 200

        self.wait_until(accepted, "to accept a batch", interval_s=0.25)

    def wait_until_stored(self, runs: int) -> None:
        self.wait_until(lambda: not self.is_busy() and self.stored_runs() >= runs, f"to store {runs:,} runs")
        if (stored := self.stored_runs()) != runs:
            raise self._failure(f"stored {stored:,} runs of {runs:,}")

    def ingest(self, load: Load, senders: int = 2) -> Cost:
        """From the first byte sent until every run is in the database."""
        expected = self.stored_runs() + load.runs
        before_s, began = self.cpu_s(), time.perf_counter()
        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(self.send, load.batches))
        self.wait_until_stored(expected)
        return Cost(load.runs, self.cpu_s() - before_s, time.perf_counter() - began)

    def _request(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        # A connection for each request spreads them over the workers.
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(method, path, body, {"content-type": "application/x-protobuf", **self.headers})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def _answers(self) -> bool:
        try:
            return self._request("GET", self.ready_path)[0] == 200
        except OSError:
            return False

    def _check_alive(self) -> None:
        if self._child.poll() is not None:
            raise self._failure(f"ended with status {self._child.returncode}")

    def _failure(self, what: str) -> SystemExit:
        output = (self.folder / "output.log").read_text(errors="replace")[-2000:]
        return SystemExit(f"{self.name} {what}. Its last output:\n{output}")

    def _stop(self) -> None:
        if self._child.poll() is not None:
            return
        tree = self.processes()
        self._child.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(60)
        for process in psutil.wait_procs(tree, timeout=3)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
