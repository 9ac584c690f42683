import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tidegraph
from tests.support import example_events
from tidegraph.pipelines.evaluation.fit_check import Reference, fault_of
from tidegraph.pipelines.evaluation.gate import compare
from tidegraph.pipelines.evaluation.list_scores import ListScores, score_lists_from

EVENTS = example_events(1500)


@pytest.fixture(scope="module")
def fitted():
    return tidegraph.fit(EVENTS[:1000], epochs=1).replay(EVENTS)


@given(st.floats(-0.2, 0.2), st.floats(0, 0.3), st.integers(0, 100))
def test_only_an_interval_that_clears_the_margin_decides(shift, noise, seed):
    rng, sources = np.random.default_rng(seed), np.arange(60) // 2
    theirs = rng.random(60)
    ours = theirs + shift + noise * rng.normal(size=60)
    result = compare(ListScores(sources, ours), ListScores(sources, theirs), 0.05)
    low, high = np.array(result.interval) + 0.05 * theirs.mean()
    assert result.outcome == ("passed" if low >= 0 else "worse" if high < 0 else "undecided")


def test_more_of_the_same_evidence_decides():
    def outcome(size, noise):
        sources, scores = np.arange(size), np.full(size, 0.3)
        ours = scores + np.resize([noise, -noise], size)
        return compare(ListScores(sources, ours), ListScores(sources, scores), 0.05).outcome

    assert [outcome(29, 0), outcome(40, 0.1), outcome(1000, 0.1)] == ["undecided", "undecided", "passed"]


def test_a_model_ties_with_itself_and_beats_an_untrained_one(fitted):
    untrained = tidegraph.fit(EVENTS[:1000], "tgn", pair_history=False, epochs=1, learning_rate=1e-12).replay(
        EVENTS
    )
    good, bad = (score_lists_from(each, 1100, 4000) for each in (fitted, untrained))
    assert (good.sources == bad.sources).all()
    assert (compare(good, good, 0.05).outcome, compare(bad, good, 0.05).outcome) == ("passed", "worse")


@pytest.mark.parametrize(("factor", "fault"), [(1, None), (float("nan"), "not finite"), (-1, "NDCG@10")])
def test_a_spoiled_fit_is_noticed(fitted, factor, fault):
    spoiled = fitted.copy()
    with torch.no_grad():
        spoiled.model.network("horizon").output.weight *= factor
    found = fault_of(spoiled, Reference.of(fitted, 1100))
    assert fault in found if fault else found is None
