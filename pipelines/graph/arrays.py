"""Arrays that grow with the stream at a constant cost per row."""

import numpy as np


def with_room(array: np.ndarray, rows: int, fill: float = 0) -> np.ndarray:
    """`array` itself if it has `rows` rows, or else a longer copy with room to spare."""
    if len(array) >= rows:
        return array
    grown = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    if fill:  # zeros take no memory until they are written
        grown[len(array) :] = fill
    grown[: len(array)] = array
    return grown
