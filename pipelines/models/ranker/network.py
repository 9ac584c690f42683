"""The small network that turns a pair's features into a score."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...cores import on_all_cores
from ...graph.arrays import slices
from ...standardising import Standardising

PAIRS_AT_ONCE = 8192
OUTPUT_SCALE = 4.0  # log-odds span tens, which small weights would be slow to reach
BY_COLUMN = ("mean", "scale", "first.weight")  # the weights whose last axis has an entry for each feature


class Network(Standardising):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden)
        self.second, self.output = nn.Linear(hidden, hidden // 2), nn.Linear(hidden // 2, 1)
        nn.init.constant_(self.output.bias, -1.0)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """A feature that those weights ignored keeps its present mean and scale, so that it can be learned now."""
        ignored = weights["scale"].to(self.scale.device) == 0
        mean, scale = self.mean.clone(), self.scale.clone()
        self.load_state_dict(weights)
        self.mean, self.scale = (
            mean.where(ignored, self.mean),
            scale.where(ignored, self.scale) * (scale != 0),
        )
        self.first.weight.data[:, ignored] = 0

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = F.linear(inputs.flatten(0, -2).float(), *self.first_on_raw_inputs()).relu_()
        return OUTPUT_SCALE * self.output(self.second(hidden).relu_()).view(inputs.shape[:-1])


def scored_in_parts(
    score: Callable[[slice, slice], Tensor], shape: tuple[int, ...], in_threads: bool
) -> np.ndarray:
    """[Q, C] from the scores of a few rows and columns at a time, so that their features stay in cache."""
    scores, (queries, width) = np.empty(shape, np.float32), shape

    @torch.no_grad()
    def fill(part: tuple[slice, slice]) -> None:
        scores[part] = score(*part).cpu().numpy()

    parts = product(slices(queries, max(PAIRS_AT_ONCE // width, 1)), slices(width, PAIRS_AT_ONCE))
    on_all_cores(fill, list(parts), in_threads)
    return scores
