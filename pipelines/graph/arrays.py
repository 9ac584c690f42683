"""Arrays that grow with the stream at a constant cost per row."""

import numpy as np


def with_room(array: np.ndarray, rows: int, fill: float = 0) -> np.ndarray:
    """`array` itself if it has `rows` rows, or else a longer copy with room to spare."""
    if len(array) >= rows:
        return array
    grown = np.full((max(rows, len(array) * 3 // 2), *array.shape[1:]), fill, array.dtype)
    grown[: len(array)] = array
    return grown
