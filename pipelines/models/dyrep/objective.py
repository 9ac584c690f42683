"""How DyRep trains: the likelihood of a point process."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...graph import NegativeSampler
from ..recurrent import StreamObjective
from .timing import fit_pace

if TYPE_CHECKING:
    from .model import DyRep

PACE_STEPS = 250  # the pace is fitted on an epoch's last steps


class SurvivalObjective(StreamObjective):
    """−log λ of each event, plus a Monte Carlo estimate of ∫Λ since the later of its nodes' last events."""

    model: "DyRep"

    def __init__(self, model: "DyRep", train_stop: int) -> None:
        super().__init__(model, train_stop, model.settings.static_learning_rate)
        targets = model.target_sampler(train_stop)
        sources = NegativeSampler(model.history.log.source[:train_stop])
        self.sides = targets if model.schema.undirected else sources, targets
        self._seen: deque[tuple[np.ndarray, Tensor]] = deque(maxlen=PACE_STEPS)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        self._seen.clear()
        yield from super().losses(rng)
        gaps, rates = zip(*self._seen, strict=True)
        pace = fit_pace(self.model.schema, np.concatenate(gaps), *torch.cat(rates, 1).cpu().numpy())
        self.model.pace.copy_(self.model.tensor(pace))

    def loss(self, slots: np.ndarray, results: Tensor, rng: np.random.Generator) -> Tensor:
        model, events = self.model, slots // 2
        pairs, times = model.history.log.ends[events], model.history.log.time[events]
        negatives = np.stack(
            [side.sample((len(events), model.settings.samples), rng) for side in self.sides], 1
        )
        rates, total = model.survival(pairs, negatives, times)
        own = rates.gather(1, model.tensor(model.kinds(events)).unsqueeze(1)).squeeze(1)
        gaps = model.gaps(pairs, times)
        self._seen.append((gaps, torch.stack([rates.sum(1), total]).detach()))
        return (total * model.tensor(model.schema.elapsed(gaps[:, 0])) - own.log()).mean()
