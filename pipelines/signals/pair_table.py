"""A hash table that numbers ordered pairs of nodes from 1. Row 0 stands for every absent pair."""

from typing import Any, NamedTuple

import numpy as np

from ..graph.arrays import grow
from .compiled import inlined, kernel, prefetch


class PairTable(NamedTuple):
    keys: np.ndarray  # by row
    chain: np.ndarray  # by row: the next row in the same bucket. Row 0's holds the number of pairs.
    buckets: np.ndarray

    @classmethod
    def empty(cls) -> "PairTable":
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(1, np.int32))

    @property
    def rows(self) -> int:
        return int(self.chain[0]) + 1

    def grown_for(self, more: int) -> "PairTable":
        rows = self.rows + more
        table = PairTable(grow(self.keys, rows), grow(self.chain, rows), self.buckets)
        if rows > len(self.buckets):
            table = table._replace(buckets=np.zeros(2 ** rows.bit_length(), np.int32))
            _rehash(table)
        return table


@inlined
def _bucket(key: Any, buckets: int) -> int:
    return (key * -0x61C8864680B583EB >> 32) & (buckets - 1)


@inlined
def find(table: PairTable, first: int, second: int) -> int:
    key = np.int64(first) << 32 | second
    row = table.buckets[_bucket(key, len(table.buckets))]
    while row and table.keys[row] != key:
        row = table.chain[row]
    return row


@inlined
def prefetch_bucket(table: PairTable, first: int, second: int) -> None:
    prefetch(table.buckets, _bucket(np.int64(first) << 32 | second, len(table.buckets)))


@inlined
def prefetch_entry(table: PairTable, first: int, second: int) -> int:
    """Some time after `prefetch_bucket`. Gives the first row that `find` will try."""
    row = table.buckets[_bucket(np.int64(first) << 32 | second, len(table.buckets))]
    prefetch(table.keys, row)
    prefetch(table.chain, row)
    return row


@inlined
def find_or_add(table: PairTable, first: int, second: int) -> int:
    row = find(table, first, second)
    if not row:
        row = table.chain[0] = table.chain[0] + 1
        table.keys[row] = np.int64(first) << 32 | second
        _add_to_bucket(table, row)
    return row


@inlined
def _add_to_bucket(table: PairTable, row: int) -> None:
    bucket = _bucket(table.keys[row], len(table.buckets))
    table.chain[row], table.buckets[bucket] = table.buckets[bucket], row


@kernel
def find_all(table: PairTable, pairs: np.ndarray, rows: np.ndarray) -> None:
    for index in range(len(pairs)):
        rows[index] = find(table, pairs[index, 0], pairs[index, 1])


@kernel
def truncate(table: PairTable, rows: int) -> None:
    """Drop the pairs from that row on. The newest is always the first in its bucket."""
    for row in range(table.chain[0], rows - 1, -1):
        table.buckets[_bucket(table.keys[row], len(table.buckets))] = table.chain[row]
    table.chain[0] = rows - 1


@kernel
def _rehash(table: PairTable) -> None:
    for row in range(1, table.chain[0] + 1):
        _add_to_bucket(table, row)
