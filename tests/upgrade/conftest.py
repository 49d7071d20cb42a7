import pytest


@pytest.fixture
def database_url(empty_database_url):
    return empty_database_url
