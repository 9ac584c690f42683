"""TGN's equations, in the paper's order: message, aggregate, update, embed and decode."""

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import Schema
from ...training.model import Objective
from ..rows import Rows
from .layers import GraphAttention, GraphSum, LinkEncoding, RoleMessages, near_identity
from .objective import LinkObjective
from .plans import Encoding, Inbox, Inputs, Links, Messages, Neighbourhoods
from .settings import TGNSettings
from .state import NodeMemory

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
            for _ in range(self.depth)
        )
        self.source_input = near_identity(nn.Linear(size, size))
        self.target_input = near_identity(nn.Linear(size, size, bias=False))
        self.output = nn.Linear(size, 1)

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return LinkObjective(self, train_stop)

    def messages(self, plan: Messages) -> Tensor:
        """m_i = msg(s_i, s_j, e, φ(t − t_i))."""
        links = self._links(plan.links)
        raw = torch.cat([self.stored(plan.ends).view(len(links), -1), links], 1)
        return self.message(raw, plan.links.flags[:, -1] > 0) if self.message else raw

    def aggregate(self, inbox: Inbox) -> Tensor:
        """m̄_i: the last of i's messages in a batch, or their mean. Only its newest part has a gradient."""
        if isinstance(inbox.mail, Messages):
            return self.messages(inbox.mail)
        mean = torch.zeros(len(inbox.nodes), self.updater.input_size, device=self.device)
        for older, (messages, owners, weights) in enumerate(inbox.mail):
            terms = self.messages(messages) * weights
            mean.index_add_(0, owners, terms.detach() if older else terms)
        return mean

    def updated(self, message: Tensor, memory: Tensor, *cell: Tensor) -> tuple[Tensor, ...]:
        """s_i ← mem(m̄_i, s_i). An LSTM also has a cell."""
        return self.updater(message, (memory, *cell)) if cell else (self.updater(message, memory),)

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        plan = self.sent(self.plan_encoding(nodes, times))
        return self.embeddings(plan).index_select(0, plan.places)

    def embeddings(self, plan: Encoding, updated: Tensor | None = None) -> Tensor:
        """z, in the rows that the plan's `places` point to."""
        return self._layer(plan.top, self.depth, updated)

    def _layer(self, plan: Neighbourhoods | Inputs, depth: int, updated: Tensor | None) -> Tensor:
        """h_i at a layer, from the layer below at i and at its latest neighbours."""
        if isinstance(plan, Inputs):
            return self._inputs(plan, updated)
        own = self._layer(plan.own, depth - 1, updated)
        neighbours = Rows(self._layer(plan.neighbours, depth - 1, updated), plan.places)
        return self.layers[depth - 1](own, neighbours, Rows(self._links(plan.links)), plan.present)

    def _inputs(self, plan: Inputs, updated: Tensor | None) -> Tensor:
        """Memory plus node features and, for the time embedding, (1 + Δ·w) ∘ that."""
        inputs = self.memory(plan, updated)
        if self.node_input:
            inputs = inputs + self.node_input(self.node_features(plan.nodes))
        return inputs if plan.idle is None else (1 + plan.idle * self.projection) * inputs

    def _links(self, plan: Links) -> Tensor:
        """[e ‖ φ(Δ)], where e is the event's features, its kind and its direction."""
        e = plan.flags
        if self.schema.event_scaler.width and len(self.history):
            e = torch.cat([self.event_features(plan.events), e], -1)
        return self.link(e, plan.elapsed)

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.source_input(embeddings)

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.target_input(embeddings)

    def decode(self, sources: Tensor, targets: Tensor) -> Tensor:
        scores = self.output((sources + targets).relu_()).squeeze(-1)
        if self.settings.decoder == "mlp":
            return scores
        return scores.add(torch.linalg.vecdot(sources, targets), alpha=self.settings.dimensions**-0.5)
