"""The dashboard over a real workspace whose tables are made up, so that each figure is known."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.browser import AWKWARD_IDS, check_on_a_phone, check_on_paper, wait_for_plots
from tests.dashboard_site import serving, table_after, text_of
from tidegraph.dashboard.health import notices
from tidegraph.dashboard.segments import members_to_download
from tidegraph.pipelines.clock import DAY
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.pipelines.reports.page import render_page
from tidegraph.storage.attempts import Attempt, save_attempt
from tidegraph.storage.errors import DamageError
from tidegraph.storage.releases import Entry, Memory, Release, TrainingClock, current_release, switch_to
from tidegraph.storage.tables import table_path, write_tables
from tidegraph.storage.workspace import Workspace

# action, version, champion, weights_of, MRR by scorer. Two candidates lost, one before `champion` was recorded.
HISTORY = [
    ("run", 1, 1, 1, {"model": 0.3}),
    ("run", 2, 3, 1, {"model": 0.1}),
    ("run", 4, 4, 4, {"model": 0.4}),
    ("run", 5, 6, 6, {"model": 0.05, "champion": 0.35}),
    ("promote", 7, 7, 1, {}),
]
LONG_IDS = [f"{'a' * 60}{middle}{'z' * 60}" for middle in "12"]
BUSY_EVENTS = 120


def entries(as_of, events):
    for days_ago, (action, version, champion, weights_of, mrr) in zip(range(4, -1, -1), HISTORY, strict=True):
        scores = {"latest_partner": {"mrr": 0.2}, "monitor": {"target_drift": 0.1}} if mrr else {}
        yield Entry(
            run_id=f"run{version}",
            flow_run_id=f"flow{version}" if action == "run" else None,
            version=version,
            as_of=as_of - days_ago * DAY,
            published_at=datetime.now(UTC) - timedelta(days=days_ago),
            action=action,
            model="ranker",
            trained=action == "run",
            promoted=version == champion,
            champion=champion,
            champion_model="ranker",
            weights_of=weights_of,
            pinned=action == "promote",
            reason=f"Reason <{version}>." + " And so on." * 20 * (action == "promote"),
            events=events,
            nodes=9,
            scores={scorer: {"mrr": value} for scorer, value in mrr.items()} | scores,
        )


def published(folder, time_unit="s", start=1_700_000_000):
    """User 7 has touched every awkward id, and each of those, as a user, has touched item 7."""
    workspace, count = Workspace(folder), len(AWKWARD_IDS)
    log = {
        "user": ["7"] * count + list(AWKWARD_IDS) + ["busy"] * BUSY_EVENTS,
        "item": list(AWKWARD_IDS) + ["7"] * count + LONG_IDS * (BUSY_EVENTS // 2),
        "time": [start + 3600 * step for step in range(2 * count)] + [start] * BUSY_EVENTS,
        "<i>note</i>": ["<b>x</b>"] * 2 * count + list(map(str, range(BUSY_EVENTS))),
    }
    lists = {
        "source": ["7"] * count,
        "rank": range(1, count + 1),
        "target": AWKWARD_IDS,
        "score": [0.5] * count,
        "reason": AWKWARD_IDS,
    }
    clusters = {"node": ["7", "=1+1"], "side": ["source"] * 2, "cluster": [3, 3], "confidence": [0.75, 1.0]}
    clusters["value"] = [8876.939842224121, None]
    answers = {"recommendations": [pa.table(lists)], "clusters": [pa.table(clusters)]}
    with workspace.writing():
        (names := workspace.scratch / "films.csv").write_text(
            "item,title\n7,Amélie from Montmartre\n8,Unseen\n"
        )
        workspace.store.ingest([pa.table(log)], LogSettings(time_unit=time_unit, nodes=str(names)))
        workspace.store.accept()
        history = list(entries(workspace.store.newest(), len(log["user"])))
        (release := workspace.scratch / "release").mkdir()
        write_tables(release, answers, history, workspace.store.clock())
        clock = TrainingClock(newest=0, events=1)
        record = Release(
            registry="", name="", top_k=6, memory=Memory(), training_clock=clock, entries=history
        )
        switch_to(workspace, record, release)
    old_page = '<nav><div><span class="brand">tidegraph</span></div></nav>This is of an earlier release.'
    pages = {
        "run5/report.html": render_page("page.html"),
        "run5/clusters.html": old_page,
        "run5/private.txt": "",
        "compared/leaderboard.html": f'<meta name="flow-run" content="flow9">{old_page}',
    }
    for name, page in pages.items():
        (workspace.reports / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.reports / name).write_text(page, "utf-8")
    return workspace


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(published(tmp_path_factory.mktemp("workspace"))) as client:
        yield client


def column(page, section, number):
    return page.locator(f"{section} tbody td:nth-child({number})").all_inner_texts()


def addresses(page, selector):
    return page.locator(f"{selector} a").evaluate_all("all => all.map(link => link.getAttribute('href'))")


def test_the_overview_follows_the_served_model_by_date_and_links_to_each_run(visit, site):
    page = visit(str(site.base_url), phone=True)
    lines = page.locator(".plot").first.evaluate("plot => plot.data.map(line => [line.name, line.x, line.y])")
    served, baseline = ([name, [date[:10] for date in dates], values] for name, dates, values in lines)
    assert served == ["Served model", ["2023-11-11", "2023-11-13", "2023-11-14"], [0.3, 0.4, 0.35]]
    assert baseline[::2] == ["Latest partner", [0.2] * 4]
    assert "Champion: ranker, pinned\nVersion 7" in page.inner_text(".tiles")
    assert column(page, "#champions", 2) == ["Version 1", "Version 6", "Version 4", "Version 1"]
    assert [why[:10] for why in column(page, "#champions", 5)] == [
        f"Reason <{each}>" for each in (7, 5, 4, 1)
    ]
    assert column(page, "#runs", 6) == ["–", "0.050", "0.400", "0.100", "0.300"]
    assert addresses(page, "#runs")[:5] == [
        "http://127.0.0.1:5000/#/runs/run7",
        "/reports/run5/report.html",
        "/reports/run5/clusters.html",
        "http://127.0.0.1:5000/#/runs/run5",
        "http://127.0.0.1:4200/runs/flow-run/flow5",
    ]
    assert addresses(page, "#comparisons")[-1] == "http://127.0.0.1:4200/runs/flow-run/flow9"
    assert page.locator("#champions tbody tr").first.bounding_box()["height"] < 200
    check_on_a_phone(page)
    check_on_paper(page)


def test_every_page_links_to_every_other(site):
    pages = ["/", "/search", "/segments", "/reports/compared/leaderboard.html"]
    pages += ["/reports/run5/report.html", "/reports/run5/clusters.html"]
    for path in [*pages, "/node?id=busy"]:
        menu = site.get(path).text.partition("</nav>")[0]
        assert [menu.count(f'href="{other}"') for other in pages] == [1] * len(pages)
        assert "127.0.0.1:5000" in menu and "127.0.0.1:4200" in menu and "secret" not in menu


def test_a_source_and_a_target_with_one_id_have_a_page_each(visit, site):
    page = visit(str(site.base_url.join("/node?id=%207%20")))
    assert column(page, "#found", 1) == ["7", "Amélie from Montmartre 7"]
    with page.expect_navigation():
        page.locator("#found a").first.click()
    wait_for_plots(page)
    assert column(page, "#recommendations", 2) == column(page, "#recommendations", 3) == list(AWKWARD_IDS)
    assert column(page, "#as-source", 2) == list(AWKWARD_IDS[::-1]) and not column(page, "#as-target", 2)
    assert page.inner_text(".cluster") == "3, with a confidence of 75%"
    assert page.locator("#as-source .plot").evaluate("plot => plot.data[0].y") == [1, 2, 3, 4, 5, 6]
    assert page.locator("main :is(script, img, b, i)").count() == 0

    with page.expect_navigation():
        page.locator("#recommendations a").nth(1).click()
    assert page.inner_text("h1") == AWKWARD_IDS[1]
    assert column(page, "#as-target", 2) == ["7"] and not column(page, "#as-source", 2)


def test_every_id_is_matched_as_text(site):
    for name in AWKWARD_IDS:
        assert "History as a target" in site.get("/node", params={"id": name, "side": "target"}).text
    for name in ("007", "%", "' OR 1=1 --", "\0"):
        assert "No event has this id" in site.get("/node", params={"id": name}).text


def test_search_finds_words_of_a_name_and_parts_of_an_id(site):
    def found(text):
        return table_after(site.get("/search", params={"q": text}).text, "found")

    assert found("montmartre AMELIE") == [["Amélie from Montmartre 7", "Target", "6"]]
    assert found("usy") == [["busy", "Source", "120"]]
    assert [row[0] for row in found("7")[:2]] == ["7", "Amélie from Montmartre 7"]
    assert found("unseen") == [["Unseen 8", "Target", "0"]]
    assert "has no event yet" in site.get("/node?id=8").text
    assert "Nothing was found" in site.get("/search?q=b_sy").text


@settings(max_examples=10)
@given(st.text(max_size=8), st.text("0123456789-²x", max_size=30))
def test_any_search_and_any_page_number_get_a_page(site, text, number):
    assert site.get("/search", params={"q": text, "page": number}).status_code == 200


def test_a_history_comes_whole_in_pages_with_long_ids_told_apart(site):
    pages = [site.get(f"/node?id=busy&source_page={number}").text for number in (1, 2, 99)]
    events = [row for page in pages for row in table_after(page, "source-events")]
    assert sorted(int(note) for *_, note in events) == list(range(BUSY_EVENTS))
    assert 'href="?id=busy&amp;source_page=2#source-events">Next' in pages[0] and "Next" not in pages[2]
    shown = {target for _, target, _ in events}
    assert len(shown) == 2 and all("…" in target and len(target) <= 60 for target in shown)


def test_a_members_value_is_downloaded_without_the_noise_of_single_precision(tmp_path):
    with published(tmp_path).connect() as db:
        assert members_to_download(db, 3, ["source"]).select("value").fetchall() == [(8876.94,), (None,)]


def test_it_opens_with_how_the_last_night_went(tmp_path):
    now = datetime.now(UTC)
    workspace = published(tmp_path, start=int(now.timestamp()) - 86_400)
    release = current_release(workspace)

    def headings(release=release, **attempt):
        save_attempt(workspace, Attempt(**{"outcome": "succeeded"} | attempt))
        return [notice.heading for notice in notices(workspace, release)]

    assert headings() == ["The last run went well"]
    assert headings(outcome="running") == ["The last run was interrupted"]
    old = release.model_copy(update={"entries": release.entries[:2]})
    assert headings(old) == headings(old, started_at=now - timedelta(days=3)) == ["The release is stale"]
    watchful = release.model_copy(update={"memory": Memory(settings={"max_silence": "1h"})})
    assert headings(watchful) == ["The last run went well, but its data is stale"]

    later = {"user": ["7"], "item": ["8"], "time": [int(now.timestamp())]}
    workspace.store.ingest([pa.table(later)], LogSettings())
    assert headings() == ["The last run went well", "New events wait for a run"]
    headings(outcome="failed", message="The <disk> is full", flow_run_id="flow8")
    with serving(workspace) as client:
        page = client.get("/").text
        assert text_of(page.split('id="health">')[1]).startswith("The last run failed")
        assert "The &lt;disk&gt; is full." in page and "/runs/flow-run/flow8" in page
        assert f"Newest event{now:%Y-%m-%d %H:%M}Events133" in text_of(page)
        workspace.store.hold(["A flood."])
        assert "tidegraph run --accept" in client.get("/").text
    assert headings(outcome="held") == ["The night is held"]
    workspace.store.undo()
    assert headings(outcome="held") == ["The last run was held, and that hold has ended"]


def test_only_the_reports_are_served(site):
    assert site.get("/reports/run5/clusters.html").text.endswith("This is of an earlier release.")
    for path in ("run5/private.txt", "run1/report.html", "%2e%2e/report.html", f"{'x' * 300}/report.html"):
        assert site.get(f"/reports/{path}").status_code == 404


def test_only_the_script_may_be_cached(site):
    for path in ("/", "/node?id=7", "/reports/run5/clusters.html", "/reports/run1/report.html"):
        assert site.get(path).headers["cache-control"] == "no-store"
    assert site.get("/plots.js").headers["cache-control"].startswith("max-age")


@pytest.mark.parametrize(
    ("trained", "outcome"), [([True, False, True, True, False], "refreshed"), (None, "not promoted")]
)
def test_a_refresh_is_told_from_a_lost_training_where_the_table_says_so(tmp_path, trained, outcome):
    workspace = published(tmp_path)
    path = table_path(workspace.published, "runs")
    runs = pq.read_table(path)
    runs = runs.select([name for name in runs.column_names if name != "trained"])
    pq.write_table(runs.append_column("trained", [trained]) if trained else runs, path)
    with serving(workspace) as client:
        page = client.get("/").text
    outcomes = [row[3] for row in table_after(page, "runs")]
    assert outcomes == ["promote", "not promoted", "promoted", outcome, "promoted"]
    assert [row[3] for row in table_after(page, "champions")] == [
        "By command, pinned",
        *["Trained by a run"] * 3,
    ]


def test_damage_gives_its_cause(tmp_path):
    def connect():
        raise DamageError("A <file> is missing.")

    with serving(SimpleNamespace(connect=connect, reports=tmp_path / "reports")) as client:
        for response in map(client.get, ("/", "/node?id=7")):
            assert (response.status_code, response.text) == (503, "A <file> is missing.")
            assert response.headers["content-type"].startswith("text/plain")
    workspace = published(tmp_path)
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
        assert "<dd>1700018000</dd>" in client.get("/node?id=7&side=source").text
