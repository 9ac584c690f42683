import numpy as np
import pytest
from hypothesis import given

from tests.support import events_of, streams
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.signals import Signals, window
from tidegraph.pipelines.signals.features import COLUMN
from tidegraph.pipelines.signals.nearest import largest


def signals_after(rows):
    dataset = prepare(events_of(rows, "bipartite"))
    signals, time = Signals(dataset.history, dataset.schema), np.array([(rows[-1][2] + 1) * SECOND])
    signals.features(np.array([1]), np.array([[2]]), time)
    return signals, time


def counts_of(signals):
    table, names, counts = signals.cursor.tallies.window, signals.history.nodes, {}
    for node in range(1, len(names)):
        buckets = slice(table.rows[node]["first"], table.rows[node]["first"] + table.rows[node]["buckets"])
        for other, weights in zip(
            table.nodes[buckets].ravel(), table.weights[buckets].reshape(-1, 3), strict=True
        ):
            if other:
                counts[tuple(names.decode(np.array([node, other])).to_pylist())] = weights
    return counts


def recount(rows):
    counts, latest = {}, {}
    for source, target, _ in rows:
        earlier = latest.get(source, [])
        for step, other in enumerate([] if target in earlier else earlier, 1):
            counts.setdefault((str(other), str(target)), np.zeros(3))[:2] += 1 / step, step**-0.25
            counts.setdefault((str(target), str(other)), np.zeros(3))[2] += step**-0.5
        latest[source] = [target, *(other for other in earlier if other != target)][: window.STEPS]
    return counts


@given(streams())
def test_the_counts_equal_a_recount(rows):
    counts, expected = counts_of(signals_after(rows)[0]), recount(rows)
    assert counts.keys() == expected.keys()
    for pair, weights in expected.items():
        np.testing.assert_allclose(counts[pair], weights, rtol=1e-5)


def test_rows_that_grow_keep_nearly_all_of_their_counts():
    rng = np.random.default_rng(0)
    rows = [(rng.integers(50), rng.integers(300), step) for step in range(6000)]
    counts, expected = counts_of(signals_after(rows)[0]), recount(rows)
    assert all((weights <= expected[pair] + 1e-3).all() for pair, weights in counts.items())
    assert sum(map(sum, counts.values())) > 0.97 * sum(map(sum, expected.values()))


def test_a_hub_keeps_its_true_follower_among_more_chance_ones_than_its_row_holds():
    picks = [("hub", "sequel" if user % 50 == 0 else f"chance{user}") for user in range(12_000)]
    rows = [
        (user, item, 2 * user + step) for user, pair in enumerate(picks) for step, item in enumerate(pair)
    ]
    signals, _ = signals_after(rows)
    table, counts = signals.cursor.tallies.window, counts_of(signals)
    assert sum(first == "hub" for first, _ in counts) <= window.MOST_BUCKETS * window.WAYS < 12_000
    assert counts["hub", "sequel"][window.NEAR] > 0.95 * 240
    assert table.rows[0]["first"] <= window.most_buckets(len(signals.history.nodes), len(rows))


def test_what_came_several_picks_later_is_a_feature_and_a_candidate():
    rng, rows = np.random.default_rng(0), []
    for user in range(30):
        rows += [(user, item) for item in ("printer", *rng.integers(10**6, size=9), "ink")]
    rows += [(f"other{user}", f"bestseller{user % 450}") for user in range(3000)]
    rows += [("me", "printer"), ("me", "crisps")]
    signals, time = signals_after([(*row, step) for step, row in enumerate(rows)])
    me, (ink, other) = (
        signals.history.nodes.encode(["me"], 0),
        signals.history.nodes.encode(["ink", "bestseller1"], 1),
    )
    of_ink, of_other = signals.features(me, np.array([[ink, other]]), time)[0]
    assert of_ink[COLUMN["follows_latest"]] == 0 == of_other[COLUMN["window_after_fast"]]
    assert of_ink[COLUMN["window_after_fast"]] > 1
    assert ink in signals.candidates(me, time, 5, np.zeros((1, 0), np.int32))


@pytest.mark.parametrize(("width", "count"), [(1, 5), (31, 5), (1000, 100)])
def test_the_search_finds_the_largest_in_order(width, count):
    values = np.random.default_rng(0).normal(size=(7, width)).astype(np.float32)
    np.testing.assert_array_equal(largest(values, count), np.argsort(-values)[:, :count])
