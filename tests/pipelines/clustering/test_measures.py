"""Scores against worked cases, and label files as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import euclidean_distances, silhouette_samples

import tidegraph
from benchmarks.planted import planted_log
from tidegraph.pipelines.clustering import ClusterSettings, check_clustering, cluster_events
from tidegraph.pipelines.clustering.labels import read_labels
from tidegraph.pipelines.clustering.measures import graph_measures, label_measures
from tidegraph.pipelines.clustering.partition import _silhouettes

NODES = pa.table({"node": ["7", "007", "8", "9"], "side": ["node"] * 4})


def test_two_triangles_joined_by_one_event():
    assert graph_measures(np.array([[3, 1], [0, 3]])) == pytest.approx(
        {"modularity": 5 / 14, "conductance": 1 / 7}
    )


def test_classes_are_matched_one_to_one():
    scores = label_measures(np.array([0, 0, 0, 1, 1, 2]), np.array([1, 1, 0, 0, 0, 0]))
    assert (scores["acc"], scores["macro_f1"]) == pytest.approx((4 / 6, (4 / 5 + 4 / 6 + 0) / 3))


@given(st.integers(0, 999))
def test_silhouettes_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=(20, 3)), rng.integers(6, size=20)
    np.testing.assert_allclose(
        _silhouettes(euclidean_distances(points), labels, 6), silhouette_samples(points, labels)
    )


@pytest.mark.parametrize(
    "text",
    [
        "7 a\n007 b\n8 a\n99 c\n",
        "7\ta\r\n007\tb\r\n8\ta\r\n8\ta\r\n",
        "\ufeffperson,team\n7,a\n007,b\n8,a\n9,\n",
        "Label;Node\na;7\nb;007\na; 8 \n",
        'id,name,class\n7,"Doe, J",a\n007,Bond,b\n8.0,Roe,a\n',
    ],
)
def test_label_files(text, tmp_path):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.txt", NODES).tolist() == [0, 1, 0, -1]


def test_labels_in_parquet(tmp_path):
    pq.write_table(pa.table({"node": [7, 9], "label": [5, 3]}), tmp_path / "labels.parquet")
    assert read_labels(tmp_path / "labels.parquet", NODES).tolist() == [0, -1, -1, 1]


def test_an_id_on_both_sides_needs_its_side(tmp_path):
    path, nodes = tmp_path / "labels.csv", pa.table({"node": ["1", "1"], "side": ["source", "target"]})
    path.write_text("node,side,label\n1,target,a\n")
    assert read_labels(path, nodes).tolist() == [-1, 0]
    path.write_text("1,a\n")
    assert read_labels(path, nodes[:1]).tolist() == [0]
    with pytest.raises(tidegraph.InputError, match="both a source and a target"):
        read_labels(path, nodes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x a\ny b\n", "matches no node"),
        ("1 a\n1 b\n", "two different labels"),
        ("", "labels.txt"),
        ("1\n2\n", "labels.txt"),
        (None, "labels.txt"),
    ],
)
def test_bad_label_files_are_refused_before_training(text, message, tmp_path):
    if text is not None:
        (tmp_path / "labels.txt").write_text(text)
    with pytest.raises(tidegraph.InputError, match=message):
        check_clustering(
            planted_log([(np.zeros(5, int), 50)]), ClusterSettings(labels=tmp_path / "labels.txt")
        )


def test_labels_score_a_clustering_and_never_shape_it(tmp_path):
    events, path = planted_log([(np.arange(60) % 3, 1000)]), tmp_path / "labels.txt"
    path.write_text("".join(f"{node} {node % 3}\n" for node in range(30, 90)))
    blind, scored = (
        cluster_events(events, ClusterSettings(labels=given, cluster_reruns=0)) for given in (None, path)
    )
    assert scored.embeddings == blind.embeddings and scored.assignments == blind.assignments
    assert scored.metrics == blind.metrics | {"acc": 1, "nmi": 1, "ari": 1, "macro_f1": 1, "labelled": 30}
