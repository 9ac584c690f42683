"""Databases and a bucket, as fixtures."""

from uuid import uuid4

import fsspec
import pytest

from tests.postgres import initdb, running_postgres
from tests.services import free_port
from tidegraph.pipelines.ingest.feeds import adbc, network


class Database:
    def __init__(self, url):
        self.url = url

    def run(self, *statements):
        with adbc.connected(self.url, writing=True) as connection:
            for statement in statements:
                adbc.execute(connection, statement)
            connection.commit()

    def rows(self, query):
        with adbc.connected(self.url) as connection:
            return [tuple(row.values()) for row in adbc.fetch(connection, query).to_pylist()]

    def append(self, name, table):
        with adbc.connected(self.url, writing=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, table, mode="create_append")
            connection.commit()


@pytest.fixture(scope="session")
def postgres_server():
    if not initdb():
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as url:
        yield url


@pytest.fixture
def postgres(postgres_server):
    """An empty schema."""
    schema = f"test_{uuid4().hex}"
    database = Database(f"{postgres_server}/postgres?options=-csearch_path%3D{schema}")
    database.run(f"CREATE SCHEMA {schema}")
    return database


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/shop #1.db")


@pytest.fixture
def other_database(tmp_path, monkeypatch):
    """DuckDB's ADBC driver, installed under a name that tidegraph does not know."""
    (package := tmp_path / "packages" / "adbc_driver_other").mkdir(parents=True)
    (package / "dbapi.py").write_text(
        "from adbc_driver_duckdb import dbapi\ndef connect(uri): return dbapi.connect(uri.removeprefix('other://'))"
    )
    monkeypatch.syspath_prepend(package.parent)
    return Database(f"other://{tmp_path}/shop.duckdb")


@pytest.fixture(params=["postgres", "sqlite", "other_database"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(network, "RETRY_DELAYS", (0, 0))


@pytest.fixture
def s3(monkeypatch):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{port}"
    monkeypatch.setitem(
        fsspec.config.conf, "s3", {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint}
    )
    variables = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "ENDPOINT_URL": endpoint}
    variables |= {"REGION": "us-east-1", "ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield fsspec.filesystem("s3", skip_instance_cache=True)
    server.stop()
