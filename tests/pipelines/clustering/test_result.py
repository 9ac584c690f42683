"""A clustering from one run to the next: its ids, newcomers, erasure and stored form."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

import tidegraph
from benchmarks.planted import ABSENT, planted_log
from tests.support import events_of
from tidegraph.pipelines.clustering import Clustering, ClusterSettings, cluster_events
from tidegraph.pipelines.clustering.identity import inherited_ids
from tidegraph.pipelines.clustering.partition import partition

COMMUNITIES = np.repeat(np.arange(3), [40, 30, 20])


@cache
def clustering(graph="undirected", side="both"):
    events = planted_log([(COMMUNITIES, 2000)], graph=graph)
    return cluster_events(events, ClusterSettings(clusters=3, cluster_side=side, cluster_reruns=0))


def clusters(found, ids, side=None):
    return found.lookup(ids, side)["cluster"].to_pylist()


def test_clusters_keep_their_ids_when_one_ends_and_another_begins():
    later = np.concatenate([np.where(COMMUNITIES == 1, ABSENT, COMMUNITIES), [2] * 50, [3] * 30])
    later[0] = 2
    found = cluster_events(
        planted_log([(later, 3000)], seed=1), ClusterSettings(), seed=5, previous=clustering()
    )
    assert clusters(clustering(), [1, 40, 70]) == [0, 1, 2]
    assert clusters(found, [1, 40, 70, 90, 140]) == [0, None, 2, 2, 3]
    assert found.metrics["churn"] == pytest.approx(1 / 60) and found.metrics["stability"] == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_of_two_equally_good_partitions_the_previous_one_stays(axis):
    rng, corners = np.random.default_rng(0), np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 25, 0)
    points, before = corners + rng.normal(0, 0.01, corners.shape), corners[:, axis]
    assert adjusted_rand_score(before, partition(points, np.ones(100), 2, rng, before).labels) == 1
    stretched = points * np.where(np.arange(2) == axis, 1, 2)
    assert adjusted_rand_score(before, partition(stretched, np.ones(100), 2, rng, before).labels) < 0.1


def test_a_stray_member_does_not_hand_on_an_id():
    now, before = np.repeat([0, 0, 1, 1], [50, 20, 10, 1]), np.repeat([7, 4, 7, 4], [50, 20, 10, 1])
    assert inherited_ids(now, before, 2, next_id=9).tolist() == [7, 9]
    assert inherited_ids(now[:0], before[:0], 2, next_id=9).tolist() == [9, 10]


def test_newcomers_join_their_partners_and_the_rest_stay():
    rows = [
        ("new", 41, 0),
        (42, "new", 1),
        ("new", 0, 2),
        ("newer", "new", 3),
        ("far", "away", 4),
        (0, 75, 5),
    ]
    found = clustering().extended(events_of(rows, "undirected"))
    assert clusters(found, ["new", "newer", "far"]) == [1, 1, None]
    assert 0.3 < found.lookup("new")["confidence"][0].as_py() <= 2 / 3
    assert found.assignments[:90] == clustering().assignments


def test_a_new_customer_is_placed_by_what_they_buy():
    segments = clustering("bipartite", "source")
    later = events_of(
        [("new", 71, 0), ("new", 72, 1), (0, "novelty", 2), ("newer", "novelty", 3)], "bipartite"
    )
    found = segments.extended(later)
    assert clusters(found, ["new", "newer", "novelty"]) == [2, 0, None]
    assert clusters(found, [71], "target") == [None]
    with pytest.raises(tidegraph.InputError, match="bipartite"):
        segments.extended(replace(later, graph="directed"))


def test_an_erased_id_is_in_no_file(tmp_path):
    found = clustering("bipartite")
    name = found.report["segments"][0]["sides"]["source"]["typical"][0]["node"]
    one_side = found.without(name, "source")
    assert (clusters(one_side, name, "source"), clusters(one_side, name, "target")) == ([None], [0])

    found.without(name).save(tmp_path)
    assert (
        f'"{name}"' in json.dumps(found.report) and f'"{name}"' not in (tmp_path / "report.json").read_text()
    )
    tables = [table for table in vars(Clustering.load(tmp_path)).values() if isinstance(table, pa.Table)]
    assert len(tables) == len(list(tmp_path.glob("*.parquet")))
    assert all(name not in table["node"].to_pylist() for table in tables)


def test_a_loaded_clustering_answers_alike(tmp_path):
    clustering().save(tmp_path)
    loaded, later = Clustering.load(tmp_path), events_of([("new", 41, 0)], "undirected")
    assert loaded.metrics == clustering().metrics
    assert loaded.extended(later).assignments == clustering().extended(later).assignments


def test_a_damaged_or_later_folder_is_refused(tmp_path):
    clustering().save(tmp_path)
    (tmp_path / "partners.parquet").write_text("")
    with pytest.raises(tidegraph.InputError, match="not a whole saved clustering"):
        Clustering.load(tmp_path)
    (tmp_path / "clustering.json").write_text('{"format": 2}')
    with pytest.raises(tidegraph.InputError, match="Upgrade"):
        Clustering.load(tmp_path)
