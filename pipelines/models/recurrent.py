"""Models in which each event gives both its nodes a new embedding."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..graph import Schema
from ..graph.arrays import slices
from ..training.plans import Planned
from .lookups import Lookup, LookupAdam
from .memory import MemoryModel, MemoryObjective
from .newcomers import StaticSettings, with_newcomers
from .rows import take

EVENTS_AT_ONCE = 2048  # a larger timestamp is taken in several parts


class Reading(NamedTuple):
    """Embeddings by their `places` in a table: of the `new` nodes, the `stored` ones, and then the pending slots."""

    new: Planned
    stored: Planned
    places: Planned


class Context(NamedTuple):
    """By slot."""

    events: Planned
    columns: Planned  # Δ since the node's previous event, and the event's kind


class RecurrentModel(MemoryModel):
    """A query reads each node's embedding after its last earlier event, even one that is still pending.

    The pending events are run once, and their results kept by slot, so a whole batch of queries
    shares that work and its gradient.
    """

    settings: StaticSettings
    static: Lookup

    def __init__(self, settings: StaticSettings, schema: Schema, size: int) -> None:
        super().__init__(settings, schema)
        self.start = nn.Parameter(torch.rand(size))
        self.node_input = nn.Linear(schema.node_scaler.width, size) if schema.node_scaler.width else None
        self.context_size = 1 + schema.event_scaler.width + len(schema.kinds)
        self.memory_size = size

    @abstractmethod
    def squash(self, values: Tensor) -> Tensor:
        """Bring values into the range of an embedding."""

    @abstractmethod
    def plan_events(self, events: np.ndarray) -> Any:
        """For `advance`, with every event reading the stored state."""

    def plan_run(self, start: int, stop: int) -> Any:
        """The same for the consecutive events after the state's position, which a model may let see each other."""
        return self.plan_events(np.arange(start, stop))

    @abstractmethod
    def advance(self, plan: Any) -> Tensor:
        """[slots, memory_size]: both ends' memory after each event."""

    def readout(self, memory: Tensor) -> Tensor:
        """The embedding that a memory stands for."""
        return memory

    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        return {"memory": self.zeros(nodes, self.memory_size)}

    def reset(self) -> None:
        super().reset()
        self._pending: tuple[int, int, Tensor] | None = None  # a run's bounds, and its results

    @contextmanager
    def restoring(self) -> Iterator[None]:
        with super().restoring():
            pending = self._pending
            try:
                yield
            finally:
                self._pending = pending

    def erase(self, node: int) -> None:
        self.static.erase(node)

    def static_at(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        if not self.settings.infer_newcomers:
            return self.static(nodes)
        return with_newcomers(self, self.static, nodes, times, same_side=True)

    def run_pending(self, stop: int, plan: Any = None) -> Tensor:
        """[slots, memory_size]: memories after each event from the state's position to `stop`, kept for `read`."""
        results = self.advance(self.sent(plan or self.plan_run(self.position, stop)))
        self._pending = self.position, stop, results
        return results

    def update(self, start: int, stop: int) -> None:
        """Each node keeps the result of its last event."""
        newest_first = self.history.log.slot_nodes[2 * start : 2 * stop][::-1]
        nodes, from_end, _ = self.batch_index.distinct(newest_first)
        nodes, slots = nodes[::-1], 2 * stop - 1 - from_end[::-1]  # in order of time
        if (results := self._pending_until(stop)) is None:
            self._store(nodes, self._after(slots))
        else:
            self._store(nodes, results.detach().index_select(0, self.tensor(slots - 2 * start)))

    def sketch(self, nodes: np.ndarray, slots: np.ndarray, position: int) -> None:
        order = np.argsort(slots)
        for part in slices(len(order), EVENTS_AT_ONCE):
            self._store(nodes[order[part]], self._after(slots[order[part]]))

    def _after(self, slots: np.ndarray) -> Tensor:
        """The memory after the event at each of these ascending slots, all from the stored state."""
        memory = torch.empty(len(slots), self.memory_size, device=self.device)
        for part in slices(len(slots), EVENTS_AT_ONCE):
            events = slots[part] >> 1
            first = np.append(True, events[1:] != events[:-1])
            rows = 2 * np.cumsum(first) - 2 + (slots[part] & 1)
            results = self.advance(self.sent(self.plan_events(events[first]))).detach()
            torch.index_select(results, 0, self.tensor(rows), out=memory[part])
        return memory

    def _store(self, nodes: np.ndarray, memory: Tensor) -> None:
        self.state["memory"].index_copy_(0, self.tensor(nodes.astype(np.int64)), memory)

    def plan_reading(
        self, nodes: np.ndarray, last_slots: np.ndarray | None = None, apart: bool = False
    ) -> Reading:
        """Of each node after the event at its slot, or before any event for -1. Without slots, as it is stored.

        New nodes share one row, unless they have features or are wanted `apart`.
        """
        if last_slots is None:
            places = np.empty(len(nodes), np.int64)
            is_stored = self.history.is_known(nodes, self.position)
            is_new = ~is_stored
        else:
            places, is_new = last_slots - 2 * self.position, last_slots < 0
            is_stored = (places < 0) ^ is_new
        new, new_places = np.zeros(1, nodes.dtype), np.zeros((), np.int64)
        if apart or self.node_input:
            new, _, new_places = self.batch_index.distinct(nodes[is_new])
        stored, _, stored_places = self.batch_index.distinct(nodes[is_stored])
        places += len(new) + len(stored)
        places[is_new], places[is_stored] = new_places, len(new) + stored_places
        return Reading(new, stored, places)

    def table(self, reading: Reading, pending: Tensor | None = None) -> Tensor:
        """The embeddings that a reading chooses from. A node without an event has the learned start."""
        start = self.start.unsqueeze(0)
        if self.node_input:
            start = start + self.node_input(self.node_features(reading.new))
        memories = self.state["memory"].index_select(0, reading.stored), pending
        known = (self.readout(rows) for rows in memories if rows is not None)
        return torch.cat([self.squash(start).expand(len(reading.new), -1), *known])

    def recall(self, reading: Reading, pending: Tensor | None = None) -> Tensor:
        return take(self.table(reading, pending), reading.places)

    def read(self, nodes: np.ndarray, last_slots: np.ndarray) -> Tensor:
        """Each node's embedding after the event at its slot, or before any event for -1."""
        pending, stop = None, int(last_slots.max(initial=-1)) // 2 + 1
        if stop > self.position and (pending := self._pending_until(stop)) is None:
            pending = self.run_pending(min(self.position + self.settings.batch_size, len(self.history)))
        return self.recall(self.sent(self.plan_reading(nodes, last_slots)), pending)

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.read(nodes, self.last_slots(nodes, times))

    def last_slots(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.history.latest(nodes, self.history.log.position(times), 1)[:, 0]

    def idle(self, last_slots: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Ticks from each slot's event to each time; none for -1."""
        ticks, known = np.zeros(len(times), np.int64), last_slots >= 0
        ticks[known] = times[known] - self.history.log.time[last_slots[known] // 2]
        return ticks

    def previous_slots(self, events: np.ndarray) -> np.ndarray:
        """For both ends of each event, the same node's slot in its event before."""
        return self.history.latest(self.history.log.ends[events].ravel(), events.repeat(2), 1)[:, 0]

    def plan_context(self, events: np.ndarray, previous_slots: np.ndarray) -> Context:
        log, twice = self.history.log, events.repeat(2)
        elapsed = self.schema.elapsed(self.idle(previous_slots, log.time[twice])) / 4  # near 1, typically
        return Context(twice, np.column_stack([elapsed, self.schema.one_hot(log.kind[twice])]))

    def context(self, plan: Context) -> Tensor:
        """[slots, context_size]: Δ since the node's previous event, and the event's features and kind."""
        if not self.schema.event_scaler.width:
            return plan.columns
        return torch.cat([plan.columns[:, :1], self.event_features(plan.events), plan.columns[:, 1:]], 1)

    def _pending_until(self, stop: int) -> Tensor | None:
        if self._pending is None:
            return None
        start, until, results = self._pending
        return results if start == self.position and until >= stop else None


class StreamObjective(MemoryObjective):
    """One step for each batch. The gradient runs back through the batch's own earlier events."""

    model: RecurrentModel

    def __init__(self, model: RecurrentModel, train_stop: int, lookup_rate: float) -> None:
        super().__init__(model, train_stop)
        self.lookup_rate = lookup_rate

    @abstractmethod
    def loss(self, slots: np.ndarray, pending: Tensor, rng: np.random.Generator) -> Tensor:
        """For the queries at these slots, given the results of `run_pending`."""

    def optimiser(self) -> torch.optim.Optimizer:
        return LookupAdam(self.model, self.model.settings.learning_rate, self.lookup_rate)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        model, size = self.model, self.model.settings.batch_size
        for start, stop, query_slots in self.stream(rng):
            with torch.no_grad():
                model.seek(start)
            # Past its first `size` events a batch is one timestamp, which none of its queries reads.
            stop = min(stop, start + 2 * size)
            for part in slices(len(query_slots), EVENTS_AT_ONCE):
                pending = model.run_pending(stop, self.kept.get(start, model.plan_run, start, stop))
                yield self.loss(query_slots[part], pending, rng)
