import pytest

from otel_traj import Client
from support.stored_runs import run_data


@pytest.fixture
def client(embedder, service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def keep(client):
    """Stores a processed run, and returns its id."""

    def keep(request, *steps, agent_id="support", reward=None, **more):
        kept = client.create(agent_id, run_data(request, *steps, **more))["id"]
        if reward is not None:
            client.reward(kept, reward)
        client.process(kept)
        return kept

    return keep
