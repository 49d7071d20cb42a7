from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support.collector import Collector, Sink
from support.needs import otelcol


@pytest.fixture(scope="session")
def binary():
    return otelcol()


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
