"""Starts by position and by links, and what they agree on."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from tidegraph.pipelines.clustering.consensus import by_links, consensus
from tidegraph.pipelines.clustering.partition import partition


def traffic_within(communities):
    """As if every two nodes of a community were linked, and no others."""

    def traffic(groups):
        members = np.eye(groups.max() + 1)[groups].T @ np.eye(communities.max() + 1)[communities]
        return members @ members.T

    return traffic


@given(seed=st.integers(0, 1000))
def test_a_consensus_outvotes_each_starts_mistakes_whatever_its_numbering(seed):
    rng, truth = np.random.default_rng(seed), np.arange(90) % 3
    starts = [
        rng.permutation(3)[np.where((np.arange(90) + start) % 10 == 0, rng.integers(3, size=90), truth)]
        for start in range(10)
    ]
    assert adjusted_rand_score(truth, consensus(starts, np.ones(90), 3, rng)) == 1


def test_links_keep_a_wide_community_whole_where_k_means_splits_it():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [300, 40, 40, 40])
    points = np.hstack([rng.normal(size=(420, 6)) * np.where(truth, 0.1, 2)[:, None], np.zeros((420, 4))])
    points[:, 6:] = 2 * np.eye(4)[truth] + 12 * np.eye(4)[0] * (truth > 0)[:, None]
    alone = partition(points, np.ones(420), 4, rng)
    linked = partition(points, np.ones(420), 4, rng, traffic=traffic_within(truth))
    assert adjusted_rand_score(truth, linked.labels) == 1 > 0.7 > adjusted_rand_score(truth, alone.labels)
    again = partition(points, np.ones(420), 4, rng, linked.labels + 5, traffic_within(truth))
    assert adjusted_rand_score(truth, again.labels) == 1


def test_of_groups_that_never_touch_the_smallest_join():
    truth = np.repeat([0, 1, 2, 3], [60, 50, 10, 10])
    points = np.eye(4)[truth] + np.random.default_rng(0).normal(0, 0.01, (130, 4))
    found = by_links(points, np.ones(130), 3, np.random.default_rng(0), traffic_within(truth))
    assert adjusted_rand_score(truth.clip(max=2), found) == 1
