"""A whole workspace that 0.2.0 made: a run, an erasure, and a run whose candidate lost. Never write it again."""

import json
import re
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from tests.dashboard_site import serving, table_after
from tests.services import rows, served
from tidegraph.storage.pyfunc import Package
from tidegraph.storage.registry import Registry
from tidegraph.storage.releases import require_release
from tidegraph.storage.tracking import Tracker
from tidegraph.storage.workspace import Workspace

HERE = Path(__file__).parent / "0.2.0"
ANSWERS = json.loads((HERE / "answers.json").read_text())
PLACE = ["--workspace=workspace", "--json"]
BROKEN_RULES = """SELECT count(*) FROM recommendations WHERE rank > 5 OR target = 'item-1' OR source = 'user-7'
                  OR (source, target) IN (SELECT (source, target) FROM events WHERE quantity = '1')"""


@pytest.fixture
def old(tmp_path):
    with tarfile.open(HERE / "shop.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path / "workspace")


def weights(workspace):
    """Not the file's bytes, since it is saved again with blank columns for the features of later releases."""
    model = Package(require_release(workspace).package).recommender.model
    return {name: value.tolist() for name, value in model.state_dict().items()}


def test_it_opens_with_its_events_versions_rules_and_answers_and_runs_on(old, cli, team_prefect):
    status = cli("status", *PLACE)
    assert {name: status[name] for name in ANSWERS["status"]} == ANSWERS["status"]
    assert cli("sql", f"SELECT {', '.join(ANSWERS['runs'][0])} FROM runs", *PLACE)["rows"] == ANSWERS["runs"]
    for name, asked in {
        "published": ["--for=user-1", "--for=user-2"],
        "longer": ["--for=user-1", "-k8"],
    }.items():
        answers = cli("recommend", *asked, *PLACE)["recommendations"]
        added = {"known": True, "probability": None, "name": None, "source_name": None}
        for row in answers:
            row["reason"] = row["reason"].replace("twice", "2 times")
        assert answers == [pytest.approx(row | added, abs=1e-3) for row in ANSWERS[name]]
    assert len(cli("related", "item-1", *PLACE)["related"]) == 5
    assert "Train it again" in cli("forecast", *PLACE, code=2)
    package = mlflow.pyfunc.load_model(str(old.published / "model"), suppress_warnings=True)
    assert len(package.predict(pd.DataFrame({"source": ["user-1"], "target": ["item-1"]}))) == 1
    assert set(Registry(Tracker(old)).versions()) == {1, 2, 3, 4}
    assert len(cli("report", *PLACE)["pages"]) == 2

    first = weights(old)
    result = cli("run", "0.csv", "2.csv", "--set=clustering=false", "--set=sample=60", *PLACE)
    assert (result["trained"], result["champion"], result["scored"]["version"]) == (True, 5, 1)
    assert result["changes"] == ["clustering: default -> false", "sample: default -> 60"]
    assert served(old).schema.trained_until == old.store.newest() and rows(old, BROKEN_RULES) == [(0,)]
    cli("promote", 1, *PLACE)
    assert weights(old) == first and rows(old, BROKEN_RULES) == [(0,)]


@pytest.mark.parametrize("name", ["release.json", "model/data/content/recommender/weights.safetensors"])
def test_its_damage_is_repaired_though_it_has_no_copies_or_checksums(old, cli, name):
    first = weights(old)
    (old.published / name).write_bytes((old.published / name).read_bytes()[:200])
    assert name in cli("status", *PLACE, code=1)
    cli("repair", *PLACE)
    assert (
        cli("status", *PLACE)["champion"] == 4 and weights(old) == first and rows(old, BROKEN_RULES) == [(0,)]
    )


def test_the_dashboard_shows_it_before_any_new_run(old):
    with serving(old) as site:
        pages = {"/node?id=user-1", "/node?id=item-2", "/search?q=user"}
        for start in ("/", "/segments"):
            pages |= set(re.findall(r'href="(/[^"]*)"', site.get(start).text))
        assert {"/segments/0", "/segments/1"} < pages
        assert [path for path in pages if site.get(path).status_code != 200] == []
        shown = [row[1] for row in table_after(site.get("/node?id=user-1").text, "recommendations")]
        members = sum(int(row[1]) for row in table_after(site.get("/segments").text, "by-source"))
    query = "SELECT target FROM recommendations WHERE source = 'user-1' ORDER BY rank"
    assert shown == [target for (target,) in rows(old, query)]
    assert [(members,)] == rows(old, "SELECT count(*) FROM clusters WHERE side = 'source'")
