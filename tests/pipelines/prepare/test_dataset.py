import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support import events_of, split_70_15_15, streams, vectors
from tidegraph import InputError
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.graph import Vocabulary
from tidegraph.pipelines.graph.encoding import number_nodes
from tidegraph.pipelines.prepare import backtest_split, prepare


@given(streams(), st.sampled_from(["directed", "bipartite"]))
def test_duckdb_numbers_nodes_as_observing_does(rows, graph):
    events = events_of(rows, graph)
    expected = number_nodes(events.table, Vocabulary(graph == "bipartite"))
    assert (prepare(events).history.log.ends == expected).all()


def test_the_sides_of_a_bipartite_log_have_their_own_ids():
    rows = [("1", "1", 0), ("007", "7", 1)]
    assert prepare(events_of(rows, "bipartite")).history.log.ends.tolist() == [[1, 2], [3, 4]]
    assert prepare(events_of(rows, "directed")).history.log.ends.tolist() == [[1, 1], [2, 3]]


@given(st.lists(st.integers(1, 60), min_size=3, max_size=8))
def test_no_part_is_empty_and_no_timestamp_is_divided(sizes):
    assume(sum(sizes) >= 20)
    dataset = split_70_15_15(
        events_of([("a", "b", step) for step, size in enumerate(sizes) for _ in range(size)])
    )
    assert 0 < dataset.train_stop < dataset.validation_stop < sum(sizes)
    assert {dataset.train_stop, dataset.validation_stop} <= set(np.cumsum(sizes))


def test_scales_and_kinds_come_from_training_events_alone():
    def schema(late_value, late_kind, late_step):
        rows = [(step % 3, 9, step if step < 70 else step * late_step) for step in range(100)]
        values = [[step if step < 70 else late_value] for step in range(100)]
        events = events_of(rows, features=vectors(values), kind=["view"] * 70 + [late_kind] * 30)
        return split_70_15_15(events).schema.model_dump(exclude={"trained_until", "horizon"})

    assert schema(1e6, "buy", 50) == schema(0, "view", 1)


@pytest.mark.parametrize("steps", [range(6), [1] * 50 + [2] * 50])
def test_a_log_too_short_to_split_is_refused(steps):
    with pytest.raises(InputError, match=r"too short to split.*longer log"):
        split_70_15_15(events_of([("a", "b", step) for step in steps]))


def test_a_goal_that_no_training_event_meets_is_refused():
    with pytest.raises(InputError, match="No training event meets the goal"):
        split_70_15_15(events_of([("a", "b", step) for step in range(40)], goal=[False] * 30 + [True] * 10))


@pytest.mark.parametrize(
    ("events", "horizon", "test", "stops"),
    [
        (40_000, 500, None, (36_000, 38_000)),  # four horizons, and as many events to validate on
        (40_000, 10, None, (38_000, 39_000)),  # enough events to judge by
        (40_000, 5000, None, (28_000, 34_000)),  # four horizons would be half of the log
        (40_000, 0, None, (28_000, 34_000)),
        (40_000, 500, 0.3, (22_000, 28_000)),
        (1000, 10, None, (700, 850)),
    ],
)
def test_a_backtest_takes_a_few_horizons_or_else_a_share(events, horizon, test, stops):
    log = prepare(events_of([("a", "b", step) for step in range(events)])).history.log
    assert backtest_split(log, horizon * SECOND, 0.15, test) == pytest.approx(stops, abs=2)
