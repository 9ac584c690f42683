"""DyRep's learned functions, each free of any index or state."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KINDS = ASSOCIATION, COMMUNICATION = 0, 1


class Update(nn.Module):
    """z_v ← σ(W_struct h_u + W_rec z_v + W_t Δ_v)."""

    def __init__(self, size: int, context_size: int) -> None:
        super().__init__()
        self.w_h = nn.Linear(size, size)
        self.weights = nn.Linear(2 * size + context_size, size)  # W_struct, W_rec and W_t side by side

    def neighbourhood(self, z: Tensor, places: Tensor, strengths: Tensor, present: Tensor) -> Tensor:
        """h_u = max_i σ(q_ui m_i), with q_u = softmax(S_u) and m_i = W_h z_i + b; zero without neighbours.

        Each node's neighbours are at its `places` in `z`.
        """
        absent, m = torch.where(present, 0.0, -1e9), self.w_h(z)
        q = (strengths + absent).softmax(1)
        with torch.no_grad():  # only the largest terms have a gradient
            largest = _argmax(F.embedding(places, m).mul_(q.unsqueeze(2)).add_(absent.unsqueeze(2)))
        terms = torch.addcmul(absent[:, :1], q.gather(1, largest), m.gather(0, places.gather(1, largest)))
        return terms.sigmoid()  # σ rises, so it can follow the max

    def forward(self, inputs: Tensor) -> Tensor:
        """From [h_u ‖ z_v ‖ Δ_v]."""
        return self.weights(inputs).sigmoid()


class Intensity(nn.Module):
    """λ_k = ψ_k softplus(g_k / ψ_k), with g_k = ω_k·[z_u ‖ z_v] + z_uᵀB_k z_v + b_k.

    g_k is one form [z_u ‖ 1]ᵀ M_k [z_v ‖ 1], whose last column and row are ω_k. A `symmetric` log averages both orders.
    """

    def __init__(self, size: int, bilinear: bool, symmetric: bool) -> None:
        super().__init__()
        self.symmetric = symmetric
        self.form = nn.Parameter(torch.eye(size + 1).repeat(len(KINDS), 1, 1) * 0.1)
        self.log_psi = nn.Parameter(torch.zeros(len(KINDS)))
        mask = torch.ones(size + 1, size + 1)
        mask[:-1, :-1] = bilinear
        self.mask = nn.Buffer(mask, persistent=False)

    def queries(self, ends: Tensor) -> Tensor:
        """[kinds, roles · nodes, d + 1]: all the work on one end alone, however many others it meets, over ψ.

        `ends` [roles, nodes, d + 1] holds [z ‖ 1] of sources and then, if there are two roles, of targets.
        """
        form = self.form * (self.mask / self.log_psi.exp().view(-1, 1, 1))
        form = (form + form.mT) / 2 if self.symmetric else form
        forms = torch.stack([form.permute(1, 0, 2), form.permute(2, 0, 1)][: len(ends)]).flatten(2)
        return ends.bmm(forms).view(-1, len(KINDS), ends.shape[2]).transpose(0, 1)

    def forward(self, products: Tensor) -> Tensor:
        """λ [kinds, Q, C] from the products of `queries` with the other ends. The floor keeps its logarithm finite."""
        return self.log_psi.exp().view(-1, 1, 1) * F.softplus(products) + 1e-20


def _argmax(values: Tensor) -> Tensor:
    """Along the middle of three axes. As a pooling over channels that lie last, it takes a fifth of the time."""
    return F.max_pool2d_with_indices(values.unsqueeze(1).permute(0, 3, 1, 2), (1, values.shape[1]))[
        1
    ].flatten(1)


def with_one(*parts: Tensor) -> Tensor:
    """[z ‖ 1] from the parts of z."""
    return torch.cat([*parts, parts[0].new_ones(len(parts[0]), 1)], 1)
