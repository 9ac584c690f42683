"""Clustering a log from start to finish."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import tidegraph
from benchmarks.clustering import spectral
from benchmarks.planted import drifting_log, planted_log
from tests.support import events_of, example_events, with_columns
from tidegraph.pipelines.clock import SECOND, Clock
from tidegraph.pipelines.clustering import Clustering, ClusterSettings, cluster_events, cluster_prepared
from tidegraph.pipelines.clustering.partition import choose_k
from tidegraph.pipelines.clustering.summary import MOST_SHOWN
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.reports.clusters import cluster_report
from tidegraph.pipelines.reports.clusters_charts import traffic
from tidegraph.pipelines.reports.segment_views import segments_of

COMMUNITIES = np.repeat(np.arange(4), [60, 40, 30, 20])
EVENTS = planted_log([(COMMUNITIES, 3000)])


def agreement(table, truth):
    return adjusted_rand_score(truth[table["node"].cast(pa.int64())], table["cluster"])


def test_it_finds_planted_communities_and_their_number():
    table = tidegraph.cluster(EVENTS)
    assert table.column_names == ["node", "side", "cluster", "confidence"]
    assert agreement(table, COMMUNITIES) == 1
    assert np.bincount(table["cluster"]).tolist() == [60, 40, 30, 20]
    assert table == tidegraph.cluster(EVENTS)


def test_a_prepared_log_gives_the_same_whatever_its_split_and_goal_and_is_not_read_again():
    events = with_columns(EVENTS[:600], goal=np.arange(600) % 3 == 0)
    chosen = ClusterSettings(clusters=4, cluster_reruns=0, cluster_settings={"dimensions": 8})
    found = cluster_prepared(prepare(events), chosen, node_table=None, read_events=pytest.fail)
    assert found == cluster_events(events, chosen)


def test_a_few_outliers_do_not_pass_for_the_structure():
    rng = np.random.default_rng(0)
    points = np.concatenate(
        [rng.normal(size=(300, 2)) + 8 * np.repeat([0, 1, 2], 100)[:, None], [[900, -900]] * 2]
    )
    assert choose_k(points, np.ones(302), rng)[0] == 4


def test_it_finds_where_movers_end_up_better_than_the_collapsed_graph_does():
    events, final = drifting_log(nodes=200, k=4, events=8000, change_at=0.6, seed=0)
    table = tidegraph.cluster(events, 4)
    collapsed = table.set_column(2, "cluster", [spectral(events, 4, 0)])
    assert agreement(table, final) > 0.9 > 0.7 > agreement(collapsed, final)


def test_the_clock_does_not_matter():
    steps = EVENTS.table["time"].to_numpy() // SECOND
    unix = replace(with_columns(EVENTS, time=(1_700_000_000 + 60 * steps) * SECOND), clock=Clock())
    scaled = with_columns(EVENTS, time=steps * SECOND // steps[-1])
    left, right = tidegraph.cluster(unix, 6), tidegraph.cluster(scaled, 6)
    assert left["cluster"] == right["cluster"]
    np.testing.assert_allclose(left["confidence"], right["confidence"], atol=1e-3)


@pytest.mark.parametrize(("side", "sides"), [("source", 1), ("target", 1), ("both", 2)])
def test_either_side_of_a_bipartite_log_or_both(side, sides):
    table = tidegraph.cluster(replace(EVENTS, graph="bipartite"), 4, side=side)
    assert len(table) == sides * len(COMMUNITIES)
    assert set(table["side"].to_pylist()) == ({"source", "target"} if side == "both" else {side})
    assert agreement(table, COMMUNITIES) > 0.9


@pytest.mark.parametrize("side", ["source", "target", "both"])
def test_each_side_of_a_bipartite_log_counts_its_own_events(side, tmp_path):
    chosen = ClusterSettings(
        clusters=4, cluster_side=side, cluster_reruns=0, cluster_settings={"dimensions": 8}
    )
    check_whole_run(replace(EVENTS, graph="bipartite"), chosen, tmp_path)


def test_borderline_nodes_get_less_confidence():
    torn = events_of([("torn", (step % 2) * 60 + step, 3000 + step) for step in range(20)], "undirected")
    table = tidegraph.cluster(replace(EVENTS, table=pa.concat_tables([EVENTS.table, torn.table])), 4)
    assert table["node"][table["confidence"].to_numpy().argmin()].as_py() == "torn"


def test_the_embeddings_of_a_fitted_model_are_used_as_they_are():
    events = example_events(600)
    fitted = tidegraph.fit(events[:500], "tgn", epochs=1, dimensions=8, time_dimensions=4)
    fitted.observe(events[500:])
    found = cluster_events(events, ClusterSettings(clusters=3, cluster_model="tgn"), fitted=fitted)
    stored, own = (np.array(table["embedding"].to_pylist()) for table in (found.embeddings, fitted.embed()))
    assert (
        np.array_equal(stored, own.astype(np.float16)) and found.embeddings["node"] == fitted.embed()["node"]
    )
    assert len(tidegraph.cluster(events, 3, "tgn", epochs=1, dimensions=8)) == len(found.assignments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 151}, "k=151 clusters: there are only 150 nodes"),
        ({"k": 0}, "greater than 0"),
        ({"side": "users"}, "'source', 'target' or 'both'"),
        ({"model": "kmeans"}, "Unknown model 'kmeans'"),
        ({"epoch": 2}, "Did you mean 'epochs'"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(tidegraph.SettingsError, match=message):
        tidegraph.cluster(EVENTS, **arguments)


def check_counts(events, found):
    """The table, the cards, the heatmap and conductance, against a count of the events themselves."""
    counted = Counter()
    for end in ("source",) if events.graph == "directed" else ("source", "target"):
        side = end if events.graph == "bipartite" else "node"
        counted.update((node, side) for node in events.table[end].to_pylist())
    table = found.members(prepare(events).history).to_pandas()
    assert list(table["events"]) == [counted[key] for key in zip(table["node"], table["side"], strict=True)]

    segments = segments_of(found.report)
    cards = {
        (segment["cluster"], segment["name"], side): [own["members"], own["events"]]
        for segment in segments
        for side, own in segment["sides"].items()
    }
    grouped = table.groupby(["cluster", "cluster_name", "side"])["events"].agg(["size", "sum"])
    assert cards == grouped.T.to_dict("list")
    heatmap = traffic(found.report)["data"][0]
    for place, segment in enumerate(segments[:MOST_SHOWN]):
        assert sum(heatmap["customdata"][place]) == segment["sides"].get(found.sides[0], {}).get("events", 0)
        assert heatmap["z"][place][place] == pytest.approx(segment["inside"] or 0, abs=1e-4)
    if len(segments) <= MOST_SHOWN:
        inside = [segment["inside"] for segment in segments if segment["inside"] is not None]
        assert found.metrics["conductance"] == pytest.approx(1 - np.mean(inside))


def check_whole_run(events, chosen, folder):
    found = cluster_events(events, chosen)
    assert len(set(found.assignments["cluster"].to_pylist())) == found.metrics["clusters"]
    assert found.metrics["clusters"] == (chosen.clusters or found.metrics["clusters"])
    assert np.isfinite(list(found.metrics.values())).all()
    assert all(0 <= confidence <= 1 for confidence in found.assignments["confidence"].to_pylist())
    found.save(folder)
    assert Clustering.load(folder).assignments == found.assignments
    assert "Each segment" in cluster_report(folder)
    check_counts(events, found)
    return found


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        ([("a", "a", 0)], None),
        ([("hub", leaf, leaf) for leaf in range(80)], None),
        ([("hub", leaf, 0) for leaf in range(40)], 41),
        ([(2 * pair, 2 * pair + 1, pair) for pair in range(40)], None),
        ([(node, node + 1, node) for node in range(40)], 1),
    ],
    ids=["one loop", "star", "a cluster each", "separate pairs", "one cluster"],
)
def test_odd_logs(rows, k, tmp_path):
    check_whole_run(events_of(rows), ClusterSettings(clusters=k, cluster_reruns=0), tmp_path)


@settings(max_examples=6)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 5)), min_size=1, max_size=40
    ),
    graph=st.sampled_from(["directed", "undirected", "bipartite"]),
    side=st.sampled_from(["source", "target", "both"]),
)
def test_any_small_log(rows, graph, side, tmp_path):
    events = events_of(sorted(rows, key=lambda row: row[2]), graph)
    check_whole_run(events, ClusterSettings(cluster_side=side), tmp_path)
