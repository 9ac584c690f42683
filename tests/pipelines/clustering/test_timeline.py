"""Births, merges, splits and movers are found where they were planted, and nowhere else."""

import numpy as np
import pytest

from benchmarks.planted import ABSENT, planted_log
from tests.support import events_of
from tidegraph.pipelines.clustering import ClusterSettings, cluster_events
from tidegraph.pipelines.clustering.timeline import TOGETHER, gone_quiet, mixing, surely_together, timeline
from tidegraph.pipelines.prepare import prepare

FOUR = np.repeat(np.arange(4), [70, 50, 40, 30])
THREE = np.where(FOUR == 3, 2, FOUR)


def followed(before, after, seed=0):
    """The change falls at the start of the fifth of eight periods."""
    events = planted_log([(before, 8000), (after, 8000)], 0.9, seed)
    return cluster_events(events, ClusterSettings(clusters=after.max() + 1, cluster_reruns=0))


def changes(found):
    return [tuple(change.values()) for change in found.report["timeline"]["changes"]]


def moves(found):
    return sum(found.report["timeline"]["sides"]["node"]["moved"])


def spells(found, node):
    rows = found.memberships.to_pandas().query("node == @node")
    return list(zip(rows["period"], rows["cluster"], strict=True))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_steady_log_has_no_changes(seed):
    found = followed(FOUR, FOUR, seed)
    assert changes(found) == [] and moves(found) == 0


def test_a_split():
    found = followed(THREE, FOUR)
    assert changes(found) == [(4, "split", [2], [2, 3])]
    assert spells(found, "189") == [(0, 2), (4, 3)] and moves(found) == 0


def test_going_quiet_is_no_split():
    """The smallest group first buys half from the largest, and then only a few of its own things."""
    rng, steps = np.random.default_rng(0), np.arange(16_000)
    shares = np.array([[0.3, 0.2, 0.2, 0.3], [0.4, 0.29, 0.29, 0.02]])
    own = np.concatenate([rng.choice(4, 8000, p=phase) for phase in shares])
    is_mixing = (steps < 8000) & np.isin(own, (0, 3)) & (rng.random(len(steps)) < 0.45)
    sources, targets = (
        40 * group + rng.integers(40, size=len(steps)) for group in (own, np.where(is_mixing, 3 - own, own))
    )
    log = prepare(events_of(list(zip(sources, targets, steps, strict=True)), "bipartite")).history
    groups = np.array([0, *(int(name) // 40 for name in log.nodes.decode(np.arange(1, 321)).to_pylist())])
    found = timeline(log.log, groups, rng)
    assert found.changes == []
    assert gone_quiet(groups[log.log.source], found.stops) == [
        {"period": 4, "change": "quiet", "before": [3], "after": [3]}
    ]


def test_a_few_pairs_do_not_show_that_two_groups_were_one():
    traffic = np.array([[800, 70], [50, 6]])
    assert mixing(traffic)[0, 1] > TOGETHER
    assert not surely_together(traffic)[0, 1] and surely_together(10 * traffic)[0, 1]


def test_a_merge():
    found = followed(FOUR, THREE)
    merged = found.lookup("189")["cluster"][0].as_py()
    assert changes(found) == [(4, "merge", [merged, -1], [merged])]
    assert spells(found, "189") == [(0, -1), (4, merged)] and spells(found, "130") == [(0, merged)]


def test_a_birth():
    found = followed(np.where(FOUR == 3, ABSENT, FOUR), FOUR)
    assert changes(found) == [(4, "birth", [], [3])]
    assert spells(found, "189") == [(4, 3)]
    assert [4, "newcomers", 3, 30] in found.report["timeline"]["flows"]


def test_movers():
    before = FOUR.copy()
    before[:5] = 1
    found = followed(before, FOUR)
    movers = {
        (each["node"], each["period"], each["before"], each["after"])
        for each in found.report["timeline"]["movers"]
    }
    assert movers == {(str(node), 4, 1, 0) for node in range(5)}
    assert changes(found) == []
