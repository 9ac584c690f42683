"""One source's neighbourhood: its partners, their partners, and what tends to follow its latest picks."""

from typing import NamedTuple

import numpy as np

from .compiled import inlined, prefetch
from .pair_table import find, prefetch_bucket, prefetch_entry
from .tallies import IN, OUT, PARTNERS, Stream, Tallies

OWN_EVENTS = 256  # how far back a source's own events are read
LATEST_PICKS = 8  # whose followers count
MOST_MARKED = 8192  # more than all channels of retrieval together can mark

# The columns of `Neighbourhood.marks`, and their number. For each marked node they hold:
# - 1 / its rank among the source's latest partners in either direction, and among its latest targets ("picks");
# - the two-step paths to it: counted, weighted by recency, and weighted against middle nodes with many partners;
# - how often it has followed the source's latest picks;
# - its priority in retrieval: from the window, from searches among vectors, and in all.
PARTNER_RANK, PICK_RANK, PATHS, RANKED_PATHS, RARE_PATHS, FOLLOWS, IN_WINDOW, SEARCHED, PRIORITY, COLUMNS = (
    range(10)
)


class Neighbourhood(NamedTuple):
    """Scratch space. Only the marked nodes are ever cleared, so a source costs the same in any graph."""

    rows: np.ndarray  # by node: its row of `marks`, or the blank row 0
    marks: np.ndarray
    marked: np.ndarray  # the node of each row; its first entry counts the others

    @classmethod
    def blank(cls, nodes: int) -> "Neighbourhood":
        marks = np.zeros((MOST_MARKED, COLUMNS), np.float32)
        return cls(np.zeros(nodes, np.uint16), marks, np.zeros(MOST_MARKED, np.int32))


@inlined
def mark_of(neighbourhood: Neighbourhood, node: int, column: int) -> float:
    return neighbourhood.marks[neighbourhood.rows[node], column]


@inlined
def mark(neighbourhood: Neighbourhood, node: int, column: int, amount: float) -> None:
    if not neighbourhood.rows[node]:
        neighbourhood.rows[node] = neighbourhood.marked[0] = neighbourhood.marked[0] + 1
        neighbourhood.marked[neighbourhood.marked[0]] = node
    neighbourhood.marks[neighbourhood.rows[node], column] += amount


@inlined
def mark_neighbourhood(
    neighbourhood: Neighbourhood, tallies: Tallies, stream: Stream, source: int, own_slots: np.ndarray
) -> None:
    """Replace the marks with those of this source's partners, and of what follows its latest picks."""
    for row in range(1, neighbourhood.marked[0] + 1):
        neighbourhood.rows[neighbourhood.marked[row]] = 0
        for column in range(COLUMNS):
            neighbourhood.marks[row, column] = 0
    neighbourhood.marked[0] = 0

    for middle in tallies.partners[source]:
        prefetch(tallies.partners, middle)
        prefetch(tallies.roles, middle)
        prefetch(tallies.followers, middle)
        prefetch(tallies.window.rows, middle)
    # The latest picks are mostly among these, and each stage's waits overlap.
    for stage in range(2):
        for rank in range(LATEST_PICKS):
            _prefetch_followers(tallies, tallies.partners[source, rank], stage)
    partners = picks = 0
    for slot in own_slots:
        if slot < 0:
            break
        partner = stream.ends[slot >> 1, 1 - (slot & 1)]
        if mark_of(neighbourhood, partner, PARTNER_RANK) == 0:
            partners += 1
            mark(neighbourhood, partner, PARTNER_RANK, 1 / partners)
        if (slot & 1 == 0 or stream.undirected) and mark_of(neighbourhood, partner, PICK_RANK) == 0:
            picks += 1
            mark(neighbourhood, partner, PICK_RANK, 1 / picks)
            if picks <= LATEST_PICKS:
                _mark_followers(neighbourhood, tallies, partner, picks)


@inlined
def mark_paths(neighbourhood: Neighbourhood, tallies: Tallies, source: int) -> None:
    for first in range(PARTNERS):
        middle = tallies.partners[source, first]
        if not middle or middle == source:
            continue
        rarity = (tallies.roles[middle, OUT].partners + tallies.roles[middle, IN].partners) ** -0.5
        for second in range(PARTNERS):
            node = tallies.partners[middle, second]
            if node and node != source and node != middle:
                mark(neighbourhood, node, PATHS, 1.0)
                mark(neighbourhood, node, RANKED_PATHS, 1 / ((1 + first) * (1 + second)))
                mark(neighbourhood, node, RARE_PATHS, rarity)


@inlined
def _mark_followers(neighbourhood: Neighbourhood, tallies: Tallies, pick: int, rank: int) -> None:
    for follower in tallies.followers[pick]:
        if follower:
            count = tallies.followed[find(tallies.transitions, pick, follower)]
            mark(
                neighbourhood, follower, FOLLOWS, count / (rank * (tallies.roles[pick, IN].events + 3) ** 0.5)
            )


@inlined
def _prefetch_followers(tallies: Tallies, pick: int, stage: int) -> None:
    for follower in tallies.followers[pick]:
        if stage:
            prefetch(tallies.followed, prefetch_entry(tallies.transitions, pick, follower))
        else:
            prefetch_bucket(tallies.transitions, pick, follower)
