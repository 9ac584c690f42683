"""Running tallies of nodes, pairs and transitions. An event costs the same at a hub as anywhere else."""

from math import exp, log1p
from typing import Any, NamedTuple

import numpy as np

from ..clock import DAY, HOUR
from ..graph import Schema
from ..graph.arrays import copy_first, grow
from .compiled import fetch, inlined, kernel
from .pair_table import PairTable, fetch_bucket, fetch_entry, find_or_add

OUT, IN = 0, 1
PARTNERS, FOLLOWERS = 20, 12  # kept for each node, latest first
# Popularity fades by events, not by time, so that it means the same in busy and in quiet periods.
POPULARITY_SCALES = (12.0, 100.0, 800.0, 6400.0, 50_000.0)
SHARE_RATES = (0.3, 0.05)  # how quickly a pair's share of its source's occasions fades
DAY_PARTS, WEEKDAYS = 8, 7

# An occasion is a distinct time: a basket of twenty rows is one.
_COMMON: list[tuple[Any, ...]] = [(name, np.int64) for name in ("time", "earlier_time", "first_time")] + [
    ("event", np.int32)
]
_COMMON += [(name, np.float32) for name in ("events", "occasions", "goals")]
ROLE = np.dtype(
    [*_COMMON, ("partners", "f4"), ("repeating", "f4"), ("rates", "f4", 5), ("new_rates", "f4", 5)]
)
_SOURCE_THEN = [
    (name, np.float32) for name in ("source_occasions", "source_events", "first_source_occasions")
]
LINK = np.dtype(
    [*_COMMON, *_SOURCE_THEN, ("shares", "f4", 2), ("rates", "f4", 3), ("volume", "f4")], align=True
)
HABITS = ("repeats_last", "replies", "target_closeness", "target_partners", "crowding")


class Stream(NamedTuple):
    """The log and its scales, as kernels take them."""

    ends: np.ndarray
    time: np.ndarray
    kind: np.ndarray
    goal: np.ndarray
    features: np.ndarray
    node_features: np.ndarray
    undirected: bool
    bipartite: bool
    calendar: bool
    kinds: int
    long_ago: float  # ticks after which an event hardly counts as close
    instant: float  # ticks within which all events are equally close
    pair_scales: tuple[float, float, float]  # ticks over which a pair's rates fade


def scales(schema: Schema) -> tuple[float, float, tuple[float, float, float]]:
    gap, ratio = schema.gap, schema.span / schema.gap
    return 10.0 * schema.span, schema.step / 4, (gap * ratio**0.25, gap * ratio**0.5, gap * ratio**0.75)


class Tallies(NamedTuple):
    roles: np.ndarray  # ROLE [nodes, OUT or IN]
    partners: np.ndarray  # [nodes, PARTNERS], in either direction
    followers: np.ndarray  # [nodes, FOLLOWERS]: what sources picked right after this node
    calendar: np.ndarray  # [nodes, DAY_PARTS + WEEKDAYS]: events. Row 0 counts those of all nodes.
    received: np.ndarray  # [nodes, features + kinds]: sums over the events that a node was the target of
    habits: np.ndarray  # [nodes, HABITS]: running means over a source's picks
    links: np.ndarray  # LINK, by row of `pairs`
    followed: np.ndarray  # counts, by row of `transitions`
    pairs: PairTable
    transitions: PairTable

    @classmethod
    def empty(cls, schema: Schema) -> "Tallies":
        return cls(
            np.zeros((1, 2), ROLE),
            np.zeros((1, PARTNERS), np.int32),
            np.zeros((1, FOLLOWERS), np.int32),
            np.zeros((1, DAY_PARTS + WEEKDAYS), np.float32),
            np.zeros((1, schema.event_scaler.width + len(schema.kinds)), np.float32),
            np.zeros((1, len(HABITS)), np.float32),
            np.zeros(1, LINK),
            np.zeros(1, np.float32),
            PairTable.empty(),
            PairTable.empty(),
        )

    def grown_for(self, nodes: int, more_pairs: int) -> "Tallies":
        pairs, transitions = self.pairs.grown_for(more_pairs), self.transitions.grown_for(more_pairs)
        by_node = [grow(rows, nodes) for rows in self[:6]]
        by_pair = grow(self.links, len(pairs.keys)), grow(self.followed, len(transitions.keys))
        fields: list[Any] = [*by_node, *by_pair, pairs, transitions]
        return Tallies(*fields)

    def copy(self) -> "Tallies":
        pairs, transitions = self.pairs.copy(), self.transitions.copy()
        by_pair = copy_first(self.links, pairs.rows), copy_first(self.followed, transitions.rows)
        fields: list[Any] = [*(rows.copy() for rows in self[:6]), *by_pair, pairs, transitions]
        return Tallies(*fields)


def tally_bytes(schema: Schema, nodes: int, pairs: int) -> int:
    """There are about as many transitions as pairs, and each has an entry in a table."""
    blank, entry = Tallies.empty(schema), 24
    by_pair = blank.links.nbytes + blank.followed.nbytes + 2 * entry
    return nodes * sum(rows.nbytes for rows in blank[:6]) + pairs * (1 + schema.undirected) * by_pair


@kernel
def advance(tallies: Tallies, stream: Stream, start: int, stop: int) -> None:
    for event in range(start, stop):
        for way in range(2 if stream.undirected and stream.ends[event, 0] != stream.ends[event, 1] else 1):
            if event + 4 < stop:
                _fetch_ahead(tallies, stream, event, way)
            _record(tallies, stream, event, stream.ends[event, way], stream.ends[event, 1 - way])


@inlined
def _fetch_ahead(tallies: Tallies, stream: Stream, event: int, way: int) -> None:
    """The rows that the next four events will write. Each stage reads what the one before it has fetched."""
    source, target = stream.ends[event + 4, way], stream.ends[event + 4, 1 - way]
    for node in (source, target):
        fetch(tallies.roles, node)
        fetch(tallies.partners, node)
        fetch(tallies.calendar, node)
    fetch(tallies.habits, source)
    fetch_bucket(tallies.pairs, source, target)

    source, target = stream.ends[event + 3, way], stream.ends[event + 3, 1 - way]
    fetch(stream.ends, tallies.roles[source, OUT].event)
    fetch(tallies.links, fetch_entry(tallies.pairs, source, target))

    previous = last_target(tallies, stream, stream.ends[event + 2, way])
    fetch(tallies.followers, previous)
    fetch_bucket(tallies.transitions, previous, stream.ends[event + 2, 1 - way])

    previous = last_target(tallies, stream, stream.ends[event + 1, way])
    fetch(tallies.followed, fetch_entry(tallies.transitions, previous, stream.ends[event + 1, 1 - way]))


@inlined
def _record(tallies: Tallies, stream: Stream, event: int, source: int, target: int) -> None:
    time, goal = stream.time[event], stream.goal[event]
    sender, link = tallies.roles[source, OUT], tallies.links[find_or_add(tallies.pairs, source, target)]
    new_pair, new_occasion = link.events == 0, link.events == 0 or link.time != time

    previous = last_target(tallies, stream, source)
    if previous and previous != target:
        tallies.followed[find_or_add(tallies.transitions, previous, target)] += 1
        _move_to_front(tallies.followers[previous], target)

    if new_occasion:
        _learn_habits(tallies, stream, source, target, previous, time, new_pair)

    for role, node, partner in ((OUT, source, target), (IN, target, source)):
        tally = tallies.roles[node, role]
        for scale in range(len(POPULARITY_SCALES)):
            fade = faded((tally.event - event) / POPULARITY_SCALES[scale])
            tally.rates[scale] = tally.rates[scale] * fade + new_occasion
            tally.new_rates[scale] = tally.new_rates[scale] * fade + (new_pair and goal)
        tally.partners += new_pair
        tally.repeating += 0.1 * new_occasion * (1 - new_pair - tally.repeating)
        _count(tally, event, time, goal)
        _move_to_front(tallies.partners[node], partner)
        if stream.calendar and new_occasion:
            for column in calendar_columns(time):
                tallies.calendar[node, column] += 1
                tallies.calendar[0, column] += 1

    if new_occasion:
        for scale in range(2):
            left = link.shares[scale] * (1 - SHARE_RATES[scale]) ** (sender.occasions - link.source_occasions)
            link.shares[scale] = left + SHARE_RATES[scale]
        link.volume *= 0 if new_pair else exp((link.time - time) / stream.pair_scales[2])
        for scale in range(3):
            link.rates[scale] = 1 + (
                0 if new_pair else link.rates[scale] * exp((link.time - time) / stream.pair_scales[scale])
            )
        link.source_occasions, link.source_events = sender.occasions, sender.events
        if new_pair:
            link.first_source_occasions = sender.occasions
    link.volume += 1
    _count(link, event, time, goal)

    width = stream.features.shape[1]
    for column in range(width):
        tallies.received[target, column] += stream.features[event, column]
    if stream.kind[event]:
        tallies.received[target, width + stream.kind[event] - 1] += 1


@inlined
def _learn_habits(
    tallies: Tallies, stream: Stream, source: int, target: int, previous: int, time: int, new_pair: bool
) -> None:
    sender, receiver, habits = tallies.roles[source, OUT], tallies.roles[target, IN], tallies.habits[source]
    rate = max(1 / (1 + sender.events), 0.05)
    habits[0] += rate * ((target == previous) - habits[0])
    habits[1] += rate * ((target != previous and tallies.partners[source, 0] == target) - habits[1])
    habits[4] += rate * ((sender.events > 0 and sender.time == time) - habits[4])
    if new_pair:
        rate = max(1 / (1 + sender.partners), 0.1)
        habits[2] += rate * (log1p(closeness(stream, time - receiver.time, receiver.events > 0)) - habits[2])
        habits[3] += rate * (log1p(receiver.partners) - habits[3])


@inlined
def faded(exponent: float) -> float:
    """exp, or 0 where no feature could tell the difference. On a large log that is most of the time."""
    return exp(exponent) if exponent > -30 else 0.0


@inlined
def closeness(stream: Stream, ticks: int, happened: bool) -> float:
    """Large for just now, small for long ago, and 0 for never."""
    return stream.long_ago / (ticks + stream.instant) if happened else 0.0


@inlined
def _count(tally: np.record, event: int, time: int, goal: bool) -> None:
    if tally.events == 0:
        tally.first_time = time
    if tally.events == 0 or tally.time != time:
        tally.earlier_time, tally.time = tally.time, time
        tally.occasions += 1
    tally.event = event
    tally.events += 1
    tally.goals += goal


@inlined
def _move_to_front(nodes: np.ndarray, node: int) -> None:
    carried = node
    for place in range(len(nodes)):
        nodes[place], carried = carried, nodes[place]
        if carried == node or not carried:
            break


@inlined
def last_target(tallies: Tallies, stream: Stream, source: int) -> Any:
    sender = tallies.roles[source, OUT]
    if sender.events == 0:
        return np.int32(0)
    return stream.ends[sender.event, 1 if stream.ends[sender.event, 0] == source else 0]


@inlined
def calendar_columns(time: int) -> tuple[int, int]:
    return time % DAY // (24 // DAY_PARTS * HOUR), DAY_PARTS + time // DAY % WEEKDAYS
