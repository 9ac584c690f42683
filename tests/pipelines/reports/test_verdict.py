import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tidegraph.pipelines.reports import wording
from tidegraph.pipelines.reports.verdict import verdict


def judged(model, rival, interval, rows=500, sources=80):
    return {
        "headline": "mrr",
        "rows": rows,
        "sources": sources,
        "metrics": {"model": {"mrr": model}, "latest_partner": {"mrr": rival}},
        "lead": {"over": "latest_partner", "mean": model - rival, "interval": interval},
    }


@pytest.mark.parametrize(
    ("summary", "tone", "heading"),
    [
        (judged(0.6, 0.5, [0.05, 0.15]), "good", "The model beats the best baseline by 20%"),
        (judged(0.1, 0.0, [0.05, 0.15]), "good", "The model beats the best baseline"),
        (judged(0.4, 0.5, [-0.15, -0.05]), "bad", "A baseline wins: the model is 20% behind"),
        (judged(0.6, 0.5, [-0.01, 0.2]), "unsure", "No clear difference from the best baseline"),
        (judged(0.0, 0.0, [0.0, 0.0]), "unsure", "No clear difference from the best baseline"),
        (judged(0.9, 0.1, [0.7, 0.9], rows=29), "unsure", "Too little evidence to tell"),
        (judged(0.9, 0.1, [0.8, 0.8], sources=1), "unsure", "Too little evidence to tell"),
    ],
)
def test_the_paired_interval_decides(summary, tone, heading):
    found = verdict(summary, "event")
    assert (found.tone, found.heading) == (tone, heading)


def test_the_evidence_gives_both_scores_and_the_interval():
    assert verdict(judged(0.6, 0.5, [-0.01, 0.2]), "event").evidence == (
        "MRR 0.600, against 0.500 for the rule “latest partner”. "
        "The difference is +0.100 (95% interval −0.010 to +0.200), on 500 events of 80 sources."
    )


def test_rounding_never_hides_that_something_is_there():
    assert [wording.percent(share) for share in (0, 1e-5, 0.996, 0.99999, 1)] == [
        "0%",
        "under 0.1%",
        "99.6%",
        "over 99.9%",
        "100%",
    ]
    assert wording.signed(0.0004) == "+0.0004"
    assert wording.moment(1700000000.5) == "1700000000.5"


@given(st.floats(allow_nan=False, allow_infinity=False))
@example(35_300.0)
@example(3.53e-5)
@example(1.7e15)
def test_no_figure_has_an_exponent(value):
    for written in (wording.number, wording.amount, wording.moment, wording.signed):
        assert "e" not in written(value)
    assert wording.number(35_300.0) == wording.amount(35_300.0) == "35,300"
