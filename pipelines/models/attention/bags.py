"""The product of a fixed sparse matrix with a table of weights, as torch's embedding bags compute it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from ...training.transfer import upload


class Bags:
    """torch's own gradient sorts the entries at every step. This one keeps the transposed matrix."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self._matrix, self._device = matrix, device
        self._rows, self._starts = (
            upload(each.astype(np.int32), device) for each in (matrix.indices, matrix.indptr[:-1])
        )
        self._weights = upload(matrix.data, device)

    def __bool__(self) -> bool:
        return bool(self._matrix.nnz)

    def __matmul__(self, table: Tensor) -> Tensor:
        return _Product.apply(self, table)

    @cached_property
    def transposed(self) -> "Bags":
        return Bags(self._matrix.T.tocsr(), self._device)

    def summed(self, table: Tensor) -> Tensor:
        return F.embedding_bag(
            self._rows, table.detach(), self._starts, mode="sum", per_sample_weights=self._weights
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bags: Bags, table: Tensor) -> Tensor:
        context.bags = bags
        return bags.summed(table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, context.bags.transposed.summed(gradients[0].contiguous())
