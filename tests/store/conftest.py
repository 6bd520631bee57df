import secrets

import pytest

from tests.store.kit import PASSWORD, find_initdb, running_server


@pytest.fixture(scope="session")
def server():
    if not find_initdb():
        pytest.skip("the PostgreSQL server is not installed")
    with running_server() as started:
        yield started


@pytest.fixture
def database_name(server):
    name = f"lab_{secrets.token_hex(4)}"
    server.execute(f"CREATE DATABASE {name}")
    return name


@pytest.fixture
def url(server, database_name, monkeypatch):
    """An empty database's address as a spec may hold it, with the password in the environment."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    return server.url(database_name, password=None)


@pytest.fixture
def postgres(server, database_name, monkeypatch):
    """Campaigns that start from here on go to PostgreSQL."""
    monkeypatch.setenv("LOOPDESIGN_STORE_URL", server.url(database_name))


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request):
    if request.param == "postgresql":
        request.getfixturevalue("postgres")
    return request.param
