"""Adam for gradients that name each of their rows once."""

from typing import Any

import torch
from torch import Tensor


class DistinctRowsAdam(torch.optim.SparseAdam):
    """SparseAdam's steps, without the merging of equal rows, which sorts them and makes the host wait for a GPU.

    `LookupAdam` takes Adam's steps, which differ: Adam adds ε after correcting the second moment's bias, and
    SparseAdam before.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None:
                    self._move_rows(table, table.grad._indices()[0], table.grad._values(), group)

    def _move_rows(self, table: Tensor, rows: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[table], group["betas"]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(table), exp_avg_sq=torch.zeros_like(table))
        state["step"] = step = int(state["step"]) + 1
        mean = _averaged(state["exp_avg"], rows, gradient, beta1)
        deviation = _averaged(state["exp_avg_sq"], rows, gradient.square(), beta2).sqrt_().add_(group["eps"])
        rate = group["lr"] * (1 - beta2**step) ** 0.5 / (1 - beta1**step)
        table.index_add_(0, rows, mean.div_(deviation).mul_(-rate))


def _averaged(average: Tensor, rows: Tensor, values: Tensor, beta: float) -> Tensor:
    old = average.index_select(0, rows)
    new = (values - old).mul_(1 - beta).add_(old)
    average.index_copy_(0, rows, new)
    return new
