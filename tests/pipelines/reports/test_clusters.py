"""The clustering report, in a browser."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.planted import planted_log
from tests.browser import AWKWARD_IDS, check_on_paper
from tests.support import vectors, with_columns
from tidegraph.pipelines.clustering import ClusterSettings, cluster_events
from tidegraph.pipelines.clustering.summary import MAP_POINTS, MOST_SHOWN
from tidegraph.pipelines.reports.clusters import cluster_report

COMMUNITIES = np.repeat(np.arange(3), [40, 30, 20])


def test_the_page_tells_what_sets_clusters_apart_and_keeps_ids_as_text(visit, tmp_path):
    events = planted_log([(np.minimum(COMMUNITIES, 1), 3000), (COMMUNITIES, 3000)], graph="directed")
    ids = np.array([f"{AWKWARD_IDS[node % len(AWKWARD_IDS)]}{node}" for node in range(90)])
    source, target = (events.table[end].cast(pa.int64()).to_numpy() for end in ("source", "target"))
    prices = vectors(np.array([10, 10, 70])[COMMUNITIES[source], None])
    nodes = pa.table(
        {"node": ids[70:], "side": ["node"] * 20, "name": [f"Shop {node}" for node in range(70, 90)]}
    )
    events = with_columns(events, source=ids[source], target=ids[target], features=prices)
    found = cluster_events(
        replace(events, feature_names=("<b>price</b>",), nodes=nodes), ClusterSettings(clusters=3)
    )
    found.save(tmp_path)
    for table in tmp_path.glob("*.parquet"):
        table.unlink()
    (tmp_path / "page.html").write_text(cluster_report(tmp_path), "utf-8")

    page = visit(tmp_path / "page.html")
    sections = page.locator("section").evaluate_all("all => all.map(one => one.id)")
    assert sections == ["segments", "profiles", "time", "map", "measures"]
    assert "clear segments" in page.locator(".callout").inner_text()
    assert re.search("splits into “1 · Around .*” and “2 · Around Shop", page.inner_text("#changes"))
    largest, _, smallest = page.locator(".profile").all_inner_texts()
    assert any(awkward in largest for awkward in AWKWARD_IDS) and "Shop" not in largest
    assert smallest.count("Shop") == 12 and "<b>price</b>\t70.0" in smallest
    assert f"20 members with {(source >= 70).sum():,} events" in smallest
    assert page.locator("#map .plot").first.locator(".point").count() == 90
    assert page.locator("main :is(img, script, a:not([href^='#'])), .profile b").count() == 0
    check_on_paper(page)


def test_a_log_without_structure_is_called_so(tmp_path):
    cluster_events(planted_log([(np.zeros(60, int), 4000)]), ClusterSettings()).save(tmp_path)
    assert "The segments differ little" in cluster_report(tmp_path)


def test_the_page_does_not_grow_with_nodes_or_clusters(tmp_path):
    events = planted_log([(np.arange(6000) % 50, 20_000)])
    small = {"dimensions": 4, "events_per_epoch": 1000}
    found = cluster_events(events, ClusterSettings(clusters=50, cluster_reruns=0, cluster_settings=small))
    assert len(found.report["segments"]) == 50 and sum(found.report["sizes"]) == len(found.assignments)
    assert sum(map(len, found.report["map"])) == pytest.approx(MAP_POINTS, rel=0.2)
    found.save(tmp_path)
    page = cluster_report(tmp_path)
    assert len(page.encode()) < 5e6 and page.count('class="card profile"') == MOST_SHOWN
