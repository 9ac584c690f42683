"""Features of the source alone, and of the target alone. `out` is a node as a source, and `in` as a target.

`rate_n` counts occasions, each decayed over POPULARITY_SCALES[n] events of the log.
"""

from math import expm1
from typing import NamedTuple

import numpy as np

from ..compiled import inlined
from ..tallies import IN, OUT, POPULARITY_SCALES, Stream, Tallies, closeness, decay
from .recency import Recency, recency

PACE_EVENTS = 50


class SourceActivity(NamedTuple):
    source_out: Recency
    source_out_partners: float
    source_out_repeating: float
    source_out_rate_1: float
    source_out_rate_3: float
    source_in_closeness: float
    source_in_partners: float
    source_repeats_last: float  # this and the next four are the running means of `tallies.HABITS`
    source_replies: float
    source_target_closeness: float
    source_target_partners: float
    source_crowding: float
    source_events: float
    log_pace: float  # the closeness of the event PACE_EVENTS back in the whole log


@inlined
def source_activity(
    tallies: Tallies, stream: Stream, source: int, time: int, position: int
) -> SourceActivity:
    out, into, habits = tallies.roles[source, OUT], tallies.roles[source, IN], tallies.habits[source]
    pace = closeness(stream, time - stream.time[max(position - PACE_EVENTS, 0)], True) if position else 0.0
    return SourceActivity(
        source_out=recency(stream, out, time),
        source_out_partners=out.partners,
        source_out_repeating=out.repeating,
        source_out_rate_1=_rate(out, 1, position),
        source_out_rate_3=_rate(out, 3, position),
        source_in_closeness=closeness(stream, time - into.time, into.events > 0),
        source_in_partners=into.partners,
        source_repeats_last=5.0 * habits.repeats_last,
        source_replies=5.0 * habits.replies,
        source_target_closeness=expm1(1.0 * habits.target_closeness),
        source_target_partners=expm1(1.0 * habits.target_partners),
        source_crowding=5.0 * habits.crowding,
        source_events=out.events,
        log_pace=pace,
    )


class TargetPopularity(NamedTuple):
    target_in: Recency
    target_in_partners: float
    target_in_repeating: float
    target_in_goal_share: float
    target_in_repeat_share: float
    target_in_latest_picker_occasions: float  # how active its latest partner is as a source
    target_in_rate_0: float
    target_in_rate_1: float
    target_in_rate_2: float
    target_in_rate_3: float
    target_in_rate_4: float
    target_in_new_rate_1: float  # as rate_1, counting only goal events that are the first of their pair
    target_in_new_rate_2: float
    target_in_new_rate_3: float
    target_in_new_rate_4: float


@inlined
def target_popularity(
    tallies: Tallies, stream: Stream, target: int, time: int, position: int
) -> TargetPopularity:
    into = tallies.roles[target, IN]
    left_1, left_2 = _left(into, 1, position), _left(into, 2, position)
    left_3, left_4 = _left(into, 3, position), _left(into, 4, position)
    return TargetPopularity(
        target_in=recency(stream, into, time),
        target_in_partners=into.partners,
        target_in_repeating=10.0 * into.repeating,
        target_in_goal_share=(into.goals + 1.0) / (into.events + 1),
        target_in_repeat_share=10 * (1 - (into.partners + 1.0) / (into.events + 1)),
        target_in_latest_picker_occasions=tallies.roles[tallies.partners[target, 0], OUT].occasions,
        target_in_rate_0=_rate(into, 0, position),
        target_in_rate_1=into.rates[1] * left_1,
        target_in_rate_2=into.rates[2] * left_2,
        target_in_rate_3=into.rates[3] * left_3,
        target_in_rate_4=into.rates[4] * left_4,
        target_in_new_rate_1=into.new_rates[1] * left_1,
        target_in_new_rate_2=into.new_rates[2] * left_2,
        target_in_new_rate_3=into.new_rates[3] * left_3,
        target_in_new_rate_4=into.new_rates[4] * left_4,
    )


class TargetActivity(NamedTuple):
    target_out_closeness: float
    target_out_occasions: float
    target_out_partners: float
    target_out_repeating: float
    target_out_rate_0: float
    target_out_rate_1: float
    target_out_rate_2: float
    target_out_rate_3: float


@inlined
def target_activity(
    tallies: Tallies, stream: Stream, target: int, time: int, position: int
) -> TargetActivity:
    out = tallies.roles[target, OUT]
    return TargetActivity(
        target_out_closeness=closeness(stream, time - out.time, out.events > 0),
        target_out_occasions=out.occasions,
        target_out_partners=out.partners,
        target_out_repeating=10.0 * out.repeating,
        target_out_rate_0=_rate(out, 0, position) if out.events else 0.0,
        target_out_rate_1=_rate(out, 1, position) if out.events else 0.0,
        target_out_rate_2=_rate(out, 2, position) if out.events else 0.0,
        target_out_rate_3=_rate(out, 3, position) if out.events else 0.0,
    )


@inlined
def _rate(tally: np.record, scale: int, position: int) -> float:
    return tally.rates[scale] * _left(tally, scale, position)


@inlined
def _left(tally: np.record, scale: int, position: int) -> float:
    """The decay since the tally's last event, scaled up while the log is still shorter than the scale."""
    length = POPULARITY_SCALES[scale]
    return decay((tally.event - position) / length) * (4 + 4 * length / (position + 100))
