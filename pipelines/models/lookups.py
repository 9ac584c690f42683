"""Weights by node, trained at a cost that does not grow with the number of nodes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..graph import UNKNOWN
from ..graph.batch_index import BatchIndex
from ..training.transfer import upload
from .rows import sums

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}


class Lookup(nn.Module):
    """A learned row for each trained node. The rest share UNKNOWN's, which `dropout` trains in their stead."""

    def __init__(self, nodes: int, size: int, deviation: float, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = nn.Parameter(torch.empty(nodes, size).normal_(0, deviation))

    def forward(self, nodes: np.ndarray | Tensor) -> Tensor:
        rows = upload(nodes, self.weight.device)
        shared = rows >= len(self.weight)
        if self.training and self.dropout:
            shared |= torch.rand(rows.shape, device=rows.device) < self.dropout
        return F.embedding(rows.masked_fill(shared, UNKNOWN), self.weight, sparse=True)

    @torch.no_grad()
    def erase(self, node: int) -> None:
        self.weight[node : node + 1] = 0


class LookupAdam(torch.optim.Optimizer):
    """Adam that moves only the rows of a `Lookup` that a step has read.

    It calls torch's fused kernel itself, and counts steps once for all weights: on small weights,
    `torch.optim.Adam` takes longer over its books than over the kernel.
    """

    def __init__(self, model: nn.Module, rate: float, lookup_rate: float = 0.0) -> None:
        tables = [module.weight for module in model.modules() if isinstance(module, Lookup)]
        dense = [weight for weight in model.parameters() if all(weight is not table for table in tables)]
        groups: list[dict[str, Any]] = [{"params": dense}, {"params": tables, "lr": lookup_rate}]
        super().__init__(groups, {"lr": rate, "fused": True})  # so a restored count goes to the device
        self._counter, self._index = (dense + tables)[0], BatchIndex()
        self.state[self._counter]["step"] = self._counter.new_zeros(())

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        dense, tables = self.param_groups
        self.state[self._counter]["step"].add_(1)
        weights = [weight for weight in dense["params"] if weight.grad is not None]
        self._move([(weight, weight.grad, *self._moments(weight)) for weight in weights], dense["lr"])
        for table in tables["params"]:
            if table.grad is not None:
                rows, gradient = summed_rows(table.grad, self._index)
                wholes = table, *self._moments(table)
                parts = [whole.index_select(0, rows) for whole in wholes]
                self._move([(parts[0], gradient, *parts[1:])], tables["lr"])
                for whole, part in zip(wholes, parts, strict=True):
                    whole.index_copy_(0, rows, part)
                table.grad = None

    def _moments(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        if "exp_avg" not in (state := self.state[weight]):
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
        return state["exp_avg"], state["exp_avg_sq"]

    def _move(self, entries: list[tuple[Tensor, ...]], rate: float) -> None:
        """Each entry holds a weight, its gradient and its two moments."""
        if entries:
            steps = [self.state[self._counter]["step"]] * len(entries)
            weights, gradients, means, squares = zip(*entries, strict=True)
            torch._fused_adam_(weights, gradients, means, squares, (), steps, lr=rate, **ADAM)


def summed_rows(gradient: Tensor, index: BatchIndex) -> tuple[Tensor, Tensor]:
    """The rows of a sparse gradient, each with the sum of its entries."""
    rows, values = gradient._indices()[0], gradient._values()
    if not gradient.is_cpu:
        return summed_with_repeats(rows, values, len(gradient))
    distinct, _, places = map(torch.from_numpy, index.distinct(rows.numpy()))
    return distinct, sums(values, places, len(distinct))


def summed_with_repeats(rows: Tensor, values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Dropping repeats would make the host wait to learn how many rows are left, so each repeat gets the sum too."""
    entries = torch.arange(len(rows), device=rows.device)
    # The table by row is never filled: only the rows at hand are written, and then read.
    first = entries.new_empty(count).scatter_reduce_(0, rows, entries, "amin", include_self=False)[rows]
    return rows, torch.zeros_like(values).index_add_(0, first, values)[first]
