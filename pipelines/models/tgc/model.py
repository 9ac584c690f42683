"""TGC's weights, how it scores, and how it trains."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...graph import UNKNOWN, NegativeSampler, Schema
from ...graph.batch_index import BatchIndex
from ...kmeans import k_means, node_weights
from ...training.model import Objective
from ..embedding import EmbeddingModel, EmbeddingSettings
from . import equations
from .optimiser import DistinctRowsAdam
from .start import recency, starting_embeddings

PARTNERS_OF_NEWCOMER = 20
DEGREE_POWER = 0.75


class TGCSettings(EmbeddingSettings):
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 1024
    dimensions: PositiveInt = 64
    centres: int = Field(16, ge=1, le=1000)
    neighbours: PositiveInt = 3
    negatives: PositiveInt = 2
    start_half_life: PositiveFloat = 0.5  # as shares of the training span
    half_life: PositiveFloat = 0.15
    temporal_weight: NonNegativeFloat = 1.0
    node_weight: NonNegativeFloat = 1.0
    batch_weight: NonNegativeFloat = 1.0
    events_per_epoch: PositiveInt = 1_000_000


class TGC(EmbeddingModel):
    settings_type = TGCSettings
    settings: TGCSettings

    def __init__(self, settings: TGCSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.z = nn.Parameter(torch.zeros(schema.trained_nodes, settings.dimensions))
        self.centres = nn.Parameter(torch.zeros(settings.centres, settings.dimensions))
        self.log_delta = nn.Parameter(torch.zeros(1, 1))

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return ClusterObjective(self, train_stop, rng)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Every fit has a start of its own, whose axes an earlier model's weights do not share."""

    def erase(self, node: int) -> None:
        if node < self.schema.trained_nodes:
            self.z.data[node] = 0

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """z or, for a node that training never saw, the mean z of its latest partners that it did see."""
        z = self.z[self.tensor(self.trained(nodes))]
        if len(new := np.flatnonzero(nodes >= self.schema.trained_nodes)):
            partners = self.tensor(self.trained(self.recent(nodes[new], times[new], PARTNERS_OF_NEWCOMER)[0]))
            counts = (partners != UNKNOWN).sum(1, keepdim=True).clamp(min=1)
            z[self.tensor(new)] = self.z[partners].sum(1) / counts
        return z

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        partners, elapsed = self.recent(nodes, times, self.settings.neighbours)
        h = self.encode(partners.ravel(), times.repeat(partners.shape[1])).unflatten(0, partners.shape)
        present = self.tensor(partners != UNKNOWN)
        return equations.hawkes_query(embeddings, h, self.tensor(elapsed), present, self.log_delta.exp())

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return equations.hawkes_key(embeddings)

    def recent(self, nodes: np.ndarray, times: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[nodes, count]: the latest partners before each time, padded with UNKNOWN, and how many spans ago."""
        log = self.history.log
        slots = self.history.latest(nodes, log.position(times), count)
        partners, elapsed = np.full(slots.shape, UNKNOWN), np.zeros(slots.shape, np.float32)
        rows, columns = np.nonzero(slots >= 0)
        partners[rows, columns] = log.slot_nodes[slots[rows, columns] ^ 1]
        elapsed[rows, columns] = (times[rows] - log.time[slots[rows, columns] // 2]) / self.schema.span
        return partners, elapsed


class ClusterObjective(Objective):
    """L_tem + L_node + L_batch on batches of events in order of time, each event in both directions.

    An epoch holds fewer of the events the older they are, so a node that has moved ends up where it is now.
    """

    model: TGC

    def __init__(self, model: TGC, train_stop: int, rng: np.random.Generator) -> None:
        super().__init__(model, train_stop)
        settings, log, span = model.settings, model.history.log[:train_stop], model.schema.span
        z0 = starting_embeddings(log, len(model.z), settings.dimensions, settings.start_half_life * span, rng)
        centres = k_means(z0[1:], node_weights(log.ends, len(z0))[1:], settings.centres, rng)
        self.z0 = model.tensor(z0)
        model.z.data.copy_(self.z0)
        model.centres.data.copy_(model.tensor(centres))

        # Each event is used from both ends: these sample negatives for its source, and for its target.
        candidates = (log.target, log.source) if model.schema.bipartite else (log.slot_nodes,) * 2
        self.negatives = [NegativeSampler(nodes, DEGREE_POWER) for nodes in candidates]
        self.weights = (settings.temporal_weight, settings.node_weight, settings.batch_weight)
        chances = recency(log, settings.half_life * span) * log.goal * any(self.weights)
        most = min(settings.train_events, settings.events_per_epoch)
        self.chances = chances / max(chances.sum() / most, 1)  # of being in an epoch
        self.steps = math.ceil(self.chances.sum() / settings.batch_size)
        self._batch_index = BatchIndex()

    def optimiser(self) -> torch.optim.Optimizer:
        """Sparse, so that a step touches only the nodes of its batch."""
        return DistinctRowsAdam(self.model.parameters(), self.model.settings.learning_rate)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        events = np.flatnonzero(rng.random(len(self.chances)) < self.chances)
        for batch in np.array_split(events, min(self.steps, len(events))) if len(events) else ():
            parts = self.parts(batch, rng)
            yield torch.stack([weight * part for weight, part in zip(self.weights, parts, strict=True)]).sum()

    def parts(self, events: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """L_tem, L_node and L_batch."""
        model, settings, log = self.model, self.model.settings, self.model.history.log
        anchors, partner = log.ends[events].ravel(), log.ends[events, ::-1].ravel()
        history, elapsed = model.recent(anchors, log.time[events].repeat(2), settings.neighbours)
        drawn = [sampler.sample((len(events), settings.negatives), rng) for sampler in self.negatives]
        negatives = np.hstack(drawn).reshape(len(anchors), -1)
        x, y_and_n, h = self._embeddings(anchors, np.column_stack([partner, negatives]), history)
        present, delta = model.tensor(history != UNKNOWN), self._rows(model.log_delta).exp()

        query = equations.hawkes_query(x, h, model.tensor(elapsed), present, delta)
        cos = equations.cosines(x, y_and_n)
        return (
            equations.temporal_loss(model.decode(query.unsqueeze(1), equations.hawkes_key(y_and_n))),
            equations.node_loss(x, self.z0[model.tensor(anchors)], self._rows(model.centres)),
            equations.batch_loss(cos[:, 0], equations.cosines(x, h), present, cos[:, 1:]),
        )

    def _embeddings(self, *groups: np.ndarray) -> list[Tensor]:
        """z of each array of nodes. Each distinct node is looked up once, which keeps the gradient short.

        Every loss masks the padding, so UNKNOWN's row gets no gradient and stays zero.
        """
        nodes, _, places = self._batch_index.distinct(np.concatenate([group.ravel() for group in groups]))
        z = F.embedding(self.model.tensor(nodes), self.model.z, sparse=True)
        parts = self.model.tensor(places).split([group.size for group in groups])
        return [
            z.index_select(0, own).unflatten(0, group.shape) for own, group in zip(parts, groups, strict=True)
        ]

    def _rows(self, weights: Tensor) -> Tensor:
        """All of a small table, read so that its gradient is sparse too."""
        return F.embedding(torch.arange(len(weights), device=weights.device), weights, sparse=True)
