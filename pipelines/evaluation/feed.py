"""Whether new events look like the log's own history. Each check gives its causes for a hold, in words.

A check that has too little history to judge by gives none. Few events are never a cause: that is a holiday.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..clock import DAY
from ..graph import Dataset
from ..graph.arrays import distinct
from ..recommending import Recommender
from .horizon import K
from .list_scores import judged_horizon, score_lists

REWRITTEN_SHARE, FEWEST_PAST_EVENTS = 0.2, 200
TIMES_USUAL, TIMES_RECORD = 10, 3
FEWEST_PERIODS, WANTED_PERIODS, USUAL_PERIODS, MOST_PERIODS = 5, 8, 28, 800
FEWEST_EVENTS, FEWEST_NODES = 200, 20  # for a count to be alarming at all
FEWEST_HITS = 10  # returning nodes or hits to be expected; with fewer, even none at all may be chance
SCORE_SHARE, SCORED_PERIODS, FEWEST_HORIZONS, LISTS = 1 / 3, 4, 3, 400


def rewritten_past(past: int, added: int, removed: int) -> list[str]:
    """Of `past` accepted events, `removed` are gone, and `added` new ones are dated among them."""
    if past < FEWEST_PAST_EVENTS or max(added, removed) <= REWRITTEN_SHARE * past:
        return []
    changes = [f"{verb} {count:,}" for verb, count in (("add", added), ("remove", removed)) if count]
    return [
        f"The new rows rewrite the past: they {' and '.join(changes)} events dated before the last release, "
        f"which had {past:,}. A full export with other or shuffled ids does that, and so does a backfill."
    ]


def unusual_counts(dataset: Dataset, since: int, horizon: int) -> list[str]:
    """Events, newcomers and returning nodes after the time `since`, period by period."""
    periods = _Periods.around(dataset, since, horizon)
    return list(_count_causes(dataset, periods)) if periods else []


def collapsed_score(champion: Recommender, since: int, last_honest: float | None) -> list[str]:
    """The champion's lists on the first new events, against its lists on the periods before them.

    It may have learned from those periods, so its `last_honest` score counts where that is lower.
    """
    model = champion.model
    periods = _Periods.around(Dataset.whole(model.history, model.schema), since, judged_horizon(champion))
    # A young log has so few nodes that any list does well.
    if periods is None or since - model.history.log.time[0] < FEWEST_HORIZONS * judged_horizon(champion):
        return []
    cuts = [int(model.history.log.time[start]) for start, _ in periods.earlier[-SCORED_PERIODS:]]
    usual = score_lists(champion, cuts, periods.length, LISTS)
    if not usual.enough:
        return []
    expected = min(usual.mean, usual.mean if last_honest is None else last_honest)
    for start, _ in periods.later[:1] + periods.later[1:][-SCORED_PERIODS:]:
        now = score_lists(champion, [int(model.history.log.time[start])], periods.length, LISTS)
        if expected * len(now) >= FEWEST_HITS and now.is_under(SCORE_SHARE * expected):
            return [
                f"The champion's score has collapsed: NDCG@{K} {now.mean:.3f} on the new events, where "
                f"{expected:.3f} is usual. Shuffled ids, or columns that changed places, do that."
            ]
    return []


@dataclass(frozen=True)
class _Periods:
    """Equally long periods that have events, as positions, before the new events and among them."""

    length: int
    earlier: list[tuple[int, int]]
    later: list[tuple[int, int]]

    @classmethod
    def around(cls, dataset: Dataset, since: int, horizon: int) -> "_Periods | None":
        """As long as the new events last, but at most a horizon, and short enough for the past to hold several.

        A day has a rhythm of its own, so it is divided only for a horizon that is shorter.
        """
        log, schema = dataset.history.log, dataset.schema
        first = int(log.position(since + 1))
        if not FEWEST_PAST_EVENTS <= first < len(log):
            return None
        shortest = max(DAY if schema.clock.calendar else horizon // 7, schema.step)
        longest = min(horizon, max(int(log.time[first - 1] - log.time[0]) // WANTED_PERIODS, shortest))
        length = min(max(int(log.time[-1] - log.time[first]) + 1, shortest), max(longest, schema.step))
        # Counted from the last old event and from the first new one, so that no period lies across a silence between.
        numbers = np.concatenate(
            [
                (log.time[:first] - log.time[first - 1] - 1) // length,
                (log.time[first:] - log.time[first]) // length,
            ]
        )
        bounds = np.concatenate([[0], np.flatnonzero(np.diff(numbers)) + 1, [len(log)]]).tolist()
        spans = list(pairwise(bounds))
        old = bounds.index(first)
        return cls(length, spans[:old][-MOST_PERIODS:], spans[old:]) if old >= FEWEST_PERIODS else None


def _count_causes(dataset: Dataset, periods: _Periods) -> Iterator[str]:
    history, spans = dataset.history, periods.earlier + periods.later
    old, within = len(periods.earlier), f"within {dataset.schema.clock.spoken(periods.length)}"
    if found := _surge(np.array([stop - start for start, stop in spans]), old, FEWEST_EVENTS):
        yield f"The volume has jumped: {found[0]:,} events {within}, where {found[1]:,} are usual."
    roles = {"sources": [0], "targets": [1]} if dataset.schema.bipartite else {"nodes": [0, 1]}
    for name, ends in roles.items():
        active = [distinct(history.log.ends[start:stop, ends]) for start, stop in spans]
        returning = np.array(
            [history.is_known(nodes, span[0]).sum() for nodes, span in zip(active, spans, strict=True)]
        )
        counts = np.array([len(nodes) for nodes in active])
        # In a log's first periods all nodes are new, so those set no record.
        settled = min(FEWEST_PERIODS, old // 2) if periods.earlier[0][0] == 0 else 0
        if found := _surge((counts - returning)[settled:], old - settled, FEWEST_NODES):
            yield f"There are {found[0]:,} new {name} {within}, where {found[1]:,} are usual. Did their ids change?"
            continue
        usual = float(np.median((returning / counts)[:old][-USUAL_PERIODS:]))
        expected = usual * counts[old:]
        for period in np.flatnonzero((expected >= FEWEST_HITS) & (TIMES_USUAL * returning[old:] < expected))[
            :1
        ]:
            yield (
                f"Nearly all are new {name}: only {returning[old + period]:,} of {counts[old + period]:,} {within} "
                f"were seen before, where {usual:.0%} is usual. Did their ids change?"
            )


def _surge(counts: np.ndarray, old: int, fewest: int) -> tuple[int, int] | None:
    """The first count after the `old` ones that is far above both the usual and the record, and the usual one."""
    for period in range(old, len(counts)):
        usual = float(np.median(counts[:period][-USUAL_PERIODS:]))
        if counts[period] > max(TIMES_USUAL * usual, TIMES_RECORD * counts[:period].max(), fewest):
            return int(counts[period]), round(usual)
    return None
