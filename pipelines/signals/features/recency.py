"""The features that nodes and pairs have in common."""

from typing import NamedTuple

import numpy as np

from ..compiled import inlined
from ..tallies import Stream, closeness


class Recency(NamedTuple):
    closeness: float  # of the last occasion, which is a distinct time
    earlier_closeness: float  # of the one before it
    first_closeness: float
    occasions: float


@inlined
def recency(stream: Stream, tally: np.record, time: int) -> Recency:
    return Recency(
        closeness=closeness(stream, time - tally.time, tally.occasions > 0),
        earlier_closeness=closeness(stream, time - tally.earlier_time, tally.occasions > 1),
        first_closeness=closeness(stream, time - tally.first_time, tally.occasions > 0),
        occasions=tally.occasions,
    )
