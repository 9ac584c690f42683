import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from tidegraph.pipelines.metrics import (
    area_under_curve,
    average_precision,
    interval,
    mean_rank,
    ndcg,
)

tied_scores = st.lists(st.integers(0, 5), min_size=1, max_size=20).map(np.array)


@given(tied_scores, tied_scores)
def test_ap_and_auc_equal_scikit_learns(positives, negatives):
    labelled = [1] * len(positives) + [0] * len(negatives), [*positives, *negatives]
    assert average_precision(positives, negatives) == pytest.approx(average_precision_score(*labelled))
    assert area_under_curve(positives, negatives) == pytest.approx(roc_auc_score(*labelled))


@given(st.lists(st.booleans(), min_size=15, max_size=15).filter(any))
def test_ndcg_equals_scikit_learns(relevant):
    expected = ndcg_score([relevant], [range(15, 0, -1)], k=10)
    assert ndcg(np.array([relevant[:10]]), np.array([sum(relevant)]))[0] == pytest.approx(expected)


def test_ties_take_the_mean_rank():
    assert mean_rank(1, np.array([2, 1, 1, 0])) == 3


def test_a_basket_of_many_rows_is_one_decision():
    values, sources = np.random.default_rng(0).random(30), np.arange(30)
    assert interval(values.repeat(20), sources.repeat(20)) == pytest.approx(interval(values, sources))
