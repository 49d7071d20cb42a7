import pytest

from otel_traj.client import Client


@pytest.fixture
def client(service, monkeypatch):
    """A client of `service`, which commands then find too."""
    monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
    with Client() as client:
        yield client
