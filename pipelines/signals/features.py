"""The features of a pair at a time. Training and serving both get them here."""

from math import cos, exp, expm1, pi, sqrt
from typing import Any

import numpy as np

from ..clock import DAY
from ..graph import Schema
from .compiled import fetch, inlined, kernel
from .pair_table import fetch_bucket, fetch_entry, find
from .surroundings import (
    FOLLOWS,
    PATHS,
    PICK_RANK,
    RANK,
    RANKED_PATHS,
    RARE_PATHS,
    Surroundings,
    mark_of,
    survey,
)
from .tallies import (
    HABITS,
    IN,
    OUT,
    PARTNERS,
    POPULARITY_SCALES,
    SHARE_RATES,
    Stream,
    Tallies,
    advance,
    calendar_columns,
    closeness,
    faded,
    last_target,
)

_PAST = "closeness earlier_closeness first_closeness occasions"
_RATES = " ".join(f"rate_{scale}" for scale in range(len(POPULARITY_SCALES)))
# By signal, in the order of the columns. None of these is negative, and the network takes log(1 + x) of each.
MEASURES = {
    "The source's own activity": {
        "source_out": f"{_PAST} partners repeating rate_1 rate_3",
        "source_in": "closeness partners",
        "source": " ".join(HABITS) + " events",
        "log": "pace",
    },
    "The pair's own history": {
        "pair": f"{_PAST} events goals occasions_ago fast_share slow_share fast_rate slow_rate"
        " middle_rate volume"
        " events_ago loyalty pick_rank rank target_rank is_self"
    },
    "Contact in the other direction": {"reverse": f"{_PAST} slow_share middle_rate slow_rate unanswered"},
    "The target's popularity": {
        "target_in": f"{_PAST} partners repeating goal_share repeat_share latest_picker_occasions"
        f" {_RATES} new_rate_1 new_rate_2 new_rate_3 new_rate_4"
    },
    "The target's own activity": {
        "target_out": "closeness occasions partners repeating rate_0 rate_1 rate_2 rate_3"
    },
    "Paths through partners": {"two_steps": "count ranked rare wide", "three_steps": "count ranked rare"},
    "What tends to follow": {"follows": "last last_share latest"},
    "Similar tastes": {"factors": "all all_cosine recent_cosine own_cosine"},
    "Hour and weekday": {"calendar": "day_part weekday same_hour"},
}
NAMES = [
    f"{part}_{name}" for parts in MEASURES.values() for part, names in parts.items() for name in names.split()
]
COLUMN = {name: column for column, name in enumerate(NAMES)}
LOGGED, SOURCE_COLUMNS = len(NAMES), COLUMN["pair_closeness"]


def signal_of_each_column(schema: Schema) -> list[str]:
    signals = [
        signal for signal, parts in MEASURES.items() for names in parts.values() for _ in names.split()
    ]
    described = schema.event_scaler.width + len(schema.kinds)
    return (
        signals
        + ["Event kinds and features"] * 4 * described
        + ["Node features"] * 3 * schema.node_scaler.width
    )


@kernel
def describe(
    tallies: Tallies,
    stream: Stream,
    around: Surroundings,
    factors: np.ndarray,
    tastes: np.ndarray,
    positions: np.ndarray,
    sources: np.ndarray,
    own_slots: np.ndarray,
    times: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill `rows` [Q, C, features], moving the tallies on from the first query's position to each other's."""
    position = positions[0]
    for query in range(len(sources)):
        source, time = sources[query], times[query]
        advance(tallies, stream, position, positions[query])
        position = positions[query]
        survey(around, tallies, stream, source, own_slots[query])
        first = rows[query, 0]
        _source(first, tallies, stream, source, time, position)
        previous, taste = last_target(tallies, stream, source), tastes[query]
        # Look-ups miss the cache, so they are skipped wherever the marks already prove a pair absent.
        all_partners_marked = own_slots[query, -1] < 0
        all_followers_marked = all_partners_marked and not tallies.followers[previous, -1]
        for column in range(targets.shape[1]):
            if column + 2 < targets.shape[1]:
                _fetch_ahead(
                    tallies, around, factors, previous, targets[query, column + 1], targets[query, column + 2]
                )
            row, target = rows[query, column], targets[query, column]
            for at in range(SOURCE_COLUMNS):
                row[at] = first[at]
            met = not all_partners_marked or mark_of(around, target, RANK) > 0
            link = tallies.links[find(tallies.pairs, source, target) if met else 0]
            reverse = tallies.links[
                find(tallies.pairs, target, source) if met and not stream.bipartite else 0
            ]
            follows = not all_followers_marked or mark_of(around, target, FOLLOWS) > 0
            at = _pair(row, SOURCE_COLUMNS, tallies, stream, around, link, reverse, source, target, time)
            at = _target(row, at, tallies, stream, target, time, position)
            at = _paths(row, at, tallies, around, target, previous if follows else 0)
            at = _similarity(row, at, factors, taste, source, target)
            at = _calendar(row, at, tallies, stream, link, target, time)
            _descriptions(row, at, tallies, stream, link, reverse, source, target)


@inlined
def _fetch_ahead(
    tallies: Tallies,
    around: Surroundings,
    factors: np.ndarray,
    previous: int,
    next_target: int,
    after_next: int,
) -> None:
    fetch(tallies.roles, after_next)
    fetch(tallies.partners, after_next)
    fetch(tallies.calendar, after_next)
    fetch(factors, after_next)
    fetch_bucket(tallies.transitions, previous, after_next)
    fetch_entry(tallies.transitions, previous, next_target)
    fetch(tallies.roles, tallies.partners[next_target, 0])
    for middle in tallies.partners[next_target]:
        fetch(around.places, middle)


@inlined
def _put(row: np.ndarray, at: int, values: tuple[float, ...]) -> int:
    for offset in range(len(values)):
        row[at + offset] = values[offset]
    return at + len(values)


@inlined
def _past(stream: Stream, tally: np.record, time: int) -> tuple[float, float, float, float]:
    return (
        closeness(stream, time - tally.time, tally.occasions > 0),
        closeness(stream, time - tally.earlier_time, tally.occasions > 1),
        closeness(stream, time - tally.first_time, tally.occasions > 0),
        1.0 * tally.occasions,
    )


@inlined
def _fade(tally: np.record, scale: int, position: int) -> float:
    """What is left of a rate, made up for a log that is still shorter than the scale."""
    length = POPULARITY_SCALES[scale]
    return faded((tally.event - position) / length) * (4 + 4 * length / (position + 100))


@inlined
def _source(row: np.ndarray, tallies: Tallies, stream: Stream, source: int, time: int, position: int) -> None:
    out, into = tallies.roles[source, OUT], tallies.roles[source, IN]
    at = _put(row, 0, _past(stream, out, time))
    at = _put(row, at, (1.0 * out.partners, 1.0 * out.repeating))
    at = _put(row, at, (out.rates[1] * _fade(out, 1, position), out.rates[3] * _fade(out, 3, position)))
    at = _put(row, at, (closeness(stream, time - into.time, into.events > 0), 1.0 * into.partners))
    habits = tallies.habits[source]
    at = _put(
        row,
        at,
        (
            5.0 * habits[0],
            5.0 * habits[1],
            expm1(1.0 * habits[2]),
            expm1(1.0 * habits[3]),
            5.0 * habits[4],
            1.0 * out.events,
        ),
    )
    row[at] = closeness(stream, time - stream.time[max(position - 50, 0)], True) if position else 0.0


@inlined
def _pair(
    row: np.ndarray,
    at: int,
    tallies: Tallies,
    stream: Stream,
    around: Surroundings,
    link: np.record,
    reverse: np.record,
    source: int,
    target: int,
    time: int,
) -> int:
    events_ago = loyalty = middle_rate = volume = back_middle = 0.0
    ago = fast_share = slow_share = fast_rate = slow_rate = back_share = back_rate = back_rank = 0.0
    if link.events:
        missed = tallies.roles[source, OUT].occasions - link.source_occasions
        ago, events_ago = (
            300 / (1.0 + missed),
            3000 / (1.0 + tallies.roles[source, OUT].events - link.source_events),
        )
        loyalty = (
            10 * link.occasions / (2.0 + tallies.roles[source, OUT].occasions - link.first_source_occasions)
        )
        fast_share = 50 * link.shares[0] * (1 - SHARE_RATES[0]) ** missed
        slow_share = 200 * link.shares[1] * (1 - SHARE_RATES[1]) ** missed
        fast_rate = 4 * link.rates[0] * exp((link.time - time) / stream.pair_scales[0])
        middle_rate = 4 * link.rates[1] * exp((link.time - time) / stream.pair_scales[1])
        slow_rate = 4 * link.rates[2] * exp((link.time - time) / stream.pair_scales[2])
        volume = slow_rate * link.volume / link.rates[2]
    if reverse.events:
        missed = tallies.roles[target, OUT].occasions - reverse.source_occasions
        back_share = 200 * reverse.shares[1] * (1 - SHARE_RATES[1]) ** missed
        back_middle = 4 * reverse.rates[1] * exp((reverse.time - time) / stream.pair_scales[1])
        back_rate = 4 * reverse.rates[2] * exp((reverse.time - time) / stream.pair_scales[2])
    for place in range(PARTNERS if link.events or reverse.events else 0):
        if tallies.partners[target, place] == source:
            back_rank = PARTNERS / (1.0 + place)
    at = _put(row, at, _past(stream, link, time))
    at = _put(
        row, at, (1.0 * link.events, 1.0 * link.goals, ago, fast_share, slow_share, fast_rate, slow_rate)
    )
    at = _put(
        row,
        at,
        (
            middle_rate,
            volume,
            events_ago,
            loyalty,
            100.0 * mark_of(around, target, PICK_RANK),
            100.0 * mark_of(around, target, RANK),
        ),
    )
    row[at], row[at + 1] = back_rank, source == target and source != 0
    at = _put(row, at + 2, _past(stream, reverse, time))
    unanswered = reverse.events > 0 and (link.events == 0 or reverse.time > link.time)
    return _put(row, at, (back_share, back_middle, back_rate, 1.0 * unanswered))


@inlined
def _target(
    row: np.ndarray, at: int, tallies: Tallies, stream: Stream, target: int, time: int, position: int
) -> int:
    out, into = tallies.roles[target, OUT], tallies.roles[target, IN]
    at = _put(row, at, _past(stream, into, time))
    goal_share, repeat_share = (
        (into.goals + 1.0) / (into.events + 1),
        10 * (1 - (into.partners + 1.0) / (into.events + 1)),
    )
    at = _put(row, at, (1.0 * into.partners, 10.0 * into.repeating, goal_share, repeat_share))
    row[at] = tallies.roles[tallies.partners[target, 0], OUT].occasions
    at += 1
    for scale in range(5):
        fade = _fade(into, scale, position)
        row[at + scale] = into.rates[scale] * fade
        if scale:
            row[at + 4 + scale] = into.new_rates[scale] * fade
    active = closeness(stream, time - out.time, out.events > 0)
    at = _put(row, at + 9, (active, 1.0 * out.occasions, 1.0 * out.partners, 10.0 * out.repeating))
    for scale in range(4):
        row[at + scale] = out.rates[scale] * _fade(out, scale, position) if out.events else 0.0
    return at + 4


@inlined
def _paths(
    row: np.ndarray, at: int, tallies: Tallies, around: Surroundings, target: int, previous: int
) -> int:
    """Longer paths meet in the middle: two steps from the source, and one back from the target."""
    wide, count, ranked, rare = 0.0, 0.0, 0.0, 0.0
    for place in range(PARTNERS):
        middle = tallies.partners[target, place]
        if not middle:
            break
        if around.places[middle]:
            marks = around.marks[around.places[middle]]
            wide += marks[RANK] > 0
            count += marks[PATHS]
            ranked += marks[RANKED_PATHS] / (1 + place)
            rare += marks[RARE_PATHS]
    marks = around.marks[around.places[target]]
    at = _put(
        row,
        at,
        (
            1.0 * marks[PATHS],
            100.0 * marks[RANKED_PATHS],
            20.0 * marks[RARE_PATHS],
            wide,
        ),
    )
    followed = 1.0 * tallies.followed[find(tallies.transitions, previous, target) if previous else 0]
    share = 100 * followed / (tallies.roles[previous, IN].events + 2)
    return _put(row, at, (count, 100 * ranked, 20 * rare, followed, share, 100.0 * marks[FOLLOWS]))


@inlined
def _similarity(
    row: np.ndarray, at: int, factors: np.ndarray, taste: np.ndarray, source: int, target: int
) -> int:
    """Cosines are shifted to be positive. Nodes newer than the factors read row 0, which is blank."""
    source, target = source * (source < len(factors)), target * (target < len(factors))
    zero: Any = np.float32(0)  # single precision lets the loop use wide instructions
    overall = recent = own = own_length = length = zero
    for axis in range(factors.shape[1]):
        value = factors[target, axis]
        overall += taste[0, axis] * value
        recent += taste[1, axis] * value
        own += factors[source, axis] * value
        own_length += factors[source, axis] ** 2
        length += value * value
    length, own_length = sqrt(length + 1e-12), sqrt(own_length + 1e-12)
    return _put(
        row,
        at,
        (100.0 * max(overall, 0), 2 + overall / length, 2 + recent / length, 2 + own / length / own_length),
    )


@inlined
def _calendar(
    row: np.ndarray, at: int, tallies: Tallies, stream: Stream, link: np.record, target: int, time: int
) -> int:
    """How much more of the target's events than of everyone's fall at this time of day and on this weekday."""
    counts, own, everyone = tallies.calendar, 0.0, 1.0
    for column in range(counts.shape[1] - 7, counts.shape[1]):
        own += counts[target, column] * (target != 0)
        everyone += counts[0, column]
    for column in calendar_columns(time):
        usual = counts[0, column] / everyone
        row[at] = (counts[target, column] * (target != 0) + 1) / (own * usual + 1) if own else 1.0
        at += 1
    row[at] = 1 + cos((time - link.time) % DAY * (2 * pi / DAY)) if stream.calendar and link.events else 1.0
    return at + 1


@inlined
def _descriptions(
    row: np.ndarray,
    at: int,
    tallies: Tallies,
    stream: Stream,
    link: np.record,
    reverse: np.record,
    source: int,
    target: int,
) -> None:
    """Features and kind of three latest events, the target's averages of them, and both nodes' features."""
    sender, width = tallies.roles[source, OUT], stream.features.shape[1]
    for event, events in (
        (link.event, link.events),
        (reverse.event, reverse.events),
        (sender.event, sender.events),
    ):
        for column in range(width):
            row[at + column] = stream.features[event, column] if events else 0.0
        for kind in range(stream.kinds):
            row[at + width + kind] = events > 0 and stream.kind[event] == kind + 1
        at += width + stream.kinds
    for column in range(width + stream.kinds):
        row[at + column] = tallies.received[target, column] / (tallies.roles[target, IN].events + 2)
    at += width + stream.kinds
    for column in range(stream.node_features.shape[1]):
        left, right = stream.node_features[source, column], stream.node_features[target, column]
        row[at], row[at + 1], row[at + 2] = left, right, left * right
        at += 3
