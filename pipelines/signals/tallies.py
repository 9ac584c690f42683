"""Running tallies of nodes, pairs and transitions. An event costs the same at a hub as anywhere else."""

from math import exp, log1p
from typing import Any, NamedTuple

import numpy as np

from ..clock import DAY, HOUR
from ..graph import Schema
from ..graph.arrays import grow
from .compiled import inlined, kernel, prefetch
from .pair_table import PairTable, find, find_or_add, prefetch_bucket, prefetch_entry
from .window import SHARED_BUCKETS, STEPS, Window, most_buckets, record_window

OUT, IN = 0, 1  # a node's roles: as a source, and as a target
PARTNERS, FOLLOWERS = STEPS, 12  # kept for each node, latest first
# Popularity decays by events, not by time, so that it means the same in busy and in quiet periods.
POPULARITY_SCALES = (12.0, 100.0, 800.0, 6400.0, 50_000.0)
FAST_SHARE, SLOW_SHARE = 0, 1
SHARE_DECAYS = (0.3, 0.05)  # what a pair's share of its source's occasions loses with each of them
FAST_RATE, MIDDLE_RATE, SLOW_RATE, PAIR_RATES = range(4)  # in `Stream.pair_scales`, and their number
DAY_PARTS, WEEKDAYS = 8, 7
MOST_NODE_COLUMNS, FIRST_OF_MANY = 24, 8

_COMMON: list[tuple[Any, ...]] = [
    ("time", "i8"),  # of the last occasion. An occasion is a distinct time: a basket of twenty rows is one.
    ("earlier_time", "i8"),
    ("first_time", "i8"),
    ("event", "i4"),  # the position of the last
    ("events", "f4"),
    ("occasions", "f4"),
    ("goals", "f4"),
]
ROLE = np.dtype(
    [
        *_COMMON,
        ("partners", "f4"),
        ("repeating", "f4"),  # a running mean of whether the partner had been met before
        ("rates", "f4", len(POPULARITY_SCALES)),
        ("new_rates", "f4", len(POPULARITY_SCALES)),
    ]
)
PAIR = np.dtype(
    [
        *_COMMON,
        ("source_occasions", "f4"),  # the source's counts as of the pair's last occasion, and of its first
        ("source_events", "f4"),
        ("first_source_occasions", "f4"),
        ("shares", "f4", len(SHARE_DECAYS)),
        ("rates", "f4", PAIR_RATES),
        ("volume", "f4"),
    ],
    align=True,
)
# Running means over a source's events.
HABITS = np.dtype(
    [
        ("repeats_last", "f4"),  # whether the target was its last target
        ("replies", "f4"),  # whether the target had just contacted it
        ("target_closeness", "f4"),  # log(1 + x) of how recently a new target had been picked by anyone,
        ("target_partners", "f4"),  # and by how many
        ("crowding", "f4"),  # whether the event shared its time with the one before
    ]
)
NODE_TABLES = ("roles", "partners", "followers", "calendar", "received", "habits")


class Stream(NamedTuple):
    """The log and its scales, as kernels take them."""

    ends: np.ndarray
    time: np.ndarray
    kind: np.ndarray
    goal: np.ndarray
    features: np.ndarray
    node_features: np.ndarray
    settled: int  # later events are only supposed, and say nothing of what goes with what
    undirected: bool
    bipartite: bool
    calendar: bool
    kinds: int
    own_node_columns: int
    long_ago: float  # ticks after which an event hardly counts as close
    instant: float  # ticks within which all events are equally close
    pair_scales: tuple[float, float, float]  # ticks over which a pair's rates decay


def own_node_columns(schema: Schema) -> int:
    """How many node features are inputs of their own. The columns of an embedding count only together, as likeness."""
    width = schema.node_scaler.width
    return FIRST_OF_MANY if width > MOST_NODE_COLUMNS and schema.has_catalogue else width


def scales(schema: Schema) -> tuple[float, float, tuple[float, float, float]]:
    gap, ratio = schema.gap, schema.span / schema.gap
    return 10.0 * schema.span, schema.step / 4, (gap * ratio**0.25, gap * ratio**0.5, gap * ratio**0.75)


class Tallies(NamedTuple):
    roles: np.ndarray  # ROLE [nodes, OUT or IN]
    partners: np.ndarray  # [nodes, PARTNERS], in either direction
    followers: np.ndarray  # [nodes, FOLLOWERS]: what sources picked right after this node
    calendar: np.ndarray  # [nodes, DAY_PARTS + WEEKDAYS]: events. Row 0 counts those of all nodes.
    received: np.ndarray  # [nodes, features + kinds]: sums over the events that a node was the target of
    habits: np.ndarray  # HABITS, by node
    by_pair: np.ndarray  # PAIR, by row of `pairs`
    followed: np.ndarray  # counts, by row of `transitions`
    pairs: PairTable
    transitions: PairTable
    window: Window

    @classmethod
    def empty(cls, schema: Schema) -> "Tallies":
        return cls(
            np.zeros((1, 2), ROLE),
            np.zeros((1, PARTNERS), np.int32),
            np.zeros((1, FOLLOWERS), np.int32),
            np.zeros((1, DAY_PARTS + WEEKDAYS), np.float32),
            np.zeros((1, schema.event_scaler.width + len(schema.kinds)), np.float32),
            np.zeros(1, HABITS),
            np.zeros(1, PAIR),
            np.zeros(1, np.float32),
            PairTable.empty(),
            PairTable.empty(),
            Window.empty(),
        )

    def grown_for(self, nodes: int, more_pairs: int, picks: int) -> "Tallies":
        """`picks` counts the whole log's events, twice where both nodes pick."""
        pairs, transitions = self.pairs.grown_for(more_pairs), self.transitions.grown_for(more_pairs)
        return Tallies(
            **{name: grow(getattr(self, name), nodes) for name in NODE_TABLES},
            by_pair=grow(self.by_pair, len(pairs.keys)),
            followed=grow(self.followed, len(transitions.keys)),
            pairs=pairs,
            transitions=transitions,
            window=self.window.grown_for(nodes, picks),
        )

    def arrays(self) -> list[tuple[np.ndarray, int]]:
        """In the order of `of`, each with its number of rows in use. The other rows are blank."""
        pairs, transitions, buckets = (
            self.pairs.rows,
            self.transitions.rows,
            int(self.window.rows[0]["first"]),
        )
        arrays = [*self[:-3], *self.pairs, *self.transitions, *self.window]
        rows = [*[None] * len(NODE_TABLES), pairs, transitions]
        rows += [pairs, pairs, None, transitions, transitions, None, None, buckets, buckets]
        return [
            (array, len(array) if used is None else used) for array, used in zip(arrays, rows, strict=True)
        ]

    @classmethod
    def of(cls, arrays: list[Any]) -> "Tallies":
        tables: list[Any] = [PairTable(*arrays[-9:-6]), PairTable(*arrays[-6:-3]), Window(*arrays[-3:])]
        return cls(*arrays[:-9], *tables)


def tally_bytes(schema: Schema, nodes: int, pairs: int) -> int:
    """There are about as many transitions as pairs, and each has an entry in a table."""
    blank, entry = Tallies.empty(schema), 24
    per_node = sum(getattr(blank, name).nbytes for name in NODE_TABLES)
    per_pair = blank.by_pair.nbytes + blank.followed.nbytes + 2 * entry
    per_bucket = blank.window.nodes.strides[0] + blank.window.weights.strides[0]
    window = min(most_buckets(nodes, pairs), 2 * SHARED_BUCKETS + nodes) * per_bucket
    return nodes * per_node + pairs * (1 + schema.undirected) * per_pair + window


@kernel
def advance(tallies: Tallies, stream: Stream, start: int, stop: int) -> None:
    for event in range(start, stop):
        for direction in range(
            2 if stream.undirected and stream.ends[event, 0] != stream.ends[event, 1] else 1
        ):
            if event + 4 < stop:
                _prefetch_events(tallies, stream, event, direction)
            _record(tallies, stream, event, stream.ends[event, direction], stream.ends[event, 1 - direction])


@inlined
def _prefetch_events(tallies: Tallies, stream: Stream, event: int, direction: int) -> None:
    """The rows that the next four events will write. Each stage reads what the one before it has prefetched."""
    source, target = stream.ends[event + 4, direction], stream.ends[event + 4, 1 - direction]
    for node in (source, target):
        prefetch(tallies.roles, node)
        prefetch(tallies.partners, node)
        prefetch(tallies.calendar, node)
    prefetch(tallies.habits, source)
    prefetch_bucket(tallies.pairs, source, target)

    source, target = stream.ends[event + 3, direction], stream.ends[event + 3, 1 - direction]
    prefetch(stream.ends, tallies.roles[source, OUT].event)
    prefetch(tallies.by_pair, prefetch_entry(tallies.pairs, source, target))

    previous = last_target(tallies, stream, stream.ends[event + 2, direction])
    prefetch(tallies.followers, previous)
    prefetch_bucket(tallies.transitions, previous, stream.ends[event + 2, 1 - direction])

    previous = last_target(tallies, stream, stream.ends[event + 1, direction])
    prefetch(
        tallies.followed, prefetch_entry(tallies.transitions, previous, stream.ends[event + 1, 1 - direction])
    )


@inlined
def _record(tallies: Tallies, stream: Stream, event: int, source: int, target: int) -> None:
    time, goal = stream.time[event], stream.goal[event]
    sender, pair = tallies.roles[source, OUT], tallies.by_pair[find_or_add(tallies.pairs, source, target)]
    new_pair, new_occasion = pair.events == 0, pair.events == 0 or pair.time != time

    previous = last_target(tallies, stream, source)
    if event < stream.settled:
        if previous and previous != target:
            tallies.followed[find_or_add(tallies.transitions, previous, target)] += 1
            _move_to_front(tallies.followers[previous], target)
        picked, picks = tallies.roles[target, IN].events + 1, (event + 1) * (1 + stream.undirected)
        record_window(tallies.window, tallies.partners[source], target, picked, picks)

    if new_occasion:
        _learn_habits(tallies, stream, source, target, previous, time, new_pair)

    for role, node, partner in ((OUT, source, target), (IN, target, source)):
        tally = tallies.roles[node, role]
        for scale in range(len(POPULARITY_SCALES)):
            left = decay((tally.event - event) / POPULARITY_SCALES[scale])
            tally.rates[scale] = tally.rates[scale] * left + new_occasion
            tally.new_rates[scale] = tally.new_rates[scale] * left + (new_pair and goal)
        tally.partners += new_pair
        tally.repeating += 0.1 * new_occasion * (1 - new_pair - tally.repeating)
        _count(tally, event, time, goal)
        _move_to_front(tallies.partners[node], partner)
        if stream.calendar and new_occasion:
            for column in calendar_columns(time):
                tallies.calendar[node, column] += 1
                tallies.calendar[0, column] += 1

    if new_occasion:
        for scale in range(len(SHARE_DECAYS)):
            left = pair.shares[scale] * (1 - SHARE_DECAYS[scale]) ** (
                sender.occasions - pair.source_occasions
            )
            pair.shares[scale] = left + SHARE_DECAYS[scale]
        pair.volume *= 0 if new_pair else exp((pair.time - time) / stream.pair_scales[SLOW_RATE])
        for scale in range(PAIR_RATES):
            pair.rates[scale] = 1 + (
                0 if new_pair else pair.rates[scale] * exp((pair.time - time) / stream.pair_scales[scale])
            )
        pair.source_occasions, pair.source_events = sender.occasions, sender.events
        if new_pair:
            pair.first_source_occasions = sender.occasions
    pair.volume += 1
    _count(pair, event, time, goal)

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
    habits.repeats_last += rate * ((target == previous) - habits.repeats_last)
    habits.replies += rate * ((target != previous and tallies.partners[source, 0] == target) - habits.replies)
    habits.crowding += rate * ((sender.events > 0 and sender.time == time) - habits.crowding)
    if new_pair:
        rate = max(1 / (1 + sender.partners), 0.1)
        last_picked = closeness(stream, time - receiver.time, receiver.events > 0)
        habits.target_closeness += rate * (log1p(last_picked) - habits.target_closeness)
        habits.target_partners += rate * (log1p(receiver.partners) - habits.target_partners)


@inlined
def decay(exponent: float) -> float:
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
    for rank in range(len(nodes)):
        nodes[rank], carried = carried, nodes[rank]
        if carried == node or not carried:
            break


@inlined
def pair_and_reverse(tallies: Tallies, stream: Stream, source: int, target: int, may_have_met: bool) -> Any:
    """Their tallies, which are blank for a pair that has no event."""
    pair = find(tallies.pairs, source, target) if may_have_met else 0
    reverse = find(tallies.pairs, target, source) if may_have_met and not stream.bipartite else 0
    return tallies.by_pair[pair], tallies.by_pair[reverse]


@inlined
def last_target(tallies: Tallies, stream: Stream, source: int) -> Any:
    sender = tallies.roles[source, OUT]
    if sender.events == 0:
        return np.int32(0)
    return stream.ends[sender.event, 1 if stream.ends[sender.event, 0] == source else 0]


@inlined
def calendar_columns(time: int) -> tuple[int, int]:
    return time % DAY // (24 // DAY_PARTS * HOUR), DAY_PARTS + time // DAY % WEEKDAYS
