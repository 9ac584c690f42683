"""TGN's learned functions, each free of any index or state."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..rows import Rows


def near_identity(layer: nn.Linear) -> nn.Linear:
    """Start by passing inputs through, so that the decoder can match a node with its neighbours from the first step."""
    layer.weight.data.mul_(0.5).add_(
        torch.eye(layer.out_features).repeat(1, layer.in_features // layer.out_features), alpha=0.7
    )
    return layer


class LinkEncoding(nn.Module):
    """[e ‖ φ(Δ)], with φ(Δ) = cos(wΔ + b). Fixed frequencies train faster than learned ones."""

    def __init__(self, features: int, size: int, learned: bool) -> None:
        super().__init__()
        # Spare columns at the front take e, which saves copying φ.
        self.w = nn.Parameter(F.pad(torch.logspace(0, -2, size), (features, 0)), learned)
        self.b = nn.Parameter(F.pad(torch.arange(size) % 2 * torch.pi / 2, (features, 0)), learned)

    def forward(self, e: Tensor, elapsed: Tensor) -> Tensor:
        links = torch.addcmul(self.b, elapsed.unsqueeze(-1), self.w).cos_()
        links[..., : e.shape[-1]] = e
        return links


class RoleMessages(nn.Module):
    """One MLP for messages to sources and one for messages to targets."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.to_source, self.to_target = (
            nn.Sequential(nn.Linear(inputs, size), nn.ReLU(), nn.Linear(size, size)) for _ in range(2)
        )

    def forward(self, raw: Tensor, is_target: Tensor) -> Tensor:
        return torch.where(is_target.unsqueeze(1), self.to_target(raw), self.to_source(raw))


class GraphSum(nn.Module):
    """W₂[h_i ‖ ReLU(Σ_j W₁[h_j ‖ x_ij])], where x_ij = [e_ij ‖ φ(t − t_j)]."""

    def __init__(self, size: int, link_size: int) -> None:
        super().__init__()
        self.w1 = nn.Linear(size + link_size, size, bias=False)
        self.w2 = nn.Linear(2 * size, size)

    def forward(self, own: Tensor, neighbours: Rows, links: Rows, present: Tensor) -> Tensor:
        # W₁ is linear, so it is applied once, to the sum.
        weights = present.unsqueeze(0)
        summed = torch.cat([neighbours.mix(weights), links.mix(weights)], 2).squeeze(0)
        return self.w2(torch.cat([own, self.w1(summed).relu()], 1))


class GraphAttention(nn.Module):
    """W₂[h_i ‖ ReLU(attention)], with query [h_i ‖ φ(0)] and keys and values [h_j ‖ x_ij].

    φ(0) is constant, so the query's bias stands for it. Since q·(W_k y) = (W_kᵀq)·y and
    Σ α W_v y = W_v Σ α y, both matrices are applied once a node instead of once a neighbour.
    """

    def __init__(self, size: int, link_size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query = nn.Linear(size, size)

        def weights(*shape: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(heads, *shape) - 1) / (size + link_size) ** 0.5)

        self.neighbour_key, self.link_key = weights(size // heads, size), weights(size // heads, link_size)
        self.neighbour_value, self.link_value = (
            weights(size, size // heads),
            weights(link_size, size // heads),
        )
        self.neighbour_value.data += torch.eye(size).view(size, heads, -1).transpose(0, 1)
        self.w2 = near_identity(nn.Linear(2 * size, size))

    def forward(self, own: Tensor, neighbours: Rows, links: Rows, present: Tensor) -> Tensor:
        nodes, size = own.shape
        query = self.query(own).view(nodes, self.heads, -1).transpose(0, 1)
        logits = neighbours.dots(query.bmm(self.neighbour_key)) + links.dots(query.bmm(self.link_key))
        alpha = ((present - 1) * 1e9).add(logits, alpha=(size // self.heads) ** -0.5).softmax(2)
        if self.training and self.dropout:  # F.dropout takes longer to start its generator than this does
            present = torch.rand_like(alpha).ge_(self.dropout).mul_(present / (1 - self.dropout))
        alpha = alpha * present
        attended = neighbours.mix(alpha).bmm(self.neighbour_value).baddbmm_(links.mix(alpha), self.link_value)
        return self.w2(torch.cat([own, *attended.relu_()], 1))
