"""How TGN trains: each true target against a random one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from ...graph.arrays import slices
from ..memory import MemoryObjective
from ..rows import take
from .plans import Inbox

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
        self._signs = model.tensor(np.array([-1, 1], np.float32))

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        model, before = self.model, self.skipped
        for start, _, query_slots in self.stream(rng):
            for part in slices(len(query_slots), EVENTS_PER_STEP * model.settings.batch_size):
                inboxes: tuple[Inbox, ...] = ()
                if model.position < start:
                    model.seek(before)  # past any batches that had no query
                    inboxes, model.position = self.kept.get(start, model.plan_update, before, start), start
                yield self._loss(inboxes, query_slots[part], rng)
            before = start

    def _loss(self, inboxes: tuple[Inbox, ...], slots: np.ndarray, rng: np.random.Generator) -> Tensor:
        """−log σ(true) − log(1 − σ(negative))."""
        model, log, count = self.model, self.model.history.log, len(slots)
        ends = np.column_stack([log.slot_nodes[slots ^ 1], self.negatives.sample(count, rng)])
        nodes, times = np.append(log.slot_nodes[slots], ends), log.time[slots >> 1]
        plan = model.plan_encoding(
            nodes, np.append(times, times.repeat(2)), inboxes[0].nodes if inboxes else None
        )
        z = model.embeddings(model.sent(plan), model.take_in(model.sent(inboxes)))
        sources = self._applied(model.source_input, z, plan.places[:count]).unsqueeze(1)
        targets = self._applied(model.target_input, z, plan.places[count:]).view(count, 2, -1)
        return F.softplus(model.decode(sources, targets) * self._signs).sum() / (2 * count)

    def _applied(self, layer: nn.Linear, z: Tensor, places: np.ndarray) -> Tensor:
        """`layer(z[places])`, computed once for a row that is read many times."""
        first, last = places.min(), places.max()
        return take(layer(z[first : last + 1]), self.model.tensor(places - first))
