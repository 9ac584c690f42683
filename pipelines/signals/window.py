"""For each target, which others the same sources picked shortly after and shortly before it.

A target's row is a small hash table. It grows with the target's share of the events, and once it is full a newcomer
has to outweigh an entry to replace it. So memory is linear in the targets, and all but constant in the events.
"""

from math import log1p
from typing import Any, NamedTuple

import numpy as np

from ..graph.arrays import copy_first, grow
from .compiled import index_among_8, inlined, prefetch

# The weights of an entry, and their number. A target that came d picks later adds 1/d to NEAR and d^−¼ to AFTER,
# and one that came d picks earlier adds d^−½ to BEFORE.
NEAR, AFTER, BEFORE, WEIGHTS = range(4)
STEPS = 20
_STEPS = np.arange(1, STEPS + 1, dtype=np.float32)
NEAR_BY_STEP, AFTER_BY_STEP, BEFORE_BY_STEP = 1 / _STEPS, _STEPS**-0.25, _STEPS**-0.5

WAYS = 8  # entries in a bucket
FEWEST_BUCKETS, MOST_BUCKETS, GROWTH = 2, 512, 4  # of a row
CROWDED = 0.6 * WAYS
SHARED_BUCKETS = 2**20  # a row may take the share of these that its target has of the events,
HEAD_START = 2**16  # counted as if this many had gone before
ROW = np.dtype([("first", "i4"), ("buckets", "i4"), ("entries", "i4"), ("total", "f8")], align=True)


class Window(NamedTuple):
    rows: np.ndarray  # ROW, by node. Row 0's `first` counts the buckets in use.
    nodes: np.ndarray  # [buckets, WAYS], filled from the left
    weights: np.ndarray  # [buckets, WAYS, WEIGHTS]

    @classmethod
    def empty(cls) -> "Window":
        return cls(np.zeros(1, ROW), np.zeros((0, WAYS), np.int32), np.zeros((0, WAYS, WEIGHTS), np.float32))

    def grown_for(self, nodes: int, picks: int) -> "Window":
        rows, needed, used = grow(self.rows, nodes), most_buckets(nodes, picks), int(self.rows[0]["first"])
        if needed <= len(self.nodes):
            return self._replace(rows=rows)
        return Window(
            rows, copy_first(self.nodes, used, 2 * needed), copy_first(self.weights, used, 2 * needed)
        )


def most_buckets(nodes: int, picks: int) -> int:
    """Each pick adds at most its own share to a row, and the rows that were outgrown add a third."""
    return (
        FEWEST_BUCKETS * nodes + int(SHARED_BUCKETS * log1p(picks / HEAD_START) * GROWTH / (GROWTH - 1)) + 1
    )


@inlined
def bucket_of(row: np.record, node: int) -> int:
    return row.first + ((np.int64(node) * 0x9E3779B1 >> 16) & (row.buckets - 1))


@inlined
def record_window(window: Window, earlier: np.ndarray, target: int, picked: float, picks: int) -> None:
    """A source has picked `target` after `earlier`, latest first. It has `picked` of the log's `picks`."""
    for other in earlier:
        if other == target:
            return  # a source that goes back and forth would drown out all others
        prefetch(window.rows, other)
    if _is_crowded(window.rows[target]):
        _enlarge(window, target, SHARED_BUCKETS * picked / (picks + HEAD_START))
    for other in earlier:
        bucket = bucket_of(window.rows[other], target)
        prefetch(window.nodes, bucket)
        prefetch(window.weights, bucket)
    for step in range(STEPS):
        if not earlier[step]:
            break
        _add(window, earlier[step], target, NEAR_BY_STEP[step], AFTER_BY_STEP[step], np.float32(0))
        _add(window, target, earlier[step], np.float32(0), np.float32(0), BEFORE_BY_STEP[step])


@inlined
def _is_crowded(row: np.record) -> bool:
    """With room kept for what one more pick will bring."""
    return row.entries + STEPS > CROWDED * row.buckets


@inlined
def _enlarge(window: Window, node: int, allowed: float) -> None:
    row, pool = window.rows[node], window.rows[0]
    first, buckets = row.first, row.buckets
    larger = max(buckets * GROWTH, FEWEST_BUCKETS)
    if buckets and (larger > min(allowed, MOST_BUCKETS) or not row.entries):
        return
    row.first, row.buckets = pool.first, larger
    pool.first += larger
    for old in range(first, first + buckets):
        for way in range(WAYS):
            other = window.nodes[old, way]
            if other:
                bucket = bucket_of(row, other)
                free = _weakest(window, bucket)
                window.nodes[bucket, free] = other
                for column in range(WEIGHTS):
                    window.weights[bucket, free, column] = window.weights[old, way, column]


@inlined
def _add(window: Window, node: int, other: int, near: Any, after: Any, before: Any) -> None:
    row = window.rows[node]
    if not row.buckets:  # a partner that was never a target
        return
    row.total += after + before
    bucket = bucket_of(row, other)
    way = index_among_8(window.nodes, bucket, other)
    if way == WAYS:
        way = _weakest(window, bucket)
        left = max(1 - (after + before) / max(strength(window, bucket, way), 1e-9), 0)
        for column in range(WEIGHTS):
            window.weights[bucket, way, column] *= left
        if left:
            return
        row.entries += not window.nodes[bucket, way]
        window.nodes[bucket, way] = other
    window.weights[bucket, way, NEAR] += near
    window.weights[bucket, way, AFTER] += after
    window.weights[bucket, way, BEFORE] += before


@inlined
def _weakest(window: Window, bucket: int) -> int:
    """The first free way, if there is one."""
    weakest = 0
    for way in range(WAYS):
        if not window.nodes[bucket, way]:
            return way
        if strength(window, bucket, way) < strength(window, bucket, weakest):
            weakest = way
    return weakest


@inlined
def strength(window: Window, bucket: int, way: int) -> float:
    return window.weights[bucket, way, AFTER] + window.weights[bucket, way, BEFORE]
