import json

import numpy as np
import pytest

import tidegraph
from tests.support import events_of, example_events
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.evaluation.baselines import baselines
from tidegraph.pipelines.evaluation.horizon import cut_offs, judge_horizon
from tidegraph.pipelines.evaluation.next_event import judge_next_event
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import Eligibility, Policy

PAST = [("a", "b", 1), ("a", "b", 2), ("a", "c", 3), ("d", "a", 4), ("e", "f", 5)]


def judges(later, **rules):
    dataset = prepare(events_of(PAST + later))
    return baselines(dataset.history, dataset.schema, SECOND), Policy(
        Eligibility(**rules), dataset.history, False
    )


def ranks(later, **rules):
    judgement, _ = judge_next_event(*judges(later, **rules), len(PAST), None, np.random.default_rng(0))
    with np.errstate(divide="ignore"):
        return {name: (1 / own["mrr"]).tolist() for name, own in judgement.scores.values.items()}, judgement


def test_each_baseline_ranks_by_its_own_rule():
    expected = {
        "seen_before": [1.5],
        "latest_partner": [3],
        "personal_frequency": [1],
        "recent_popularity": [2],
    }
    assert ranks([("a", "b", 6)])[0] == expected


def test_other_true_targets_of_that_time_are_left_out():
    assert ranks([("a", "b", 6), ("a", "d", 6)])[0]["latest_partner"] == [2, 1]


def test_a_target_never_seen_is_a_miss_and_groups_are_told_apart():
    found, judgement = ranks([("a", "new", 6), ("a", "new", 7), ("stranger", "a", 8)])
    assert found["latest_partner"][:2] == [np.inf, 1]
    assert {name: part.time.tolist() for name, part in judgement.groups.items()} == {
        "new_pairs": [6 * SECOND],
        "repeated_pairs": [7 * SECOND],
        "new_sources": [8 * SECOND],
    }


def test_the_policy_removes_events_and_negatives_alike():
    found, judgement = ranks([("a", "a", 6), ("a", "b", 7), ("a", "c", 8), ("a", "f", 9)], block=("c", "d"))
    assert judgement.facts["ineligible"] == 2 and found["latest_partner"][0] == 1
    assert ranks([("a", "b", 6), ("a", "d", 7)], allow_seen=False)[0]["seen_before"] == [2]


def test_a_list_is_judged_on_the_period_after_its_cut_off():
    scorers, policy = judges([("a", "f", 6), ("a", "b", 7), ("a", "b", 7), ("a", "d", 8)])
    judgement = judge_horizon(scorers, policy, [6 * SECOND], 2 * SECOND, None, np.random.default_rng(0))
    # The list is d, c, b, e, f; b and f come true.
    expected = (1 / np.log2(4) + 1 / np.log2(6)) / (1 + 1 / np.log2(3))
    assert judgement.metrics()["latest_partner"] == pytest.approx(
        {"ndcg_at_10": expected, "recall_at_10": 1, "coverage_at_10": 5 / 6}
    )
    assert judgement.groups["repeated_pairs"].means()["latest_partner"]["ndcg_at_10"] == pytest.approx(1 / 2)


def test_cut_offs_start_whole_periods():
    assert cut_offs(np.arange(100, 135), 10) == [100, 110, 120]
    assert cut_offs(np.arange(100, 105), 10) == [100]


def test_the_reported_score_is_what_recommend_would_have_earned():
    events = example_events(500)
    model, later = tidegraph.fit(events[:440], epochs=1), events[440:]
    evaluation, rows, earned = tidegraph.evaluate(model, later), later.table.to_pylist(), []
    for number, row in enumerate(rows):
        listed = model.recommend([row["source"]], k=1000, time=later.clock.written(row["time"]), horizon=0)
        also = {
            other["target"]
            for other in events.table.to_pylist()
            if (other["source"], other["time"]) == (row["source"], row["time"])
        }
        listed = [target for target in listed["target"].to_pylist() if target not in also - {row["target"]}]
        earned.append(1 / (1 + listed.index(row["target"])) if row["target"] in listed else 0)
        model.observe(later[number : number + 1])
    assert evaluation.metrics["mrr"] == pytest.approx(np.mean(earned))
    json.dumps(evaluation.summary(), allow_nan=False)


def test_events_the_model_may_have_seen_are_refused():
    events = example_events(200)
    with pytest.raises(tidegraph.InputError, match="older than the newest"):
        tidegraph.evaluate(tidegraph.fit(events, epochs=1), events)
