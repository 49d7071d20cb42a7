"""The CPU that one replayed call takes, with 1, 10 and 100 times as many calls in the recording.

    python benchmarks/replay.py [RUNS]

Each run has five calls, and all runs have the same system prompt. Every size replays the same number of
calls, from runs that are spread over the recording, through httpx and the real hooks. In the second row each request
holds an address that the record has redacted, which no hash can find. The best of three rounds counts.
"""

import json
import sys
import time
from contextlib import suppress
from typing import Any

import httpx
from measuring import hardware

import otel_traj
from otel_traj.replay.recording import Recording

CALLS_A_RUN = 5
SIZES = (1, 10, 100)
MOST_GROWTH = 1.5
SYSTEM = "You look after orders. Check before you refund. " * 20
# Nothing listens here, and nothing is sent.
URL = "http://127.0.0.1:9/v1/chat/completions"


def question(run: int, address: str) -> str:
    return f"Where is order {run}? Write to {address}."


def answer(run: int, step: int) -> str:
    return f"Order {run} has reached stop {step}. " * 10


def record(run: int, address: str) -> dict[str, Any]:
    def message(role: str, text: str) -> dict[str, Any]:
        return {"role": role, "content": [{"type": "text", "text": text}]}

    turns = []
    for step in range(CALLS_A_RUN):
        new = (
            [message("user", "Go on.")]
            if step
            else [message("system", SYSTEM), message("user", question(run, address))]
        )
        turns.append({"model": "m", "messages": [*new, message("assistant", answer(run, step))]})
    return {"id": f"run-{run}", "data": {"turns": turns}}


def play(client: httpx.Client, run: int) -> None:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question(run, "ann@example.com")}]
    for step in range(CALLS_A_RUN):
        response = client.post(URL, content=json.dumps({"model": "m", "messages": messages}))
        reply = response.json()["choices"][0]["message"]
        assert reply["content"] == answer(run, step)
        messages += [reply, {"role": "user", "content": "Go on."}]


def measure(played: int, size: int, address: str) -> tuple[float, float]:
    """Milliseconds for each replayed call, and for each recorded one to load."""
    records = [record(run, address) for run in range(played * size)]
    calls_ms, load_ms = [], []
    with httpx.Client() as client:
        for _ in range(3):
            began = time.process_time()
            block = otel_traj.replay(Recording.load(records))
            load_ms.append(1000 * (time.process_time() - began) / (len(records) * CALLS_A_RUN))
            # The other runs are never made, which is reported when the block ends.
            with suppress(otel_traj.ReplayError), block:
                began = time.process_time()
                for run in range(0, played * size, size):
                    play(client, run)
                calls_ms.append(1000 * (time.process_time() - began) / (played * CALLS_A_RUN))
    return min(calls_ms), min(load_ms)


def main() -> None:
    played = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    print(hardware())
    worst = 0.0
    for name, address in (("exact", "ann@example.com"), ("redacted", "[REDACTED:email]")):
        results = [measure(played, size, address) for size in SIZES]
        for size, (call_ms, load_ms) in zip(SIZES, results, strict=True):
            ratio = call_ms / results[0][0]
            worst = max(worst, ratio)
            calls = played * size * CALLS_A_RUN
            print(
                f"{name:9}{calls:7,} calls: {call_ms:.2f} ms a call, ratio {ratio:.2f}; loading {load_ms:.2f} ms a call"
            )
    if worst > MOST_GROWTH:
        sys.exit(f"A call's cost grew {worst:.2f} times with the recording. The limit is {MOST_GROWTH}.")


if __name__ == "__main__":
    main()
