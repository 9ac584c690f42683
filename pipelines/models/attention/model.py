"""Scores a target by the product of its vector with a summary of the source's latest partners."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...graph import Schema
from ...graph.arrays import slices
from ...graph.vocabulary import TARGET
from ...training.model import FEWER_DIMENSIONS, WEIGHT_COPIES, Model, Objective
from .layers import AGES, Neighbours, TemporalAttention, rows_of
from .nodes import NodeVectors
from .objective import NextTargetObjective
from .settings import AttentionSettings
from .table import Table

QUERIES_AT_ONCE = 1024
REFERENCE_TARGETS = 1024  # the commonest, against which scores are normalised
FAVOURITES = 100


class AttentionEncoder(Model):
    settings_type = AttentionSettings
    settings: AttentionSettings
    _table: Table | None = None

    def __init__(self, settings: AttentionSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.nodes = NodeVectors(schema, settings.dimensions)
        self.attention = TemporalAttention(
            settings.dimensions,
            settings.heads,
            settings.neighbours,
            2 * len(schema.kinds) + 2,
            settings.dropout,
        )

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return NextTargetObjective(self, train_stop)

    def footprint(self, events: int, nodes: int) -> Counter[str]:
        settings = self.settings
        queries = min(events, settings.train_events) * (1 + self.schema.undirected)
        table = WEIGHT_COPIES * 4 * min(nodes, settings.targets) * settings.dimensions
        return Counter(
            {
                f"{FEWER_DIMENSIONS} of the encoder": table,
                "lower the encoder's `train_events`": 6 * settings.neighbours * queries,
            }
        )

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """From the weights of the same log's earlier events."""
        shared = [name for name in weights if name.startswith(("attention.", "nodes.of_features"))]
        super().start_from({name: weights[name] for name in shared})
        self.nodes.take_rows({name.removeprefix("nodes."): value for name, value in weights.items()})

    def neighbours(self, sources: np.ndarray, times: np.ndarray, table: Table) -> tuple[np.ndarray, ...]:
        """The arrays of `Neighbours`."""
        log = self.history.log
        slots = self.history.latest(sources, log.position(times), self.settings.neighbours)
        present = slots >= 0
        if not present.any():
            return tuple(np.zeros(slots.shape, kind) for kind in (np.int32, np.uint8, np.uint8))
        elapsed = self.schema.elapsed((times[:, None] - log.time[slots >> 1]) * present)
        ages = 1 + np.minimum(2 * elapsed, AGES - 2)
        kinds = 2 * log.kind[slots >> 1] + (slots & 1) * (not self.schema.undirected)
        rows = table.rows(log.slot_nodes[slots ^ 1])
        return rows * present, (ages * present).astype(np.uint8), (kinds * present).astype(np.uint8)

    @torch.no_grad()
    def summaries(self, sources: np.ndarray, times: np.ndarray) -> Tensor:
        """[Q, dimensions]: z in the equations."""
        table, parts = self.table(), [torch.empty(0, self.settings.dimensions, device=self.device)]
        for part in slices(len(sources), QUERIES_AT_ONCE):
            arrays = self.neighbours(sources[part], times[part], table)
            length = max(np.count_nonzero(arrays[1].any(0)), 1)
            neighbours = Neighbours(*(self.tensor(array[:, :length].astype(np.int32)) for array in arrays))
            x = rows_of(table.vectors, neighbours.rows)
            parts.append(self.attention(x, neighbours, self.own_content(sources[part], table)))
        return torch.cat(parts)

    def own_content(self, sources: np.ndarray, table: Table) -> Tensor | float:
        if not table.describes_sources:
            return 0.0
        return self.nodes.content(self.nodes.describe(self.history, sources))

    @torch.no_grad()
    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        """The log of how many times likelier the target is for this source than its popularity alone makes it."""
        table, z = self.table(), self.summaries(sources, times)
        products = (z[:, None] @ rows_of(table.vectors, self.tensor(table.rows(targets))).mT)[:, 0]
        prior = self.nodes.prior[:REFERENCE_TARGETS].log_softmax(0)
        usual = torch.addmm(prior, z, table.vectors[1 : len(prior) + 1].T).logsumexp(1, True)
        return (products - usual).cpu().numpy()

    def favourites(self, sources: np.ndarray, times: np.ndarray) -> np.ndarray:
        z = F.pad(self.summaries(sources, times), (0, 1), value=1.0)
        found = self.table().commonest.to(z.cpu().numpy(), FAVOURITES)
        return found * self.history.is_known(found, self.history.log.position(times)[:, None])

    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        """Unit vectors: a target's own, and the summary for a source.

        A target that has no vector takes the summary of its latest source or, in a log of one kind of node, its own.
        """
        table, history = self.table(), self.history
        vectors = table.vectors[self.tensor(table.rows(nodes))]
        is_target = history.nodes.sides[nodes] == TARGET
        rows = np.flatnonzero(~is_target & self.schema.bipartite | ~vectors.any(1).cpu().numpy())
        sources, slots = nodes[rows], history.latest(nodes[rows], history.log.position(time), 1)[:, 0]
        borrows = is_target[rows] & (slots >= 0)
        sources[borrows] = history.log.slot_nodes[slots[borrows] ^ 1]
        vectors[self.tensor(rows)] = self.summaries(sources, np.full(len(rows), time))
        return F.normalize(vectors).cpu().numpy()

    def table(self) -> Table:
        if self._table is None or self._table.catalogue is not self.history.catalogue:
            self._table = Table(self.nodes, self.history)
        return self._table

    def reset(self) -> None:
        self._table = None

    def erase(self, node: int) -> None:
        self.nodes.erase(node)
        self.reset()
