"""A rough score that picks, from a source's candidates, the few that are worth a model's own."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..graph import UNKNOWN
from ..standardising import Standardising
from .transfer import upload

HIDDEN, FITTED_K = 16, 10
LEAST_OPEN, MOST_OPEN = 0.9, 2  # of the targets that were open when it was fitted


class Tier(NamedTuple):
    """How thoroughly the candidates are retrieved."""

    candidates: int
    searches: bool  # among vectors: the factors', the encoder's and the catalogue's


class Sieve(Standardising):
    """It has been checked for one kind of list, which its buffers describe, and serves no other."""

    def __init__(self, width: int, tier: Tier, targets: int, repeats: bool) -> None:
        super().__init__(width, HIDDEN)
        self.output = nn.Linear(HIDDEN, 1, bias=False)
        self.candidates, self.searches, self.targets, self.repeats, self.kept = (
            nn.Buffer(torch.tensor(int(value))) for value in (*tier, targets, repeats, 0)
        )

    def forward(self, evidence: Tensor) -> Tensor:
        """[Q, C] from [Q, C, any]. Later releases may give more columns than it has learned from."""
        (weight, bias), columns = self.first_on_raw_inputs(), evidence.flatten(0, 1)[:, : len(self.mean)]
        hidden = torch.addmm(bias[:, None], weight, columns.T).relu_()
        return (self.output.weight @ hidden).view(evidence.shape[:2])

    def serves(self, targets: int, repeats: bool, k: int) -> bool:
        has_room = self.width(k) < int(self.candidates)
        return (
            has_room
            and repeats == bool(self.repeats)
            and LEAST_OPEN <= targets / int(self.targets) <= MOST_OPEN
        )

    def width(self, k: int) -> int:
        """How many candidates it lets through for a list of `k`."""
        return int(self.kept) * max(k, FITTED_K) // FITTED_K

    @torch.no_grad()
    def best(self, candidates: np.ndarray, evidence: np.ndarray, count: int) -> np.ndarray:
        """The columns of each row's `count` best candidates, in no order."""
        scores = self(upload(evidence, self.mean.device)).cpu().numpy()
        scores[candidates == UNKNOWN] = -np.inf
        return np.argpartition(scores, -count)[:, -count:]
