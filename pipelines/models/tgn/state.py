"""How TGN's memory is kept and read: in parts, with signatures, and with a gradient for the last batch."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import Schema
from ...graph.arrays import slices
from ..embedding import NODES_AT_ONCE
from ..rows import sums
from .plans import Inbox, Inputs, Planner
from .settings import TGNSettings

SIGNATURE_SIZE = 0.7


class NodeMemory(Planner):
    def __init__(self, settings: TGNSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        hashes = np.random.default_rng(0).integers(-(2**63), 2**63, settings.dimensions)
        self._hashes = nn.Buffer(torch.from_numpy(hashes), persistent=False)

    @abstractmethod
    def aggregate(self, inbox: Inbox) -> Tensor: ...

    @abstractmethod
    def updated(self, message: Tensor, memory: Tensor, *cell: Tensor) -> tuple[Tensor, ...]: ...

    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        names = ("memory", "cell") if self.settings.updater == "lstm" else ("memory",)
        return {name: self.zeros(nodes, self.settings.dimensions) for name in names}

    def memory(self, inputs: Inputs, updated: Tensor | None) -> Tensor:
        """s of each node. Its gradient goes to `updated`, a result of `take_in`."""
        rows = self.stored(inputs.nodes)
        return rows if updated is None else _GradientTo.apply(updated, rows, inputs.updated)

    def stored(self, nodes: Tensor) -> Tensor:
        """The same, without a gradient."""
        return self.state["memory"].index_select(0, nodes)

    @torch.no_grad()
    def update(self, start: int, stop: int) -> None:
        self.take_in(self.sent(self.plan_update(start, stop)))

    def take_in(self, inboxes: tuple[Inbox, ...]) -> Tensor | None:
        """All parts read the state before them. The result is the first part's new memory, with its gradient."""
        if not inboxes:
            return None
        results = [self._after(inboxes[0])]
        with torch.no_grad():
            results += map(self._after, inboxes[1:])
        for inbox, (_, rows) in zip(inboxes, results, strict=True):
            for state, values in zip(self.state.values(), rows, strict=True):
                state.index_copy_(0, inbox.nodes, values)
        return results[0][0]

    def sketch(self, nodes: np.ndarray, slots: np.ndarray, position: int) -> None:
        pieces = slices(len(nodes), NODES_AT_ONCE)
        for part in pieces:
            signatures = self.signatures(self.tensor(self.signature_keys(nodes[part])))
            self.state["memory"][self.tensor(nodes[part])] = signatures
        for part in pieces:
            inbox = self.plan_inbox(nodes[part], self.plan_messages(slots[part], position), position)
            self.take_in((self.sent(inbox),))

    def _after(self, inbox: Inbox) -> tuple[Tensor, list[Tensor]]:
        """The nodes' new memory, and their new rows of the state."""
        signatures = self.signatures(inbox.keys)
        memory, *cell = (state.index_select(0, inbox.nodes) for state in self.state.values())
        memory.addcmul_(signatures, inbox.known, value=-1)
        memory, *cell = self.updated(self.aggregate(inbox), memory, *cell)
        return memory, [memory.detach() + signatures, *(values.detach() for values in cell)]

    def signatures(self, keys: Tensor) -> Tensor:
        """Fixed random signs, added to a node's memory from its first event on, let others recognise it."""
        signs = (keys * self._hashes).gt_(0).float()
        return signs.sub_(0.5).mul_(2 * SIGNATURE_SIZE * self.settings.signatures)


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
        return sums(gradient, ctx.places, ctx.updated + 1)[:-1], None, None
