"""What every model promises. A model joins by being registered."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegraph
from tests.support import example_events, with_columns
from tidegraph.pipelines.clock import DAY
from tidegraph.pipelines.models import MODELS
from tidegraph.pipelines.models.pair_history import fitting

QUICK = {"epochs": 1, "batch_size": 50, "validation": 0, "device": "cpu"}
QUERIES = 300
GRAPHS = ("bipartite", "directed", "undirected")
VARIANTS = {name: (name, {}) for name in MODELS} | {
    "tgn-batch": ("tgn", {"neighbours_at": "batch", "updater": "lstm", "aggregator": "mean"}),
    "ranker-attention": (
        "ranker",
        {"encoder": "attention", "encoder_settings": {"epochs": 2, "dimensions": 8}},
    ),
    "ranker-encoder": (
        "ranker",
        {"encoder": "tgn", "encoder_settings": {"epochs": 1, "dimensions": 8, "time_dimensions": 8}},
    ),
}
CLOSE = {"rtol": 1e-4, "atol": 1e-4}

pytestmark = pytest.mark.parametrize("variant", VARIANTS)


@pytest.fixture(autouse=True)
def brief_pair_term(monkeypatch):
    """The promises hold however little it has learned."""
    monkeypatch.setattr(fitting, "EPOCHS", 1)
    monkeypatch.setattr(fitting, "QUERIES", QUERIES)


@cache
def parts(graph="bipartite"):
    events = example_events(900, graph)
    return events.split(events.clock.written(events.table["time"][700].as_py()))


def fit(variant, events, **more):
    name, own = VARIANTS[variant]
    few = {"queries": QUERIES} if name == "ranker" else {}
    return tidegraph.fit(events, name, **QUICK | few | own | more)


@cache
def _fitted(variant, graph):
    return fit(variant, parts(graph)[0])


def fitted(variant, graph="bipartite"):
    return _fitted(variant, graph).copy()


def time_of(events, row):
    return events.clock.written(events.table["time"][row].as_py())


def probe(model, events, time=None):
    return model.score(events.table["source"][-60:], events.table["target"][-60:], time=time)


@pytest.mark.parametrize("graph", GRAPHS)
def test_events_at_or_after_a_time_never_change_a_score_at_it(variant, graph):
    later = parts(graph)[1]
    for row in (30, 75, 140):
        time = time_of(later, row)
        past, future = later.split(time)
        blind, sighted = fitted(variant, graph), fitted(variant, graph)
        blind.observe(past)
        expected = probe(blind, later, time)

        # Far more events at that very time than a batch holds, and of the pairs that are probed.
        crowd = with_columns(later[-120:], time=pa.array([future.table["time"][0].as_py()] * 120))
        sighted.observe(past)
        sighted.observe(crowd)
        probe(sighted, later)  # this question moves the state past the time
        np.testing.assert_allclose(probe(sighted, later, time), expected, **CLOSE)

        sighted.observe(future)
        left, right = blind._pairs(later.table["source"][-60:], later.table["target"][-60:])
        times = np.full(len(left), later.clock.ticks(time))
        np.testing.assert_allclose(sighted.model.score(left, right[:, None], times)[:, 0], expected, **CLOSE)


def test_a_stream_scored_at_once_equals_observing_as_it_goes(variant):
    later, whole, live = parts()[1], fitted(variant), fitted(variant)
    start = len(whole.model.history)
    whole.observe(later)
    log = whole.model.history.log[start:]
    at_once = whole.model.score(log.source, log.target[:, None], log.time)[:, 0]
    for row in range(len(later)):
        event = later[row : row + 1]
        if row % 7 == 0:
            np.testing.assert_allclose(probe(live, event, time_of(later, row)), at_once[row], **CLOSE)
        live.observe(event)


def test_observing_changes_the_scores(variant):
    later, model = parts()[1], fitted(variant)
    before = probe(model, later, time_of(later, -1))
    model.observe(later)
    assert not np.allclose(probe(model, later, time_of(later, -1)), before, **CLOSE)


@settings(max_examples=4)
@given(cuts=st.lists(st.integers(1, 190), min_size=1, max_size=8, unique=True))
def test_observing_in_several_calls_equals_one(variant, cuts):
    later, once, several = parts()[1], fitted(variant), fitted(variant)
    once.observe(later)
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), len(later)], strict=True):
        several.observe(later[start:stop])
        probe(several, later)
    np.testing.assert_allclose(probe(several, later), probe(once, later), **CLOSE)


def test_late_events_land_in_order(variant):
    later, in_order, late = parts()[1], fitted(variant), fitted(variant)
    first, second = later.split(time_of(later, 100))
    in_order.observe(later)
    late.observe(second)
    probe(late, later)
    late.observe(first)
    np.testing.assert_allclose(probe(late, later), probe(in_order, later), **CLOSE)


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_saved_model_is_whole(variant, graph, tmp_path):
    later, model = parts(graph)[1], fitted(variant, graph)
    model.observe(later[:77])
    model.save(tmp_path / "model")
    loaded = tidegraph.load(tmp_path / "model", device="cpu")
    np.testing.assert_allclose(probe(loaded, later), probe(model, later), **CLOSE)
    for each in (model, loaded):
        each.observe(later[77:])
    np.testing.assert_allclose(probe(loaded, later), probe(model, later), **CLOSE)
    assert loaded.recommend()["target"] == model.recommend()["target"]


@pytest.mark.parametrize("graph", GRAPHS)
def test_unknown_ids_work(variant, graph):
    model = fitted(variant, graph)
    source, target = (parts(graph)[0].table[name][0].as_py() for name in ("source", "target"))
    assert np.isfinite(model.score(["stranger", source, "stranger"], [target, "novelty", "novelty"])).all()
    assert model.recommend(["stranger"], k=3)["rank"].to_pylist() == [1, 2, 3]


@pytest.mark.parametrize("graph", GRAPHS)
def test_recommend_ranks_by_score(variant, graph):
    model = fitted(variant, graph)
    table = model.recommend(k=4, horizon=0)
    np.testing.assert_allclose(model.score(table["source"], table["target"]), table["score"], **CLOSE)
    assert (np.diff(table["score"].to_numpy().reshape(-1, 4)) <= 0).all()


def test_every_observed_node_has_an_embedding(variant):
    model, (earlier, later) = fitted(variant), parts()
    model.observe(later)
    table = model.embed()
    seen = {
        (name, side)
        for part in (earlier, later)
        for side in ("source", "target")
        for name in part.table[side].to_pylist()
    }
    assert set(zip(table["node"].to_pylist(), table["side"].to_pylist(), strict=True)) == seen
    embeddings = np.array(table["embedding"].to_pylist())
    assert np.isfinite(embeddings).all() and embeddings.std(0).max() > 0


def test_shifting_the_clock_by_weeks_and_renaming_the_ids_change_nothing(variant):
    def disguise(events):
        names = {
            side: [f"x{name[::-1]}" for name in events.table[side].to_pylist()]
            for side in ("source", "target")
        }
        return with_columns(events, time=pa.array(events.table["time"].to_numpy() - 520 * 7 * DAY), **names)

    earlier, later = parts()
    disguised = fit(variant, disguise(earlier))
    np.testing.assert_allclose(probe(disguised, disguise(later)), probe(fitted(variant), later), **CLOSE)


def test_one_seed_gives_one_result(variant):
    earlier, later = parts()
    expected = probe(fitted(variant), later)
    np.testing.assert_array_equal(probe(fit(variant, earlier), later), expected)
    if variant in MODELS:
        assert not np.array_equal(probe(fit(variant, earlier, seed=1), later), expected)


def test_evaluation_leaves_the_model_as_it_was(variant):
    later, model = parts()[1], fitted(variant)
    before = probe(model, later)
    evaluation = tidegraph.evaluate(model, later, sample=40)
    assert 0 < evaluation.metrics["mrr"] <= 1
    np.testing.assert_array_equal(probe(model, later), before)


def test_a_forgotten_id_is_a_stranger(variant, tmp_path):
    model, table = fitted(variant), parts()[0].table
    source, targets = table["source"][0].as_py(), table["target"][:20]
    model.forget(source)
    np.testing.assert_allclose(model.score(source, targets), model.score("stranger", targets), **CLOSE)
    model.save(tmp_path / "model")
    assert source not in tidegraph.load(tmp_path / "model").embed()["node"].to_pylist()


def test_a_model_whose_history_is_emptied_still_answers(variant):
    emptied = fitted(variant).replay(parts()[0][:0])
    assert np.isfinite(emptied.score("stranger", "novelty")).all() and len(emptied.recommend("stranger")) == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_agrees_with_the_cpu(variant, tmp_path):
    earlier, later = parts()
    on_gpu = fit(variant, earlier, device="cuda")
    on_gpu.save(tmp_path / "model")
    on_cpu = tidegraph.load(tmp_path / "model", device="cpu")
    for model in (on_gpu, on_cpu):
        model.observe(later)
    np.testing.assert_allclose(probe(on_gpu, later), probe(on_cpu, later), rtol=1e-2, atol=1e-2)
