"""How TGN's memory is kept and read: in parts, with signatures, and with a gradient for the last batch."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import EventLog, Schema
from ...graph.arrays import grow, slices
from ...training.transfer import upload
from ..embedding import NODES_AT_ONCE
from ..memory import MemoryModel
from .settings import TGNSettings

SIGNATURE_SIZE = 0.7
MESSAGES_AT_ONCE = 32_768


@dataclass(frozen=True)
class Inbox:
    """The slots of a batch's events, at which some of its nodes get a message."""

    last: np.ndarray  # by node
    slots: np.ndarray  # all of the batch
    owners: (
        np.ndarray
    )  # by slot, its node's place in `last`, which is out of range for the batch's other nodes

    def mean(self, message_at: Callable[[np.ndarray], Tensor]) -> Tensor:
        """By node. Only the newest messages have a gradient."""
        own = (self.owners >= 0) & (self.owners < len(self.last))
        slots, owners, total = self.slots[own], self.owners[own], torch.empty(0)
        for part in slices(len(slots), MESSAGES_AT_ONCE):
            each = message_at(slots[part])
            total = total if part.start else each.new_zeros(len(self.last), each.shape[1])
            total.index_add_(0, upload(owners[part], each.device), each.detach() if part.start else each)
        return total / upload(np.bincount(owners), total.device).unsqueeze(1)


class NodeMemory(MemoryModel):
    settings: TGNSettings

    def __init__(self, settings: TGNSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        hashes = np.random.default_rng(0).integers(-(2**63), 2**63, settings.dimensions)
        self._hashes = nn.Buffer(torch.from_numpy(hashes), persistent=False)

    @abstractmethod
    def messages(self, slots: np.ndarray, position: int) -> Tensor: ...

    @abstractmethod
    def aggregate(self, inbox: Inbox, position: int) -> Tensor: ...

    @abstractmethod
    def updated(self, message: Tensor, memory: Tensor, *cell: Tensor) -> tuple[Tensor, ...]: ...

    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        names = ("memory", "cell") if self.settings.updater == "lstm" else ("memory",)
        return {name: self.zeros(nodes, self.settings.dimensions) for name in names}

    def reset(self) -> None:
        super().reset()
        # In training: the nodes of the last batch, and their memories with a gradient.
        self.just_updated: tuple[np.ndarray, Tensor] | None = None

    def memory(self, nodes: np.ndarray) -> Tensor:
        """s of each node."""
        rows = self.stored(nodes)
        if not self.just_updated:
            return rows
        updated_nodes, updated = self.just_updated
        return _GradientTo.apply(updated, rows, self.tensor(self.batch_index.among(updated_nodes, nodes)))

    def stored(self, nodes: np.ndarray) -> Tensor:
        """The same, without a gradient."""
        return self.state["memory"].index_select(0, self.tensor(nodes))

    def update(self, start: int, stop: int) -> None:
        """A huge timestamp is taken in parts, which all read the state before it. Only the newest has a gradient."""
        newest_first = np.arange(2 * stop - 1, 2 * start - 1, -1)
        nodes, last, owners = self.batch_index.distinct(self.history.log.slot_nodes[newest_first])
        results: list[tuple[np.ndarray, list[Tensor]]] = []
        for part in slices(len(nodes), MESSAGES_AT_ONCE):
            inbox = Inbox(newest_first[last[part]], newest_first, owners - part.start)
            with torch.set_grad_enabled(torch.is_grad_enabled() and not results):
                memory, rows = self._after(nodes[part], self.aggregate(inbox, start), start)
            if not results:
                self.just_updated = (nodes[part], memory) if self.training else None
            results.append((nodes[part], rows))
        for result in results:
            self._store(*result)

    def sketch(self, nodes: np.ndarray, slots: np.ndarray, position: int) -> None:
        pieces = slices(len(nodes), NODES_AT_ONCE)
        for part in pieces:
            self.state["memory"][self.tensor(nodes[part])] = self._signatures(nodes[part])
        for part in pieces:
            _, rows = self._after(nodes[part], self.messages(slots[part], position), position)
            self._store(nodes[part], rows)

    def _after(self, nodes: np.ndarray, message: Tensor, position: int) -> tuple[Tensor, list[Tensor]]:
        """The nodes' new memory, and their new rows of the state."""
        rows, signatures = self.tensor(nodes), self._signatures(nodes)
        memory, *cell = (state.index_select(0, rows) for state in self.state.values())
        known = self.tensor(self.history.is_known(nodes, position).astype(np.float32))
        memory.addcmul_(signatures, known.unsqueeze(1), value=-1)
        memory, *cell = self.updated(message, memory, *cell)
        return memory, [memory.detach() + signatures, *(values.detach() for values in cell)]

    def _store(self, nodes: np.ndarray, rows: list[Tensor]) -> None:
        places = self.tensor(nodes.astype(np.int64))
        for state, values in zip(self.state.values(), rows, strict=True):
            state.index_copy_(0, places, values)

    def _signatures(self, nodes: np.ndarray) -> Tensor:
        """A fixed vector of random signs, added to a node's memory from its first event on, lets others recognise it.

        A node that training never saw is keyed by its first slot, which does not depend on how events arrived.
        """
        keys = np.where(self.trained(nodes), nodes, -1 - self.history.first_slots(nodes))
        signs = (self.tensor(keys.astype(np.int64)).unsqueeze(1) * self._hashes).gt_(0).float()
        return signs.sub_(0.5).mul_(2 * SIGNATURE_SIZE * self.settings.signatures)

    def idle(self, nodes: np.ndarray, times: np.ndarray, position: int) -> np.ndarray:
        """Ticks since each node's memory was last updated; none for a new node."""
        last = self.history.latest(nodes, position, 1)[:, 0]
        return (times - self.padded_log.time[last // 2]) * (last >= 0)

    @property
    def padded_log(self) -> EventLog:
        """Padding reads the last event and is then masked, so an emptied history needs one to read."""
        log = self.history.log
        return log if len(log) else EventLog(*(grow(column, 1) for column in vars(log).values()))

    def is_target(self, slots: np.ndarray) -> np.ndarray:
        return (slots & 1 == 1) & (not self.schema.undirected)


class _GradientTo(torch.autograd.Function):
    """Rows read from memory, whose gradient goes to their `places` among the rows just updated.

    A place past the end is for a row that was not updated. No pass touches all nodes.
    """

    @staticmethod
    def forward(ctx: Any, updated: Tensor, rows: Tensor, places: Tensor) -> Tensor:
        ctx.places, ctx.updated = places, len(updated)
        return rows

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        summed = gradient.new_zeros(ctx.updated + 1, gradient.shape[1]).index_add_(0, ctx.places, gradient)
        return summed[:-1], None, None
