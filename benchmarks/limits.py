"""How soon, and in how much memory, the service refuses what is past its limits, and how assembly grows with a run.

    python benchmarks/limits.py [START_OF_A_CASE'S_NAME ...]

One service takes all cases, so a peak includes what malloc has kept from earlier ones.
The service runs without processing, so the embedding model is not counted. Nor is PostgreSQL. Needs Linux.
"""

import gc
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import repeat
from pathlib import Path
from typing import Any

import grpc
import httpx

from otel_traj.assembly import assemble

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
oversized, ports = import_module("support.oversized"), import_module("support.ports")

PROGRAM = str(Path(sysconfig.get_path("scripts")) / "otel-traj")
MIB = 2**20


@contextmanager
def serving(port: int, grpc_port: int) -> Iterator[Path]:
    """Yields the process's folder under /proc."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        options = ["--port", str(port), "--grpc-port", str(grpc_port), "--data-dir", folder, "--no-processing"]
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "OTEL_TRAJ_DATABASE_URL": ""}
        with subprocess.Popen([PROGRAM, "serve", *options], env=environment, stdout=subprocess.DEVNULL) as service:
            try:
                while service.poll() is None:
                    with suppress(httpx.TransportError):
                        httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False)
                        break
                    time.sleep(0.1)
                yield Path(f"/proc/{service.pid}")
            finally:
                service.terminate()


def cpu_s(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def refusals(wanted: tuple[str, ...]) -> None:
    port, grpc_port = ports.free_port(), ports.free_port()
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)
    channel = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", [("grpc.enable_http_proxy", 0)])
    method = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")

    def post(body: Any, kind: str = "json", encoding: str = "identity") -> str:
        headers = {"Content-Type": f"application/{kind}", "Content-Encoding": encoding}
        try:
            return str(client.post("/v1/traces", content=body, headers=headers).status_code)
        except httpx.TransportError:
            return "closed"

    def export(body: bytes) -> str:
        try:
            method(body, compression=grpc.Compression.Gzip)
        except grpc.RpcError as error:
            return str(error.code().name)
        return "OK"

    cases: dict[str, Callable[[], str]] = {
        "gzip bomb, 256 MiB": partial(post, oversized.bomb("gzip", 256), encoding="gzip"),
        "zstd bomb, 256 MiB": partial(post, oversized.bomb("zstd", 256), encoding="zstd"),
        "JSON 100,000 deep": partial(post, b"[" * 100_000 + b"]" * 100_000),
        "endless body": lambda: post(repeat(b" " * MIB)),
        "60 MiB of []": partial(post, oversized.empty_arrays(20 * MIB)),
        "60 MiB of empty spans": partial(post, oversized.empty_spans(30 * MIB), "x-protobuf"),
        # The time includes the sender's compression.
        "gRPC gzip bomb, 256 MiB": partial(export, bytes(256 * MIB)),
    }
    with serving(port, grpc_port) as process, client, channel:
        for name, send in (case for case in cases.items() if case[0].startswith(wanted)):
            for at_once in (1, 4 if name.startswith("gRPC") else 16):
                (process / "clear_refs").write_text("5")  # Resets the peak.
                began, cpu_before_s = time.perf_counter(), cpu_s(process)
                with ThreadPoolExecutor(at_once) as threads:
                    answers = Counter(future.result() for future in [threads.submit(send) for _ in range(at_once)])
                taken_s = time.perf_counter() - began
                peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) * 1024 / 1e6
                cost = f"{taken_s:5.2f} s {cpu_s(process) - cpu_before_s:5.2f} s of CPU {peak_mb:5.0f} MB"
                print(f"{name:24} x{at_once:<3} {cost}  {dict(answers)}", flush=True)


def assembly_s(kind: str, steps: int) -> float:
    observations, times_s = oversized.long_run(kind, steps), []
    for _ in range(3):
        gc.collect()
        began = time.process_time()
        assemble(observations)
        times_s.append(time.process_time() - began)
    return min(times_s)


if __name__ == "__main__":
    refusals(tuple(sys.argv[1:]) or ("",))
    for kind in () if sys.argv[1:] else oversized.LONG_RUNS:
        few_s, many_s = assembly_s(kind, 500), assembly_s(kind, 2000)
        print(f"{kind:18} 2,000 steps take {many_s:.2f} s of CPU, {many_s / few_s:.1f} times as long as 500")
