"""DySAT's two attention blocks. Both work on lists of links, so that idle nodes and steps cost nothing.

A vector is viewed as [size / heads, heads]: with heads innermost, products and sums over a head vectorise.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def attend(logits: Tensor, values: Tensor, owners: Tensor, count: int, dropout: float) -> Tensor:
    """[count, d]: the sum of each owner's `values` [links, d] under the softmax of its `logits` [links, heads]."""
    heads = logits.shape[1]
    largest = logits.new_zeros(count, heads).scatter_reduce_(
        0, owners.unsqueeze(1).expand_as(logits), logits.detach(), "amax", include_self=False
    )
    weights = (logits - largest.index_select(0, owners)).exp()
    weights = weights / weights.new_zeros(count, heads).index_add_(0, owners, weights).index_select(0, owners)
    weighted = F.dropout(weights, dropout, dropout > 0).unsqueeze(1) * values.unflatten(1, (-1, heads))
    return values.new_zeros(count, values.shape[1]).index_add_(0, owners, weighted.flatten(1))


class StructuralAttention(nn.Module):
    """z_v = ELU(Σ_u α_uv W x_u), with α_uv = softmax_u LeakyReLU(A_uv · a·[W x_u ‖ W x_v])."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.a = nn.Parameter(torch.randn(2, size // heads, heads) * (size // heads) ** -0.5)

    def forward(
        self,
        wx: Tensor,
        v: Tensor,
        u: Tensor,
        adjacency: Tensor,
        stands_for: Tensor,
        owners: Tensor,
        count: int,
    ) -> Tensor:
        """`v` and `u` are each link's rows in `wx`; `owners` numbers the results, one for each v and snapshot.

        A sampled link weighs in the softmax as all those that it `stands_for`.
        """
        as_u, as_v = ((wx.view(-1, *a.shape) * a).sum(1) for a in self.a)
        logits = F.leaky_relu(
            adjacency.unsqueeze(1) * (as_u.index_select(0, u) + as_v.index_select(0, v)), 0.2
        )
        logits = logits + stands_for.log().unsqueeze(1)
        return F.elu(attend(logits, wx.index_select(0, u), owners, count, self.dropout * self.training))


class TemporalAttention(nn.Module):
    """h_i = Σ_{j ≤ i} softmax_j(q_i·k_j / √d_head) v_j over x_j = z_j + p_j, then h + ReLU(W h + b)."""

    def __init__(self, size: int, heads: int, steps: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.position = nn.Parameter(torch.randn(steps, size) * 0.1)
        self.query, self.key, self.value = (nn.Linear(size, size, bias=False) for _ in range(3))
        self.feed_forward = nn.Linear(size, size)

    def forward(self, z: Tensor, rows: Tensor, steps: Tensor, owners: Tensor, query_links: Tensor) -> Tensor:
        """A link joins a result (`owners`) to a row of `z` at a step. `query_links` are at each result's own step."""

        def linked(weights: nn.Linear) -> Tensor:
            # The maps are linear, so they are applied before the rows are repeated.
            return weights(z).index_select(0, rows) + weights(self.position).index_select(0, steps)

        queries = self.query(
            z.index_select(0, rows[query_links]) + self.position.index_select(0, steps[query_links])
        )
        products = (queries * (z.shape[1] // self.heads) ** -0.5).index_select(0, owners) * linked(self.key)
        logits = products.unflatten(1, (-1, self.heads)).sum(1)
        h = attend(logits, linked(self.value), owners, len(query_links), self.dropout * self.training)
        return h + self.feed_forward(h).relu()
