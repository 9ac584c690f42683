"""The sieve, on a log that is small but has many more targets than it lets through."""

import numpy as np
import pytest
import torch

import tidegraph
from tidegraph.pipelines.evaluation import ranks
from tidegraph.pipelines.evaluation.next_event import queries_from
from tidegraph.pipelines.example import example_log
from tidegraph.pipelines.recommending import Policy, answers, sifting

EVENTS = tidegraph.read_events(example_log(5000, users=200, items=400))


@pytest.fixture(scope="module")
def fitted():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sifting, "FEWEST_PAIRS", 0)
        patch.setattr(sifting, "STEPS", 100)
        return tidegraph.fit(EVENTS, epochs=1, queries=3000, candidates=200)


@pytest.fixture
def unsifted(fitted):
    twin = fitted.copy()
    twin.model.sieve = None
    return twin


def entries(table):
    return {(row["source"], row["target"]): row for row in table.to_pylist()}


def test_few_scores_give_nearly_the_same_lists_with_the_same_reasons(fitted, unsifted, monkeypatch):
    whole, widths = entries(unsifted.recommend(reasons=True)), []
    features = fitted.model.signals.features
    monkeypatch.setattr(
        fitted.model.signals, "features", lambda *given: widths.append(given[1].shape[1]) or features(*given)
    )
    sifted = entries(fitted.recommend(reasons=True))
    assert set(widths) == {int(fitted.model.sieve.kept)} and max(widths) <= 64
    shared = sifted.keys() & whole.keys()
    assert len(sifted) == len(whole) and len(shared) > 0.88 * len(whole)
    for pair in shared:
        assert sifted[pair]["reason"] == whole[pair]["reason"]
        assert sifted[pair]["score"] == pytest.approx(whole[pair]["score"], abs=1e-4)


def test_a_list_is_the_same_alone_on_all_cores_and_after_saving(fitted, tmp_path, monkeypatch):
    columns = ["source", "rank", "target", "reason"]
    lists = fitted.recommend(reasons=True).select(columns)
    assert fitted.recommend(lists["source"][0].as_py(), reasons=True).select(columns) == lists[:10]
    fitted.save(tmp_path)
    monkeypatch.setattr(answers, "LISTS_AT_ONCE", 32)
    torch.set_num_threads(3)
    try:
        assert tidegraph.load(tmp_path).recommend(reasons=True).select(columns) == lists
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize(
    "asked",
    [
        {"seen": "never"},
        {"not_within": "60d"},
        {"among": [f"item-{number}" for number in range(200)]},
        {"horizon": 0},
        {"k": 100},
    ],
    ids=lambda asked: next(iter(asked)),
)
def test_lists_that_it_was_not_checked_for_go_round_it(fitted, unsifted, asked):
    sources = [f"user-{number}" for number in range(30)]
    assert fitted.recommend(sources, **asked) == unsifted.recommend(sources, **asked)


@pytest.mark.parametrize("horizon", [None, "1d"])
def test_a_basket_goes_round_it(fitted, unsifted, horizon):
    blind, basket = fitted.copy(), EVENTS.table["target"][:3]
    blind.model.sieve.output.weight.data.zero_()
    lists = [each.recommend("user-3", basket=basket, horizon=horizon) for each in (blind, unsifted)]
    assert lists[0] == lists[1]


def test_for_the_next_event_only_those_who_have_just_acted_go_round_it(monkeypatch):
    monkeypatch.setattr(sifting, "FEWEST_PAIRS", 0)
    monkeypatch.setattr(sifting, "STEPS", 100)
    model = tidegraph.fit(EVENTS, epochs=1, queries=3000, candidates=200, horizon=0)
    model.model.sieve.output.weight.data.zero_()
    blind = entries(model.recommend(reasons=True))
    model.model.sieve = None
    whole = entries(model.recommend(reasons=True))
    acting = set(EVENTS.table["source"][-1000:].to_pylist())
    differing = {source for source, _ in blind.keys() ^ whole.keys()}
    assert differing and not differing & acting
    assert all(blind[pair]["reason"] == whole[pair]["reason"] for pair in blind.keys() & whole.keys())


def test_a_sieve_that_learns_nothing_is_dropped(unsifted, monkeypatch):
    monkeypatch.setattr(sifting, "FEWEST_PAIRS", 0)
    monkeypatch.setattr(sifting, "_teach", lambda sieve, *_: sieve.output.weight.data.zero_())
    assert sifting.fit_sieve(unsifted.model, Policy.of(unsifted.model, unsifted.eligibility)) is None


@pytest.mark.parametrize(("length", "error"), [(200, 1e-4), (10, 0.005)])
def test_random_targets_stand_for_those_off_the_shortlist(unsifted, monkeypatch, length, error):
    monkeypatch.setattr(ranks, "LIST", length)
    model, rng = unsifted.model, np.random.default_rng(0)
    model.settings = model.settings.model_copy(update={"candidates": 1})
    policy, scorers = Policy.of(model, unsifted.eligibility), {"model": model}
    slots = queries_from(policy, 4900, rng)[1]
    exact = ranks.rank_true_targets(scorers, policy, slots)["model"]
    estimated = ranks.estimate_ranks(scorers, policy, slots, rng)["model"]
    assert (exact[np.isfinite(exact)] > 40).any()
    np.testing.assert_allclose(estimated, exact, rtol=0.5)
    assert np.mean(1 / estimated) == pytest.approx(np.mean(1 / exact), abs=error)
