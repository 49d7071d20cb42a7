"""`otel-traj serve` as a process that is killed and started again, and what it ought to hold in the end."""

import json
import os
import subprocess
from contextlib import suppress

import httpx
import psutil

from otel_traj import Client
from otel_traj.otlp.answers import MISSING_BASE_STATUS
from otel_traj.store.embedded.cluster import Cluster
from support.cli import PROGRAM, otel_traj
from support.incremental import WITH_REFERENCES
from support.ports import free_port
from support.processes import freeze, has_ended
from support.spans import PROTOBUF
from support.waiting import wait_for

_FROM_SPANS = ("id", "agent_id", "task", "tags", "reward", "outcome_score", "created_at", "data")


class Replica:
    def __init__(self, log, *arguments):
        self._log, port = log, free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = [PROGRAM, "serve", f"--port={port}", "--grpc-port=0", "--no-processing", *map(str, arguments)]
        self.answers_to_references = []
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.http.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.kill()
        if failure:
            print(self._log.read_text()[-2000:])

    def start(self):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=environment, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_ready(self):
        assert self.process.poll() is None, f"serve ended by itself:\n{self._log.read_text()[-2000:]}"
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200
        return False

    def acknowledges(self, body, with_references=None):
        """False where an exporter would send again. Any other refusal would lose the spans, and fails the test.

        `with_references` holds the same spans. It goes first, and `body` only if a call that it refers to is missing.
        """
        try:
            if with_references:
                reply = self.http.post("/v1/traces", content=with_references, headers=WITH_REFERENCES)
                self.answers_to_references.append(reply.status_code)
            if not with_references or reply.status_code == MISSING_BASE_STATUS:
                reply = self.http.post("/v1/traces", content=body, headers=PROTOBUF)
        except httpx.TransportError:
            return False
        if reply.status_code == 503:
            assert "retry-after" in reply.headers
            return False
        assert (reply.status_code, reply.content) == (200, b"")
        return True

    def records_once_assembled(self, timeout_s=120):
        def backlog_is_empty():
            backlog = self.http.get("/v1/diagnostics").raise_for_status().json()["backlog"]
            assert not (backlog and backlog["traces_set_aside"]), backlog
            return backlog and not backlog["traces_awaiting_assembly"]

        wait_for(backlog_is_empty, timeout_s)
        with Client(self.url) as client:
            return list(client.iterate(page_size=500))


def kill_postgres(data_dir):
    """SIGKILL for the postmaster and all its children, so that none of them writes anything more."""
    postmaster = Cluster(data_dir / "postgres").postmaster()
    freeze(postmaster)  # It can neither fork another child nor react to the death of one.
    doomed = [*postmaster.children(recursive=True), postmaster]
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: all(map(has_ended, doomed)))


def converted(folder, bodies):
    """The documents that `otel-traj convert` makes of these requests."""
    path = folder / "spans.pb"
    path.write_bytes(b"".join(bodies))  # Joined protobuf messages are one message.
    return [json.loads(line) for line in otel_traj("convert", path, timeout_s=900).stdout.split("\n") if line]


def assert_same_runs(records, documents):
    stored, expected = ({r["id"]: {name: r[name] for name in _FROM_SPANS} for r in rs} for rs in (records, documents))
    different = [id_ for id_ in expected if id_ in stored and stored[id_] != expected[id_]]
    faults = {
        "repeated": len(records) - len(stored),
        "lost": len(expected.keys() - stored.keys()),
        "surplus": len(stored.keys() - expected.keys()),
        "different": len(different),
    }
    for id_ in different[:1]:
        name = next(name for name in _FROM_SPANS if stored[id_][name] != expected[id_][name])
        raise AssertionError(f"{faults}: {id_} has the {name}\n{stored[id_][name]}\nand not\n{expected[id_][name]}")
    assert not any(faults.values()), faults
