"""Models that keep a state for each node and update it batch by batch."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ..graph import Schema
from ..graph.batch_index import BatchIndex
from ..training.model import FEWER_DIMENSIONS, Objective
from ..training.plans import KeptPlans, mapped
from ..training.transfer import upload
from .embedding import EmbeddingModel, EmbeddingSettings
from .lookups import LookupAdam

ROWS_PER_EVENT = 30  # of the state's size, that a training step holds for each of its events
SavedRows = tuple[int, np.ndarray, dict[str, Tensor]]  # a position, some nodes, and their state there


class MemoryModel(EmbeddingModel):
    """The state holds whole batches only; the events after the last boundary are pending."""

    state: dict[str, Tensor]  # each with a row for every node
    position: int  # events in the state

    def __init__(self, settings: EmbeddingSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.batch_index = BatchIndex()

    @abstractmethod
    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        """Rows for this many nodes that have no event yet."""

    @abstractmethod
    def update(self, start: int, stop: int) -> None:
        """Take one batch into `state`, writing only the rows of the nodes in it."""

    @abstractmethod
    def sketch(self, nodes: np.ndarray, slots: np.ndarray, position: int) -> None:
        """Fill the blank state's rows of `nodes` from their last `slots` before the position, and nothing earlier."""

    def footprint(self, events: int, nodes: int) -> Counter[str]:
        row = sum(rows.nbytes for rows in self.blank_state(1).values())
        batch = ROWS_PER_EVENT * row * min(self.settings.batch_size, self.settings.train_events, events)
        own = {FEWER_DIMENSIONS: 2 * row * nodes, "lower `batch_size`": batch}  # evaluation keeps a bookmark
        return super().footprint(events, nodes) + Counter(own)

    def zeros(self, nodes: int, width: int) -> Tensor:
        """numpy's zeros cost nothing until written, and their huge pages make scattered rows quicker to reach."""
        if self.device.type == "cpu":
            return torch.from_numpy(np.zeros((nodes, width), np.float32))
        return torch.zeros(nodes, width, device=self.device)

    def sent[Plan](self, plan: Plan) -> Plan:
        """With tensors on the device in place of its arrays."""
        device = self.device
        return mapped(plan, lambda array: upload(array, device))

    def reset(self) -> None:
        self._bookmark: tuple[int, dict[str, Tensor]] | None = None
        self._undo: SavedRows | None = None
        self.state, self.position = self.blank_state(len(self.history.nodes)), 0

    @torch.no_grad()
    def skip_to(self, position: int) -> None:
        """From a blank state to a stand-in for the one at a batch boundary, without replaying the events before it.

        It holds only the past, and no node that has one looks new. Only training uses it.
        """
        if position:
            nodes = self.history.known(position)
            self.sketch(nodes, self.history.latest(nodes, position, 1)[:, 0], position)
            self.position = position

    @torch.no_grad()
    def bookmark(self, position: int) -> None:
        super().bookmark(position)
        self.seek(int(self.state_position(self.history.log.time[position : position + 1]).sum()))
        self._bookmark = None  # first, so that there are never three copies
        self._bookmark = self.position, {name: rows.clone() for name, rows in self.state.items()}

    def state_position(self, times: np.ndarray) -> np.ndarray:
        """Supposed events do not wait for their batch to fill."""
        log = self.history.log
        positions = log.position(times)
        return np.where(
            positions > self.history.settled, positions, log.batch_start(positions, self.settings.batch_size)
        )

    def seek(self, position: int) -> None:
        log = self.history.log
        # The newest timestamp is never final: more of its events may come, or a query at that very time.
        if position < self.position or self._ends_inside_timestamp():
            self._go_back(position)
        self._reserve()
        if position == self.position:
            return
        for start, stop in log.batches(self.settings.batch_size, self.position, position):
            self._undo = self._rows_before(start) if stop == self.history.settled else None
            self.update(start, stop)
            self.position = stop

    @contextmanager
    def restoring(self) -> Iterator[None]:
        with torch.no_grad():
            self.seek(int(self.history.log.batch_start(self.history.settled, self.settings.batch_size)))
        undo, before = self._undo, self._rows_before(self.position)
        with super().restoring():
            try:
                yield
            finally:
                self._put_back(before)
                self._undo = undo

    @torch.no_grad()
    def export_state(self) -> dict[str, Tensor]:
        self.seek(int(self.state_position(self.history.log.time[-1:]).sum()))
        rows = {name: rows[: len(self.history.nodes)] for name, rows in self.state.items()}
        return rows | {"position": torch.tensor(self.position)}

    def import_state(self, state: dict[str, Tensor]) -> None:
        self.position = int(state["position"])
        self.state = {name: state[name].to(rows.device) for name, rows in self.state.items()}

    def _rows_before(self, position: int) -> SavedRows:
        """The state, which is at this position, of the nodes that have events after it."""
        nodes = np.unique(self.history.log.ends[position:]).astype(np.int64)
        return position, nodes, {name: rows[upload(nodes, rows.device)] for name, rows in self.state.items()}

    def _put_back(self, saved: SavedRows) -> None:
        self.position, nodes, tables = saved
        for name, rows in tables.items():
            self.state[name][upload(nodes, rows.device)] = rows

    def _ends_inside_timestamp(self) -> bool:
        time = self.history.log.time
        return 0 < self.position < len(time) and time[self.position - 1] == time[self.position]

    def _go_back(self, position: int) -> None:
        """To the latest state at hand that is not past the position."""
        undo, self._undo = self._undo, None
        if undo and undo[0] <= position:
            self._put_back(undo)
        elif self._bookmark and self._bookmark[0] <= position:
            self.position, saved = self._bookmark
            self.state = self.blank_state(len(next(iter(saved.values()))))
            for name, rows in saved.items():
                self.state[name].copy_(rows)
        else:
            self.reset()

    def _reserve(self) -> None:
        held = len(next(iter(self.state.values())))
        if (missing := len(self.history.nodes) - held) > 0:
            blank = self.blank_state(max(missing, held // 4))
            self.state = {name: torch.cat([rows, blank[name]]) for name, rows in self.state.items()}


class MemoryObjective(Objective):
    """An epoch follows the stream from `train_start`, batch by batch."""

    model: MemoryModel

    def __init__(self, model: MemoryModel, train_stop: int) -> None:
        super().__init__(model, train_stop)
        time = model.history.log.time[self.train_start : self.train_start + 1]
        self.skipped = int(model.state_position(time).sum())
        self.batches = model.history.log.batches(model.settings.batch_size, self.skipped, train_stop)
        self.steps = len(self.batches)
        self.kept = KeptPlans()

    def optimiser(self) -> torch.optim.Optimizer:
        return LookupAdam(self.model, self.model.settings.learning_rate)

    def stream(self, rng: np.random.Generator) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each batch's bounds, and the slot of the source of each of its goal events.

        In an undirected log, one of the two nodes is chosen at random as the source.
        """
        log, undirected = self.model.history.log, self.model.schema.undirected
        self.model.skip_to(self.skipped)
        for start, stop in self.batches:
            yield start, stop, log.queries(np.arange(max(start, self.train_start), stop), undirected, rng)

    def validate(self, rng: np.random.Generator) -> float:
        """The state is rebuilt: the one that training reached mixes old and new weights, and flatters early epochs."""
        self.model.skip_to(self.skipped)
        return super().validate(rng)
