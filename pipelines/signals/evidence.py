"""The few numbers about a candidate that retrieval has at hand, for a first, rough score."""

from typing import NamedTuple

import numpy as np

from .compiled import inlined, prefetch
from .features.writing import write_at
from .neighbourhood import (
    FOLLOWS,
    IN_WINDOW,
    PARTNER_RANK,
    PICK_RANK,
    PRIORITY,
    RANKED_PATHS,
    SEARCHED,
    Neighbourhood,
)
from .pair_table import prefetch_bucket
from .tallies import IN, OUT, SLOW_RATE, Stream, Tallies, closeness, pair_and_reverse

AHEAD = 6  # candidates whose tallies are being fetched


class Evidence(NamedTuple):
    """None is negative. Rates are as of their last event. Saved sieves read these by place, so a new one goes last."""

    priority: float
    in_window: float
    searched: float
    follows: float
    ranked_paths: float
    pick_rank: float
    partner_rank: float
    pair_occasions: float
    pair_closeness: float
    pair_rate: float
    reverse_closeness: float
    target_closeness: float
    target_first_closeness: float
    target_partners: float
    target_fast_rate: float
    target_slow_rate: float
    target_new_rate: float
    target_out_closeness: float
    source_occasions: float
    source_repeating: float


@inlined
def fill_evidence(
    tallies: Tallies,
    stream: Stream,
    neighbourhood: Neighbourhood,
    source: int,
    time: int,
    all_partners_marked: bool,
    targets: np.ndarray,
    rows: np.ndarray,
) -> None:
    """The neighbourhood has the marks of the source's retrieval."""
    out = tallies.roles[source, OUT]
    for index in range(len(rows)):
        soon = targets[min(index + AHEAD, len(rows) - 1)]
        prefetch(tallies.roles, soon)
        if not all_partners_marked:
            prefetch_bucket(tallies.pairs, source, soon)
        target = targets[index]
        marks, into = neighbourhood.marks[neighbourhood.rows[target]], tallies.roles[target, IN]
        acting, met = tallies.roles[target, OUT], not all_partners_marked or marks[PARTNER_RANK] > 0
        pair, reverse = pair_and_reverse(tallies, stream, source, target, met)
        has_met, has_replied, is_picked = pair.events > 0, reverse.events > 0, into.events > 0
        evidence = Evidence(
            priority=100 * marks[PRIORITY],
            in_window=100 * marks[IN_WINDOW],
            searched=100 * marks[SEARCHED],
            follows=100 * marks[FOLLOWS],
            ranked_paths=100 * marks[RANKED_PATHS],
            pick_rank=100 * marks[PICK_RANK],
            partner_rank=100 * marks[PARTNER_RANK],
            pair_occasions=pair.occasions,
            pair_closeness=closeness(stream, time - pair.time, has_met),
            pair_rate=pair.rates[SLOW_RATE],
            reverse_closeness=closeness(stream, time - reverse.time, has_replied),
            target_closeness=closeness(stream, time - into.time, is_picked),
            target_first_closeness=closeness(stream, time - into.first_time, is_picked),
            target_partners=into.partners,
            target_fast_rate=into.rates[2],
            target_slow_rate=into.rates[4],
            target_new_rate=into.new_rates[3],
            target_out_closeness=closeness(stream, time - acting.time, acting.events > 0),
            source_occasions=out.occasions,
            source_repeating=10 * out.repeating,
        )
        write_at(rows[index], 0, evidence)
