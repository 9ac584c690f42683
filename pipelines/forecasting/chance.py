"""Turns a score for the horizon into the log-odds that a source picks the target, given that it is active.

The map is piecewise linear and rising, so a source's ranking stays as it is. Its level and slopes depend on the
source: one who picks fifty targets a week has far better chances than one who picks two.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import WIDTH
from .network import Network, minimise

KNOTS = (-11.0, -8.0, -6.0, -4.5, -3.0, -1.5, 0.0)
LEAST_SLOPE = 0.1


class PairChance(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = Network(WIDTH + 1, 16, 2 + len(KNOTS))
        middle = KNOTS[len(KNOTS) // 2]
        edges = torch.tensor([-torch.inf, *KNOTS, torch.inf])
        self._lows, self._highs = (nn.Buffer(each, persistent=False) for each in (edges[:-1], edges[1:]))
        self._origin = nn.Buffer(torch.tensor(middle).clamp(self._lows, self._highs), persistent=False)

    def forward(self, sources: Tensor, scores: Tensor) -> Tensor:
        """[Q, C] from what `describe` gives of the sources, and their `scores` [Q, C]."""
        outputs = self.network(sources)
        slopes = LEAST_SLOPE + (1 - LEAST_SLOPE) * (outputs[:, 1:] / 2).exp()
        odds = KNOTS[len(KNOTS) // 2] + outputs[:, :1] - slopes @ self._origin[:, None]
        for piece in range(slopes.shape[1]):
            odds = odds.addcmul(scores.clamp(self._lows[piece], self._highs[piece]), slopes[:, piece, None])
        return odds

    @staticmethod
    def describe(features: Tensor, amounts: Tensor) -> Tensor:
        """From the forecaster's input and its amounts."""
        return torch.cat([features, amounts[:, :1].log1p()], 1)

    def fit(
        self, sources: Tensor, scores: Tensor, picked: Tensor, weights: Tensor, rng: np.random.Generator
    ) -> None:
        """`weights` [Q, C] say how many pairs each stands for."""
        self.network.standardise(sources)
        weights = weights / ((weights * picked).sum(1).mean() + 1e-6)
        with torch.no_grad():
            foreseen = (weights * self(sources, scores).sigmoid()).sum(1).mean()
            self.network.output.bias[0] = -foreseen.clamp(1e-3, 1e3).log()

        def loss(batch: Tensor) -> Tensor:
            odds = self(sources[batch], scores[batch])
            return F.binary_cross_entropy_with_logits(odds, picked[batch], weights[batch]) * scores.shape[1]

        minimise(self.network, loss, len(sources), 128, 200, 0.5, rng)


def both(first: Tensor, second: Tensor) -> Tensor:
    """The log-odds of two things happening, from the log-odds of the first and of the second given the first."""
    return -torch.logaddexp(torch.logaddexp(-first, -second), -first - second)
