import shutil
import sys

import pytest
from mlflow import MlflowClient

from tests.services import free_port
from tidegraph.storage.errors import OperationError
from tidegraph.storage.registry import Registry
from tidegraph.storage.tracking import Tracker, connect, download, experiment_name, tracking_place


def test_an_odd_path_gets_its_files_and_nothing_lands_beside_it(tracked_once):
    assert list(tracked_once.path.parent.iterdir()) == [tracked_once.path]
    assert (tracked_once.mlflow / "mlflow.db").stat().st_size


def test_registering_again_adds_no_version(tracked, package, monkeypatch):
    registry, create = Registry(Tracker(tracked)), MlflowClient.create_model_version

    def lose_the_answer(*arguments):
        create(*arguments)
        raise ConnectionError

    with registry.tracker.run("first") as first:
        with monkeypatch.context() as patch, pytest.raises(ConnectionError):
            patch.setattr(MlflowClient, "create_model_version", lose_the_answer)
            registry.register(first, package, {})
        names = ["model", "champion", "model", "champion"]
        assert [registry.register(first, package, {}, name) for name in names] == [1, 2, 1, 2]
    with registry.tracker.run("second") as second:
        assert registry.register(second, package, {}) == 3
    assert set(registry.versions()) == {1, 2, 3}


def test_versions_go_to_the_registry_that_is_named(tracked, package, tmp_path, monkeypatch):
    own = connect(tracked)
    uri = f"sqlite:///{shutil.copy(tracked.mlflow / 'mlflow.db', tmp_path / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    registry = Registry(Tracker(tracked))
    with registry.tracker.run("run") as run_id:
        number = registry.register(run_id, package, {})
    assert (registry.fetch(registry.version(number), tmp_path / "fetched") / "weights").exists()
    assert [version.run_id for version in MlflowClient(uri, uri).search_model_versions()] == [run_id]
    assert own.get_run(run_id) and not own.search_model_versions()


def test_a_registry_that_is_down_is_named(tracked, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    with pytest.raises(OperationError, match="unset MLFLOW_REGISTRY_URI") as raised:
        connect(tracked)
    assert "hunter2" not in str(raised.value) + tracking_place()


@pytest.mark.parametrize(
    ("tracking", "registry", "place"),
    [
        ("", "", "embedded"),
        ("http://a", "", "http://a"),
        ("http://a", "http://a", "http://a"),
        ("http://a", "http://b", "http://a with the registry http://b"),
        ("", "http://b", "embedded with the registry http://b"),
    ],
)
def test_the_place_tells_registries_apart(monkeypatch, tracking, registry, place):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    assert tracking_place() == place


def test_an_experiment_is_a_path_only_on_databricks():
    names = [experiment_name(uri, "shop") for uri in ("databricks", "databricks://profile", "http://a")]
    assert names == ["/Shared/shop", "/Shared/shop", "shop"]


def test_artifacts_on_s3_ask_for_boto3(tracked, tmp_path, monkeypatch):
    client = connect(tracked)
    run = client.create_run(client.create_experiment("shop", "s3://bucket/artifacts"))
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(OperationError, match="pip install boto3"):
        Tracker(tracked, "shop")
    with pytest.raises(OperationError, match="pip install boto3"):
        download(client, run.info.run_id, "model", tmp_path)
