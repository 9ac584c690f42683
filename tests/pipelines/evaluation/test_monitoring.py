import numpy as np
import pyarrow as pa
import pytest

from tests.support import events_of
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.evaluation.monitoring import drift, live_scores
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import Eligibility, Policy


def test_monitoring_against_a_case_worked_by_hand():
    before = [("a", "x", 1), ("b", "y", 2)]
    after = [("a", "y", 3), ("b", "z", 3), ("c", "z", 4), ("a", "z", 4), ("b", "x", 9)]
    history = prepare(events_of(before + after, "bipartite")).history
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
    history = prepare(events_of(log, "bipartite")).history
    expected = {"target_drift": distance, "new_source_share": 0.5, "volume_ratio": 1}
    assert drift(history, 6 * SECOND) == pytest.approx(expected)
