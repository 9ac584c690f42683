"""The scoring server and the package, in this process."""

import shutil
from pathlib import Path

import mlflow
import pytest
import torch
from mlflow.models import Model
from starlette.testclient import TestClient

from tests.releases import TOP_K, publish, stocked
from tidegraph import SettingsError
from tidegraph.server import Champion, scoring_app
from tidegraph.storage import pyfunc
from tidegraph.storage.releases import Release
from tidegraph.storage.workspace import Workspace

ABSENT_DEVICE = f"cuda:{torch.cuda.device_count()}"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workspace = stocked(tmp_path_factory.mktemp("serving"))
    publish(workspace)
    return workspace


@pytest.fixture
def shop(original, tmp_path):
    return Workspace(shutil.copytree(original.path, tmp_path / "tidegraph-workspace", symlinks=True))


@pytest.fixture
def devices(monkeypatch):
    """The device of each load so far."""
    asked, load = [], pyfunc.load
    monkeypatch.setattr(pyfunc, "load", lambda folder, device: asked.append(device) or load(folder, device))
    return asked


def ask(client):
    return client.post("/invocations", json={"dataframe_records": [{"source": "528"}]})


@pytest.mark.parametrize(
    "command", [["serve", "--port=0"], ["recommend", "--for=new"], ["recommend", "-k99"]]
)
def test_the_device_asked_for_loads_the_model(shop, cli, devices, monkeypatch, command):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr(Champion, "follow", lambda _: None)
    cli(*command)
    Path("tidegraph.toml").write_text('device = "cpu"')
    cli(*command)
    Path("tidegraph.toml").write_text(f'device = "{ABSENT_DEVICE}"')
    cli(*command, "--device=cpu")
    assert "not available" in cli(*command, code=2)
    assert "device='gpu' is not allowed" in cli(*command, "--device=gpu", code=2)
    assert devices == ["auto", "cpu", "cpu"]


def test_a_device_flag_is_checked_though_the_table_has_the_answer(shop, cli):
    assert "not available" in cli("recommend", f"-k{TOP_K}", f"--device={ABSENT_DEVICE}", code=2)


def test_mlflow_users_choose_the_device(shop, devices):
    folder = str(shop.published / "model")
    for config in (None, {"device": "cpu"}):
        mlflow.pyfunc.load_model(folder, suppress_warnings=True, model_config=config)
    with pytest.raises(SettingsError, match="not available"):
        mlflow.pyfunc.load_model(folder, suppress_warnings=True, model_config={"device": ABSENT_DEVICE})
    assert devices == ["auto", "cpu"]


def test_a_version_without_a_model_config_still_loads_and_is_served_on_the_device(shop, devices, monkeypatch):
    folder = shop.published / "model"
    described = Model.load(folder)
    del described.flavors["python_function"]["config"]
    described.save(folder / "MLmodel")
    monkeypatch.setattr(Release, "damaged_files", lambda *_: [])  # the edit is meant
    mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    Champion(shop, "cpu")
    assert devices == ["auto", "cpu"]


def test_a_package_takes_nothing_from_the_working_folder(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_UV_AUTO_DETECT", "true")
    private = {"pyproject.toml", "uv.lock", ".python-version"}
    for name in private:
        Path(name).touch()
    pyfunc.save_package(tmp_path / "package", pyfunc.Package(shop.published / "model").saved_model)
    assert not private & {path.name for path in Path("package").rglob("*")}


def test_no_answer_is_kept_in_a_cache(shop):
    client = TestClient(scoring_app(Champion(shop, "cpu")))
    responses = [ask(client), client.post("/invocations", json={"528": 1}), client.get("/champion")]
    assert [each.headers["cache-control"] for each in responses] == ["no-store"] * 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda shop: shop.published.unlink(),
        lambda shop: (shop.published.unlink(), shop.published.symlink_to("published")),
        lambda shop: shutil.rmtree(shop.releases),
        lambda shop: (shop.published / "release.json").write_text("{"),
    ],
    ids=["missing", "loop", "dangling", "truncated"],
)
def test_damage_is_said_once_and_stops_answers_only_after_an_id_is_forgotten(shop, capsys, damage):
    champion = Champion(shop, "cpu")
    client = TestClient(scoring_app(champion))

    def said():
        for _ in range(3):
            champion.check()
        [line] = capsys.readouterr().err.splitlines()
        return line

    assert said() == "Serving version 1 of shop."
    answer = ask(client).json()
    damage(shop)
    assert said().startswith("Still serving version 1, but cannot load")
    assert ask(client).json() == answer

    gone = answer["predictions"][0]["target"]
    shop.store.forget(gone, "target")
    assert "Not answering" in said()
    assert ask(client).status_code == client.get("/ping").status_code == 503

    publish(shop, version=2)
    assert said() == "Serving version 2 of shop."
    assert gone not in [row["target"] for row in ask(client).json()["predictions"]]
