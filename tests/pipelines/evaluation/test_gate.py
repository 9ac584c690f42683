from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tidegraph
from tests.support import events_of, example_events
from tidegraph.pipelines.clock import DAY, SECOND
from tidegraph.pipelines.evaluation.gate import compare_with_champion, decide
from tidegraph.pipelines.evaluation.monitoring import drift, live_scores
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import Eligibility, Policy, prepare_for
from tidegraph.pipelines.recommending.reuse import can_start_from, refreshed

EVENTS = example_events(1500)


@pytest.fixture(scope="module")
def fitted():
    return tidegraph.fit(EVENTS[:1000], epochs=2)


@pytest.fixture(scope="module")
def champion(fitted):
    return refreshed(fitted, [EVENTS], {})


@given(st.floats(-0.2, 0.2), st.floats(0, 0.3), st.integers(0, 100))
def test_only_an_interval_that_clears_the_margin_decides(shift, noise, seed):
    rng = np.random.default_rng(seed)
    theirs = rng.random(60)
    result = decide(theirs + shift + noise * rng.normal(size=60), theirs, np.arange(60) // 2, 0.05)
    low, high = np.array(result.interval) + 0.05 * theirs.mean()
    assert result.outcome == ("passed" if low >= 0 else "worse" if high < 0 else "undecided")


def test_more_of_the_same_evidence_decides():
    noise = np.tile([0.1, -0.1], 500)
    outcomes = [
        decide(0.3 + noise[:size], np.full(size, 0.3), np.arange(size), 0.05).outcome for size in (40, 1000)
    ]
    assert outcomes == ["undecided", "passed"]


def test_a_model_ties_with_itself_and_beats_an_untrained_one_that_numbers_nodes_otherwise(champion):
    tie = compare_with_champion(champion, champion, 0.05, DAY)
    assert (tie.outcome, tie.interval) == ("passed", (0, 0))
    untrained = refreshed(tidegraph.fit(EVENTS[300:1000], "tgn", epochs=1, learning_rate=1e-12), [EVENTS], {})
    lost = compare_with_champion(untrained, champion, 0.05, DAY)
    assert (lost.outcome, lost.lists) == ("worse", tie.lists)
    assert lost.champion == pytest.approx(tie.champion)


def test_events_that_either_model_trained_on_are_no_evidence(champion):
    later = refreshed(tidegraph.fit(EVENTS[:1490], "tgn", epochs=1), [EVENTS], {})
    for pair in ((later, champion), (champion, later)):
        result = compare_with_champion(*pair, 1.0, DAY)
        assert result.outcome == "undecided" and result.lists <= 10 and "too little evidence" in str(result)


def test_refreshed_weights_follow_todays_conditions_and_keep_no_absent_id(fitted):
    gone, blocked = fitted.recommend(k=2)["target"].to_pylist()[:2]
    fresh = refreshed(fitted, [EVENTS], {"where": f"target <> '{gone}'", "block": [blocked]})
    assert gone not in fresh.model.history.nodes.to_table()["id"].to_pylist()
    assert not {gone, blocked} & set(fresh.recommend(k=1000)["target"].to_pylist())
    assert gone in fitted.recommend(k=2)["target"].to_pylist()


def test_a_warm_start_needs_the_same_job_and_must_not_have_seen_the_test(fitted):
    settings = fitted.model.settings

    def allowed(events, settings=settings):
        return can_start_from(fitted, fitted.name, settings, prepare_for(events, settings, test=0.15))

    assert allowed(EVENTS)
    assert not allowed(EVENTS[:1100])
    assert not allowed(EVENTS, settings.model_copy(update={"seed": 1}))
    assert not allowed(replace(EVENTS, graph="directed"))


def test_monitoring_against_a_case_worked_by_hand():
    before = [("a", "x", 1), ("b", "y", 2)]
    after = [("a", "y", 3), ("b", "z", 3), ("c", "z", 4), ("a", "z", 4), ("b", "x", 9)]
    history = prepare(events_of(before + after, "bipartite"), 0, 0).history
    published = pa.table({"source": list("aabd"), "rank": [1, 2, 1, 1], "target": list("xyxx")})
    policy, second = Policy(Eligibility(), history, False), 1 / np.log2(3)
    assert live_scores(published, 2 * SECOND, 2 * SECOND, policy) == pytest.approx(
        {
            "live_ndcg_at_10": second / (1 + second) / 2,  # a has one of two at rank 2; b chose x too late
            "live_recall_at_10": 0.25,
            "live_sources": 2,
            "live_listed_share": 2 / 3,
        }
    )
    assert live_scores(published, 9 * SECOND, SECOND, policy) == drift(history, 9 * SECOND) == {}


@pytest.mark.parametrize(("later", "distance"), [("xy", 0), ("zz", 1)])
def test_drift_runs_from_the_same_targets_to_wholly_different_ones(later, distance):
    log = [("a", "x", 0), ("a", "x", 5), ("b", "y", 6), ("a", later[0], 7), ("c", later[1], 8)]
    history = prepare(events_of(log, "bipartite"), 0, 0).history
    expected = {"target_drift": distance, "new_source_share": 0.5, "volume_ratio": 1}
    assert drift(history, 6 * SECOND) == pytest.approx(expected)
