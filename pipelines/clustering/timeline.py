"""Membership by period. It starts from today's clusters and walks back, changing only what the events demand."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..graph import EventLog
from .measures import counts, row_maxima, tally

MOST_PERIODS = 8
EVENTS_PER_NODE = 2  # in a period, on average, where the log has enough for two periods
APART, TOGETHER = 0.25, 0.6  # the `mixing` of two groups
FEWEST_PAIRS = 30  # to judge mixing by
SMALLEST_HALF = 0.15
BISECTION_STEPS = 20
FEWEST_VOTES = 3  # distinct partners in another group, to have belonged to it
BIRTH_GROWTH, SMALLEST_BIRTH = 5, 5
STILL_ACTIVE, QUIET = 0.5, 0.2  # of a group's earlier share of the activity


@dataclass(frozen=True)
class Timeline:
    """Groups below k are today's clusters; those from k on have since merged into one."""

    stops: np.ndarray  # the position at which each period ends
    groups: np.ndarray  # [periods, nodes]; -1 before the period of a node's first event
    moved: np.ndarray  # [periods, nodes]: whether the node came from another group by itself
    changes: list[
        dict[str, Any]
    ]  # period, change (birth, merge, split or quiet), and the groups before and after


def timeline(log: EventLog, labels: np.ndarray, rng: np.random.Generator) -> Timeline:
    stops = _period_stops(log, len(labels))
    pairs = [_distinct_pairs(log[start:stop]) for start, stop in pairwise([0, *stops])]
    groups, moved = np.tile(labels, (len(stops), 1)), np.zeros((len(stops), len(labels)), bool)
    walk = _WalkBack(labels.copy(), pairs, rng)
    for period in reversed(range(len(stops) - 1)):
        moved[period + 1] = walk.step_to(period)
        groups[period] = walk.labels
    arrived = np.zeros(len(labels), bool)
    for period, (start, stop) in enumerate(pairwise([0, *stops])):
        moved[period] &= arrived
        arrived[log.ends[start:stop]] = True
        groups[period, ~arrived] = -1
    changes = walk.changes + _births(groups, walk.changes)
    return Timeline(stops, groups, moved, sorted(changes, key=lambda change: change["period"]))


def gone_quiet(actors: np.ndarray, stops: np.ndarray) -> list[dict[str, Any]]:
    """The clusters whose share of the events fell fivefold for good. `actors` has the clusters of each event."""
    events = np.array(
        [np.bincount(own.ravel(), minlength=actors.max() + 1) for own in np.split(actors, stops[:-1])]
    )
    totals, changes = events.sum(1), {}
    for period in reversed(range(1, len(stops))):  # so that a cluster's earliest such period stays
        before = events[:period].sum(0) / totals[:period].sum()
        is_quiet = (events[period:] / totals[period:, None] < QUIET * before).all(0)
        for cluster in np.flatnonzero(is_quiet & (before * totals[period:].sum() >= FEWEST_PAIRS)).tolist():
            changes[cluster] = _change(period, "quiet", [cluster], [cluster])
    return list(changes.values())


def _period_stops(log: EventLog, nodes: int) -> np.ndarray:
    """Periods hold about as many events each, so each is as good a witness; none cuts through a timestamp."""
    count = np.clip(len(log) // (EVENTS_PER_NODE * nodes), 2, MOST_PERIODS)
    inner = log.position(log.time[np.arange(1, count) * len(log) // count])
    return np.union1d(inner[inner > 0], [len(log)])


def _distinct_pairs(log: EventLog) -> np.ndarray:
    keys = np.sort(log.pair_keys(undirected=True)[log.source != log.target])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)


def mixing(traffic: np.ndarray) -> np.ndarray:
    """For every two groups, the pairs between them against the pairs inside: 0 apart, about 1 as one group.

    It is NaN where there are too few pairs to tell.
    """
    between, inside = traffic + traffic.T, traffic.diagonal()
    expected = 2 * np.sqrt(np.outer(inside, inside))  # were the two one group, whatever their sizes
    return np.where(expected >= FEWEST_PAIRS, between / np.maximum(expected, 1), np.nan)


def surely_together(traffic: np.ndarray) -> np.ndarray:
    """By two standard errors: among many small groups, some look mixed by chance."""
    between, inside = np.maximum(traffic + traffic.T, 1), np.maximum(traffic.diagonal(), 1)
    error_of_log = np.sqrt(1 / between + np.add.outer(1 / inside, 1 / inside) / 4)
    return mixing(traffic) * np.exp(-2 * error_of_log) > TOGETHER


class _WalkBack:
    """Every change needs two witnesses: the earlier period shows one thing, and the later ones the other."""

    def __init__(self, labels: np.ndarray, pairs: list[np.ndarray], rng: np.random.Generator) -> None:
        self.labels, self.pairs, self.rng = labels, pairs, rng
        self.count = int(labels.max()) + 1
        self.changes: list[dict[str, Any]] = []
        self.at_home = np.zeros(len(labels), bool)  # whether a later period has borne out the node's group
        self._move(pairs[-1])

    def step_to(self, period: int) -> np.ndarray:
        """Relabel the nodes as they were in the period. The result marks those that moved by themselves."""
        later = np.concatenate(self.pairs[period + 1 :])
        self._undo_merges(period, later)
        self._undo_splits(period, later)
        return self._move(self.pairs[period])

    def _undo_merges(self, period: int, later: np.ndarray) -> None:
        """Halve each group on some pairs and judge the halves on others: any graph can be cut to look divided."""
        now = self.pairs[period]
        held_out = self.rng.random(len(now)) < 0.5
        upper = self._bisection(np.concatenate([*self.pairs[:period], now[~held_out]]))
        halves = 2 * self.labels + upper
        then, since = (_traffic(halves, pairs, 2 * self.count) for pairs in (now[held_out], later))
        merged = ((mixing(then) < APART) & surely_together(since))[::2, 1::2].diagonal()
        sizes = np.bincount(halves, minlength=2 * self.count).reshape(-1, 2)
        balanced = sizes.min(1) >= SMALLEST_HALF * sizes.sum(1)
        for group in np.flatnonzero(merged & balanced).tolist():
            self.labels[halves == 2 * group + sizes[group].argmin()] = self.count
            self.changes.append(_change(period + 1, "merge", [group, self.count], [group]))
            self.count += 1

    def _bisection(self, pairs: np.ndarray) -> np.ndarray:
        """Which half of its group each node is in, by a power iteration inside all groups at once."""
        labels, nodes = self.labels.astype(np.intp), len(self.labels)
        left, right = pairs[self.labels[pairs[:, 0]] == self.labels[pairs[:, 1]]].T.copy()
        graph = sparse.coo_array((np.ones(len(left)), (left, right)), (nodes, nodes))
        degree = np.bincount(left, minlength=nodes) + np.bincount(right, minlength=nodes)
        volumes, divisor = np.maximum(np.bincount(labels, degree), 1), np.maximum(degree, 1.0)

        def group_mean(values: np.ndarray) -> np.ndarray:
            return (np.bincount(labels, degree * values) / volumes)[labels]

        x = self.rng.standard_normal(nodes)
        for _ in range(BISECTION_STEPS):
            x = 0.3 * x + (graph @ x + graph.T @ x) / divisor
            x -= group_mean(x)
            x = np.tanh(x / (np.sqrt(group_mean(x**2)) + 1e-12))  # so that no small clique takes over
        return (x > 0) & (degree > 0)

    def _undo_splits(self, period: int, later: np.ndarray) -> None:
        """A group that goes quiet or wakes up also mixes differently, so both parts must keep up their activity."""
        traffic = [_traffic(self.labels, pairs, self.count) for pairs in (self.pairs[period], later)]
        before, after = ((own.sum(0) + own.sum(1)) / max(own.sum(), 1) for own in traffic)
        active = np.minimum(before, after) >= STILL_ACTIVE * np.maximum(before, after)
        joined = surely_together(traffic[0]) & (mixing(traffic[1]) < APART) & np.outer(active, active)
        _, families = sparse.csgraph.connected_components(joined, directed=False)
        for family in np.flatnonzero(np.bincount(families) > 1):
            parts = np.flatnonzero(families == family).tolist()
            self.labels[np.isin(self.labels, parts)] = parts[0]
            self.changes.append(_change(period + 1, "split", parts[:1], parts))

    def _move(self, pairs: np.ndarray) -> np.ndarray:
        labels, ends, partners = self.labels, pairs.ravel(), self.labels[pairs[:, ::-1].ravel()]
        best, votes = row_maxima(tally(ends, partners, (len(labels), self.count)))
        own = np.bincount(ends[partners == labels[ends]], minlength=len(labels))
        moved = self.at_home & (votes >= FEWEST_VOTES) & (votes > 2 * own + 1)
        labels[moved] = best[moved]
        self.at_home |= (own == votes) & (own > 0)
        return moved


def _traffic(labels: np.ndarray, pairs: np.ndarray, count: int) -> np.ndarray:
    return counts(labels[pairs[:, 0]], labels[pairs[:, 1]], (count, count))


def _births(groups: np.ndarray, changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A group is born when it first grows from next to nothing, unless a split or merge explains that."""
    sizes = np.array([np.bincount(row + 1, minlength=groups.max() + 2)[1:] for row in groups])
    shares = sizes / sizes.sum(1, keepdims=True)  # a log that grows as a whole gives birth to nothing
    grown = (shares[1:] >= BIRTH_GROWTH * shares[:-1]) & (sizes[1:] >= SMALLEST_BIRTH)
    explained = {(change["period"], group) for change in changes for group in change["after"]}
    firsts = [(int(grown[:, group].argmax()) + 1, group) for group in np.flatnonzero(grown.any(0)).tolist()]
    return [
        _change(period, "birth", [], [group]) for period, group in firsts if (period, group) not in explained
    ]


def _change(period: int, change: str, before: list[int], after: list[int]) -> dict[str, Any]:
    return {"period": period, "change": change, "before": before, "after": after}
