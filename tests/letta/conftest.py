import psycopg
import pytest

from fixtures.store import new_store
from otel_traj.store.db.database import open_database
from otel_traj_collector.settings.service import Settings
from support.letta_routes import Routes


@pytest.fixture
def routes(captured, tmp_path):
    return Routes(captured, tmp_path)


@pytest.fixture(scope="session")
def _shared_database(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute("CREATE DATABASE letta_tests")
    with open_database(postgres.url("letta_tests")) as database:
        yield database


@pytest.fixture
def store(_shared_database):
    return new_store(_shared_database)


@pytest.fixture
def plain_service(database_url):
    """The service without processing, which would load the embedding model."""
    from otel_traj_collector.server.service import running

    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        yield service
