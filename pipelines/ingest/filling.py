"""Exports that write an order's customer and time only on its first line."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .cells import NULLS, among
from .columns import filled_columns, named_as_remembered
from .formats import Batch
from .ids import tidy_ids
from .mapping import Mapping
from .settings import LogSettings


def filled_down(
    batches: Iterator[tuple[int, Batch]], mapping: Mapping, given: LogSettings
) -> Iterator[tuple[int, Batch]]:
    """Only a row that lacks all the marking columns is filled, so a guest's order gets no one else's customer."""
    above: dict[tuple[str, str], pa.Array] = {}  # the last cell of each file's columns
    for position, batch in batches:
        if len(batch.lines):
            batch = named_as_remembered(batch, mapping)
            table, (marks, filled) = batch.table, filled_columns(batch, mapping, given)
            goes_on = np.all([_is_empty(table[name]) for name in marks], axis=0)
            rows = np.arange(1, len(table) + 1)
            for name in filled:
                empty = goes_on & _is_empty(table[name])
                first = above.get((batch.file, name), pa.nulls(1, table[name].type))
                cells = pa.chunked_array([first, *table[name].chunks]).take(
                    np.maximum.accumulate(rows * ~empty)
                )
                above[batch.file, name] = cells[-1:].combine_chunks()
                table = table.set_column(table.column_names.index(name), name, cells)
            batch = replace(batch, table=table)
        yield position, batch


def _is_empty(cells: pa.ChunkedArray) -> np.ndarray:
    return among(tidy_ids(cells), ["", *NULLS])
