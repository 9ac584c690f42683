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
def test_a_baselines_ranks_are_exact_without_scoring_every_target(rows, allow_seen, graph):
    scorers, policy = judges(events_of(rows, graph), allow_seen=allow_seen)
    slots = queries_from(policy, 0, rng := np.random.default_rng(0))[1]
    np.testing.assert_equal(
        ranks.estimate_ranks(scorers, policy, slots, rng), ranks.rank_true_targets(scorers, policy, slots)
    )


@pytest.mark.parametrize("graph", ["bipartite", "undirected"])
def test_popularity_looks_back_over_just_so_many_events(monkeypatch, graph):
    monkeypatch.setattr(rules, "LOOK_BACK", 70)
    scorers, policy = judges(example_events(300, graph))
    log, popularity = policy.history.log, scorers["recent_popularity"]
    for time in np.unique(log.time)[::9]:
        expected = np.zeros(len(policy.history.nodes))
        for event in range(log.position(time))[-70:]:
            for node in log.ends[event, graph == "bipartite" :]:
                expected[node] += (1 + (time - log.time[event]) / popularity.schema.gap) ** -2
        np.testing.assert_allclose(
            popularity.score_all([1], np.arange(len(expected)), time)[0], expected, 1e-6
        )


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
