import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support import events_of, split_70_15_15, streams
from tidegraph.pipelines.graph import Dataset, NegativeSampler
from tidegraph.pipelines.graph.batch_index import BatchIndex
from tidegraph.pipelines.graph.negatives import historical_pairs
from tidegraph.pipelines.prepare import prepare


def history_of(rows):
    return prepare(events_of(rows)).history


@given(streams(), st.data())
def test_the_index_gives_the_latest_slots_at_any_position_in_any_order(rows, data):
    history = history_of(rows)
    for position in data.draw(st.lists(st.integers(0, len(rows)), min_size=1, max_size=6)):
        for node in range(len(history.nodes)):
            expected = np.flatnonzero(history.log.slot_nodes[: 2 * position] == node)[::-1].tolist()
            assert history.slots_of(node, position).tolist() == expected
            assert history.latest(np.array([node]), position, 3)[0].tolist() == [*expected, -1, -1, -1][:3]


@given(streams(), st.integers(1, 9))
def test_batches_cover_the_log_and_never_divide_a_timestamp(rows, size):
    log = history_of(rows).log
    batches = log.batches(size, 0, len(log))
    assert [row for start, stop in batches for row in range(start, stop)] == list(range(len(log)))
    for start, stop in batches:
        assert start == 0 or log.time[start - 1] < log.time[start]
        assert (log.batch_start(log.position(log.time[start:stop]), size) == start).all()


@given(streams(), st.integers(1, 9), st.data())
def test_later_events_do_not_move_a_batch_boundary(rows, size, data):
    log = history_of(rows).log
    position = log.position(log.time[data.draw(st.integers(0, len(log) - 1))])
    assert log[:position].batch_start(position, size) == log.batch_start(position, size)


@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1, max_size=4))
def test_places_number_each_batch_afresh(batches):
    places = BatchIndex()
    for nodes in map(np.array, batches):
        distinct, first, inverse = places.distinct(nodes)
        assert distinct.tolist() == list(dict.fromkeys(nodes.tolist()))
        assert (distinct[inverse] == nodes).all() and first.tolist() == [
            nodes.tolist().index(node) for node in distinct
        ]
        assert places.among(distinct, np.array([distinct[-1], 31])).tolist() == [
            len(distinct) - 1,
            len(distinct),
        ]


def test_negatives_follow_the_power_of_the_degree():
    nodes, rng = np.array([1] * 16 + [2]), np.random.default_rng(0)
    assert abs((NegativeSampler(nodes).sample(4000, rng) == 1).mean() - 1 / 2) < 0.03
    assert abs((NegativeSampler(nodes, 0.75).sample(4000, rng) == 1).mean() - 8 / 9) < 0.03


def test_historical_negatives_are_earlier_pairs_absent_now():
    history = history_of([("a", "b", 1), ("a", "c", 2), ("a", "b", 3), ("c", "d", 4)])
    log, firsts = history.log, history.first_of_pair(undirected=False)
    pairs = historical_pairs(log, firsts, np.full(50, 2), np.full(50, 3), np.random.default_rng(0))
    assert (pairs == log.ends[1]).all()


def test_a_prepared_dataset_survives_saving(tmp_path):
    dataset = split_70_15_15(events_of([(step % 3, step % 5, step) for step in range(40)], "bipartite"))
    dataset.save(tmp_path)
    loaded = Dataset.load(tmp_path)
    assert (loaded.schema, loaded.train_stop, loaded.validation_stop) == (dataset.schema, 28, 34)
    assert loaded.history.nodes.to_table() == dataset.history.nodes.to_table()
    assert (loaded.history.log.ends == dataset.history.log.ends).all()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1), st.booleans())
def test_each_event_finds_the_first_of_its_pair(pairs, undirected):
    history = history_of([(*pair, step) for step, pair in enumerate(pairs)])
    keys = [frozenset(pair) if undirected else pair for pair in pairs]
    assert history.first_of_pair(undirected).tolist() == [keys.index(key) for key in keys]
