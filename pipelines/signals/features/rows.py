"""The kernel that computes every group for every candidate. Prefetching and skipped look-ups are its concern alone."""

import numpy as np

from ..compiled import inlined, kernel, prefetch
from ..neighbourhood import FOLLOWS, PARTNER_RANK, Neighbourhood, mark_neighbourhood, mark_of, mark_paths
from ..pair_table import prefetch_bucket, prefetch_entry
from ..tallies import Stream, Tallies, advance, last_target, pair_and_reverse
from .attributes import write_attributes
from .calendar import calendar_affinity
from .columns import NAMED_COLUMNS, write
from .nodes import source_activity, target_activity, target_popularity
from .pairs import pair_history, reverse_history
from .paths import paths, transitions
from .similarity import similarity
from .window import prefetch_window, window_counts

FEW_CANDIDATES = 64  # more would find the window's rows in the cache already


@kernel
def fill_rows(
    tallies: Tallies,
    stream: Stream,
    neighbourhood: Neighbourhood,
    factors: np.ndarray,
    profiles: np.ndarray,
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
        source, time, candidates = sources[query], times[query], targets[query]
        advance(tallies, stream, position, positions[query])
        position = positions[query]
        mark_neighbourhood(neighbourhood, tallies, stream, source, own_slots[query])
        mark_paths(neighbourhood, tallies, source)
        of_source = source_activity(tallies, stream, source, time, position)
        previous, profile = last_target(tallies, stream, source), profiles[query]
        # Look-ups miss the cache, so they are skipped wherever the marks already prove a pair absent.
        all_partners_marked = own_slots[query, -1] < 0
        all_followers_marked = all_partners_marked and not tallies.followers[previous, -1]
        if len(candidates) <= FEW_CANDIDATES:
            prefetch_window(tallies, source, candidates)
        for index in range(len(candidates)):
            if index + 2 < len(candidates):
                next_target, after_next = candidates[index + 1], candidates[index + 2]
                _prefetch_targets(tallies, neighbourhood, factors, previous, next_target, after_next)
            row, target = rows[query, index], candidates[index]
            met = not all_partners_marked or mark_of(neighbourhood, target, PARTNER_RANK) > 0
            follows = not all_followers_marked or mark_of(neighbourhood, target, FOLLOWS) > 0
            pair, reverse = pair_and_reverse(tallies, stream, source, target, met)

            write(row, of_source)
            write(row, pair_history(tallies, stream, neighbourhood, pair, reverse, source, target, time))
            write(row, reverse_history(tallies, stream, pair, reverse, target, time))
            write(row, target_popularity(tallies, stream, target, time, position))
            write(row, target_activity(tallies, stream, target, time, position))
            write(row, paths(tallies, neighbourhood, target))
            write(row, transitions(tallies, neighbourhood, previous if follows else 0, target))
            write(row, similarity(factors, profile, source, target))
            write(row, calendar_affinity(tallies, stream, pair, target, time))
            write(row, window_counts(tallies, source, target))
            write_attributes(row[NAMED_COLUMNS:], tallies, stream, pair, reverse, source, target)


@inlined
def _prefetch_targets(
    tallies: Tallies,
    neighbourhood: Neighbourhood,
    factors: np.ndarray,
    previous: int,
    next_target: int,
    after_next: int,
) -> None:
    prefetch(tallies.roles, after_next)
    prefetch(tallies.partners, after_next)
    prefetch(tallies.calendar, after_next)
    prefetch(factors, after_next)
    prefetch_bucket(tallies.transitions, previous, after_next)
    prefetch_entry(tallies.transitions, previous, next_target)
    prefetch(tallies.roles, tallies.partners[next_target, 0])
    for middle in tallies.partners[next_target]:
        prefetch(neighbourhood.rows, middle)
