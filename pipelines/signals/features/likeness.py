"""Features of how like the source's latest targets the target is, by the node table. Each field has its own."""

from typing import Any, NamedTuple

import numpy as np

from ..compiled import inlined, kernel
from ..content import Vectors
from .writing import write_at

# A target is compared with LANES vectors at once: each of the latest picks, the mean of those before them,
# and the source's own.
LATEST, EARLIER, OWN, LANES = 14, 14, 15, 16
MOST_PICKS = 64
SCALE = 3.0
_RANKS = np.arange(LATEST, dtype=np.float32)
FAST, SLOW = 0.6**_RANKS, 1 / (2 + _RANKS)


class Likeness(NamedTuple):
    """Of cosines. A pick is not compared with itself."""

    like_last: float
    like_fast: float  # their mean over the latest picks, with FAST weights
    like_slow: float
    like_squared: float  # the root of the SLOW mean of their squares
    like_best: float
    like_earlier: float
    like_own: float


LIKENESS_COLUMNS = len(Likeness._fields)


@kernel
def fill_likeness(
    vectors: Vectors,
    sources: np.ndarray,
    picks: np.ndarray,
    targets: np.ndarray,
    by_term: np.ndarray,
    lanes: np.ndarray,
    rows: np.ndarray,
    first_column: int,
) -> None:
    """`picks` [Q, MOST_PICKS] are the latest first.

    The rest is scratch space, blank before and after: `by_term` points to the row of `lanes` that has the term's
    weight in each lane. Row 0 stays blank, and the last row takes the cosines.
    """
    cosines = lanes[-1]
    for query in range(len(sources)):
        source, picked = sources[query], picks[query]
        for field in range((len(vectors.starts) - 1) // vectors.nodes):
            count, used = 0, 0
            while count < len(picked) and picked[count]:
                count += 1
            for rank in range(count):
                weight = 1 / (count - LATEST) if rank >= LATEST else 1.0
                used = _spread(vectors, field, picked[rank], min(rank, EARLIER), weight, by_term, lanes, used)
            used = _spread(vectors, field, source, OWN, 1.0, by_term, lanes, used)
            for index in range(targets.shape[1]):
                target = targets[query, index]
                for lane in range(LANES):
                    cosines[lane] = 0
                for entry in _entries(vectors, field, target):
                    row = by_term[vectors.terms[entry]]
                    if row:
                        for lane in range(LANES):
                            cosines[lane] += vectors.weights[entry] * lanes[row, lane]
                column = first_column + field * LIKENESS_COLUMNS
                write_at(rows[query, index], column, likeness(cosines, picked[: min(count, LATEST)], target))
            for rank in range(count + 1):
                for entry in _entries(vectors, field, picked[rank] if rank < count else source):
                    by_term[vectors.terms[entry]] = 0
            for row in range(1, used + 1):
                for lane in range(LANES):
                    lanes[row, lane] = 0


@inlined
def likeness(cosines: np.ndarray, latest: np.ndarray, target: int) -> Likeness:
    zero: Any = np.float32(0)
    fast = slow = squared = best = fast_sum = slow_sum = zero
    for rank in range(len(latest)):
        if latest[rank] != target:
            fast += FAST[rank] * cosines[rank]
            slow += SLOW[rank] * cosines[rank]
            squared += SLOW[rank] * cosines[rank] ** 2
            best = max(best, cosines[rank])
            fast_sum += FAST[rank]
            slow_sum += SLOW[rank]
    return Likeness(
        like_last=_scaled(cosines[0] if len(latest) and latest[0] != target else zero),
        like_fast=_scaled(fast / (fast_sum + 1e-6)),
        like_slow=_scaled(slow / (slow_sum + 1e-6)),
        like_squared=_scaled(np.sqrt(squared / (slow_sum + 1e-6))),
        like_best=_scaled(best),
        like_earlier=_scaled(cosines[EARLIER]),
        like_own=_scaled(cosines[OWN]),
    )


@inlined
def _scaled(cosine: float) -> float:
    """Most cosines of texts are tiny, and a root spreads them out."""
    return SCALE * np.sign(cosine) * np.sqrt(abs(cosine))


@inlined
def _entries(vectors: Vectors, field: int, node: int) -> range:
    row = field * vectors.nodes + (node if node < vectors.nodes else 0)
    return range(vectors.starts[row], vectors.starts[row + 1])


@inlined
def _spread(
    vectors: Vectors,
    field: int,
    node: int,
    lane: int,
    weight: float,
    by_term: np.ndarray,
    lanes: np.ndarray,
    used: int,
) -> int:
    """Add a node's vector to a lane, and give the number of rows then in use."""
    for entry in _entries(vectors, field, node):
        term = vectors.terms[entry]
        if not by_term[term]:
            by_term[term] = used = used + 1
        lanes[by_term[term], lane] += weight * vectors.weights[entry]
    return used
