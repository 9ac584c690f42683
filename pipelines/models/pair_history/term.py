"""score = f(the pair's recency and count, the target's popularity, the embeddings' score), for each task.

A twin of each network does without the embeddings. It is never served: it shows how much they add.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import UNKNOWN
from ...signals.features import COLUMN
from ...training.model import Model
from ..ranker.columns import require_columns
from ..ranker.network import Network, scored_in_parts

# fmt: off
COLUMNS = (
    "pair_closeness", "pair_earlier_closeness", "pair_occasions", "pair_goals", "pair_occasions_ago",
    "pair_fast_share", "pair_slow_share", "pair_fast_rate", "pair_middle_rate", "pair_slow_rate", "pair_is_self",
    "reverse_closeness", "reverse_occasions", "reverse_middle_rate",
    "target_in_closeness", "target_in_first_closeness", "target_in_partners", "target_in_rate_0",
    "target_in_rate_1", "target_in_rate_2", "target_in_rate_3", "target_in_rate_4", "target_in_new_rate_2",
    "target_in_new_rate_3", "target_out_closeness", "target_out_rate_1",
    "source_out_closeness", "source_out_occasions", "source_out_partners",
)
# fmt: on
EMBEDDING_COLUMNS = 3  # its score, and whether it was trained on the source and on the target
HIDDEN = 32


class PairTerm(nn.Module):
    scale: Tensor  # the mean and the deviation of the embeddings' scores

    def __init__(self, tasks: Sequence[str], columns: Sequence[str] = COLUMNS) -> None:
        super().__init__()
        require_columns(columns, COLUMN)
        self.columns, self.width = list(columns), len(columns) + EMBEDDING_COLUMNS
        self.networks, self.without_embeddings = (
            nn.ModuleDict({task: Network(self.width, HIDDEN) for task in tasks}) for _ in range(2)
        )
        self.scale = nn.Buffer(torch.tensor([0.0, 1.0]))

    def inputs(
        self, model: Model, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, scores: np.ndarray
    ) -> Tensor:
        """[Q, C, width], given the `scores` [Q, C] of the model's embeddings."""
        features = model.signals.features(sources, targets, times)
        rows = features.take([*map(COLUMN.__getitem__, self.columns), *[0] * EMBEDDING_COLUMNS], 2)
        rows[..., -3], rows[..., -2] = scores, model.trained(sources)[:, None] != UNKNOWN
        rows[..., -1] = model.trained(targets) != UNKNOWN
        inputs, (mean, deviation) = model.tensor(rows), self.scale
        inputs[..., :-EMBEDDING_COLUMNS].log1p_()
        inputs[..., -3].sub_(mean).div_(2 * deviation).asinh_()
        return inputs

    def forward(
        self,
        model: Model,
        sources: np.ndarray,
        targets: np.ndarray,
        times: np.ndarray,
        scores: np.ndarray | None,
        ahead: bool,
    ) -> np.ndarray:
        """[Q, C]. Without the embeddings' `scores`, the twin answers."""
        networks = self.without_embeddings if scores is None else self.networks
        network = cast(Network, networks["horizon" if ahead else "next_event"])
        given = np.zeros(targets.shape, np.float32) if scores is None else scores

        def score(rows: slice, columns: slice) -> Tensor:
            return network(
                self.inputs(model, sources[rows], targets[rows, columns], times[rows], given[rows, columns])
            )

        return scored_in_parts(score, targets.shape, bool((times == times[:1]).all()))
