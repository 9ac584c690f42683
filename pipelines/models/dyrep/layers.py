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

    def neighbourhood(self, messages: Tensor, strengths: Tensor, present: Tensor) -> Tensor:
        """h_u = max_i σ(q_ui m_i), with q_u = softmax(S_u) and m_i = W_h z_i + b; zero without neighbours."""
        q = torch.where(present, strengths, -1e9).softmax(1).unsqueeze(2)
        absent = torch.where(present, 0.0, -1e9).unsqueeze(2)
        terms = torch.addcmul(absent, q, messages)
        # max has the cheaper gradient, and amax the cheaper value.
        largest = terms.max(1).values if terms.requires_grad else terms.amax(1)
        return largest.sigmoid()  # σ rises, so it can follow the max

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

    def queries(self, embeddings: Tensor, as_targets: bool = False) -> Tensor:
        """[nodes, kinds, d + 1]: all the work on one end alone, however many others it meets."""
        form = (self.form + self.form.mT) / 2 if self.symmetric else self.form.mT if as_targets else self.form
        stacked = (form * self.mask).transpose(0, 1).flatten(1)
        return torch.addmm(stacked[-1], embeddings, stacked[:-1]).unflatten(1, (len(KINDS), -1))

    def forward(self, queries: Tensor, others: Tensor) -> Tensor:
        """λ [Q, kinds, C] with the other ends [Q or 1, C, d]. The floor keeps its logarithm finite."""
        weights, bias = queries.split([others.shape[2], 1], 2)
        psi = self.log_psi.exp().unsqueeze(1)
        return psi * F.softplus((torch.einsum("qkd,qcd->qkc", weights, others) + bias) / psi) + 1e-20
