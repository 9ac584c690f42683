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

    def loss(self, slots: np.ndarray, pending: Tensor, rng: np.random.Generator) -> Tensor:
        model, events = self.model, slots // 2
        positions, gaps, kinds = self.kept.get(("queries", events[0]), self._plan, events)
        negatives = [side.sample((len(events), model.settings.samples), rng) for side in self.sides]
        nodes = np.dstack([model.history.log.ends[events].T, negatives])[::-1]
        rates, total = model.survival(*self._read(nodes, positions, pending))
        own = rates.gather(0, model.tensor(kinds[None])).squeeze(0)
        with torch.no_grad():
            self._seen.append((gaps, torch.stack([rates.sum(0), total])))
        return (total * model.tensor(model.schema.elapsed(gaps[:, 0])) - own.log()).sum() / len(events)

    def _plan(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What does not depend on the negatives."""
        model, log = self.model, self.model.history.log
        return (
            log.position(log.time[events]),
            model.gaps(log.ends[events], log.time[events]),
            model.kinds(events),
        )

    def _read(self, nodes: np.ndarray, positions: np.ndarray, pending: Tensor) -> tuple[Tensor, Tensor]:
        """For `survival`. All who read one embedding share its look-up, and so its dropout."""
        model, flat = self.model, nodes.ravel()
        last_slots = model.history.latest(flat, np.tile(positions.repeat(nodes.shape[2]), 2), 1)[:, 0]
        plan = model.plan_reading(flat, last_slots, apart=True)
        waiting = model.history.log.slot_nodes[2 * model.position :][: len(pending)]
        reading, owners = model.sent(plan), model.tensor(np.concatenate([plan.new, plan.stored, waiting]))
        return model.with_static(model.table(reading, pending), owners), reading.places.view(nodes.shape)
