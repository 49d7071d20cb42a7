"""Imports many runs and exports them again while spans keep arriving, and prints each process's peak memory.

    python benchmarks/import_export.py [RUNS]

The service runs without processing, so the embedding model is not counted. Nor is PostgreSQL. Needs Linux or macOS.
"""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import httpx

PROGRAM = str(Path(sysconfig.get_path("scripts")) / "otel-traj")
LIMIT_MB = 300


def chat_log(number: int, rng: random.Random) -> dict[str, Any]:
    def words(count: int) -> str:
        return rng.randbytes(3 * count).hex(" ", 3)

    messages: list[dict[str, Any]] = [{"role": "system", "content": words(150)}, {"role": "user", "content": words(30)}]
    for step in range(3):
        call = {"id": f"call-{step}", "function": {"name": "look_up", "arguments": json.dumps({"query": words(4)})}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": words(80)})
    messages.append({"role": "assistant", "content": words(50)})
    return {"run_id": f"run-{number}", "agent_id": "bulk", "reward": rng.random(), "messages": messages}


def write_array(path: Path, runs: int) -> None:
    """The hardest case to stream: one compressed array on one line."""
    rng = random.Random(0)
    with gzip.open(path, "wt", compresslevel=1) as file:
        for number in range(runs):
            file.write(("," if number else "[") + json.dumps(chat_log(number, rng)))
        file.write("]")


def send_spans(url: str, stop: threading.Event, waits_s: list[float]) -> None:
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        while not stop.wait(0.1):
            span = {
                "traceId": os.urandom(16).hex(),
                "spanId": os.urandom(8).hex(),
                "name": "chat",
                "startTimeUnixNano": time.time_ns(),
                "endTimeUnixNano": time.time_ns(),
                "attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}],
            }
            answer = http.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
            waits_s.append(answer.raise_for_status().elapsed.total_seconds())


def peak_mb(process: "subprocess.Popen[bytes]") -> float:
    """Waits for the process to end."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def timed(*arguments: str) -> tuple[int, float]:
    """Runs a command, and returns how many lines it wrote and its peak memory."""
    began = time.monotonic()
    with subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.PIPE) as process:
        lines = sum(1 for _ in process.stdout or ())
        peak = peak_mb(process)
    if process.returncode:
        sys.exit(f"{arguments[0]} failed.")
    print(f"{arguments[0]}: {time.monotonic() - began:.1f} s, peak {peak:.0f} MB")
    return lines, peak


def wait_until_ready(url: str, service: "subprocess.Popen[bytes]") -> None:
    while service.poll() is None:
        try:
            httpx.get(f"{url}/readyz", trust_env=False).raise_for_status()
        except httpx.HTTPError:
            time.sleep(0.2)
        else:
            return
    sys.exit("The service did not start.")


def measure(folder: Path, runs: int) -> None:
    write_array(path := folder / "runs.json.gz", runs)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = ["--port", str(port), "--grpc-port", "0", "--no-processing", "--data-dir", str(folder / "data")]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_TRAJ_")}
    service = subprocess.Popen([PROGRAM, "serve", *options], env=environment, stdout=subprocess.DEVNULL)
    stop, waits_s = threading.Event(), list[float]()
    ingest = threading.Thread(target=send_spans, args=(url, stop, waits_s))
    try:
        wait_until_ready(url, service)
        ingest.start()
        _, import_peak = timed("import", str(path), "--url", url)
        exported, export_peak = timed("export", "--to", "trajectory", "--agent-id", "bulk", "--url", url)
        kept_up = ingest.is_alive()
    finally:
        stop.set()
        if ingest.is_alive():
            ingest.join()
        service.terminate()
        service_peak = peak_mb(service) if service.returncode is None else 0
    print(f"service: peak {service_peak:.0f} MB")
    print(f"{exported:,} of {runs:,} runs came back. Slowest of {len(waits_s)} span requests: {max(waits_s):.2f} s")
    if exported != runs or not kept_up or max(import_peak, export_peak, service_peak) > LIMIT_MB:
        sys.exit(f"Failed: runs are missing, ingest stopped, or a process took more than {LIMIT_MB} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)  # Under root, the database runs as another user.
        measure(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
