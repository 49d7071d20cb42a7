import httpx
import pytest

from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings


@pytest.fixture
def settings(database_url, no_model):
    return Settings(port=0, database_url=database_url, processing=False)


@pytest.fixture
def plain_service(settings):
    with running(settings) as service:
        yield service


@pytest.fixture
def api(plain_service):
    """An HTTP client of a service that has no embedding model and does no background processing."""
    with httpx.Client(base_url=plain_service.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def create(api):
    def create(agent_id="support", data=None, **changes):
        created = api.post("/v1/trajectories/", json={"agent_id": agent_id, "data": data or {}})
        assert created.status_code == 200, created.text
        if changes:
            return api.patch(f"/v1/trajectories/{created.json()['id']}", json=changes).raise_for_status().json()
        return created.json()

    return create
