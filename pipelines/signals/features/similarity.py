"""Features from the low-rank factors. Cosines are shifted to be positive."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from ..compiled import inlined
from ..factors import OVERALL, RECENT


class Similarity(NamedTuple):
    """Of the target's factors to the source's."""

    factors_all: float  # the product with the mean of the source's partners
    factors_all_cosine: float
    factors_recent_cosine: float  # with the latest partners counting most
    factors_own_cosine: float  # with the source's own factors


@inlined
def similarity(factors: np.ndarray, profile: np.ndarray, source: int, target: int) -> Similarity:
    """`profile` is the source's, from `fold_in`. Nodes newer than the factors read row 0, which is blank."""
    source, target = source * (source < len(factors)), target * (target < len(factors))
    zero: Any = np.float32(0)  # single precision lets the loop use wide instructions
    overall = recent = own = own_length = length = zero
    for axis in range(factors.shape[1]):
        value = factors[target, axis]
        overall += profile[OVERALL, axis] * value
        recent += profile[RECENT, axis] * value
        own += factors[source, axis] * value
        own_length += factors[source, axis] ** 2
        length += value * value
    length, own_length = sqrt(length + 1e-12), sqrt(own_length + 1e-12)
    return Similarity(
        factors_all=100.0 * max(overall, 0),
        factors_all_cosine=2 + overall / length,
        factors_recent_cosine=2 + recent / length,
        factors_own_cosine=2 + own / length / own_length,
    )
