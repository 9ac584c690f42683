"""The dashboard over a real workspace, served by uvicorn on loopback."""

import socket
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Thread
from types import SimpleNamespace

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uvicorn

from tests.browser import AWKWARD_IDS, wait_for_plots
from tidegraph.dashboard import dashboard_app
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.errors import DamageError
from tidegraph.storage.releases import Entry
from tidegraph.storage.tables import table_path, write_tables
from tidegraph.storage.workspace import Workspace

LINKS = {"MLflow": "http://ada:secret@127.0.0.1:5000/", "Prefect": "http://127.0.0.1:4200/"}
# action, version, champion, weights_of, MRR
HISTORY = [("run", 1, 1, 1, 0.3), ("run", 2, 3, 1, 0.1), ("run", 4, 4, 4, 0.4), ("promote", 5, 5, 1, None)]


def entries(as_of):
    for day, (action, version, champion, weights_of, mrr) in enumerate(HISTORY, 1):
        scores = {"model": {"mrr": mrr}, "latest_partner": {"mrr": 0.2}, "monitor": {"target_drift": 0.1}}
        yield Entry(
            run_id=f"run{version}",
            version=version,
            as_of=as_of,
            published_at=datetime(2024, 5, day, tzinfo=UTC),
            action=action,
            model="ranker",
            promoted=version == champion,
            champion=champion,
            champion_model="ranker",
            weights_of=weights_of,
            pinned=action == "promote",
            reason=f"Reason <{version}>.",
            events=12,
            nodes=9,
            scores=scores if mrr else {},
        )


def published(folder, time_unit):
    """User 7 has touched every awkward id, and each of those, as a user, has touched item 7."""
    workspace, count = Workspace(folder), len(AWKWARD_IDS)
    log = {
        "user": ["7"] * count + list(AWKWARD_IDS),
        "item": list(AWKWARD_IDS) + ["7"] * count,
        "time": [1_700_000_000 + 3600 * step for step in range(2 * count)],
        "<i>note</i>": ["<b>x</b>"] * 2 * count,
    }
    workspace.store.ingest([pa.table(log)], LogSettings(time_unit=time_unit))
    lists = {
        "source": ["7"] * count,
        "rank": range(1, count + 1),
        "target": AWKWARD_IDS,
        "score": [0.5] * count,
    }
    clusters = {"node": ["7", "=1+1"], "side": ["source"] * 2, "cluster": [3, 3], "confidence": [0.75, 1.0]}
    answers = {
        "recommendations": [pa.table(lists | {"reason": AWKWARD_IDS})],
        "clusters": [pa.table(clusters)],
    }
    workspace.published.mkdir()
    write_tables(
        workspace.published, answers, list(entries(workspace.store.newest())), workspace.store.clock()
    )
    (workspace.reports / "run4").mkdir(parents=True)
    for name in ("report.html", "clusters.html", "private.txt"):
        (workspace.reports / "run4" / name).write_text(f"This is {name}.")
    return workspace


@contextmanager
def serving(workspace, **options):
    app = dashboard_app(workspace.connect, workspace.reports, LINKS, **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=60
            ) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(published(tmp_path_factory.mktemp("workspace"), "s")) as client:
        yield client


def column(page, section, number):
    return page.locator(f"{section} tbody td:nth-child({number})").all_inner_texts()


def test_the_overview_shows_quality_champions_and_links(visit, site):
    page = visit(str(site.base_url))
    lines = page.locator(".plot").first.evaluate("plot => plot.data.map(line => [line.name, line.x, line.y])")
    assert lines == [["Model", [1, 2, 4], [0.3, 0.1, 0.4]], ["Latest partner", [1, 2, 4], [0.2] * 3]]
    assert "Champion: ranker, pinned\nVersion 5" in page.inner_text(".tiles")
    assert column(page, "#champions", 2) == ["Version 1", "Version 4", "Version 1"]
    assert column(page, "#champions", 5) == ["Reason <5>.", "Reason <4>.", "Reason <1>."]
    assert page.locator("nav a").evaluate_all("all => all.map(link => link.getAttribute('href'))")[2:] == [
        "/reports/run4/report.html",
        "/reports/run4/clusters.html",
        "http://127.0.0.1:5000/",
        "http://127.0.0.1:4200/",
    ]


def test_looking_up_a_node_and_following_its_links(visit, site):
    page = visit(str(site.base_url.join("/node")))
    with page.expect_navigation():
        page.fill("input", " 7 ")
        page.press("input", "Enter")
    wait_for_plots(page)
    assert column(page, "#recommendations", 2) == column(page, "#recommendations", 4) == list(AWKWARD_IDS)
    assert column(page, "#as-source", 2) == column(page, "#as-target", 2) == list(AWKWARD_IDS[::-1])
    assert page.inner_text(".cluster").split("\n") == [
        "Cluster, as a source",
        "3",
        "Confidence",
        "0.750",
        "Members",
        "2",
    ]
    assert page.locator("#as-source .plot").evaluate("plot => plot.data[0].y") == [1, 2, 3, 4, 5, 6]
    assert page.locator("main :is(script, img, b, i)").count() == 0

    with page.expect_navigation():
        page.locator("#recommendations a").nth(1).click()
    assert page.inner_text("h1") == page.input_value("input") == AWKWARD_IDS[1]
    assert column(page, "#as-target", 2) == ["7"]


def test_every_id_is_matched_as_text(site):
    for name in AWKWARD_IDS:
        assert "History as a target" in site.get("/node", params={"id": name}).text
    for name in ("007", "%", "' OR 1=1 --", "\0"):
        assert "No event has this id" in site.get("/node", params={"id": name}).text


def test_only_the_reports_are_served(site):
    assert site.get("/reports/run4/clusters.html").text == "This is clusters.html."
    for path in ("run4/private.txt", "run1/report.html", "%2e%2e/report.html", f"{'x' * 300}/report.html"):
        assert site.get(f"/reports/{path}").status_code == 404


def test_only_the_script_may_be_cached(site):
    for path in ("/", "/node?id=7", "/reports/run4/clusters.html", "/reports/run1/report.html"):
        assert site.get(path).headers["cache-control"] == "no-store"
    assert site.get("/plots.js").headers["cache-control"].startswith("max-age")


@pytest.mark.parametrize(
    ("trained", "outcome"), [([True, False, True, False], "refreshed"), (None, "not promoted")]
)
def test_a_refresh_is_told_from_a_lost_training_where_the_table_says_so(visit, tmp_path, trained, outcome):
    workspace = published(tmp_path, "s")
    path = table_path(workspace.published, "runs")
    runs = pq.read_table(path)
    runs = runs.select([name for name in runs.column_names if name != "trained"])
    pq.write_table(runs.append_column("trained", [trained]) if trained else runs, path)
    with serving(workspace) as client:
        page = visit(str(client.base_url))
        assert column(page, "#runs", 4) == ["promote", "promoted", outcome, "promoted"]
        assert column(page, "#champions", 4) == ["By command, pinned", "Trained by a run", "Trained by a run"]


def test_damage_gives_its_cause(tmp_path):
    def connect():
        raise DamageError("A <file> is missing.")

    with serving(SimpleNamespace(connect=connect, reports=tmp_path)) as client:
        for response in map(client.get, ("/", "/node?id=7")):
            assert (response.status_code, response.text) == (503, "A <file> is missing.")
            assert response.headers["content-type"].startswith("text/plain")
    workspace = published(tmp_path, "s")
    table_path(workspace.published, "runs").write_bytes(b"cut short")
    with serving(workspace) as client:
        response = client.get("/")
        assert response.status_code == 503 and "runs.parquet" in response.text


def test_foreign_host_headers_are_refused_on_loopback_only(site, tmp_path):
    hosts = {"localhost:8080": 200, "[::1]:8080": 200, "other.example": 400, "localhost.other.example": 400}
    assert {host: site.get("/node", headers={"Host": host}).status_code for host in hosts} == hosts
    with serving(Workspace(tmp_path), host="0.0.0.0") as client:
        assert client.get("/node", headers={"Host": "other.example"}).status_code == 200


def test_a_running_dashboard_sees_the_first_release_of_a_log_without_a_calendar(tmp_path):
    with serving(Workspace(tmp_path)) as client:
        assert "Nothing is published yet" in client.get("/").text
        assert "No event has this id" in client.get("/node?id=7").text
        published(tmp_path, "steps")
        assert "<dd>1700039600</dd>" in client.get("/").text
        assert "<dd>1700018000</dd>" in client.get("/node?id=7").text
