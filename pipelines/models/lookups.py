"""Weights by node, trained at a cost that does not grow with the number of nodes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..graph import UNKNOWN
from ..training.transfer import upload


class Lookup(nn.Module):
    """A learned row for each trained node. The rest share UNKNOWN's, which `dropout` trains in their stead."""

    def __init__(self, nodes: int, size: int, deviation: float, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = nn.Parameter(torch.empty(nodes, size).normal_(0, deviation))

    def forward(self, nodes: np.ndarray) -> Tensor:
        rows = upload(np.where(nodes < len(self.weight), nodes, UNKNOWN), self.weight.device)
        if self.training and self.dropout:
            rows = rows.masked_fill(torch.rand(rows.shape, device=rows.device) < self.dropout, UNKNOWN)
        return F.embedding(rows, self.weight, sparse=True)

    @torch.no_grad()
    def erase(self, node: int) -> None:
        self.weight[node : node + 1] = 0


class LookupAdam(torch.optim.Adam):
    """Adam that moves only the rows of a `Lookup` that a step has read."""

    def __init__(self, model: nn.Module, rate: float, lookup_rate: float) -> None:
        tables = [module.weight for module in model.modules() if isinstance(module, Lookup)]
        dense = [weight for weight in model.parameters() if all(weight is not table for table in tables)]
        groups: list[dict[str, Any]] = [{"params": dense}, {"params": tables, "lr": lookup_rate}]
        super().__init__(groups, rate, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[1]
        for table in group["params"]:
            if table.grad is not None:
                gradient, table.grad = table.grad, None
                self._move_rows(table, *summed_rows(gradient), group)
        return super().step(closure)

    def _move_rows(self, table: Tensor, rows: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[table], group["betas"]
        if not state:
            state["step"] = table.new_zeros(())
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(table), torch.zeros_like(table)
        step = state["step"].add_(1)
        mean = state["exp_avg"].index_select(0, rows).lerp_(gradient, 1 - beta1)
        square = state["exp_avg_sq"].index_select(0, rows).lerp_(gradient.square(), 1 - beta2)
        state["exp_avg"].index_copy_(0, rows, mean)
        state["exp_avg_sq"].index_copy_(0, rows, square)
        deviation = square.div_(1 - beta2**step).sqrt_().add_(group["eps"])
        move = mean.div_(deviation).div_(1 - beta1**step)
        table.index_copy_(0, rows, table.index_select(0, rows).add_(move, alpha=-group["lr"]))


def summed_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of a sparse gradient, each with the sum of its entries."""
    if gradient.device.type == "cpu":
        gradient = gradient.coalesce()
        return gradient.indices()[0], gradient.values()
    return summed_with_repeats(gradient._indices()[0], gradient._values(), len(gradient))


def summed_with_repeats(rows: Tensor, values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Dropping repeats would make the host wait to learn how many rows are left, so each repeat gets the sum too."""
    entries = torch.arange(len(rows), device=rows.device)
    # The table by row is never filled: only the rows at hand are written, and then read.
    first = entries.new_empty(count).scatter_reduce_(0, rows, entries, "amin", include_self=False)[rows]
    return rows, torch.zeros_like(values).index_add_(0, first, values)[first]
