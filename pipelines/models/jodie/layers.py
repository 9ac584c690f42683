"""JODIE's functions, each free of any index or state."""

import numpy as np
import torch
from torch import Tensor, nn

from ...training.transfer import upload


class CoupledRNNs(nn.Module):
    """u ← tanh(W₁u + W₂i + W₃f + W₄Δ_u) and i likewise, both from the states before; then unit length.

    The two cells are one product with [u ‖ i]. With `shared` weights, neither end is special.
    """

    def __init__(self, size: int, context_size: int, shared: bool) -> None:
        super().__init__()
        roles, bound = 1 if shared else 2, size**-0.5
        self.own = nn.Parameter(torch.empty(roles, size, size).uniform_(-bound, bound))
        self.other = nn.Parameter(torch.empty(roles, size, size).uniform_(-bound, bound))
        self.context = nn.Parameter(torch.empty(roles, context_size, size).uniform_(-bound, bound))

    def recurrence(self) -> Tensor:
        own, other = self.own.unbind(), self.other.unbind()
        return torch.cat([torch.cat([own[0], other[-1]], 1), torch.cat([other[0], own[-1]], 1)])

    def drive(self, context: Tensor) -> Tensor:
        """[events, 2d] from each slot's context: W₃f + W₄Δ, which needs no state and so is done all at once."""
        by_role = context.view(-1, 2, context.shape[1]).transpose(0, 1)
        return (by_role @ self.context).transpose(0, 1).flatten(1)

    @staticmethod
    def step(before: Tensor, drive: Tensor, recurrence: Tensor) -> Tensor:
        """[slots, d] after the events from [slots, d] before them."""
        return unit_length(torch.addmm(drive, before.view_as(drive), recurrence).tanh_().view_as(before))


def unit_length(rows: Tensor) -> Tensor:
    """`F.normalize` in one kernel each way, which takes a quarter of the time."""
    return torch._weight_norm(rows, rows.new_ones(len(rows), 1)) if len(rows) else rows


class StaticCodes(nn.Module):
    """Fixed unit vectors, nearly orthogonal, that stand for one-hot vectors in a constant width.

    A node's code is the product of one row of random signs for each byte of its number, so no table by node is kept.
    """

    def __init__(self, nodes: int, size: int) -> None:
        super().__init__()
        self.nodes = nodes
        self.signs = nn.Buffer(torch.randint(2, (4, 256, size)) * 2.0 - 1)

    def forward(self, nodes: np.ndarray | Tensor) -> Tensor:
        """Zero for a node that training never saw: no weight can point to it."""
        numbers, used = upload(nodes, self.signs.device), (self.nodes.bit_length() + 7) // 8
        # The higher bytes are 0 in every trained node's number.
        shared = self.signs[used:, 0].prod(0) * self.signs.shape[2] ** -0.5
        codes = self.signs[0].index_select(0, numbers & 255).mul_(shared)
        for place in range(1, used):
            codes *= self.signs[place].index_select(0, numbers >> 8 * place & 255)
        return codes.mul_(((numbers > 0) & (numbers < self.nodes)).float().unsqueeze(1))
