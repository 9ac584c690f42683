"""The equations of the attention encoder."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

AGES = 32  # the steps of log time that the encoder tells apart


class Neighbours(NamedTuple):
    """Each is [Q, L], of a source's latest events, the newest first."""

    rows: Tensor  # of the partners, in a table of vectors
    ages: Tensor  # from 1, and 0 for padding
    kinds: Tensor  # 2 · the event's kind, + 1 where the source was its target


class TemporalAttention(nn.Module):
    """With x_j the vector of the j-th latest partner times √d, and s the source's own content:

    q   = x_1 + age_1 + kind_1 + s
    a_j = softmax_j(x_j · W_q q / d^1.5 + b[j] + b[age_j, kind_j]), for each head
    h   = q + W_o [Σ_j a_j x_j of each head]
    z   = norm(h + FFN(norm(h)))

    With the usual √d in a_j, attention settles on the common targets before the vectors have learned anything.
    """

    def __init__(self, size: int, heads: int, neighbours: int, kinds: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.age, self.kind = nn.Parameter(torch.zeros(AGES, size)), nn.Parameter(torch.zeros(kinds, size))
        self.query, self.merge = nn.Linear(size, heads * size), nn.Linear(heads * size, size)
        # The heads begin with memories from a few events to all of them.
        # NumPy computes them, since torch's arithmetic on `meta`, where memory is estimated, takes a second to load.
        fading = -np.linspace(2, 0, heads)[:, None] * np.log(np.arange(1, neighbours + 1))
        self.rank_bias = nn.Parameter(torch.tensor(fading, dtype=torch.float32))
        self.context_bias = nn.Parameter(torch.zeros(kinds * AGES, heads))
        self.widen, self.narrow = nn.Linear(size, 2 * size), nn.Linear(2 * size, size)
        self.inner_norm, self.outer_norm = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, x: Tensor, neighbours: Neighbours, own: Tensor | float) -> Tensor:
        """`x` [Q, L, d] are the vectors of the neighbours' rows."""
        (count, length, size), (_, ages, kinds) = x.shape, neighbours
        present, gain = ages > 0, size**0.5  # the gain goes wherever there is less to multiply
        latest = self._drop(x[:, 0] * (gain * present[:, :1]))
        q = latest + rows_of(self.age, ages[:, 0]) + rows_of(self.kind, kinds[:, 0]) + own
        logits = (self.query(q) / size).view(count, self.heads, size) @ x.mT
        logits = logits + self.rank_bias[:, :length] + rows_of(self.context_bias, kinds * AGES + ages).mT
        a = logits.masked_fill(~present[:, None], -1e4).softmax(2) * (gain * present[:, None])
        h = q + self._drop(self.merge((a @ x).flatten(1)))
        return self.outer_norm(h + self._drop(self.narrow(self.widen(self.inner_norm(h)).relu_())))

    def _drop(self, values: Tensor) -> Tensor:
        """As F.dropout, whose draws are several times slower on a CPU."""
        if not self.training:
            return values
        return values * torch.rand_like(values).gt_(self.dropout).div_(1 - self.dropout)


def sampled_softmax(z: Tensor, targets: Tensor, vectors: Tensor, bias: Tensor) -> Tensor:
    """−log of the true target's share. `targets` are each query's true one, then the negatives that all share."""
    (true, negatives), (of_true, of_negatives), (true_bias, negative_bias) = (
        each.tensor_split([len(z)]) for each in (targets, vectors, bias)
    )
    own = (z * of_true).sum(1) + true_bias
    others = torch.addmm(negative_bias, z, of_negatives.T).masked_fill_(true[:, None] == negatives, -1e4)
    return F.cross_entropy(torch.cat([own[:, None], others], 1), torch.zeros_like(true))


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, whose gradient is much slower."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, table.shape[1])
