"""Estimated ranks beside exact ones, and the baselines' shortlists beside their whole rankings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import events_of, example_events, streams
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.evaluation import baselines as rules
from tidegraph.pipelines.evaluation import ranks, scores
from tidegraph.pipelines.evaluation.next_event import judge_next_event, queries_from
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import Eligibility, Policy, lists, top_k


def judges(events, **eligibility):
    dataset = prepare(events)
    policy = Policy(Eligibility(**eligibility), dataset.history, dataset.schema.undirected)
    return rules.baselines(dataset.history, dataset.schema, SECOND), policy


@given(
    rows=streams(), allow_seen=st.booleans(), graph=st.sampled_from(["directed", "undirected", "bipartite"])
)
def test_an_estimate_is_exact_where_the_shortlist_holds_every_target(rows, allow_seen, graph):
    scorers, policy = judges(events_of(rows, graph), allow_seen=allow_seen)
    slots = queries_from(policy, 0, rng := np.random.default_rng(0))[1]
    np.testing.assert_equal(
        ranks.estimate_ranks(scorers, policy, slots, rng), ranks.rank_true_targets(scorers, policy, slots)
    )


def test_random_targets_stand_for_those_off_a_short_shortlist(monkeypatch):
    monkeypatch.setattr(ranks, "LIST", 10)
    monkeypatch.setattr(rules, "SHORTLIST", 10)
    scorers, policy = judges(example_events(3000))
    slots = queries_from(policy, 2800, rng := np.random.default_rng(0))[1]
    exact, estimated = (
        ranks.rank_true_targets(scorers, policy, slots),
        ranks.estimate_ranks(scorers, policy, slots, rng),
    )
    for name, own in exact.items():
        assert (own[np.isfinite(own)] > 20).any()
        np.testing.assert_allclose(estimated[name], own, rtol=0.5)
        assert np.mean(1 / estimated[name]) == pytest.approx(np.mean(1 / own), abs=0.002)


def test_many_targets_are_estimated_unless_a_sample_is_asked_for(monkeypatch):
    monkeypatch.setattr(scores, "MOST_RANKED_EXACTLY", 3)
    scorers, policy = judges(example_events(300))
    for sample, estimated in ((None, True), (20, False)):
        judged, _ = judge_next_event(scorers, policy, 280, sample, np.random.default_rng(0))
        assert judged.facts["estimated"] is estimated


@pytest.mark.parametrize("allow_seen", [True, False])
def test_a_baselines_lists_are_the_same_from_its_shortlist(monkeypatch, allow_seen):
    scorers, policy = judges(example_events(3000), allow_seen=allow_seen)
    sources, time = policy.history.known_sources(2500), int(policy.history.log.time[2500])
    whole = [top_k(scorer, policy, sources, time, 10, True) for scorer in scorers.values()]
    monkeypatch.setattr(lists, "MOST_RANKED_WHOLE", 4)
    monkeypatch.setattr(rules, "SHORTLIST", 15)
    np.testing.assert_equal(
        [top_k(scorer, policy, sources, time, 10, True) for scorer in scorers.values()], whole
    )
