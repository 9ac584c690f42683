"""The figures on the dashboard's pages, against the tables that a real run published."""

import csv
import io
import re

import pytest

from tests.dashboard_site import serving, table_after, text_of
from tests.services import rows
from tidegraph.pipelines.reports.wording import percent
from tidegraph.storage.pyfunc import Package
from tidegraph.storage.releases import require_release
from tidegraph.tasks.erasure import forget


@pytest.fixture(scope="module")
def site(first_run):
    with serving(first_run.workspace) as client:
        yield client


@pytest.mark.parametrize("side", ["source", "target"])
def test_the_segments_agree_with_the_tables_in_the_report_and_on_the_dashboard(site, first_run, side):
    query = f"""SELECT cluster || ' · ' || cluster_name, count(DISTINCT node)::TEXT, count(*)::TEXT
                FROM clusters JOIN events ON node = {side} WHERE side = ? GROUP BY ALL"""
    for path in ("/segments", f"/reports/{first_run.result['run_id']}/clusters.html"):
        shown = [
            (row[0], row[1], row[3].replace(",", ""))
            for row in table_after(site.get(path).text, f"by-{side}")
        ]
        assert sorted(shown) == sorted(rows(first_run.workspace, query, side))
        assert shown == sorted(shown, key=lambda row: -int(row[1]))


def test_a_segment_has_a_page_of_members_and_a_download_that_no_spreadsheet_runs(site, first_run):
    [(cluster,)] = rows(first_run.workspace, "SELECT cluster FROM clusters WHERE node = '=1+1'")
    query = """SELECT node FROM clusters WHERE cluster = ? AND side = 'source'
               ORDER BY events DESC, confidence DESC, node"""
    members = [node for (node,) in rows(first_run.workspace, query, cluster)]
    assert (
        f'href="/segments/{cluster}"' in site.get(f"/reports/{first_run.result['run_id']}/clusters.html").text
    )
    assert [row[0] for row in table_after(site.get(f"/segments/{cluster}").text, "sources")] == members[:50]
    download = csv.DictReader(io.StringIO(site.get(f"/segments/{cluster}.csv?side=source").text))
    assert [row["node"] for row in download] == [f"'{node}" if node == "=1+1" else node for node in members]
    assert [site.get(path).status_code for path in ("/segments/99", "/segments/99.csv")] == [404, 404]


def test_a_source_has_its_probabilities_and_forecast(site, first_run):
    page = site.get("/node?id=007").text
    query = "SELECT target, probability FROM recommendations WHERE source = '007' ORDER BY rank"
    listed = [[target, percent(chance)] for target, chance in rows(first_run.workspace, query)]
    assert [row[1:3] for row in table_after(page, "recommendations")] == listed
    [(chance,)] = rows(first_run.workspace, "SELECT probability FROM forecasts WHERE source = '007'")
    assert f"Forecast for the next day Chance of acting{percent(chance)}" in text_of(page)


def test_a_target_has_related_targets_and_an_audience_and_a_forgotten_id_is_on_no_page(workspace):
    [(name, cluster)] = rows(
        workspace, "SELECT cluster_name, cluster FROM clusters ORDER BY ALL DESC LIMIT 1"
    )
    target = name.split()[1]
    query = """SELECT related, (SELECT count(DISTINCT b.source) FILTER (b.target = related) / count(DISTINCT a.source)
                                FROM events a JOIN events b USING (source) WHERE a.target = $1)
               FROM related WHERE target = $1 ORDER BY rank"""
    related = [[other, percent(share)] for other, share in rows(workspace, query, target)]
    audience = Package(require_release(workspace).package).recommender.audience([target], 20).to_pylist()
    with serving(workspace) as site:
        page = site.get("/node", params={"id": target}).text
        assert [row[1:] for row in table_after(page, "related")] == related
        assert [row[1:] for row in table_after(page, "audience")] == [
            [row["source"], percent(row["probability"])] for row in audience
        ]
        assert "'=1+1," in site.get("/audience.csv", params={"id": target}).text

        forget(workspace, target)
        paths = [f"/segments/{cluster}", f"/segments/{cluster}.csv", f"/node?id={related[0][0]}"]
        paths += re.findall(r'href="(/[^"]*)"', site.get("/").text)
        assert [path for path in paths if re.search(rf"{target}(?!\d)", site.get(path).text)] == []
        assert site.get("/audience.csv", params={"id": target}).status_code == 404
