"""Models that keep a state for each node and update it batch by batch."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from .embedding import EmbeddingModel


class MemoryModel(EmbeddingModel):
    """The state holds whole batches only; the events after the last boundary are pending."""

    state: dict[str, Tensor]  # each with a row for every node
    position: int  # events in the state

    @abstractmethod
    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        """Rows for this many nodes that have no event yet."""

    @abstractmethod
    def update(self, start: int, stop: int) -> None:
        """Take one batch into `state`, writing only the rows of the nodes in it."""

    def reset(self) -> None:
        self.state = self.blank_state(len(self.history.nodes))
        self.position = 0
        self._undo: tuple[int, Tensor, dict[str, Tensor]] | None = None

    def state_position(self, times: np.ndarray) -> np.ndarray:
        log = self.history.log
        return log.batch_start(log.position(times), self.settings.batch_size)

    def seek(self, position: int) -> None:
        self._make_room()
        log = self.history.log
        # The newest timestamp is never final: more of its events may come, or a question about that very time.
        if position < self.position or self._ends_inside_timestamp():
            self._step_back()
        if position < self.position:
            self.reset()
        if position == self.position:
            return
        for start, stop in log.batches(self.settings.batch_size, self.position, position):
            if stop == len(log):
                nodes = self.tensor(np.unique(log.ends[start:stop]).astype(np.int64))
                self._undo = start, nodes, {name: rows[nodes] for name, rows in self.state.items()}
            else:
                self._undo = None
            self.update(start, stop)
            self.position = stop

    @torch.no_grad()
    def export_state(self) -> dict[str, Tensor]:
        self.seek(int(self.state_position(self.history.log.time[-1:]).sum()))
        rows = {name: rows[: len(self.history.nodes)] for name, rows in self.state.items()}
        return rows | {"position": torch.tensor(self.position)}

    def import_state(self, state: dict[str, Tensor]) -> None:
        self.position = int(state["position"])
        self.state = {name: state[name].to(self.device) for name in self.state}

    def _ends_inside_timestamp(self) -> bool:
        time = self.history.log.time
        return 0 < self.position < len(time) and time[self.position - 1] == time[self.position]

    def _step_back(self) -> None:
        if self._undo is None:
            self.reset()
            return
        (self.position, nodes, saved), self._undo = self._undo, None
        for name, rows in saved.items():
            self.state[name][nodes] = rows

    def _make_room(self) -> None:
        held = len(next(iter(self.state.values())))
        if (missing := len(self.history.nodes) - held) > 0:
            blank = self.blank_state(max(missing, held // 4))
            self.state = {name: torch.cat([rows, blank[name]]) for name, rows in self.state.items()}
