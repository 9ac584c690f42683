"""Messages, memory and embeddings of TGN."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import UNKNOWN, EventLog, Schema
from ...graph.arrays import grow, slices
from ...training.model import Objective
from ..embedding import NODES_AT_ONCE
from ..memory import MemoryModel
from .layers import GraphAttention, GraphSum, LinkEncoding, RoleMessages, near_identity
from .objective import LinkObjective
from .settings import TGNSettings

UPDATERS = {"gru": nn.GRUCell, "lstm": nn.LSTMCell, "rnn": nn.RNNCell}
SIGNATURE_SIZE = 0.7
MESSAGES_AT_ONCE = 32_768


class TGN(MemoryModel):
    settings_type = TGNSettings
    settings: TGNSettings

    def __init__(self, settings: TGNSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        size = settings.dimensions
        features = schema.event_scaler.width + len(schema.kinds) + 1
        link_size = features + settings.time_dimensions
        raw_size = 2 * size + link_size
        self.link = LinkEncoding(features, settings.time_dimensions, settings.learn_time)
        self.message = RoleMessages(raw_size, size) if settings.message == "mlp" else None
        self.updater = UPDATERS[settings.updater](size if self.message else raw_size, size)
        self.node_input = nn.Linear(schema.node_scaler.width, size) if schema.node_scaler.width else None
        self.projection = nn.Parameter(torch.zeros(size)) if settings.embedding == "time" else None
        self.layers = nn.ModuleList(
            GraphSum(size, link_size)
            if settings.embedding == "sum"
            else GraphAttention(size, link_size, settings.heads, settings.dropout)
            for _ in range(settings.layers if settings.embedding in ("sum", "attention") else 0)
        )
        self.source_input = near_identity(nn.Linear(size, size))
        self.target_input = near_identity(nn.Linear(size, size, bias=False))
        self.output = nn.Linear(size, 1)
        hashes = np.random.default_rng(0).integers(-(2**63), 2**63, size)
        self._hashes = nn.Buffer(torch.from_numpy(hashes), persistent=False)

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return LinkObjective(self, train_stop)

    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        names = ("memory", "cell") if self.settings.updater == "lstm" else ("memory",)
        return {name: self.zeros(nodes, self.settings.dimensions) for name in names}

    def reset(self) -> None:
        super().reset()
        # In training: the nodes of the last batch, and their memories with a gradient.
        self.just_updated: tuple[np.ndarray, Tensor] | None = None

    def update(self, start: int, stop: int) -> None:
        """s_i ← updater(aggregate of i's messages, s_i).

        A huge timestamp is taken in parts, which all read the state before it. Only the newest has a gradient.
        """
        newest_first = np.arange(2 * stop - 1, 2 * start - 1, -1)
        nodes, last, group = self.batch_index.distinct(self.history.log.slot_nodes[newest_first])
        results: list[tuple[np.ndarray, list[Tensor]]] = []
        for part in slices(len(nodes), MESSAGES_AT_ONCE):
            with torch.set_grad_enabled(torch.is_grad_enabled() and not results):
                if self.settings.aggregator == "last":
                    message = self._messages(newest_first[last[part]], start)
                else:
                    own = (part.start <= group) & (group < part.stop)
                    message = self._mean_messages(newest_first[own], group[own] - part.start, start)
                memory, rows = self._updated(nodes[part], message, start)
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
            _, rows = self._updated(nodes[part], self._messages(slots[part], position), position)
            self._store(nodes[part], rows)

    def _updated(self, nodes: np.ndarray, message: Tensor, position: int) -> tuple[Tensor, list[Tensor]]:
        """The nodes' new memory, and their new rows of the state."""
        rows, signatures = self.tensor(nodes), self._signatures(nodes)
        memory, *cell = (state.index_select(0, rows) for state in self.state.values())
        known = self.tensor(self.history.is_known(nodes, position).astype(np.float32))
        memory.addcmul_(signatures, known.unsqueeze(1), value=-1)
        memory, *cell = self.updater(message, (memory, *cell)) if cell else [self.updater(message, memory)]
        return memory, [memory.detach() + signatures, *(values.detach() for values in cell)]

    def _store(self, nodes: np.ndarray, rows: list[Tensor]) -> None:
        places = self.tensor(nodes.astype(np.int64))
        for state, values in zip(self.state.values(), rows, strict=True):
            state.index_copy_(0, places, values)

    def _mean_messages(self, slots: np.ndarray, group: np.ndarray, position: int) -> Tensor:
        counts = np.bincount(group)
        total = torch.zeros(len(counts), self.updater.input_size, device=self.device)
        for part in slices(len(slots), MESSAGES_AT_ONCE):
            each = self._messages(slots[part], position)
            total.index_add_(0, self.tensor(group[part]), each.detach() if part.start else each)
        return total / self.tensor(counts).unsqueeze(1)

    def _signatures(self, nodes: np.ndarray) -> Tensor:
        """A fixed vector of random signs, added to a node's memory from its first event on, lets others recognise it.

        A node that training never saw is keyed by its first slot, which does not depend on how events arrived.
        """
        keys = np.where(self.trained(nodes), nodes, -1 - self.history.first_slots(nodes))
        signs = (self.tensor(keys.astype(np.int64)).unsqueeze(1) * self._hashes).gt_(0).float()
        return signs.sub_(0.5).mul_(2 * SIGNATURE_SIZE * self.settings.signatures)

    def _messages(self, slots: np.ndarray, position: int) -> Tensor:
        """msg(s_i, s_j, e, φ(t − t_i)) for the node i at each slot."""
        log = self.history.log
        ends = log.slot_nodes[np.column_stack([slots, slots ^ 1])]
        memories = self.state["memory"].index_select(0, self.tensor(ends.ravel())).view(len(slots), -1)
        raw = torch.cat(
            [memories, self._links(slots, self._idle(ends[:, 0], log.time[slots >> 1], position))], 1
        )
        return self.message(raw, self.tensor(self._is_target(slots))) if self.message else raw

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        log = self.history.log
        if self.settings.neighbours_at == "event":
            return self._embedding(nodes, times, log.position(times), len(self.layers))
        if not self.node_input:  # all nodes without an event yet have the same embedding
            nodes = nodes * self.history.is_known(nodes, self.position)
        distinct, _, inverse = self.batch_index.distinct(nodes)
        times = np.full(len(distinct), log.time[self.position - 1] if self.position else 0)
        embeddings = self._embedding(distinct, times, np.full(len(distinct), self.position), len(self.layers))
        return embeddings.index_select(0, self.tensor(inverse))

    def _embedding(self, nodes: np.ndarray, times: np.ndarray, positions: np.ndarray, depth: int) -> Tensor:
        """h_i at a layer, from the layer below at i and at its latest neighbours."""
        if depth == 0:
            return self._inputs(nodes, times)
        log, count = self._padded_log, self.settings.neighbours
        slots = self.history.latest(nodes, positions, count)
        present = slots >= 0
        partners = np.where(present, log.slot_nodes[slots ^ 1], UNKNOWN).ravel()
        own = self._embedding(nodes, times, positions, depth - 1)
        neighbours = self._embedding(partners, times.repeat(count), positions.repeat(count), depth - 1)
        links = self._links(slots, (times[:, None] - log.time[slots >> 1]) * present)
        return self.layers[depth - 1](
            own, neighbours.view(len(nodes), count, -1), links, self.tensor(present)
        )

    def _inputs(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """Memory plus node features and, for the time embedding, (1 + Δ·w) ∘ that."""
        inputs = self.state["memory"].index_select(0, self.tensor(nodes))
        if self.just_updated:
            updated_nodes, updated = self.just_updated
            inputs = _GradientTo.apply(
                updated, inputs, self.tensor(self.batch_index.among(updated_nodes, nodes))
            )
        if self.node_input:
            inputs = inputs + self.node_input(self.node_features(nodes))
        if self.projection is None:
            return inputs
        idle = self.tensor(self.schema.elapsed(self._idle(nodes, times, self.position)))
        return (1 + idle.unsqueeze(1) * self.projection) * inputs

    def _links(self, slots: np.ndarray, ticks: np.ndarray) -> Tensor:
        """[e ‖ φ(Δ)], where e is the event's features, its kind and its direction."""
        log, events = self._padded_log, slots >> 1
        flags = np.concatenate([self.schema.one_hot(log.kind[events]), self._is_target(slots)[..., None]], -1)
        e = self.tensor(flags.astype(np.float32))
        if self.schema.event_scaler.width and len(self.history):
            e = torch.cat([self.event_features(events), e], -1)
        return self.link(e, self.tensor(self.schema.elapsed(ticks)))

    def _idle(self, nodes: np.ndarray, times: np.ndarray, position: int) -> np.ndarray:
        """Ticks since each node's memory was last updated; none for a new node."""
        last = self.history.latest(nodes, position, 1)[:, 0]
        return (times - self._padded_log.time[last // 2]) * (last >= 0)

    @property
    def _padded_log(self) -> EventLog:
        """Padding reads the last event and is then masked, so an emptied history needs one to read."""
        log = self.history.log
        return log if len(log) else EventLog(*(grow(column, 1) for column in vars(log).values()))

    def _is_target(self, slots: np.ndarray) -> np.ndarray:
        return (slots & 1 == 1) & (not self.schema.undirected)

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.source_input(embeddings)

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.target_input(embeddings)

    def decode(self, sources: Tensor, targets: Tensor) -> Tensor:
        scores = self.output((sources + targets).relu_()).squeeze(-1)
        if self.settings.decoder == "mlp":
            return scores
        return scores.add(torch.linalg.vecdot(sources, targets), alpha=self.settings.dimensions**-0.5)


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
