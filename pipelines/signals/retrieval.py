"""A short list of likely targets for a source, at a cost that does not grow with the graph."""

import numpy as np

from ..graph import EventLog
from .compiled import kernel, prefetch
from .neighbourhood import (
    FOLLOWS,
    PARTNER_RANK,
    PICK_RANK,
    PRIORITY,
    RANKED_PATHS,
    Neighbourhood,
    mark,
    mark_neighbourhood,
)
from .tallies import Stream, Tallies, advance

POPULAR, POPULAR_EVENTS, POPULAR_REFRESH = 400, 40_000, 1000
LATEST_EVENTS = 150
FAN_OUT = 7  # at each step of a three-step path
MOST_FOUND = 2048


def popular_targets(log: EventLog, undirected: bool) -> np.ndarray:
    """The most picked of late, best first."""
    log = log[-POPULAR_EVENTS:]
    weights = log.goal / (POPULAR_REFRESH + np.arange(len(log), 0, -1.0))
    picked, weights = (log.slot_nodes, weights.repeat(2)) if undirected else (log.target, weights)
    nodes, rows = np.unique(picked, return_inverse=True)
    return nodes[np.argsort(-np.bincount(rows, weights, len(nodes)), kind="stable")[:POPULAR]]


@kernel
def find_candidates(
    tallies: Tallies,
    stream: Stream,
    neighbourhood: Neighbourhood,
    sides: np.ndarray,
    popular: np.ndarray,
    nearest: np.ndarray,
    positions: np.ndarray,
    sources: np.ndarray,
    own_slots: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `found` [Q, MOST_FOUND] with priority << 32 | target. Each channel adds about weight / rank."""
    position = positions[0]
    for query in range(len(sources)):
        source = sources[query]
        advance(tallies, stream, position, positions[query])
        position = positions[query]
        mark_neighbourhood(neighbourhood, tallies, stream, source, own_slots[query])
        for rank in range(len(popular)):
            mark(neighbourhood, popular[rank], PRIORITY, 1.5 / (10 + rank))
        for rank in range(nearest.shape[1]):
            mark(neighbourhood, nearest[query, rank], PRIORITY, 0.5 / (10 + rank))
        for age in range(min(LATEST_EVENTS, position)):
            for end in range(2):
                mark(neighbourhood, stream.ends[position - 1 - age, end], PRIORITY, 0.5 / (5 + age))
        for first in range(FAN_OUT if stream.bipartite else 0):
            for second in range(FAN_OUT):
                prefetch(tallies.partners, tallies.partners[tallies.partners[source, first], second])
            for second in range(FAN_OUT):
                peer = tallies.partners[tallies.partners[source, first], second]
                for third in range(FAN_OUT if peer and peer != source else 0):
                    mark(
                        neighbourhood,
                        tallies.partners[peer, third],
                        PRIORITY,
                        0.05 / (2 + first + second + third),
                    )
        count = 0
        for row in range(1, neighbourhood.marked[0] + 1):
            node, marks = neighbourhood.marked[row], neighbourhood.marks[row]
            if node and sides[node] == stream.bipartite and count < MOST_FOUND:
                own = 3 * (marks[PARTNER_RANK] + marks[PICK_RANK]) + (0.1 if node == source else 0.0)
                priority = marks[PRIORITY] + own + 0.3 * marks[RANKED_PATHS] + 0.3 * marks[FOLLOWS]
                found[query, count] = int(min(priority, 1000.0) * 1e6) << 32 | node
                count += 1
