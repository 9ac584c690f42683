"""What lies around one source: its partners, their partners, and what tends to follow its latest picks."""

from typing import NamedTuple

import numpy as np

from .compiled import fetch, inlined
from .pair_table import fetch_bucket, fetch_entry, find
from .tallies import IN, OUT, PARTNERS, Stream, Tallies

OWN_EVENTS = 256  # how far back a source's own events are read
LATEST_PICKS = 8  # whose followers count
MOST_MARKED = 4096

# The columns of `Surroundings.marks`.
RANK, PICK_RANK, PATHS, RANKED_PATHS, RARE_PATHS, FOLLOWS, PRIORITY, COLUMNS = range(8)


class Surroundings(NamedTuple):
    """Scratch space. Only the marked nodes are ever cleared, so a source costs the same in any graph."""

    places: np.ndarray  # by node: its row of `marks`, or the blank row 0
    marks: np.ndarray
    marked: np.ndarray  # the node of each row; its first entry counts the others

    @classmethod
    def blank(cls, nodes: int) -> "Surroundings":
        marks = np.zeros((MOST_MARKED, COLUMNS), np.float32)
        return cls(np.zeros(nodes, np.uint16), marks, np.zeros(MOST_MARKED, np.int32))


@inlined
def mark_of(around: Surroundings, node: int, column: int) -> float:
    return around.marks[around.places[node], column]


@inlined
def mark(around: Surroundings, node: int, column: int, amount: float) -> None:
    if not around.places[node]:
        around.places[node] = around.marked[0] = around.marked[0] + 1
        around.marked[around.marked[0]] = node
    around.marks[around.places[node], column] += amount


@inlined
def survey(
    around: Surroundings, tallies: Tallies, stream: Stream, source: int, own_slots: np.ndarray
) -> None:
    """Replace the marks with this source's. Ranks are kept as 1 / rank, so that 0 means none."""
    for place in range(1, around.marked[0] + 1):
        around.places[around.marked[place]] = 0
        for column in range(COLUMNS):
            around.marks[place, column] = 0
    around.marked[0] = 0

    for middle in tallies.partners[source]:
        fetch(tallies.partners, middle)
        fetch(tallies.roles, middle)
    partners = picks = 0
    for slot in own_slots:
        if slot < 0:
            break
        partner = stream.ends[slot >> 1, 1 - (slot & 1)]
        if mark_of(around, partner, RANK) == 0:
            partners += 1
            mark(around, partner, RANK, 1 / partners)
        if (slot & 1 == 0 or stream.undirected) and mark_of(around, partner, PICK_RANK) == 0:
            picks += 1
            mark(around, partner, PICK_RANK, 1 / picks)
            if picks <= LATEST_PICKS:
                _mark_followers(around, tallies, partner, picks)

    for first in range(PARTNERS):
        middle = tallies.partners[source, first]
        if not middle or middle == source:
            continue
        rarity = (tallies.roles[middle, OUT].partners + tallies.roles[middle, IN].partners) ** -0.5
        for second in range(PARTNERS):
            node = tallies.partners[middle, second]
            if node and node != source and node != middle:
                mark(around, node, PATHS, 1.0)
                mark(around, node, RANKED_PATHS, 1 / ((1 + first) * (1 + second)))
                mark(around, node, RARE_PATHS, rarity)


@inlined
def _mark_followers(around: Surroundings, tallies: Tallies, pick: int, rank: int) -> None:
    for follower in tallies.followers[pick]:
        fetch_bucket(tallies.transitions, pick, follower)
    for follower in tallies.followers[pick]:
        fetch(tallies.followed, fetch_entry(tallies.transitions, pick, follower))
    for follower in tallies.followers[pick]:
        if follower:
            count = tallies.followed[find(tallies.transitions, pick, follower)]
            mark(around, follower, FOLLOWS, count / (rank * (tallies.roles[pick, IN].events + 3) ** 0.5))
