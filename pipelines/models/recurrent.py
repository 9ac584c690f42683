"""Models in which each event gives both its nodes a new embedding."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ..graph import Schema
from ..graph.arrays import slices
from .lookups import Lookup, LookupAdam
from .memory import MemoryModel, MemoryObjective
from .newcomers import StaticSettings, with_newcomers

EVENTS_AT_ONCE = 2048  # a larger timestamp is taken in several parts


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
    def advance(self, events: np.ndarray) -> Tensor:
        """[events, 2, memory_size]: both ends' memory after each event, from the stored state."""

    def advance_run(self, start: int, stop: int) -> Tensor:
        """As `advance`, for consecutive events, which a model may let see each other's results."""
        return self.advance(np.arange(start, stop))

    def readout(self, memory: Tensor) -> Tensor:
        """The embedding that a memory stands for."""
        return memory

    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        return {"memory": self.zeros(nodes, self.memory_size)}

    def reset(self) -> None:
        super().reset()
        self._pending: tuple[int, Tensor] | None = None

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

    def run_pending(self, stop: int) -> Tensor:
        """[slots, memory_size]: memories after each event from the state's position to `stop`, kept for `read`."""
        results = self.advance_run(self.position, stop).flatten(0, 1)
        self._pending = self.position, results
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
            results = self.advance(events[first]).detach().flatten(0, 1)
            torch.index_select(results, 0, self.tensor(rows), out=memory[part])
        return memory

    def _store(self, nodes: np.ndarray, memory: Tensor) -> None:
        self.state["memory"].index_copy_(0, self.tensor(nodes.astype(np.int64)), memory)

    def stored(self, nodes: np.ndarray) -> Tensor:
        """Embeddings at the state's position."""
        memory = self.state["memory"].index_select(0, self.tensor(nodes))
        return self._embedding(memory, nodes, self.history.is_known(nodes, self.position))

    def read(self, nodes: np.ndarray, last_slots: np.ndarray) -> Tensor:
        """Each node's embedding after the event at its slot, or before any event for -1."""
        memory = self.state["memory"].index_select(0, self.tensor(nodes))
        places = last_slots - 2 * self.position
        if len(rows := np.flatnonzero(places >= 0)):
            results = self._pending_until(int(last_slots.max()) // 2 + 1)
            if results is None:
                results = self.run_pending(min(self.position + self.settings.batch_size, len(self.history)))
            memory.index_copy_(0, self.tensor(rows), results.index_select(0, self.tensor(places[rows])))
        return self._embedding(memory, nodes, last_slots >= 0)

    def _embedding(self, memory: Tensor, nodes: np.ndarray, known: np.ndarray) -> Tensor:
        """A node without an event has the learned start."""
        embeddings, new = self.readout(memory), np.flatnonzero(~known)
        if not len(new) and not self.training:  # in training, Adam is to see a gradient of zero
            return embeddings
        start: Tensor = self.start
        if self.node_input:
            start = start + self.node_input(self.node_features(nodes[new]))
        return embeddings.index_copy(0, self.tensor(new), self.squash(start).expand(len(new), -1))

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

    def context(self, events: np.ndarray, previous_slots: np.ndarray) -> Tensor:
        """[events, 2, context_size]: Δ since each end's previous event, and the event's features and kind."""
        log, twice = self.history.log, events.repeat(2)
        elapsed = self.schema.elapsed(self.idle(previous_slots, log.time[twice])) / 4  # near 1, typically
        columns = self.tensor(np.column_stack([elapsed, self.schema.one_hot(log.kind[twice])]))
        if self.schema.event_scaler.width:
            columns = torch.cat([columns[:, :1], self.event_features(twice), columns[:, 1:]], 1)
        return columns.view(len(events), 2, -1)

    def _pending_until(self, stop: int) -> Tensor | None:
        if self._pending is None:
            return None
        start, results = self._pending
        return results if start == self.position and len(results) >= 2 * (stop - start) else None


class StreamObjective(MemoryObjective):
    """One step for each batch. The gradient runs back through the batch's own earlier events."""

    model: RecurrentModel

    def __init__(self, model: RecurrentModel, train_stop: int, lookup_rate: float) -> None:
        super().__init__(model, train_stop)
        self.lookup_rate = lookup_rate

    @abstractmethod
    def loss(self, slots: np.ndarray, results: Tensor, rng: np.random.Generator) -> Tensor:
        """For the queries at these slots, given the `results` of `run_pending`."""

    def optimiser(self) -> torch.optim.Optimizer:
        return LookupAdam(self.model, self.model.settings.learning_rate, self.lookup_rate)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        model, size = self.model, self.model.settings.batch_size
        for start, stop, query_slots in self.stream(rng):
            with torch.no_grad():
                model.seek(start)
            for part in slices(len(query_slots), EVENTS_AT_ONCE):
                # Past its first `size` events a batch is one timestamp, which none of its queries reads.
                results = model.run_pending(min(stop, start + 2 * size))
                yield self.loss(query_slots[part], results, rng)
