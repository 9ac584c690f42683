"""Every way to name an id finds the node that ingest made of it."""

import json
import subprocess
import sys
from types import SimpleNamespace
from unicodedata import normalize

import mlflow
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from starlette.testclient import TestClient
from typer.testing import CliRunner

import tidegraph
from tests.releases import BLOCKED, ITEMS, USERS, publish, stocked
from tidegraph.cli import app
from tidegraph.dashboard import dashboard_app
from tidegraph.pipelines.clustering.labels import UNLABELLED, read_labels
from tidegraph.pipelines.recommending import Eligibility
from tidegraph.server import Champion, scoring_app

SPACES = st.sampled_from(["", " ", "\t", "\u00a0", "  "])
ENDINGS = st.sampled_from(["", ".0", ",0", ".00", ",00"])
STRANGERS = ["8", "0007", "nobody"]


@st.composite
def spellings(draw, ids):
    name = draw(st.sampled_from([*ids, *STRANGERS]))
    if name.isdigit():
        if not name.startswith("0"):
            name = f"{int(name):,}".replace(",", draw(st.sampled_from(["", ",", " ", "\u202f"])))
        name += draw(ENDINGS)
    return draw(SPACES) + normalize(draw(st.sampled_from(["NFC", "NFD"])), name) + draw(SPACES)


def as_ingested(name, role):
    row = {"user": USERS[0], "item": ITEMS[0]} | {role: name}
    log = {"user": [*USERS, row["user"]], "item": [*ITEMS, row["item"]], "time": range(len(USERS) + 1)}
    events = tidegraph.read_events(pa.table(log), graph="bipartite", time_unit="steps")
    return events.table["source" if role == "user" else "target"][-1].as_py()


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    workspace = stocked(tmp_path_factory.mktemp("ids"))
    package = publish(workspace, clustering=True)
    return SimpleNamespace(
        workspace=workspace,
        model=package.recommender,
        clustering=package.clustering,
        mlflow=mlflow.pyfunc.load_model(str(package.folder), suppress_warnings=True),
        http=TestClient(scoring_app(Champion(workspace, "cpu"))),
        dashboard=TestClient(dashboard_app(workspace.connect, workspace.reports, {}), "http://localhost"),
    )


def post(doors, records, **params):
    response = doors.http.post("/invocations", json={"dataframe_records": records, "params": params})
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def command(doors, *arguments):
    result = CliRunner().invoke(
        app, ["recommend", "--json", f"--workspace={doors.workspace.path}", *arguments]
    )
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)["recommendations"], result.stderr


def listed(rows):
    return [(row["source"], row["target"], row["reason"], row["known"]) for row in rows]


@given(spellings(USERS))
@example("17850.0")
@example("17,000")
@example("007.0")
def test_every_door_finds_the_source_that_ingest_stores(doors, asked):
    stored, model = as_ingested(asked, "user"), doors.model
    known = stored in USERS
    own = model.recommend([stored if known else "stranger"], k=3, reasons=True).to_pylist()
    expected = [(asked, row["target"], row["reason"], known) for row in own]
    frame, params = pd.DataFrame({"source": [asked]}), {"k": 3, "reasons": True}

    assert listed(model.recommend(asked, **params).to_pylist()) == expected
    assert listed(doors.mlflow.predict(frame, params).to_dict("records")) == expected
    assert listed(post(doors, [{"source": asked}], **params)) == expected
    assert listed(command(doors, f"--for={asked}", "-k3")[0]) == expected
    assert model.score(asked, ITEMS).tolist() == model.score(stored, ITEMS).tolist()
    assert model.embed(asked).to_pylist() == [
        row | {"node": asked} for row in model.embed(stored).to_pylist()
    ]
    [member] = doors.clustering.lookup(asked, "source").to_pylist()
    assert member == doors.clustering.lookup(stored, "source").to_pylist()[0] | {"node": asked}
    assert (member["cluster"] is not None) == known
    page = doors.dashboard.get("/node", params={"id": asked}).text
    assert (f"<h1>{stored}</h1>" in page and "History as a source" in page) == known

    erased = model.copy()
    erased.forget(asked)
    assert erased.knows(USERS).tolist() == [user != stored for user in USERS]


@given(spellings(ITEMS))
@example("1.0")
@example("2.0")
@example("cafe\u0301 ")
def test_every_door_finds_the_target_that_ingest_stores(doors, tmp_path_factory, asked):
    stored, model = as_ingested(asked, "item"), doors.model.copy()
    [scored] = post(doors, [{"source": USERS[0], "target": asked}])
    assert (scored["target"], scored["source_known"], scored["target_known"]) == (
        asked,
        True,
        stored in ITEMS,
    )
    assert scored["score"] == pytest.approx(model.score(USERS[0], stored)[0])

    model.eligibility = Eligibility(block=(asked,))
    assert set(model.recommend(USERS[0], k=100)["target"].to_pylist()) == set(ITEMS) - {stored}
    model.eligibility = Eligibility(allow=(asked,))
    assert set(model.recommend(USERS[0], k=100)["target"].to_pylist()) == set(ITEMS) & {stored}

    labels = tmp_path_factory.mktemp("labels") / "labels.parquet"
    pd.DataFrame({"node": [asked, ITEMS[-1]], "label": "a"}).to_parquet(labels)
    classes = read_labels(labels, pa.table({"node": ITEMS, "side": ["target"] * len(ITEMS)}))
    assert (classes != UNLABELLED).tolist() == [item in (stored, ITEMS[-1]) for item in ITEMS]


@pytest.mark.parametrize("k", [2, len(ITEMS)], ids=["table", "model"])
def test_each_spelling_gets_its_own_rows_in_the_order_asked(doors, k):
    asked = ["17850.0", "7", "17850", "17,850"]
    rows, said = command(doors, *(f"--for={name}" for name in [*asked, "7"]), f"-k{k}")
    lists = [[row["target"] for row in rows if row["source"] == name] for name in asked]
    assert [row["source"] for row in rows if row["rank"] == 1] == asked and not said
    assert lists[0] == lists[2] == lists[3] and len(lists[1]) == len(lists[0]) and BLOCKED not in lists[0]
    assert doors.model.embed(asked)["node"].to_pylist() == ["17850.0", "17850", "17,850", "7"]


def test_numbers_in_a_request_are_ids_too(doors):
    for number in (17850, 17850.0):
        assert post(doors, [{"source": number}], k=1)[0]["known"]


def test_an_unknown_id_is_said_to_be_one(doors):
    rows, said = command(doors, "--for=7", "--for=nobody", "--for=\x1b[2J", "-k1")
    assert list(rows[0])[:6] == ["source", "rank", "target", "score", "reason", "known"]
    assert [(row["known"], row["reason"].startswith("unknown source; ")) for row in rows] == [
        (True, False),
        (False, True),
        (False, True),
    ]
    assert said.startswith("Unknown to the champion: 'nobody', '\\x1b[2J'. ")
    for k in (1, len(ITEMS)):
        assert {row["known"] for row in command(doors, f"-k{k}")[0]} == {True}
    with doors.workspace.connect() as db:
        assert "known" not in db.table("recommendations").columns


def test_an_argument_that_is_not_text_is_refused(doors, cli):
    assert "UTF-8" in cli("recommend", "--for=caf\udce9", "--workspace", doors.workspace.path, code=2)


def test_the_table_answers_any_spelling_without_torch(doors, tmp_path):
    (tmp_path / "tidegraph.toml").write_text('device = "cuda"')
    arguments = ["recommend", "--for=17850.0", "--workspace", str(doors.workspace.path)]
    check = (
        f"import sys; from tidegraph.cli import app; app({arguments}, standalone_mode=False); "
        "sys.exit('torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", check], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "\n17850.0,1," in done.stdout
