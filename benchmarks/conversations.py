"""How soon a conversation of 300 turns opens, beside one of 30. Exits with 1 if it takes over three times as long.

    python benchmarks/conversations.py

Each turn repeats the whole history and names no conversation, so the store links them. "Open" is as in web.py. The
route gives all runs at once, and is timed for information.
"""

import gc
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import httpx
from playwright.sync_api import Page, sync_playwright

from otel_traj_collector.server.service import Service, running
from otel_traj_collector.settings.service import Settings
from web import PAINTED, ROUNDS

spans = import_module("support.spans")

TURNS = (30, 300)
MAX_RATIO = 3


def chat(service: Service, http: httpx.Client, turns: int) -> str:
    tracing, history = spans.Tracing(), [spans.system("You answer questions about orders.")]
    for number in range(turns):
        history.append(spans.user(f"Where is order {turns}-{number}?"))
        reply = spans.assistant(f"Order **{number}** left the warehouse today, and should reach you by Friday. " * 3)
        tracing.chat(history, reply)
        history.append(reply)
    for start in range(0, turns, 30):
        body = spans.otlp(tracing.spans[start : start + 30])
        http.post("/v1/traces", content=body, headers={"content-type": "application/x-protobuf"}).raise_for_status()
    service.drain(300)
    [found] = [each for each in http.get("/v1/conversations").json() if each["run_count"] == turns]
    return str(found["id"])


def open_ms(page: Page, url: str) -> float:
    page.goto("about:blank")
    if not ((response := page.goto(url)) and response.ok):
        sys.exit(f"{url} did not open.")
    return float(page.evaluate(PAINTED))


def request_ms(http: httpx.Client, path: str) -> float:
    return 1000 * http.get(path).raise_for_status().elapsed.total_seconds()


def compare(name: str, measure: Callable[[str], float], addresses: list[str]) -> float:
    """In turns, so that a busy machine slows both alike."""
    rounds = [[measure(address) for address in addresses] for _ in range(1 + ROUNDS)]
    short, long = (statistics.median(each) for each in zip(*rounds[1:], strict=True))
    print(f"{name:18} {TURNS[0]} turns {short:5.0f} ms   {TURNS[1]} turns {long:5.0f} ms   {long / short:.1f} times")
    return float(long / short)


def main(data_dir: Path) -> bool:
    quiet = ["--disable-background-networking", "--no-proxy-server"]
    with (
        running(Settings(port=0, grpc_port=0, data_dir=data_dir, processing=False)) as service,
        httpx.Client(base_url=service.url, timeout=120, trust_env=False) as http,
    ):
        paths = [f"/conversations/{chat(service, http, turns)}" for turns in TURNS]
        gc.freeze()  # As `serve` does after its imports.
        compare("the route", partial(request_ms, http), [f"/v1{path}" for path in paths])
        compare("the page's HTML", partial(request_ms, http), paths)
        with (
            sync_playwright() as playwright,
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet) as browser,
        ):
            ratio = compare("the page, open", partial(open_ms, browser.new_page()), [service.url + p for p in paths])
    return ratio <= MAX_RATIO


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        sys.exit(not main(Path(scratch)))
