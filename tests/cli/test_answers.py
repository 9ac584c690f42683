"""One night of a shop, asked through the tables, the command line, the MLflow model, HTTP and Python."""

import asyncio
import shutil
from pathlib import Path

import httpx
import mlflow
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from prefect.settings import PREFECT_API_URL, temporary_settings
from starlette.testclient import TestClient

import tidegraph
from tests.services import rows, served, weights
from tests.shop import BAGS_IN_STOCK, CUT, orders, products
from tidegraph import flows
from tidegraph.flows.base import wait_for_records
from tidegraph.server import Champion, app, scoring_app
from tidegraph.storage.workspace import Workspace
from tidegraph.tasks.erasure import forget
from tidegraph.tasks.promotion import promote

CONFIG = """
graph = "bipartite"
nodes = "products.csv"
value = "quantity * price"
horizon = "7d"
epochs = 1
queries = 3000
encoder = "none"
sample = 100
clustering = false
retrain_after = "30d"

[lists.again]
seen = "only"
exclude = "withdrawn.txt"

[lists.new-bags]
seen = "never"
targets = "category = 'bags' AND stock > 0"
k = 3
"""
BAGS = "category = 'bags' AND stock > 0"


@pytest.fixture(scope="module")
def shop(tmp_path_factory, prefect_server):
    folder, log = tmp_path_factory.mktemp("shop"), orders()
    log[log["time"] < CUT].to_csv(folder / "first.csv", index=False)
    log[log["time"] >= CUT].to_csv(folder / "later.csv", index=False)
    products().to_csv(folder / "products.csv", index=False)
    (folder / "withdrawn.txt").write_text("i4\n")
    (folder / "tidegraph.toml").write_text(CONFIG)
    with temporary_settings({PREFECT_API_URL: prefect_server}):
        flows.run(str(folder / "first.csv"), folder / "w", config=str(folder / "tidegraph.toml"))
        wait_for_records()
    return Workspace(folder / "w")


@pytest.fixture(scope="module")
def model(shop):
    return tidegraph.load(shop.path)


@pytest.fixture(scope="module")
def pyfunc(shop):
    return mlflow.pyfunc.load_model(str(shop.published / "model"), suppress_warnings=True)


@pytest.fixture(scope="module")
def champion(shop):
    return Champion(shop, "cpu")


@pytest.fixture(scope="module")
def client(champion):
    return TestClient(scoring_app(champion))


def post(client, records, **params):
    response = client.post("/invocations", json={"dataframe_records": records, "params": params})
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def assert_same(answer, expected):
    """The other interfaces may have more columns than Python's table."""
    assert len(answer) == len(expected) > 0
    for row, wanted in zip(answer, expected.to_pylist(), strict=True):
        shared = wanted.keys() - {"picks_known"}
        assert {name: row[name] for name in shared} == pytest.approx(
            {name: wanted[name] for name in shared}, abs=1e-4
        )


USERS = [f"u{number}" for number in range(1, 30)]
QUESTIONS = {
    "list": (
        lambda model: model.recommend(USERS, list="new-bags"),
        {"source": USERS},
        {"list": "new-bags"},
        ["recommend", "--list=new-bags", *(f"--for={user}" for user in USERS)],
    ),
    "filters": (
        lambda model: model.recommend("u1", 2, not_within="30d", among=["i3", "i6", "i7"], targets=BAGS),
        {"source": ["u1"]},
        {"k": 2, "not_within": "30d", "among": ["i3", "i6", "i7"], "targets": BAGS},
        [
            "recommend",
            "--for=u1",
            "-k2",
            "--not-within=30d",
            "--among=i3",
            "--among=i6",
            "--among=i7",
            f"--targets={BAGS}",
        ],
    ),
    "basket": (
        lambda model: model.recommend(basket=["i2", "i6"]),
        {},
        {"basket": ["i2", "i6"]},
        ["recommend", "--basket=i2", "--basket=i6"],
    ),
    "related": (
        lambda model: model.related(["i6", "i2"]),
        {"target": ["i6", "i2"]},
        {"task": "related"},
        ["related", "i6", "i2"],
    ),
    "related bags": (
        lambda model: model.related("i2", condition=BAGS),
        {"target": ["i2"]},
        {"task": "related", "targets": BAGS},
        ["related", "i2", f"--targets={BAGS}"],
    ),
    "audience": (
        lambda model: model.audience(["i2", "i3"], 5, seen="only"),
        {"target": ["i2", "i3"]},
        {"task": "audience", "k": 5, "seen": "only"},
        ["audience", "i2", "i3", "-k5", "--seen=only"],
    ),
    "forecast": (
        lambda model: model.forecast(["u2", "stranger"]),
        {"source": ["u2", "stranger"]},
        {"task": "forecast"},
        ["forecast", "--for=u2", "--for=stranger"],
    ),
    "all forecasts": (lambda model: model.forecast(), {}, {"task": "forecast"}, ["forecast"]),
}


@pytest.mark.parametrize(("in_python", "columns", "params", "command"), QUESTIONS.values(), ids=QUESTIONS)
def test_every_interface_gives_one_answer(
    shop, model, pyfunc, client, cli, in_python, columns, params, command
):
    expected, frame = in_python(model), pd.DataFrame(columns)
    assert_same(pyfunc.predict(frame, params).to_dict("records"), expected)
    assert_same(post(client, frame.to_dict("records"), **params), expected)
    [printed] = cli(*command, "--json", "--workspace", shop.path).values()
    assert_same(printed, expected)


def test_the_tables_hold_the_lists_with_names(shop):
    assert rows(shop, "SELECT DISTINCT list FROM lists ORDER BY list") == [("again",), ("new-bags",)]
    assert {
        target for (target,) in rows(shop, "SELECT target FROM lists WHERE list = 'new-bags'")
    } <= BAGS_IN_STOCK
    assert not rows(shop, "FROM lists ANTI JOIN events USING (source, target) WHERE list = 'again'")
    assert not rows(shop, "FROM lists WHERE list = 'again' AND target = 'i4'")
    for table, named in {"recommendations": "target", "lists": "target", "related": "related"}.items():
        assert not rows(shop, f"FROM {table} WHERE name IS DISTINCT FROM '<b>Thing</b> ' || {named}[2:]")
    assert rows(shop, "SELECT side, name, category FROM nodes WHERE node IN ('i3', 'u3') ORDER BY side") == [
        ("source", None, None),
        ("target", "<b>Thing</b> 3", "bags"),
    ]
    assert "<b>Thing</b> 3" in set(pd.read_parquet(shop.published / "nodes.parquet")["name"])


def test_each_row_may_have_its_own_basket(model, pyfunc, client):
    records = [{"source": "u1", "basket": ["i2"], "k": 2}, {"basket": ["i3", "i7"], "k": 3}]
    expected = [
        (row, target)
        for row, own in enumerate(
            [model.recommend("u1", 2, basket="i2"), model.recommend(None, 3, basket=["i3", "i7"])]
        )
        for target in own["target"].to_pylist()
    ]
    as_csv = 'source,basket,k\nu1,i2,2\n,"[""i3"", ""i7""]",3\n'
    for answer in (
        post(client, records),
        pyfunc.predict(pd.DataFrame(records)).to_dict("records"),
        client.post("/invocations", content=as_csv, headers={"content-type": "text/csv"}).json()[
            "predictions"
        ],
    ):
        assert [(row["row"], row["target"]) for row in answer] == expected


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_split": {"columns": ["source"], "data": [["u1"]], "index": [0]}},
        {"instances": [{"source": "u1"}]},
        {"inputs": {"source": ["u1"]}},
        {"inputs": {"source": "u1"}},
    ],
)
def test_each_of_mlflows_forms_is_read(client, body):
    assert client.post("/invocations", json=body).json()["predictions"] == post(client, [{"source": "u1"}])


@pytest.mark.parametrize(
    ("record", "params", "cause"),
    [
        ({"source": "u1", "cart": ["i2"]}, {}, "no use for the column 'cart'"),
        ({"source": "u1", "target": "i2"}, {"k": 3}, "score has no use for k"),
        ({"source": "u1", "target": "i2"}, {"task": "audience"}, "no use for the column 'source'"),
        ({"source": "u1"}, {"task": "forecast", "seen": "never"}, "no use for seen"),
        ({"source": "u1", "k": 2}, {"k": 3}, "both a column and a parameter"),
        ({"source": "u1", "k": 5000}, {}, "limit"),
        ({"source": "u1"}, {"among": {"file": "/etc/hostname"}}, "list of ids"),
        ({"source": "u1"}, {"among": [{"file": "/etc/hostname"}]}, "not an id"),
        ({"source": "u1"}, {"task": ["score"]}, "Unknown task"),
    ],
)
def test_nothing_in_a_request_is_ignored(client, record, params, cause):
    response = client.post("/invocations", json={"dataframe_records": [record], "params": params})
    assert (response.status_code, cause in response.json()["message"]) == (400, True), response.text


def test_the_mlflow_model_refuses_what_it_cannot_use(pyfunc):
    with pytest.raises(MlflowException, match="no use for basket"):
        pyfunc.predict(pd.DataFrame({"source": ["u1"], "basket": [["i2"]]}), {"task": "forecast"})


def test_small_requests_pass_a_large_one(champion, monkeypatch):
    monkeypatch.setattr(app, "TURN_SECONDS", 1e-9)
    monkeypatch.setattr(app, "MOST_LARGE_REQUESTS", 1)

    async def finishing_order():
        done, transport = [], httpx.ASGITransport(scoring_app(champion))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:

            async def ask(users):
                response = await client.post("/invocations", json={"inputs": {"source": users}})
                done.append((len(users), response.status_code))

            await asyncio.gather(ask(USERS), ask(USERS[:1]), ask(USERS[:20]))
        return done

    assert asyncio.run(finishing_order()) == [(1, 200), (20, 429), (len(USERS), 200)]


def test_load_opens_a_model_wherever_it_is(shop, model, monkeypatch):
    expected = model.forecast()
    for place in (shop.published, shop.published / "model"):
        assert tidegraph.load(place).forecast() == expected
    assert tidegraph.load("models:/tidegraph@champion", workspace=shop.path).forecast() == expected
    with pytest.raises(tidegraph.InputError, match="Cannot fetch the model"):
        tidegraph.load("models:/tidegraph/99", workspace=shop.path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shop.mlflow}/mlflow.db")
    assert tidegraph.load("models:/tidegraph/1").forecast() == expected


def test_the_report_judges_forecasts_and_named_lists(shop, visit):
    page = visit(next(shop.reports.glob("*/report.html")).as_uri())
    assert page.locator("#forecasts .plot svg").count() >= 2
    assert "Faded count" in page.inner_text("#lift") and "Dormant" in page.inner_text("#totals")
    assert "new-bags" in page.inner_text("#lists")


@pytest.mark.usefixtures("team_prefect")
def test_lists_change_without_training_and_come_back_with_a_rollback(shop, cli, tmp_path):
    workspace = Workspace(shutil.copytree(shop.path, tmp_path / "w", symlinks=True))
    place, first = ["--workspace", workspace.path, "--json"], weights(shop)
    refusal = cli("run", "--set=lists.red.targets=colour = 'red'", *place, code=2)
    assert "In the list 'red'" in refusal

    Path("few.txt").write_text("i8\ni9\n")
    changes = ["--set=lists.again=null", "--set=lists.new-bags.k=1", "--set=lists.few.among=few.txt"]
    night = cli("run", shop.path.parent / "later.csv", *changes, *place)
    assert not night["trained"] and weights(workspace) == first
    assert rows(workspace, "SELECT list, max(rank) FROM lists GROUP BY list ORDER BY list") == [
        ("few", 2),
        ("new-bags", 1),
    ]
    assert night["monitoring"]["live_value_ratio"] == pytest.approx(1, abs=0.25)

    forget(workspace, "i8", "target")
    assert served(workspace).eligibility.lists["few"].among == ("i9",)
    assert not rows(workspace, "FROM nodes WHERE node = 'i8'")
    promote(workspace, 1)
    assert served(workspace).eligibility.lists == served(shop).eligibility.lists
