from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import events_of, streams, vectors
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.signals import Signals
from tidegraph.pipelines.signals.features import COLUMN, NAMED_COLUMNS, fill_rows
from tidegraph.pipelines.signals.features.columns import GROUPS, column_names
from tidegraph.pipelines.signals.features.likeness import LIKENESS_COLUMNS
from tidegraph.pipelines.signals.tallies import scales


def signals_of(events):
    dataset = prepare(events)
    return Signals(dataset.history, dataset.schema)


def features(signals, source, target, step):
    nodes = signals.history.nodes
    pair = nodes.encode([str(source)], 0), nodes.encode([str(target)], 1)[None]
    return signals.features(*pair, np.array([step * SECOND]))[0, 0]


@given(streams(), st.integers(1, 6), st.integers(1, 6), st.lists(st.integers(0, 13), min_size=1, max_size=3))
def test_tallies_equal_a_recount_of_the_earlier_events(rows, source, target, steps):
    signals = signals_of(events_of(rows))
    for step in steps:
        past = [row for row in rows if row[2] < step]
        pair = [time for a, b, time in past if (a, b) == (source, target)]
        partners = {node: {a + b - node for a, b, _ in past if node in (a, b)} for node in range(1, 7)}
        expected = {
            "pair_events": len(pair),
            "pair_occasions": len(set(pair)),
            "reverse_occasions": len({time for a, b, time in past if (b, a) == (source, target)}),
            "source_out_partners": len({b for a, b, _ in past if a == source}),
            "target_in_partners": len({a for a, b, _ in past if b == target}),
            "two_steps_count": len(partners[source] & partners[target] - {source, target})
            * (source != target),
        }
        row = features(signals, source, target, step)
        assert {name: row[COLUMN[name]] for name in expected} == expected
        assert np.isfinite(row).all() and (row[:NAMED_COLUMNS] >= 0).all()
        if pair:
            long_ago, instant, _ = scales(signals.schema)
            ticks_ago = long_ago / row[COLUMN["pair_closeness"]] - instant
            assert ticks_ago == pytest.approx((step - pair[-1]) * SECOND, rel=1e-5)


def test_transitions_count_what_others_picked_next():
    rows = [
        ("u", "tea", 1),
        ("u", "milk", 2),
        ("v", "tea", 3),
        ("v", "milk", 4),
        ("v", "jam", 5),
        ("w", "tea", 6),
    ]
    signals = signals_of(events_of(rows, "bipartite"))
    assert [features(signals, "w", item, 7)[COLUMN["follows_last"]] for item in ("milk", "jam")] == [2, 0]
    assert features(signals, "w", "jam", 7)[COLUMN["three_steps_count"]] == 1


def test_an_undirected_pair_is_the_same_from_either_end():
    signals = signals_of(events_of([("a", "b", 1), ("b", "a", 2), ("a", "b", 3)], "undirected"))
    assert features(signals, "b", "a", 4)[COLUMN["pair_events"]] == 3


def test_kinds_and_features_follow_the_named_columns():
    rows = [("u", "x", 1), ("u", "x", 2), ("u", "y", 3)]
    signals = signals_of(
        events_of(rows, "bipartite", kind=["view", "buy", "view"], features=vectors([[1], [5], [3]]))
    )
    value = signals.history.log.features[:, 0]
    pair, reverse, own, average = features(signals, "u", "x", 4)[NAMED_COLUMNS:].reshape(4, 3).tolist()
    assert (pair, reverse, own) == ([value[1], 0, 1], [0, 0, 0], [value[2], 1, 0])
    assert average == pytest.approx([(value[0] + value[1]) / 4, 1 / 4, 1 / 4])


def test_candidates_are_distinct_targets_with_the_own_partners_first():
    rows = [(f"u{step % 40}", f"i{step % 90}", step) for step in range(2500)] + [("me", "i7", 2500)]
    signals = signals_of(events_of(rows, "bipartite"))
    nodes = signals.history.nodes
    query = nodes.encode(["me", "stranger"], 0), np.full(2, 2501 * SECOND), 100, np.zeros((2, 0), np.int32)
    own, strangers = signals.candidates(*query)
    assert nodes.decode(signals.candidates(*query, repeats=False)[0, 89:90]).to_pylist() == ["i7"]
    assert nodes.decode(own[:1]).to_pylist() == ["i7"]
    for found in (own, strangers):
        assert sorted(nodes.decode(found[found > 0]).to_pylist()) == sorted(f"i{item}" for item in range(90))


@pytest.mark.parametrize("attributes", [False, True])
def test_the_kernel_writes_every_declared_column_and_no_other(attributes, monkeypatch):
    rows = [("a", "b", 1), ("b", "a", 2), ("a", "c", 3)]
    events = events_of(rows)
    if attributes:
        events = events_of(rows, kind=["view", "buy", "view"], features=vectors([[1], [5], [3]]))
        nodes = {"node": ["a", "b"], "side": ["source"] * 2, "features": vectors([[1, 2], [4, 3]])}
        events = replace(events, nodes=pa.table(nodes))
    signals, written = signals_of(events), []

    def fill_wider_rows(*arguments):
        wider = np.full((1, 1, signals.width + 50), np.nan, np.float32)
        fill_rows(*arguments[:-1], wider)
        written.extend(np.flatnonzero(~np.isnan(wider)))

    monkeypatch.setattr("tidegraph.pipelines.signals.signals.fill_rows", fill_wider_rows)
    features(signals, "a", "b", 4)
    assert written == list(range(NAMED_COLUMNS + attributes * (4 * 3 + 3 * 2)))
    assert signals.width == len(written) + attributes * LIKENESS_COLUMNS


def test_no_two_columns_share_a_name():
    assert [name for group in GROUPS for name in column_names(group)] == list(COLUMN)
