"""Imports a home folder of Claude Code sessions with `otel-traj watch --once`, then runs the command again.

    python benchmarks/sessions.py [MB]

Sessions have 3 to 60 requests, and are compacted at 600 kB. One in two has request records, so that each of its runs
holds the whole prompt. A tenth of the data is imported first, to show how time grows with size. The service runs
without processing, so the embedding model is not counted. Nor is PostgreSQL.
"""

import hashlib
import os
import random
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from import_export import PROGRAM, peak_mb
from measuring import hardware, scratch

from otel_traj.jsontext import dumps, dumps_sorted
from service import Service

LIMIT_MB = 300
LONGEST_REPEAT = 1 / 50
# The time for a megabyte in the large import, against that in the small one.
MOST_GROWTH = 1.5
COMPACT_AT_BYTES = 600_000

Line = dict[str, Any]

# Tool results are cut from the standard library's source, which is like what these agents read.
CODE = "".join(path.read_text("utf-8", "replace") for path in sorted(Path(os.__file__).parent.glob("*.py")))


class Session:
    def __init__(self, number: int) -> None:
        self.rng, self.has_records = random.Random(number), number % 2 == 0
        self.id, self.requests = self._uuid(), self.rng.choice([3, 5, 10, 20, 60])
        self.time_s = 1_780_000_000 + 20_000 * number
        self.parent: str | None = None
        self.base: str | None = None
        self.kept, self.prompt_bytes, self.tail = 0, 0, list[str]()

    def lines(self) -> Iterator[Line]:
        if self.has_records:
            tools = [
                {"name": f"tool{n}", "description": CODE[n * 2000 :][:2000], "input_schema": {}} for n in range(15)
            ]
            shape = {"system": [{"type": "text", "text": CODE[-15_000:]}], "tools": tools}
            yield {"type": "api-request-shape", "shapeHash": "shape", "shape": shape, "sessionId": self.id}
        for _ in range(self.requests):
            if self.prompt_bytes > COMPACT_AT_BYTES:
                yield self._line("system", subtype="compact_boundary")
                self.kept, self.prompt_bytes, self.tail = 0, 0, []
                yield self._message("user", self._text(8000), isCompactSummary=True)
            yield self._message("user", self._text(200))
            for _ in range(self.rng.randrange(16)):
                call = {
                    "type": "tool_use",
                    "id": f"toolu_{self._uuid()}",
                    "name": "tool1",
                    "input": {"a": self._text(300)},
                }
                yield from self._reply([{"type": "text", "text": self._text(150)}, call])
                output = self._text(self.rng.choice([200, 1000, 3000, 12_000]))
                result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
                yield self._message("user", [result], toolUseResult={"stdout": output})
            yield from self._reply([{"type": "text", "text": self._text(1000)}])

    def _reply(self, blocks: list[Line]) -> Iterator[Line]:
        reference = {"requestRef": self._uuid()} if self.has_records else {}
        if reference:
            hashes = {"base": self.base, "keep": self.kept, "tail": self.tail, "shapeHash": "shape"}
            yield {"type": "api-request", "id": reference["requestRef"], "params": {"max_tokens": 32000}, **hashes}
            self.base, self.kept, self.tail = reference["requestRef"], self.kept + len(self.tail), []
        usage = {"input_tokens": 10, "cache_read_input_tokens": self.prompt_bytes // 4, "output_tokens": 100}
        body = {"id": f"msg_{self._uuid()}", "role": "assistant", "model": "claude-sonnet-4-5", "usage": usage}
        for block in blocks:
            yield self._line("assistant", message=body | {"content": [block]}, **reference)
        self._remember({"role": "assistant", "content": blocks})

    def _message(self, role: str, content: Any, **more: Any) -> Line:
        self._remember(message := {"role": role, "content": content})
        return self._line(role, message=message, **more)

    def _remember(self, message: Line) -> None:
        self.tail.append(hashlib.sha256(encoded := dumps_sorted(message)).hexdigest())
        self.prompt_bytes += len(encoded)

    def _line(self, kind: str, **fields: Any) -> Line:
        parent, self.parent, self.time_s = self.parent, self._uuid(), self.time_s + 2
        place = {"uuid": self.parent, "parentUuid": parent, "sessionId": self.id, "isSidechain": False}
        about = {"cwd": "/home/dev/shop", "gitBranch": "main", "version": "2.1.358", "userType": "external"}
        return {
            "type": kind,
            "timestamp": datetime.fromtimestamp(self.time_s, UTC).isoformat(),
            **place,
            **about,
            **fields,
        }

    def _text(self, size: int) -> str:
        start = self.rng.randrange(len(CODE) - size)
        return f"{self.rng.randrange(10**6)} {CODE[start : start + size]}"

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128)))


def write_sessions(home: Path, numbers: Iterator[int], size_mb: float) -> tuple[float, int]:
    """Returns how many megabytes and requests it added."""
    (folder := home / ".claude/projects/shop").mkdir(parents=True, exist_ok=True)
    written_mb, requests = 0.0, 0
    while written_mb < size_mb:
        session = Session(next(numbers))
        path = folder / f"{session.id}.jsonl"
        written_mb += path.write_bytes(b"".join(dumps(line) + b"\n" for line in session.lines())) / 1e6
        os.utime(path, (session.time_s, session.time_s))
        requests += session.requests
    return written_mb, requests


def watch(home: Path, service: Service) -> tuple[float, float]:
    """Its time and its peak memory."""
    began = time.monotonic()
    command = [PROGRAM, "watch", "--once", f"--url=http://127.0.0.1:{service.port}"]
    with subprocess.Popen(command, env={"HOME": str(home)}, stdout=subprocess.DEVNULL) as process:
        peak = peak_mb(process)
    if process.returncode:
        sys.exit("watch failed.")
    return time.monotonic() - began, peak


def service_peak_mb(service: Service) -> float:
    status = Path(f"/proc/{service.processes()[0].pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(folder: Path, size_mb: float) -> None:
    home, numbers = folder / "home", iter(range(10**9))
    total_mb, requests, times_s, rates, peaks = 0.0, 0, [], [], []
    with Service(folder / "data", "--no-processing") as service:
        for share in (0.1, 0.9):
            added_mb, added = write_sessions(home, numbers, size_mb * share)
            took_s, peak = watch(home, service)
            print(
                f"{added_mb:,.0f} MB, {added:,} runs: {took_s:.1f} s, {added_mb / took_s:.1f} MB/s, peak {peak:.0f} MB"
            )
            total_mb, requests = total_mb + added_mb, requests + added
            times_s, rates, peaks = [*times_s, took_s], [*rates, took_s / added_mb], [*peaks, peak]
        again_s, _ = watch(home, service)
        stored, service_mb = service.rows("trajectories"), service_peak_mb(service)
        print(f"Again, over {total_mb:,.0f} MB: {again_s:.2f} s, 1/{sum(times_s) / again_s:.0f} of the import")
        print(f"The service: peak {service_mb:.0f} MB, {stored:,} runs in {service.database_bytes() / 1e6:,.0f} MB")
    failures = {
        f"{stored:,} runs are stored, not {requests:,}": stored != requests,
        f"a process took over {LIMIT_MB} MB": max(*peaks, service_mb) > LIMIT_MB,
        "time grew faster than size": rates[1] > MOST_GROWTH * rates[0],
        "the repeat took over a fiftieth of the import": again_s > LONGEST_REPEAT * sum(times_s),
    }
    if any(failures.values()):
        sys.exit(f"Failed: {'; '.join(text for text, has_failed in failures.items() if has_failed)}.")


if __name__ == "__main__":
    print(hardware())
    with scratch() as folder:
        measure(folder, float(sys.argv[1]) if len(sys.argv) > 1 else 1000)
