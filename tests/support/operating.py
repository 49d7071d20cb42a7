"""What an operator sees of a service: its metrics and its processes."""

import socket
import subprocess
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from support.cli import started
from support.spans import PROTOBUF
from support.waiting import wait_for

SPANS_A_RUN = 3


def send(api, body):
    return api.post("/v1/traces", content=body, headers=PROTOBUF)


def scrape(api):
    """Values by the metric's name without its prefix, followed by the labels' values in the order of their names."""
    families = text_string_to_metric_families(api.get("/metrics").raise_for_status().text)
    return {
        " ".join([sample.name.removeprefix("otel_traj_"), *dict(sorted(sample.labels.items())).values()]): sample.value
        for family in families
        for sample in family.samples
    }


def scrape_with_backlog(api):
    """A scrape leaves the backlog out if the database is slow to answer."""
    return wait_for(lambda: (found := scrape(api))["database_up"] and found)


@contextmanager
def serving(*arguments, env=None):
    """The process of `serve`, and a client of it."""
    with started("serve", "--port", 0, *arguments, env={"OTEL_TRAJ_GRPC_PORT": 0} | (env or {})) as process:
        line = process.stdout.readline()
        assert line.startswith("otel-traj is listening on"), process.communicate()
        with httpx.Client(base_url=line.split()[-1], timeout=60, trust_env=False) as api:
            yield process, api


def children_of(process):
    listed = subprocess.run(["ps", "-Awwo", "ppid=,pid=,args="], capture_output=True, text=True, check=True).stdout
    rows = (line.split() for line in listed.splitlines() if "serve_as_child" in line)
    return {int(row[1]) for row in rows if int(row[0]) == process.pid}


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0
