"""A short list of likely targets for a source, at a cost that does not grow with the graph."""

import numpy as np

from ..graph import EventLog
from .compiled import inlined, kernel, prefetch
from .evidence import fill_evidence
from .neighbourhood import (
    FOLLOWS,
    IN_WINDOW,
    PARTNER_RANK,
    PICK_RANK,
    PRIORITY,
    RANKED_PATHS,
    SEARCHED,
    Neighbourhood,
    mark,
    mark_neighbourhood,
    mark_paths,
)
from .tallies import Stream, Tallies, advance
from .window import AFTER, BEFORE, NEAR, WAYS, strength

POPULAR, POPULAR_EVENTS, POPULAR_REFRESH = 400, 40_000, 1000
LATEST_EVENTS = 150
FAN_OUT = 7  # at each step of a three-step path
WINDOW_PARTNERS = 8  # the latest partners whose rows are read
MOST_IN_WINDOW = 400  # entries taken of each row
PREFETCHED_BUCKETS = 4  # of each row; the processor follows a longer one by itself
NEAREST = 50  # from each search among vectors
MOST_FOUND = 6144


def popular_targets(log: EventLog, undirected: bool) -> np.ndarray:
    """The most picked of late, best first."""
    log = log[-POPULAR_EVENTS:]
    weights = log.goal / (POPULAR_REFRESH + np.arange(len(log), 0, -1.0))
    picked, weights = (log.slot_nodes, weights.repeat(2)) if undirected else (log.target, weights)
    nodes, rows = np.unique(picked, return_inverse=True)
    return nodes[np.argsort(-np.bincount(rows, weights, len(nodes)), kind="stable")]


@kernel
def find_candidates(
    tallies: Tallies,
    stream: Stream,
    neighbourhood: Neighbourhood,
    among: np.ndarray,
    popular: np.ndarray,
    nearest: np.ndarray,
    nearest_weights: np.ndarray,
    seen_weight: float,
    positions: np.ndarray,
    sources: np.ndarray,
    own_slots: np.ndarray,
    times: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
    targets: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Fill the blank `targets` [Q, count] with the likeliest, in no order, and `found` with priority << 32 | target.

    `evidence` [Q, count or 0, any] is filled for them too, and `keys` [MOST_FOUND] is scratch space.
    Each channel adds about weight / rank. `seen_weight` scales the priority of the source's earlier targets.
    `among` says by node which may be found.
    """
    position = positions[0]
    for query in range(len(sources)):
        source = sources[query]
        advance(tallies, stream, position, positions[query])
        position = positions[query]
        mark_neighbourhood(neighbourhood, tallies, stream, source, own_slots[query])
        if not stream.bipartite:  # there, two steps lead back to sources
            mark_paths(neighbourhood, tallies, source)
        for first in range(FAN_OUT if stream.bipartite else 0):
            for second in range(FAN_OUT):
                prefetch(tallies.partners, tallies.partners[tallies.partners[source, first], second])
        for rank in range(len(popular)):
            mark(neighbourhood, popular[rank], PRIORITY, 1.5 / (10 + rank))
        for rank in range(nearest.shape[1]):
            mark(neighbourhood, nearest[query, rank], SEARCHED, nearest_weights[rank])
        for rank in range(WINDOW_PARTNERS):
            entries = tallies.window.rows[tallies.partners[source, rank]]
            for bucket in range(entries.first, entries.first + min(entries.buckets, PREFETCHED_BUCKETS)):
                prefetch(tallies.window.nodes, bucket)
                prefetch(tallies.window.weights, bucket)
        for rank in range(WINDOW_PARTNERS):
            _mark_window(neighbourhood, tallies, tallies.partners[source, rank], 1 / (2 + rank))
        for age in range(min(LATEST_EVENTS, position)):
            for end in range(2):
                mark(neighbourhood, stream.ends[position - 1 - age, end], PRIORITY, 0.5 / (5 + age))
        for first in range(FAN_OUT if stream.bipartite else 0):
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
            if node < len(among) and among[node] and count < MOST_FOUND:
                own = 3 * (marks[PARTNER_RANK] + marks[PICK_RANK]) + (0.1 if node == source else 0.0)
                channels = marks[PRIORITY] + marks[IN_WINDOW] + marks[SEARCHED]
                priority = channels + own + 0.3 * marks[RANKED_PATHS] + 0.3 * marks[FOLLOWS]
                marks[PRIORITY] = priority = priority * (seen_weight if marks[PICK_RANK] else 1.0)
                keys[count] = int(min(priority, 1000.0) * 1e6) << 32 | node
                count += 1
        _move_largest_first(keys[:count], found.shape[1])
        for index in range(min(count, found.shape[1])):
            found[query, index], targets[query, index] = keys[index], keys[index] & 0xFFFFFFFF
        all_marked = own_slots[query, -1] < 0
        fill_evidence(
            tallies, stream, neighbourhood, source, times[query], all_marked, targets[query], evidence[query]
        )


@inlined
def _move_largest_first(keys: np.ndarray, count: int) -> None:
    """Quickselect among distinct keys. It swaps whatever the comparison says, which spares the branch."""
    low, high = 0, len(keys)
    while low < count < high:
        middle = (low + high) >> 1
        pivot, keys[middle], larger = keys[middle], keys[high - 1], low
        for index in range(low, high - 1):
            key = keys[index]
            keys[index], keys[larger] = keys[larger], key
            larger += key > pivot
        keys[high - 1], keys[larger] = keys[larger], pivot
        low, high = (larger + 1, high) if larger < count else (low, larger)


@inlined
def _mark_window(neighbourhood: Neighbourhood, tallies: Tallies, partner: int, weight: float) -> None:
    """Only entries with a share of the row, so that there are at most MOST_IN_WINDOW."""
    window, row = tallies.window, tallies.window.rows[partner]
    least, scale = np.float32(row.total / MOST_IN_WINDOW), weight / (row.total + 20) ** 0.75
    for bucket in range(row.first, row.first + row.buckets):
        for way in range(WAYS):
            if not window.nodes[bucket, way]:
                break
            if strength(window, bucket, way) > least:
                weights = window.weights[bucket, way]
                count = 2 * weights[NEAR] + weights[AFTER] + weights[BEFORE]
                mark(neighbourhood, window.nodes[bucket, way], IN_WINDOW, scale * count)
