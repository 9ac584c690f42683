"""What lies around one source: its partners, their partners, and what tends to follow its latest picks."""

from typing import NamedTuple

import numpy as np

from .compiled import step
from .pair_table import find
from .tallies import FOLLOWERS, IN, OUT, PARTNERS, Stream, Tallies

OWN_EVENTS = 256  # how far back a source's own events are read
LATEST_PICKS = 8  # whose followers count
MOST_MARKED = 4096

# The columns of `Surroundings.marks`.
RANK, PICK_RANK, PATHS, RANKED_PATHS, RARE_PATHS, FOLLOWS, PRIORITY, MARKED = range(8)


class Surroundings(NamedTuple):
    """Scratch space by node. Only the marked rows are ever cleared, so a source costs the same in any graph."""

    marks: np.ndarray
    marked: np.ndarray  # its first entry counts the others

    @classmethod
    def blank(cls, nodes: int) -> "Surroundings":
        return cls(np.zeros((nodes, MARKED + 1), np.float32), np.zeros(MOST_MARKED, np.int32))


@step
def mark(around: Surroundings, node: int, column: int, amount: float) -> None:
    if around.marks[node, MARKED] == 0:
        around.marks[node, MARKED] = 1
        around.marked[0] += 1
        around.marked[around.marked[0]] = node
    around.marks[node, column] += amount


@step
def survey(
    around: Surroundings, tallies: Tallies, stream: Stream, source: int, own_slots: np.ndarray
) -> None:
    """Replace the marks with this source's. Ranks are kept as 1 / rank, so that 0 means none."""
    for place in range(1, around.marked[0] + 1):
        for column in range(MARKED + 1):
            around.marks[around.marked[place], column] = 0
    around.marked[0] = 0

    partners = picks = 0
    for slot in own_slots:
        if slot < 0:
            break
        partner = stream.ends[slot >> 1, 1 - (slot & 1)]
        if around.marks[partner, RANK] == 0:
            partners += 1
            mark(around, partner, RANK, 1 / partners)
        if (slot & 1 == 0 or stream.undirected) and around.marks[partner, PICK_RANK] == 0:
            picks += 1
            mark(around, partner, PICK_RANK, 1 / picks)
            for place in range(FOLLOWERS if picks <= LATEST_PICKS else 0):
                follower = tallies.followers[partner, place]
                if follower:
                    count = tallies.followed[find(tallies.transitions, partner, follower)]
                    mark(
                        around,
                        follower,
                        FOLLOWS,
                        count / (picks * (tallies.roles[partner, IN].events + 3) ** 0.5),
                    )

    for first in range(PARTNERS):
        middle = tallies.partners[source, first]
        if not middle or middle == source:
            continue
        rarity = (tallies.roles[middle, OUT].partners + tallies.roles[middle, IN].partners) ** -0.5
        for second in range(PARTNERS):
            node = tallies.partners[middle, second]
            if node and node != source and node != middle:
                mark(around, node, PATHS, 1.0)
                around.marks[node, RANKED_PATHS] += 1 / ((1 + first) * (1 + second))
                around.marks[node, RARE_PATHS] += rarity
