from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import tidegraph
from tidegraph.pipelines.clock import DAY, Clock
from tidegraph.pipelines.evaluation.feed import collapsed_score, rewritten_past, unusual_counts
from tidegraph.pipelines.events import Events
from tidegraph.pipelines.prepare import prepare

USUAL = [300, 320, 280, 310, 250, 0, 120] * 4  # a shop that is closed on Saturdays


def shop(volumes, rekeyed=(), seed=0):
    """Each of 150 users keeps to 4 of 600 items. `rekeyed` columns have other ids on the last day."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(len(volumes)), volumes)
    user = rng.integers(150, size=len(day))
    ids = {"source": user, "target": 4 * user + rng.integers(4, size=len(day))}
    ids = {
        name: (own + 10_000 * (day == day[-1]) * (name in rekeyed)).astype(str) for name, own in ids.items()
    }
    time = np.sort(day * DAY + rng.integers(DAY // 3, 2 * DAY // 3, size=len(day)))
    return Events(pa.table(ids | {"time": time}), "bipartite", Clock())


def causes(past, new, rekeyed=()):
    events = shop([*past, *new], rekeyed)
    return " ".join(unusual_counts(prepare(events), events.table["time"][sum(past) - 1].as_py(), 7 * DAY))


@pytest.mark.parametrize(
    "new",
    [[300], [3], [1500], [0] * 14 + [400], USUAL * 3, [400, 600, 900, 1200, 1600, 2000, 2500]],
    ids=["ordinary", "holiday", "peak", "reopening", "catching up", "season"],
)
def test_the_calendar_holds_no_night(new):
    assert causes(USUAL, new) == ""


@pytest.mark.parametrize(
    ("new", "rekeyed", "cause"),
    [
        ([6000], (), "volume has jumped"),
        ([*USUAL, 60_000], (), "volume has jumped"),
        ([300], ["source"], "new sources"),
        ([300], ["target"], "new targets"),
        ([40], ["source"], "new sources"),
    ],
)
def test_a_flood_or_other_ids_are_named(new, rekeyed, cause):
    assert cause in causes(USUAL, new, rekeyed)


def test_too_little_history_judges_nothing():
    assert causes(USUAL[:3], [6000], ["source"]) == causes([2] * 14, [300]) == ""
    assert rewritten_past(100, 100, 0) == rewritten_past(1000, 200, 200) == []
    assert "add 201" in rewritten_past(1000, 201, 0)[0] and "remove 201" in rewritten_past(1000, 0, 201)[0]


def test_shuffled_ids_collapse_the_champions_score():
    earlier, later = shop([*USUAL[:14], 300]).split("1970-01-15")
    champion = tidegraph.fit(earlier, epochs=1, queries=2000, horizon="3d")
    shuffled = later.table.set_column(1, "target", later.table["target"].take(np.arange(300)[::-1]))

    def judged(new, last_honest=None):
        observing = champion.copy()
        observing.observe(new)
        return collapsed_score(observing, champion.newest, last_honest)

    assert judged(later) == judged(replace(later, table=shuffled), last_honest=0.001) == []
    assert "collapsed" in judged(replace(later, table=shuffled))[0]
