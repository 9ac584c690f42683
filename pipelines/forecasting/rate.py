"""Brings the source's own rate into a score for the next event.

A ranking network says which target comes next, if the source acts. This says whether it is about to:

    score = softmin(s + o₀, σ(o₂) · s + o₁)

The second line caps what a quiet source's favourite target can score. Both rise with s, so its ranking stays.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ..graph import History, Schema
from .activity import AGES, GOAL_EVENTS, OCCASIONS, RECEIVED, SCALES, read_activity
from .network import Network, minimise

MOST_EVENTS = 256  # of one source
COUNTED = (GOAL_EVENTS, OCCASIONS, RECEIVED)
PACE_EVENTS = (3, 30, 300)  # how long the whole log took for its last so many
WIDTH = len(COUNTED) * SCALES + AGES + len(PACE_EVENTS)
SHIFT = 3.0
JUDGED = 3000
SMOOTHING, EXACT = 0.5, 1e-4  # of the steps in AP, in units of score
ALLOWED_LOSS, ALLOWED_SHARE = 0.0035, 0.25  # of AP against random targets, and of what that AP lacks


def rate_inputs(history: History, schema: Schema, sources: np.ndarray, times: np.ndarray) -> np.ndarray:
    log, longest, instant = history.log, 2.0 * schema.span, schema.step / 4
    counts, ages, _ = read_activity(
        history, schema.undirected, sources, times, longest, schema.gap, MOST_EVENTS
    )
    back = log.position(times)[:, None] - PACE_EVENTS
    paces = (
        np.where(back >= 0, times[:, None] - log.time[back.clip(min=0)], np.inf)
        if len(log)
        else back + np.inf
    )
    closeness = np.log1p(longest / (np.hstack([ages, paces]) + instant))
    return np.hstack([np.log1p(4 * counts[:, COUNTED]).reshape(len(sources), -1), closeness]).astype(
        np.float32
    )


class SourceRate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = Network(WIDTH, 32, 3)

    def forward(self, sources: Tensor, scores: Tensor) -> Tensor:
        """[..., C] from `rate_inputs` [..., WIDTH] and `scores` [..., C]."""
        offset, cap, slope = self.network(sources).split(1, -1)
        return -torch.logaddexp(-(scores + offset + SHIFT), -(scores * slope.sigmoid() + cap + SHIFT))

    def fit(self, sources: Tensor, scores: Tensor, strength: float, rng: np.random.Generator) -> None:
        """A row has an event's source, then those of some earlier pairs: `sources` [Q, 1 + pairs, WIDTH].

        `scores` [Q, 1 + pairs, 2] are of the pair's target and of a random one. Telling events from earlier pairs
        costs some precision against random targets, so its weight follows how much of the allowed loss is spent.
        A `strength` below 1 weakens the result, which saves far more of that loss than it gives up.
        """
        self.network.standardise(sources.flatten(0, 1))
        lacking = 1 - _precision(scores[-JUDGED:, 0, 0], scores[-JUDGED:, 0, 1], EXACT)
        allowed = (ALLOWED_SHARE * lacking).clamp(1e-4, ALLOWED_LOSS)
        balance = torch.tensor(-1.0, device=scores.device)  # the log-odds of that weight

        def loss(batch: Tensor) -> Tensor:
            before = scores[batch]
            after = self(sources[batch], before)
            true, random, earlier = after[:, 0, 0], after[:, 0, 1], after[:, 1:, 0].flatten()
            with torch.no_grad():
                lost = _precision(before[:, 0, 0], before[:, 0, 1], EXACT) - _precision(true, random, EXACT)
                balance.add_((0.05 * (1 - lost / allowed)).clamp(-0.2, 0.2)).clamp_(-4, -0.4)
            return -torch.lerp(_precision(true, random), _precision(true, earlier), balance.sigmoid())

        minimise(self.network, loss, len(sources), 256, 600, 0.3, rng)
        self.network.output.weight.data *= strength


def _precision(true: Tensor, others: Tensor, smoothing: float = SMOOTHING) -> Tensor:
    """AP as if there were as many `others` as `true`, with a sigmoid in place of each comparison."""
    true, others = true / smoothing, others / smoothing
    hits = (true - true[:, None]).sigmoid().sum(1) + 0.5
    misses = (others - true[:, None]).sigmoid().mean(1) * len(true)
    return (hits / (hits + misses)).mean()
