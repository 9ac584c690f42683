"""Small tools for arrays, above all those that grow with the stream at a constant cost per row."""

import numpy as np
import pyarrow as pa


def grow(array: np.ndarray, rows: int, fill: float = 0) -> np.ndarray:
    """`array` itself if it has `rows` rows, or else a longer copy with room to spare."""
    if len(array) >= rows:
        return array
    grown = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    if fill:  # zeros take no memory until they are written
        grown[len(array) :] = fill
    grown[: len(array)] = array
    return grown


def copy_first(array: np.ndarray, rows: int, length: int) -> np.ndarray:
    """A longer copy of an array that is blank after `rows` rows. The blank part takes no memory."""
    copy = np.zeros((length, *array.shape[1:]), array.dtype)
    copy[:rows].view(np.uint8)[:] = array[:rows].view(np.uint8)  # records would be copied field by field
    return copy


def bytes_of(array: np.ndarray) -> memoryview:
    """Not copied where it is contiguous, so a file can be read into it."""
    return array.ravel().view(np.uint8).data


def slices(rows: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, rows, size)]


def places(ordered: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Where in `ordered` those of `nodes` stand that are in it."""
    found = np.searchsorted(ordered, nodes)
    inside = found < len(ordered)
    return found[inside][ordered[found[inside]] == nodes[inside]]


def rows_contain(sets: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Whether each node is in its own row of `sets`."""
    offsets = np.arange(len(sets))[:, None] << 32
    keys = (np.sort(sets, 1) + offsets).ravel()
    return keys[np.searchsorted(keys, nodes + offsets).clip(max=len(keys) - 1)] == nodes + offsets


def distinct(values: np.ndarray) -> np.ndarray:
    """Ascending. `np.unique` would use a hash set, which takes many times the time and memory on millions."""
    ordered = np.sort(values, None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def sample(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis. A vector of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def feature_matrix(table: pa.Table | None) -> np.ndarray:
    if table is None or "features" not in table.column_names:
        return np.empty((0 if table is None else len(table), 0), np.float32)
    features = table["features"].combine_chunks()
    return features.flatten().to_numpy().reshape(len(table), features.type.list_size)
