"""TGN's equations, in the paper's order: message, aggregate, update, embed and decode."""

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import UNKNOWN, Schema
from ...training.model import Objective
from .layers import GraphAttention, GraphSum, LinkEncoding, RoleMessages, near_identity
from .objective import LinkObjective
from .settings import TGNSettings
from .state import Inbox, NodeMemory

UPDATERS = {"gru": nn.GRUCell, "lstm": nn.LSTMCell, "rnn": nn.RNNCell}


class TGN(NodeMemory):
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

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return LinkObjective(self, train_stop)

    def messages(self, slots: np.ndarray, position: int) -> Tensor:
        """m_i = msg(s_i, s_j, e, φ(t − t_i)), for the node i at each slot."""
        log = self.history.log
        ends = log.slot_nodes[np.column_stack([slots, slots ^ 1])]
        memories = self.stored(ends.ravel()).view(len(slots), -1)
        raw = torch.cat(
            [memories, self._links(slots, self.idle(ends[:, 0], log.time[slots >> 1], position))], 1
        )
        return self.message(raw, self.tensor(self.is_target(slots))) if self.message else raw

    def aggregate(self, inbox: Inbox, position: int) -> Tensor:
        """m̄_i: the last of i's messages in a batch, or their mean."""
        if self.settings.aggregator == "last":
            return self.messages(inbox.last, position)
        return inbox.mean(lambda slots: self.messages(slots, position))

    def updated(self, message: Tensor, memory: Tensor, *cell: Tensor) -> tuple[Tensor, ...]:
        """s_i ← mem(m̄_i, s_i). An LSTM also has a cell."""
        return self.updater(message, (memory, *cell)) if cell else (self.updater(message, memory),)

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
        log, count = self.padded_log, self.settings.neighbours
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
        inputs = self.memory(nodes)
        if self.node_input:
            inputs = inputs + self.node_input(self.node_features(nodes))
        if self.projection is None:
            return inputs
        idle = self.tensor(self.schema.elapsed(self.idle(nodes, times, self.position)))
        return (1 + idle.unsqueeze(1) * self.projection) * inputs

    def _links(self, slots: np.ndarray, ticks: np.ndarray) -> Tensor:
        """[e ‖ φ(Δ)], where e is the event's features, its kind and its direction."""
        log, events = self.padded_log, slots >> 1
        flags = np.concatenate([self.schema.one_hot(log.kind[events]), self.is_target(slots)[..., None]], -1)
        e = self.tensor(flags.astype(np.float32))
        if self.schema.event_scaler.width and len(self.history):
            e = torch.cat([self.event_features(events), e], -1)
        return self.link(e, self.tensor(self.schema.elapsed(ticks)))

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.source_input(embeddings)

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.target_input(embeddings)

    def decode(self, sources: Tensor, targets: Tensor) -> Tensor:
        scores = self.output((sources + targets).relu_()).squeeze(-1)
        if self.settings.decoder == "mlp":
            return scores
        return scores.add(torch.linalg.vecdot(sources, targets), alpha=self.settings.dimensions**-0.5)
