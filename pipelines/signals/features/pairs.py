"""Features of the events between the two nodes, in each direction."""

from math import exp
from typing import NamedTuple

import numpy as np

from ..compiled import inlined
from ..neighbourhood import PARTNER_RANK, PICK_RANK, Neighbourhood, mark_of
from ..tallies import (
    FAST_RATE,
    FAST_SHARE,
    MIDDLE_RATE,
    OUT,
    PARTNERS,
    SHARE_DECAYS,
    SLOW_RATE,
    SLOW_SHARE,
    Stream,
    Tallies,
)
from .recency import Recency, recency


class PairHistory(NamedTuple):
    pair: Recency
    pair_events: float
    pair_goals: float
    pair_occasions_ago: float  # falls with the source's occasions since the pair's last
    pair_fast_share: float  # of the source's latest occasions
    pair_slow_share: float
    pair_fast_rate: float  # occasions, each decayed over time
    pair_slow_rate: float
    pair_middle_rate: float
    pair_volume: float  # as the slow rate, counting events
    pair_events_ago: float
    pair_loyalty: float  # its share of the source's occasions since the two first met
    pair_pick_rank: float  # falls with the target's rank among the source's latest targets,
    pair_rank: float  # and among its latest partners in either direction
    pair_target_rank: float  # the same for the source among the target's
    pair_is_self: float


@inlined
def pair_history(
    tallies: Tallies,
    stream: Stream,
    neighbourhood: Neighbourhood,
    pair: np.record,
    reverse: np.record,
    source: int,
    target: int,
    time: int,
) -> PairHistory:
    occasions_ago = events_ago = loyalty = fast_share = slow_share = 0.0
    fast_rate = middle_rate = slow_rate = volume = target_rank = 0.0
    if pair.events:
        out = tallies.roles[source, OUT]
        missed = out.occasions - pair.source_occasions
        occasions_ago = 300 / (1.0 + missed)
        events_ago = 3000 / (1.0 + out.events - pair.source_events)
        loyalty = 10 * pair.occasions / (2.0 + out.occasions - pair.first_source_occasions)
        fast_share = _share(pair, FAST_SHARE, missed, 50)
        slow_share = _share(pair, SLOW_SHARE, missed, 200)
        fast_rate = _rate(stream, pair, FAST_RATE, time)
        middle_rate = _rate(stream, pair, MIDDLE_RATE, time)
        slow_rate = _rate(stream, pair, SLOW_RATE, time)
        volume = slow_rate * pair.volume / pair.rates[SLOW_RATE]
    for rank in range(PARTNERS if pair.events or reverse.events else 0):
        if tallies.partners[target, rank] == source:
            target_rank = PARTNERS / (1.0 + rank)
    is_self = source == target and source != 0  # numba allows no branch inside a call of over 15 keywords
    return PairHistory(
        pair=recency(stream, pair, time),
        pair_events=pair.events,
        pair_goals=pair.goals,
        pair_occasions_ago=occasions_ago,
        pair_fast_share=fast_share,
        pair_slow_share=slow_share,
        pair_fast_rate=fast_rate,
        pair_slow_rate=slow_rate,
        pair_middle_rate=middle_rate,
        pair_volume=volume,
        pair_events_ago=events_ago,
        pair_loyalty=loyalty,
        pair_pick_rank=100.0 * mark_of(neighbourhood, target, PICK_RANK),
        pair_rank=100.0 * mark_of(neighbourhood, target, PARTNER_RANK),
        pair_target_rank=target_rank,
        pair_is_self=is_self,
    )


class ReverseHistory(NamedTuple):
    """Of the events from the target to the source."""

    reverse: Recency
    reverse_slow_share: float
    reverse_middle_rate: float
    reverse_slow_rate: float
    reverse_unanswered: float  # whether the last of them came after the source's last event to the target


@inlined
def reverse_history(
    tallies: Tallies, stream: Stream, pair: np.record, reverse: np.record, target: int, time: int
) -> ReverseHistory:
    slow_share = middle_rate = slow_rate = 0.0
    if reverse.events:
        missed = tallies.roles[target, OUT].occasions - reverse.source_occasions
        slow_share = _share(reverse, SLOW_SHARE, missed, 200)
        middle_rate = _rate(stream, reverse, MIDDLE_RATE, time)
        slow_rate = _rate(stream, reverse, SLOW_RATE, time)
    return ReverseHistory(
        reverse=recency(stream, reverse, time),
        reverse_slow_share=slow_share,
        reverse_middle_rate=middle_rate,
        reverse_slow_rate=slow_rate,
        reverse_unanswered=reverse.events > 0 and (pair.events == 0 or reverse.time > pair.time),
    )


@inlined
def _share(pair: np.record, scale: int, missed: float, weight: int) -> float:
    """After the source has had `missed` occasions without this pair."""
    return weight * pair.shares[scale] * (1 - SHARE_DECAYS[scale]) ** missed


@inlined
def _rate(stream: Stream, pair: np.record, scale: int, time: int) -> float:
    return 4 * pair.rates[scale] * exp((pair.time - time) / stream.pair_scales[scale])
