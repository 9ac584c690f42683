"""TGN's learned functions, each free of any index or state."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class TimeEncoding(nn.Module):
    """φ(Δ) = cos(wΔ + b). Fixed frequencies train faster and no worse than learned ones."""

    def __init__(self, size: int, learned: bool) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.logspace(0.5, -1.5, size), requires_grad=learned)
        self.b = nn.Parameter(torch.arange(size) % 2 * torch.pi / 2, requires_grad=learned)

    def forward(self, elapsed: Tensor) -> Tensor:
        return torch.addcmul(self.b, elapsed.unsqueeze(-1), self.w).cos_()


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

    def forward(self, own: Tensor, neighbours: Tensor, links: Tensor, present: Tensor) -> Tensor:
        # W₁ is linear, so it is applied once, to the sum.
        weights = present.unsqueeze(1).to(own.dtype)
        summed = torch.cat([weights @ neighbours, weights @ links], 2).squeeze(1)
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
        bound = (size + link_size) ** -0.5
        self.key = nn.Parameter(torch.empty(heads, size // heads, size + link_size).uniform_(-bound, bound))
        self.value = nn.Parameter(torch.empty(heads, size + link_size, size // heads).uniform_(-bound, bound))
        self.w2 = nn.Linear(2 * size, size)

    def forward(self, own: Tensor, neighbours: Tensor, links: Tensor, present: Tensor) -> Tensor:
        nodes, size = own.shape
        query = self.query(own).view(nodes, self.heads, size // self.heads).transpose(0, 1)
        for_neighbours, for_links = (query @ self.key).transpose(0, 1).split([size, links.shape[2]], 2)
        logits = for_neighbours @ neighbours.mT + for_links @ links.mT
        present = present.unsqueeze(1)
        alpha = torch.where(present, logits * (size // self.heads) ** -0.5, -1e9).softmax(2) * present
        alpha = F.dropout(alpha, self.dropout, self.training)
        mixed = torch.cat([alpha @ neighbours, alpha @ links], 2)
        attended = (mixed.transpose(0, 1) @ self.value).transpose(0, 1).reshape(nodes, size)
        return self.w2(torch.cat([own, attended.relu()], 1))
