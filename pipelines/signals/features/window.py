"""Features of how often the target came within a window of the source's latest partners, in anyone's history."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from ..compiled import index_among_8, inlined, prefetch
from ..tallies import Tallies
from ..window import AFTER, BEFORE, NEAR, STEPS, WAYS, bucket_of

_RANKS = np.arange(STEPS, dtype=np.float32)
FAST, SLOW = (weights / weights.sum() for weights in (0.6**_RANKS, 1 / (3 + _RANKS)))  # by the partner's rank
RARE = 16.0  # with counts this much larger, the first occurrence matters most


class WindowCounts(NamedTuple):
    """Each is a mean over the partners: of the last alone, or with FAST or SLOW weights."""

    window_near_last: float  # log(1 + count)
    window_near_fast: float
    window_near_rare_fast: float  # log(1 + RARE · count)
    window_near_rare_slow: float
    window_after_last: float
    window_after_fast: float
    window_after_slow: float
    window_before_fast: float
    window_before_slow: float
    window_share_fast: float  # the root of the count as a share of the partner's row
    window_share_slow: float
    window_cosine_fast: float  # the count in both directions, over the root of both rows' totals
    window_cosine_slow: float
    window_cosine_best: float
    window_partners: float  # the share that have any count


@inlined
def window_counts(tallies: Tallies, source: int, target: int) -> WindowCounts:
    window = tallies.window
    zero: Any = np.float32(0)
    near_last = near_fast = near_rare_fast = near_rare_slow = after_last = after_fast = after_slow = zero
    before_fast = before_slow = share_fast = share_slow = cosine_fast = cosine_slow = cosine_best = met = zero
    for rank in range(STEPS if target else 0):
        partner = tallies.partners[source, rank]
        if not partner:
            break
        row = window.rows[partner]
        if not row.buckets:
            continue
        bucket = bucket_of(row, target)
        way = index_among_8(window.nodes, bucket, target)
        if way == WAYS:
            continue
        near, after = window.weights[bucket, way, NEAR], window.weights[bucket, way, AFTER]
        before, fast, slow = window.weights[bucket, way, BEFORE], FAST[rank], SLOW[rank]
        log_near, log_rare = _log1p(near), _log1p(np.float32(RARE) * near)
        log_after, log_before = _log1p(after), _log1p(before)
        share = sqrt((near + after) / np.float32(row.total + 20))
        cosine = (after + before) / sqrt(np.float32((row.total + 50) * (window.rows[target].total + 50)))
        if rank == 0:
            near_last, after_last = log_near, log_after
        near_fast += fast * log_near
        near_rare_fast += fast * log_rare
        near_rare_slow += slow * log_rare
        after_fast += fast * log_after
        after_slow += slow * log_after
        before_fast += fast * log_before
        before_slow += slow * log_before
        share_fast += fast * share
        share_slow += slow * share
        cosine_fast += fast * cosine
        cosine_slow += slow * cosine
        cosine_best = max(cosine_best, cosine)
        met += slow
    return WindowCounts(
        window_near_last=near_last,
        window_near_fast=5 * near_fast,
        window_near_rare_fast=5 * near_rare_fast,
        window_near_rare_slow=10 * near_rare_slow,
        window_after_last=after_last,
        window_after_fast=5 * after_fast,
        window_after_slow=10 * after_slow,
        window_before_fast=5 * before_fast,
        window_before_slow=10 * before_slow,
        window_share_fast=50 * share_fast,
        window_share_slow=100 * share_slow,
        window_cosine_fast=500 * cosine_fast,
        window_cosine_slow=1000 * cosine_slow,
        window_cosine_best=200 * cosine_best,
        window_partners=20 * met,
    )


@inlined
def prefetch_window(tallies: Tallies, source: int, targets: np.ndarray) -> None:
    for partner in tallies.partners[source]:
        row = tallies.window.rows[partner]
        for target in targets[: row.buckets * 2]:
            prefetch(tallies.window.nodes, bucket_of(row, target))


@inlined
def _log1p(value: Any) -> Any:
    """log₂(1 + value) to within 0.09, read from the float's exponent. The exact one would be most of the time."""
    return np.float32(np.float32(1 + value).view(np.int32) - (127 << 23)) * np.float32(2**-23)
