import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.collector import Collector, Sink
from support.needs import ROOT, lacking


@pytest.fixture(scope="session")
def binary():
    """The Collector that `make collector` built, or the one that OTELCOL names."""
    locate = ["sh", ROOT / "collector/distribution/build.sh", "--path"]
    path = os.environ.get("OTELCOL") or subprocess.check_output(locate, text=True).strip()
    return path if Path(path).is_file() else lacking("the Collector, which `make collector` builds with Go")


@pytest.fixture
def collector(binary, tmp_path):
    """Call it with the two destinations' URLs and any other settings, to start a Collector."""
    with ExitStack() as stack:
        yield lambda *urls, **settings: stack.enter_context(Collector(binary, tmp_path, *urls, **settings))


@pytest.fixture
def sinks():
    with Sink() as ours, Sink() as backend:
        yield ours, backend


@pytest.fixture(scope="module")
def _running_fork(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("collector")
    with Sink() as ours, Sink() as backend, Collector(binary, folder, ours.url, backend.url) as collector:
        yield SimpleNamespace(collector=collector, ours=ours, backend=backend)


@pytest.fixture
def fork(_running_fork):
    """A Collector with an empty sink at the end of each branch."""
    _running_fork.ours.requests.clear()
    _running_fork.backend.requests.clear()
    return _running_fork
