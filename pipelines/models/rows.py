"""Reads rows of a table by their places, with gradients that cost little for a few thousand rows."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..jit import jit


def take(table: Tensor, places: Tensor) -> Tensor:
    """`table[places]`."""
    if table.is_cpu and table.requires_grad:
        return _Take.apply(table, places)
    return table.index_select(0, places)


def sums(values: Tensor, places: Tensor, rows: int) -> Tensor:
    """[rows, d]: the sum of the values at each place. On a CPU, `index_add_` would sort them first."""
    if not values.is_cpu:
        return values.new_zeros(rows, values.shape[1]).index_add_(0, places, values)
    ones = np.ones((1, len(places), 1), np.float32)
    return _spread_over(rows, ones, _array(values)[None], _array(places)[:, None])


class Rows:
    """`table[places]`, [nodes, count, d]. Without places, the table has that shape already.

    A CPU reads the rows where they lie: to copy them, and then their gradient, would cost more than the products.
    """

    def __init__(self, table: Tensor, places: Tensor | None = None) -> None:
        if places is not None and not table.is_cpu:
            table, places = table.index_select(0, places.flatten()).unflatten(0, places.shape), None
        self._table, self._places = table, places

    def dots(self, vectors: Tensor) -> Tensor:
        """[heads, nodes, count] from [heads, nodes, d]."""
        if self._places is None:
            return vectors.transpose(0, 1).bmm(self._table.mT).transpose(0, 1)
        return _Product.apply(vectors, self._table, self._places, True)

    def mix(self, weights: Tensor) -> Tensor:
        """[heads, nodes, d]: the sums under weights [heads, nodes, count]."""
        if self._places is None:
            return weights.transpose(0, 1).bmm(self._table).transpose(0, 1)
        return _Product.apply(weights, self._table, self._places, False)


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, places: Tensor) -> Tensor:
        ctx.places, ctx.rows = places, len(table)
        return table.index_select(0, places)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return sums(gradient, ctx.places, ctx.rows), None


class _Product(torch.autograd.Function):
    """Either product. Each gives the other's gradient."""

    @staticmethod
    def forward(ctx: Any, factor: Tensor, table: Tensor, places: Tensor, dots: bool) -> Tensor:
        arrays = _array(factor), _array(table), _array(places)
        ctx.arrays, ctx.dots = arrays, dots
        return _product(*arrays, dots)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (factor, table, places), outer, to_table = ctx.arrays, _array(gradient), None
        if ctx.needs_input_grad[1]:
            weights, vectors = (outer, factor) if ctx.dots else (factor, outer)
            to_table = _spread_over(len(table), weights, vectors, places)
        return _product(outer, table, places, not ctx.dots), to_table, None, None


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _product(factor: np.ndarray, table: np.ndarray, places: np.ndarray, dots: bool) -> Tensor:
    result = np.zeros((*factor.shape[:2], (places if dots else table).shape[1]), np.float32)
    (_dots if dots else _mix)(factor, table, places, result)
    return torch.from_numpy(result)


def _spread_over(rows: int, weights: np.ndarray, vectors: np.ndarray, places: np.ndarray) -> Tensor:
    table = np.zeros((rows, vectors.shape[2]), np.float32)  # torch would leave half in another core's cache
    _spread(weights, vectors, places, table)
    return torch.from_numpy(table)


_vectorised = partial(jit, fastmath={"reassoc", "contract"})


@_vectorised
def _dots(vectors: np.ndarray, table: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    for head in range(len(vectors)):
        for node in range(len(places)):
            for k in range(places.shape[1]):
                vector, row, total = vectors[head, node], table[places[node, k]], np.float32(0)
                for column in range(len(row)):
                    total += vector[column] * row[column]
                result[head, node, k] = total


@_vectorised
def _mix(weights: np.ndarray, table: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    for head in range(len(weights)):
        for node in range(len(places)):
            for k in range(places.shape[1]):
                _add_to(result[head, node], weights[head, node, k], table[places[node, k]])


@_vectorised
def _spread(weights: np.ndarray, vectors: np.ndarray, places: np.ndarray, table: np.ndarray) -> None:
    for head in range(len(weights)):
        for node in range(len(places)):
            for k in range(places.shape[1]):
                _add_to(table[places[node, k]], weights[head, node, k], vectors[head, node])


@partial(jit, inline="always")
def _add_to(total: np.ndarray, weight: float, vector: np.ndarray) -> None:
    if weight != 0:
        for column in range(len(vector)):
            total[column] += weight * vector[column]
