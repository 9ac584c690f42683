"""JODIE's functions, each free of any index or state."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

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
        """[events, 2d]: W₃f + W₄Δ for both ends, which needs no state and so is done for all events at once."""
        return (context.transpose(0, 1) @ self.context).transpose(0, 1).flatten(1)

    @staticmethod
    def step(before: Tensor, drive: Tensor, recurrence: Tensor) -> Tensor:
        """[slots, d] after the events from [slots, d] before them."""
        return F.normalize(torch.addmm(drive, before.view_as(drive), recurrence).tanh().view_as(before))


class StaticCodes(nn.Module):
    """Fixed unit vectors, nearly orthogonal, that stand for one-hot vectors in a constant width.

    A node's code is the product of one row of random signs for each byte of its number, so no table by node is kept.
    """

    def __init__(self, nodes: int, size: int) -> None:
        super().__init__()
        self.nodes = nodes
        self.signs = nn.Buffer(torch.randint(2, (4, 256, size)) * 2.0 - 1)

    def forward(self, nodes: np.ndarray) -> Tensor:
        """Zero for a node that training never saw: no weight can point to it."""
        numbers = upload(nodes, self.signs.device)
        codes = ((numbers > 0) & (numbers < self.nodes)).unsqueeze(1) * self.signs.shape[2] ** -0.5
        for place, signs in enumerate(self.signs):
            codes = codes * signs.index_select(0, numbers >> 8 * place & 255)
        return codes


def t_batches(previous_events: np.ndarray) -> np.ndarray:
    """Each event's t-batch, from 0: one more than the latest of its two nodes' events before.

    `previous_events` [events, 2] is negative for a node without such an event.
    """
    batches: list[int] = []
    for pair in previous_events.tolist():
        batches.append(1 + max(batches[event] if event >= 0 else -1 for event in pair))
    return np.array(batches)
