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
    "pair_closeness", "pair_earlier_closeness", "pair_first_closeness", "pair_occasions", "pair_goals",
    "pair_occasions_ago", "pair_fast_share", "pair_slow_share", "pair_fast_rate", "pair_middle_rate",
    "pair_slow_rate", "pair_loyalty", "pair_pick_rank", "pair_rank", "pair_is_self",
    "reverse_closeness", "reverse_occasions", "reverse_slow_share", "reverse_middle_rate", "reverse_slow_rate",
    "reverse_unanswered",
    "target_in_closeness", "target_in_earlier_closeness", "target_in_first_closeness", "target_in_occasions",
    "target_in_partners", "target_in_repeating", "target_in_rate_0", "target_in_rate_1", "target_in_rate_2",
    "target_in_rate_3", "target_in_rate_4", "target_in_new_rate_1", "target_in_new_rate_2",
    "target_in_new_rate_3", "target_in_new_rate_4",
    "target_out_closeness", "target_out_rate_1", "target_out_rate_2", "target_out_rate_3",
    "source_out_closeness", "source_out_occasions", "source_out_partners", "source_out_repeating",
    "source_out_rate_1", "source_out_rate_3", "source_in_closeness", "source_repeats_last", "source_replies",
    "source_target_closeness", "source_target_partners", "source_crowding", "log_pace",
)
# fmt: on
EMBEDDING_COLUMNS = 4  # their score, whether they know the source and the target, and whether they take part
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
        self,
        model: Model,
        sources: np.ndarray,
        targets: np.ndarray,
        times: np.ndarray,
        scores: np.ndarray | None,
    ) -> Tensor:
        """[Q, C, width], given the `scores` [Q, C] of the model's embeddings, if those take part."""
        features = model.signals.features(sources, targets, times)
        rows = features.take([*map(COLUMN.__getitem__, self.columns), *[0] * EMBEDDING_COLUMNS], 2)
        own = rows[..., -EMBEDDING_COLUMNS:]
        if scores is None:
            own[:] = 0
        else:
            knows_source, knows_target = (model.trained(nodes) != UNKNOWN for nodes in (sources, targets))
            for column, values in enumerate([scores, knows_source[:, None], knows_target, 1]):
                own[..., column] = values
        inputs, (mean, deviation) = model.tensor(rows), self.scale
        inputs[..., :-EMBEDDING_COLUMNS].log1p_()
        inputs[..., -EMBEDDING_COLUMNS].sub_(mean).div_(2 * deviation).asinh_().mul_(inputs[..., -1])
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

        def score(rows: slice, columns: slice) -> Tensor:
            own = None if scores is None else scores[rows, columns]
            return network(self.inputs(model, sources[rows], targets[rows, columns], times[rows], own))

        return scored_in_parts(score, targets.shape, bool((times == times[:1]).all()))
