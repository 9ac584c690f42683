"""How TGN trains: each true target against a random one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from ...graph.arrays import slices
from ..memory import MemoryObjective

if TYPE_CHECKING:
    from .model import TGN

EVENTS_PER_STEP = 5  # times batch_size: a larger timestamp is learned from in several steps


class LinkObjective(MemoryObjective):
    """Each batch first takes in the batch before it, so the updater learns and no event sees itself."""

    anneals = True
    model: "TGN"

    def __init__(self, model: "TGN", train_stop: int) -> None:
        super().__init__(model, train_stop)
        self.negatives = model.target_sampler(train_stop)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        model, log = self.model, self.model.history.log
        signs = model.tensor(np.array([-1, 1], np.float32))  # −log σ(true) − log(1 − σ(negative))
        for start, _, query_slots in self.stream(rng):
            model.seek(start)
            for part in slices(len(query_slots), EVENTS_PER_STEP * model.settings.batch_size):
                slots = query_slots[part]
                targets = np.column_stack([log.slot_nodes[slots ^ 1], self.negatives.sample(len(slots), rng)])
                scores = model.pair_scores(log.slot_nodes[slots], targets, log.time[slots >> 1])
                yield F.softplus(scores * signs).mean()
                model.just_updated = None
