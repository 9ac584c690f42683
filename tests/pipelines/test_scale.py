"""What only large logs meet, brought about on small ones by lowering the thresholds."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tidegraph
from tests.support import events_of, example_events, streams, untrained
from tidegraph.pipelines.clock import DAY
from tidegraph.pipelines.errors import SettingsError
from tidegraph.pipelines.models import MODELS, embedding, model_settings
from tidegraph.pipelines.models.ranker import network
from tidegraph.pipelines.models.ranker.queries import horizon_queries
from tidegraph.pipelines.recommending import Eligibility, Policy, lists
from tidegraph.pipelines.signals import Signals, cursor
from tidegraph.pipelines.training.memory import check_event_count

EVENTS = example_events()


@pytest.mark.parametrize("encoder", ["none", "attention"])
def test_all_cores_give_the_lists_reasons_and_forecasts_of_one(encoder, monkeypatch):
    items = pa.table(
        {"node": [f"item-{n}" for n in range(60)], "side": ["target"] * 60, "name": ["a", "b c"] * 30}
    )
    model = tidegraph.fit(replace(EVENTS, nodes=items), epochs=1, candidates=12, encoder=encoder)
    monkeypatch.setattr(lists, "MOST_RANKED_WHOLE", 4)
    monkeypatch.setattr("tidegraph.pipelines.training.model.SHORTLISTS_AT_ONCE", 2)
    monkeypatch.setattr(network, "PAIRS_AT_ONCE", 24)
    monkeypatch.setattr("tidegraph.pipelines.recommending.reasons.PAIRS_AT_ONCE", 6)
    monkeypatch.setattr("tidegraph.pipelines.forecasting.heads.FORECASTS_AT_ONCE", 3)
    alone, forecasts = model.recommend(k=3, reasons=True), model.forecast()
    torch.set_num_threads(4)
    try:
        assert model.copy().recommend(k=3, reasons=True) == alone
        assert model.copy().forecast() == forecasts
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(1)


def test_going_back_to_a_bookmark_gives_the_same_features_without_starting_again(monkeypatch):
    model, replayed = untrained("ranker", EVENTS), []
    log = model.history.log
    question = log.source[700:], log.target[700:, None], log.time[700:]
    expected, start = (
        Signals(model.history, model.schema).features(*question),
        int(log.position(log.time[600])),
    )
    advance = cursor.advance
    monkeypatch.setattr(cursor, "advance", lambda *call: replayed.append(call[2]) or advance(*call))
    model.bookmark(start)
    for _ in range(3):
        assert np.array_equal(model.signals.features(*question), expected)
    assert (replayed.count(0), replayed.count(start)) == (1, 3)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "ranker"])
def test_targets_encoded_once_score_as_those_encoded_for_each_list(name, monkeypatch):
    fitted = tidegraph.fit(EVENTS[:300], name, epochs=1)
    model, rng = fitted.model, np.random.default_rng(0)
    for later in (EVENTS[300:350], EVENTS[350:400]):
        fitted.observe(later)
        nodes = rng.integers(len(model.history.nodes), size=(20, 9), dtype=np.int32)
        question = nodes[:, 0], nodes[:, 1:], np.full(20, fitted.newest + DAY)
        expected = model.score(*question)
        with monkeypatch.context() as patch:
            patch.setattr(embedding, "PAIRS_AT_ONCE", 100)
            assert model.score(*question) == pytest.approx(expected, abs=1e-4)


@given(streams(), st.booleans())
def test_a_hub_is_barred_from_the_same_targets_as_any_source(rows, undirected):
    history = untrained("ranker", events_of(rows)).history
    policy = Policy(Eligibility(allow_seen=False, allow_self=True), history, undirected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tidegraph.pipelines.recommending.policy.HUB_EVENTS", 2)
        for position in (len(history), len(history) // 2):
            for node in range(len(history.nodes)):
                assert set(policy.barred(node, position)) == set(
                    history.partners_of(node, position, undirected)
                )


@given(
    st.lists(st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 2.0]), min_size=6, max_size=6), min_size=1),
    st.integers(1, 8),
)
def test_lists_are_the_best_open_candidates_with_ties_to_the_earlier(values, k):
    values = np.array(values, np.float32)
    targets, _ = lists._best(np.broadcast_to(np.arange(1, 7), values.shape), values, k)
    for own, made in zip(values, targets.tolist(), strict=True):
        best = [place + 1 for place in np.argsort(-own, kind="stable") if own[place] > -np.inf]
        assert made == (best + [0] * k)[:k]


def test_a_crowd_of_sources_still_learns_from_whole_horizons():
    log = untrained("ranker", events_of([(step % 400, 0, step // 20) for step in range(8000)])).history.log
    horizon = int(log.time[-1]) // 10
    queries = horizon_queries(log, 2 * np.arange(len(log)), horizon, 50, np.random.default_rng(0))
    assert np.mean(queries.time + horizon <= log.time[-1]) > 0.6


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({"negatives": 10**9}, "`queries` or `negatives`"),
        ({"hidden": 10**6}, "`hidden`"),
        ({"model": "tgn", "dimensions": 10**6}, "`dimensions`"),
        ({"model": "dysat", "dimensions": 2**20}, "`dimensions`"),
        ({"max_memory": "1GB", "negatives": 10**4}, "max_memory allows 1.0 GB.*`queries`"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_setting_to_change(settings, change):
    with pytest.raises(SettingsError, match=f"needs about .*{change}"):
        tidegraph.fit(EVENTS, **settings)


@pytest.mark.parametrize(("events", "cause"), [(10**9, "needs about"), (2 * 10**9, "A model takes")])
def test_a_log_that_cannot_fit_is_refused_before_it_is_prepared(events, cause):
    with pytest.raises(SettingsError, match=f"{cause}.*keep fewer events with `where`"):
        check_event_count(events, model_settings("ranker", {"max_memory": "6GB"}))


@pytest.mark.parametrize("size", [0, 6, "6", "lots", "-1GB"])
def test_a_memory_limit_needs_its_unit(size):
    with pytest.raises(SettingsError, match="such as 6GB"):
        model_settings("ranker", {"max_memory": size})
