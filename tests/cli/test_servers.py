import re
import shutil

import httpx
import pytest

from tests.dashboard_site import text_of
from tests.services import ODD_USERS, Command, eventually, rows
from tidegraph.storage.workspace import Workspace
from tidegraph.tasks.erasure import forget


@pytest.fixture(scope="module")
def serving(first_run, tmp_path_factory):
    workspace = Workspace(
        shutil.copytree(first_run.workspace.path, tmp_path_factory.mktemp("serving") / "w", symlinks=True)
    )
    with (
        Command("serve", "--port=0", "--workspace", workspace.path) as command,
        httpx.Client(timeout=60) as client,
    ):
        client.base_url = command.says(r"(http\S+)/invocations")[1]
        yield client, workspace


def ask(client, records, **params):
    response = client.post("/invocations", json={"dataframe_records": records, "params": params})
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def test_answers_the_four_tasks_as_the_tables_do(serving):
    client, workspace = serving
    lists = ask(client, [{"source": "007"}], k=10, reasons=True)
    published = rows(
        workspace, "SELECT target, reason FROM recommendations WHERE source = '007' ORDER BY rank"
    )
    assert [(row["target"], row["reason"]) for row in lists] == published
    as_csv = client.post("/invocations", content="source\n007\n", headers={"content-type": "text/csv"})
    assert [(row["source"], row["target"]) for row in as_csv.json()["predictions"]] == [
        ("007", row[0]) for row in published
    ]

    [best] = ask(client, [{"source": "007"}], k=1, horizon="0")
    [scored] = ask(client, [{"source": "007", "target": best["target"]}])
    assert scored["score"] == pytest.approx(best["score"], abs=1e-4)

    [embedded] = ask(client, [{"node": "007"}], task="embed")
    [(embedding,)] = rows(workspace, "SELECT embedding FROM embeddings WHERE node = '007'")
    assert embedded["embedding"] == pytest.approx(embedding, abs=1e-4)

    known, unknown = ask(client, [{"node": "007"}, {"node": "7"}], task="cluster")
    assert [(known["cluster"],)] == rows(workspace, "SELECT cluster FROM clusters WHERE node = '007'")
    assert (type(known["cluster"]), unknown["cluster"], unknown["confidence"]) == (int, None, None)


ONE = {"dataframe_records": [{"source": "a"}]}


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": "{", "headers": {"content-type": "application/json"}}, 400, "JSON"),
        (
            {"content": "[" * 100_000, "headers": {"content-type": "application/json"}},
            400,
            "while decoding a JSON array",
        ),
        ({"content": "source\na"}, 415, "Content-Type"),
        ({"json": {"inputs": "x" * 2_000_000}}, 413, "bytes"),
        ({"json": {"dataframe_records": [{"source": "a"}] * 1001}}, 400, "1000 rows"),
        ({"json": {"inputs": {"source": ["a"] * 1001}}}, 400, "1000 rows"),
        ({"json": {"dataframe_records": [{"user": "a"}]}}, 400, "'source'"),
        ({"json": {"dataframe_records": [{"source": "a"}, {"source": None}]}}, 400, "'source'"),
        ({"json": ONE | {"params": {"k": 0}}}, 400, "k=0"),
        ({"json": ONE | {"params": {"k": 10**6}}}, 400, "limit"),
        ({"json": ONE | {"params": {"task": "dance"}}}, 400, "Unknown task"),
        ({"json": ONE | {"params": {"tsak": "embed"}}}, 400, "Did you mean 'task'"),
        ({"json": ONE | {"params": {"time": "1999-01-01"}}}, 400, "before the newest"),
        ({"json": ONE | {"params": 3}}, 400, "param"),
        ({"json": ONE, "headers": {"host": "elsewhere.example"}}, 400, "host"),
    ],
)
def test_a_bad_request_gets_its_cause(serving, request_, status, cause):
    response = serving[0].post("/invocations", **request_)
    assert (response.status_code, cause in response.text) == (status, True), response.text[:500]


def test_picks_up_a_new_champion(serving):
    client, workspace = serving
    [top] = ask(client, [{"source": "007"}], k=1)
    champion = forget(workspace, top["target"]).champion
    eventually(lambda: client.get("/champion").json() == {"version": champion})
    assert top["target"] not in [row["target"] for row in ask(client, [{"source": "007"}], k=1000)]


def test_ui_serves_three_pages_and_leaves_none_behind_when_killed(workspace, first_run, visit, browser):
    with Command("ui", "--port=0", "--workspace", workspace.path) as command:
        mlflow, prefect, dashboard = (
            command.says(rf"{name} +(\S+)")[1] for name in ("MLflow", "Prefect", "Dashboard")
        )
        run = httpx.get(
            f"{mlflow}/api/2.0/mlflow/runs/get", params={"run_id": first_run.result["run_id"]}, timeout=60
        )
        assert run.json()["run"]["info"]["status"] == "FINISHED"
        assert httpx.post(f"{prefect}/api/flow_runs/count", timeout=60).json() == 1
        for url in (mlflow, prefect):
            assert "<script" in httpx.get(url, headers={"accept": "text/html"}, follow_redirects=True).text

        overview = visit(dashboard)
        name = run.json()["run"]["info"]["run_name"].removesuffix(" backtest ranker")
        assert re.fullmatch(r"[\d-]{10} [\d:]{8} tidegraph-workspace", name)
        record = browser.new_page()
        record.route(lambda url: not url.startswith((mlflow, prefect)), lambda route: route.abort())
        for server in ("MLflow", "Prefect"):
            record.goto(overview.locator("#runs a", has_text=server).get_attribute("href"), timeout=120_000)
            record.get_by_text(name).first.wait_for(state="attached", timeout=120_000)
        record.close()
        reports = [overview.locator(f'a[href$="{name}"]').first for name in ("report.html", "clusters.html")]
        for link in [report.get_attribute("href") for report in reports]:
            assert visit(dashboard + link).locator(".plot").count()
        for user in ODD_USERS:
            [(target,)] = rows(
                workspace, "SELECT target FROM recommendations WHERE source = ? AND rank = 1", user
            )
            text = text_of(httpx.get(f"{dashboard}/node", params={"id": user}, timeout=60).text)
            assert user in text and target in text

        command.process.kill()
        assert eventually(lambda: not command.family())
