import gc
import os
from pathlib import Path

import certifi
import pytest
import trustme
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = [f"fixtures.{path.stem}" for path in sorted(Path(__file__).parent.glob("fixtures/*.py"))]


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a stress, scale or many-process test; CI and `make test-all` run it")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for processes and timeouts, so it takes more workers than cores to keep the cores busy."""
    return os.cpu_count() + 2


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imported SDKs are a million objects, and a collection that walks them all takes a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _survivors_frozen():
    """The same for what tests import and cache as they run."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def _one_authority(tmp_path_factory):
    path = tmp_path_factory.mktemp("authority") / "authority.pem"
    trustme.CA().cert_pem.write_to_path(path)
    return str(path)


@pytest.fixture(autouse=True)
def _no_public_authorities(monkeypatch, _one_authority):
    """Each HTTP client would spend 70 ms on parsing them. Only session fixtures, which come first, may download."""
    monkeypatch.setenv("SSL_CERT_FILE", _one_authority)
    monkeypatch.setattr(certifi, "where", lambda: _one_authority)


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OTEL_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
