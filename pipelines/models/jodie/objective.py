"""How JODIE trains: it predicts the next target's embedding, so it needs no negatives."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...training.plans import Planned
from ..recurrent import Reading, StreamObjective
from ..rows import take

if TYPE_CHECKING:
    from .model import JODIE, Sources


class Queries(NamedTuple):
    sources: "Sources"
    targets: Planned
    reading: Reading  # the nodes of `sources`, the targets, and both ends of each pending event before it


class NextEmbeddingObjective(StreamObjective):
    """‖j̃ − [j ‖ j̄]‖², with the target detached, plus how far each event moves its two nodes."""

    model: "JODIE"

    def loss(self, slots: np.ndarray, pending: Tensor, rng: np.random.Generator) -> Tensor:
        model, count, events = self.model, len(slots), len(pending) // 2
        if model.schema.undirected:  # each epoch draws which end is the source
            plan = model.sent(self._plan(slots, events))
        else:
            plan = model.sent(self.kept.get(("queries", slots[0]), self._plan, slots, events))
        table = model.table(plan.reading, pending)
        inputs, targets, ends = plan.reading.places.split([2 * count, count, 2 * events])
        with torch.no_grad():
            truth = torch.cat([table.index_select(0, targets), model.codes(plan.targets)], 1)
            before = table.index_select(0, ends)
        predicted = model.prediction(
            plan.sources, take(table, inputs), model.static(plan.sources.nodes)
        ).whole
        error, drift = (
            F.mse_loss(predicted, truth, reduction="sum"),
            F.mse_loss(pending, before, reduction="sum"),
        )
        return (error / count).add(drift, alpha=model.settings.drift_weight / events)

    def _plan(self, slots: np.ndarray, pending: int) -> Queries:
        model, log = self.model, self.model.history.log
        events = np.arange(model.position, model.position + pending)
        targets, times = log.slot_nodes[slots ^ 1], log.time[slots // 2]
        sources, last_slots = model.plan_sources(log.slot_nodes[slots], times)
        reading = model.plan_reading(
            np.concatenate([sources.nodes, targets, log.ends[events].ravel()]),
            np.concatenate([last_slots, model.last_slots(targets, times), model.previous_slots(events)]),
        )
        return Queries(sources, targets, reading)
