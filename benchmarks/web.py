"""How soon the pages open in Chromium: a 2,000-step run, a 5 MB tool result, hostile Markdown, and a long list.

    python benchmarks/web.py                    # the pages of runs
    python benchmarks/web.py list [DATA_DIR]    # the list, over the 100,000 runs of stats.py; DATA_DIR keeps them

Each figure is the median of five loads, after one that warms the caches. "Open" is from the request until the frame
after the load event. CPU times, which a busy machine changes less, leave out PostgreSQL, and the service's includes
this script's own. For the list, the CPU time of the request alone follows, with PostgreSQL's.
Needs Linux, and Chromium on PATH.
"""

import gc
import json
import shutil
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import httpx
import stats
from playwright.sync_api import Page, sync_playwright

from otel_traj_collector.server.service import Service, running
from otel_traj_collector.settings.service import Settings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
stored = import_module("support.stored_runs")

ROUNDS = 5
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
HOSTILE = [
    "[" * 19_000,
    "*a **b " * 2700,
    "![[](" * 3800,
    "|a" * 3000 + "\n" + "|-" * 3000 + "\na" * 3000,
    "`` ` " * 3800,
]


def long_run(steps: int, parts_at: int | None = None) -> dict[str, Any]:
    start, turns = datetime(2026, 1, 1, tzinfo=UTC), []
    for step in range(steps):
        found = json.dumps({"path": f"src/file_{step}.py", "lines": step, "text": "def work(): return 1\n" * 30})
        asks, answer = stored.used("read", {"file": step + (step == parts_at)}, found, step % 97 == 96)
        asks["content"] = [{"type": "text", "text": f"Next is **file {step}**, since `work` is called from there."}]
        began, ran = ((start + timedelta(seconds=3 * step + lag)).isoformat() for lag in (0, 2))
        turn = {"model": "gpt-4o", "start_time": began, "duration_ns": 2 * 10**9, "messages": [asks, answer]}
        tool_run = {"tool_call_id": "call-1", "name": "read", "start_time": ran, "duration_ns": 10**9}
        turns.append(turn | {"tool_runs": [tool_run]})
    return {"task": "Read every file", "turns": turns}


def run_pages(service: Service) -> dict[str, str]:
    def add(data: dict[str, Any]) -> str:
        return service.backend.records.create(stored.ORG, "coder", data).id

    long, other = add(long_run(2000)), add(long_run(2000, parts_at=1000))
    log = json.dumps([{"line": n, "text": "connection reset by peer " * 3} for n in range(50_000)])
    hostile = [[stored.said("assistant", text)] for text in HOSTILE * 4]
    return {
        "one step": f"/trajectories/{add(stored.run_data('Say hello'))}",
        "2,000 steps": f"/trajectories/{long}",
        "2,000 steps, at 1,500": f"/trajectories/{long}?step=1500#conversation",
        f"{len(log) / 1e6:.1f} MB result": f"/trajectories/{add(stored.run_data('Read', stored.used('log', {}, log)))}",
        "hostile Markdown": f"/trajectories/{add(stored.run_data('Echo', *hostile))}",
        "compare 2,000 steps": f"/compare?a={long}&b={other}",
    }


def list_pages(service: Service) -> dict[str, str]:
    if not service.backend.records.newest(stored.EVERYTHING, limit=1):
        stats.seed(service.backend.database)
    [newest] = service.backend.records.newest(stored.EVERYTHING, limit=1, include_data=False)
    return {
        "list": "/",
        "list, an agent": "/?agent_id=agent-1",
        "list, filtered": "/?agent_id=agent-3&status=failed&min_score=0.9",
        "list, no match": "/?tool=none",
        "list, a failed tool": "/?failed_tool=tool_1",
        "next run": f"/trajectories/{newest.id}/next?status=failed",
    }


def measure(page: Page, name: str, url: str) -> None:
    rounds, devtools = [], page.context.new_cdp_session(page)
    for _ in range(1 + ROUNDS):
        page.goto("about:blank")
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        before_s = time.process_time()
        response = page.goto(url)
        open_ms, service_ms = page.evaluate(PAINTED), 1000 * (time.process_time() - before_s)
        if not (response and response.ok):
            sys.exit(f"{url} did not open.")
        metrics = {each["name"]: each["value"] for each in devtools.send("Performance.getMetrics")["metrics"]}
        devtools.send("Performance.disable")
        rounds.append((open_ms, service_ms, 1000 * metrics["TaskDuration"], len(response.body()) / 1000))
        page.wait_for_load_state("networkidle")
    medians = (statistics.median(each) for each in zip(*rounds[1:], strict=True))
    print("{:24} open {:5.0f} ms   CPU: service {:4.0f} ms, page {:4.0f} ms   {:4.0f} kB".format(name, *medians))


def measure_requests(service: Service, paths: list[str]) -> None:
    with httpx.Client(base_url=service.url, headers={"accept": "text/html"}, timeout=60, trust_env=False) as client:
        for path in paths:
            stats.measure(service.backend.database, client, path)


def main(data_dir: Path, *, of_list: bool) -> None:
    quiet = ["--disable-background-networking", "--no-proxy-server"]
    with running(Settings(port=0, grpc_port=0, data_dir=data_dir, processing=False)) as service:
        gc.freeze()  # As `serve` does after its imports.
        pages = list_pages(service) if of_list else run_pages(service)
        with (
            sync_playwright() as playwright,
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet) as browser,
        ):
            page = browser.new_page()
            for name, path in pages.items():
                measure(page, name, service.url + path)
        if of_list:
            measure_requests(service, [*(path for name, path in pages.items() if "list" in name), "/suggestions"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        main(Path(sys.argv[2] if sys.argv[2:] else scratch), of_list=sys.argv[1:2] == ["list"])
