from contextlib import ExitStack

import pytest

from otel_traj_collector.server.service import running
from otel_traj_collector.settings.access import AccessSettings
from otel_traj_collector.settings.service import Settings
from support.keys import http_client
from support.ports import free_port


@pytest.fixture
def start(database_url, no_model):
    """Starts one more replica on the test's database."""
    with ExitStack() as stack:

        def start(judge=None, **access):
            settings = Settings(
                port=0,
                grpc_port=free_port(),
                database_url=database_url,
                processing=False,
                judge=judge,
                access=AccessSettings(**access),
            )
            return stack.enter_context(running(settings))

        yield start


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def api(service):
    with http_client(service) as client:
        yield client
