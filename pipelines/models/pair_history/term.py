"""For each task: score = h(the pair's history) · (1 + a) + b + w(what is known of the pair) · the embeddings' score.

a and b change no ranking, so h alone shows how much the embeddings add.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...graph import UNKNOWN
from ...signals.features import COLUMN
from ...signals.logarithm import take_logs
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
EMBEDDING_COLUMNS = 3  # whether they know the source, whether they know the target, and their score
HIDDEN = 32


class Blend(nn.Module):
    """It starts at h, so embeddings that tell nothing new change little."""

    def __init__(self, pair_occasions: int) -> None:
        super().__init__()
        self.pair_occasions = pair_occasions  # its column
        self.a, self.b = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
        self.w = nn.Parameter(torch.zeros(1, 4))

    def forward(self, h: Tensor, inputs: Tensor) -> Tensor:
        knows_source, knows_target, score = inputs[..., -EMBEDDING_COLUMNS:].float().unbind(-1)
        met, knows_both = (inputs[..., self.pair_occasions] > 0).float(), knows_source * knows_target
        w = F.linear(torch.stack([1 - met, met, (1 - met) * knows_both, met * knows_both], -1), self.w)[
            ..., 0
        ]
        return h * (1 + self.a) + self.b + w * score


class PairTerm(nn.Module):
    scale: Tensor  # the mean and the deviation of the embeddings' scores

    def __init__(self, tasks: Sequence[str], columns: Sequence[str] = COLUMNS) -> None:
        super().__init__()
        require_columns(columns, COLUMN)
        self.columns, self.width = list(columns), len(columns) + EMBEDDING_COLUMNS
        self.networks = nn.ModuleDict({task: Network(len(columns), HIDDEN) for task in tasks})
        self.blends = nn.ModuleDict({task: Blend(self.columns.index("pair_occasions")) for task in tasks})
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
        if scores is not None:
            rows[..., -3], rows[..., -2] = (
                model.trained(sources)[:, None] != UNKNOWN,
                model.trained(targets) != UNKNOWN,
            )
            rows[..., -1] = scores
        take_logs(rows.reshape(-1, self.width), len(self.columns))
        inputs, (mean, deviation) = model.tensor(rows), self.scale
        inputs[..., -1].sub_(mean).div_(2 * deviation).asinh_().mul_(2 * (scores is not None))
        return inputs

    def history(self, task: str, inputs: Tensor) -> Tensor:
        return self.networks[task](inputs[..., :-EMBEDDING_COLUMNS])

    def forward(
        self,
        model: Model,
        sources: np.ndarray,
        targets: np.ndarray,
        times: np.ndarray,
        scores: np.ndarray | None,
        ahead: bool,
    ) -> np.ndarray:
        """[Q, C]. Without the embeddings' `scores`, it is h."""
        task = "horizon" if ahead else "next_event"

        def score(rows: slice, columns: slice) -> Tensor:
            own = None if scores is None else scores[rows, columns]
            inputs = self.inputs(model, sources[rows], targets[rows, columns], times[rows], own)
            h = self.history(task, inputs)
            return h if own is None else self.blends[task](h, inputs)

        return scored_in_parts(score, targets.shape, bool((times == times[:1]).all()))
