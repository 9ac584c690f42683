"""TGC's intensity and its three losses. x is a node, y its partner, h its history and n the negatives."""

import torch
from torch import Tensor
from torch.nn import functional as F


def mu(a: Tensor, b: Tensor) -> Tensor:
    return -(a - b).square().sum(-1)


def hawkes_query(x: Tensor, h: Tensor, elapsed: Tensor, present: Tensor, delta: Tensor) -> Tensor:
    """[Q, d + 2], whose product with `hawkes_key(y)` is λ = μ(x, y) + Σ_h softmax_h(μ(x, h)) e^(−δΔ) μ(h, y).

    With the squares multiplied out, the history is summed once however many targets there are.
    """
    attention = mu(x.unsqueeze(1), h).masked_fill(~present, -1e9).softmax(1) * present
    w = attention * torch.exp(-delta * elapsed)
    centre = x + (w.unsqueeze(2) * h).sum(1)
    squares = x.square().sum(1) + (w * h.square().sum(2)).sum(1)
    return torch.column_stack([2 * centre, -1 - w.sum(1), -squares])


def hawkes_key(y: Tensor) -> Tensor:
    squares = y.square().sum(-1, keepdim=True)
    return torch.cat([y, squares, torch.ones_like(squares)], -1)


def temporal_loss(intensities: Tensor) -> Tensor:
    """−log σ(λ(x, y)) − Σ_n log σ(−λ(x, n)), from [Q, 1 + negatives] with y first."""
    return (F.softplus(-intensities[:, 0]) + F.softplus(intensities[:, 1:]).sum(1)).mean()


def student_t(z: Tensor, centres: Tensor) -> Tensor:
    squared_distances = z.square().sum(1, keepdim=True) - 2 * z @ centres.T + centres.square().sum(1)
    return F.normalize(1 / (1 + squared_distances), p=1)


def node_loss(z: Tensor, z0: Tensor, centres: Tensor) -> Tensor:
    """KL(p ‖ q′): the current assignment should be the starting one, sharpened."""
    q = student_t(z0, centres.detach())
    p = F.normalize(q.square() / q.sum(0), p=1)
    return F.kl_div(student_t(z, centres).log(), p, reduction="batchmean")


def batch_loss(cos_y: Tensor, cos_h: Tensor, present: Tensor, cos_n: Tensor) -> Tensor:
    """|1 − cos(x, y)| + |1 − cos(x, h)| + |cos(x, n)|, each a mean over its pairs."""
    history = ((1 - cos_h).abs() * present).sum() / present.sum().clamp(min=1)
    return (1 - cos_y).abs().mean() + history + cos_n.abs().mean()


def cosines(x: Tensor, others: Tensor) -> Tensor:
    """[Q, C] from x [Q, d] and others [Q, C, d]."""
    lengths = x.norm(dim=1, keepdim=True) * others.norm(dim=2)
    return (x.unsqueeze(1) * others).sum(2) / lengths.clamp(min=1e-6)
