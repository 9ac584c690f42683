"""DySAT's embeddings: attention within each snapshot, then over each node's snapshots."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...graph import History, Schema
from ...graph.arrays import grow
from ...graph.periods import PeriodIndex
from ...graph.snapshots import Sample, Snapshot, counted, prepared_snapshots
from ...training.model import Objective
from ..embedding import NODES_AT_ONCE, EmbeddingModel
from ..lookups import Lookup
from ..newcomers import with_newcomers
from .layers import StructuralAttention, TemporalAttention
from .objective import WalkObjective
from .settings import DySATSettings

REFRESHES = 8  # of the open snapshot, each time that it doubles


class DySAT(EmbeddingModel):
    """An answer comes from the last step of the `steps` snapshots that end with the newest event in the state."""

    settings_type = DySATSettings
    settings: DySATSettings

    def __init__(self, settings: DySATSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        size = settings.dimensions
        self.periods = settings.periods(schema)
        self.static = Lookup(schema.trained_nodes, size, 0.05, settings.static_dropout)  # W x for a one-hot x
        self.node_input = nn.Linear(schema.node_scaler.width, size) if schema.node_scaler.width else None
        self.structural = StructuralAttention(size, settings.structural_heads, settings.dropout)
        self.temporal = TemporalAttention(size, settings.temporal_heads, settings.steps, settings.dropout)
        self.link_weights = nn.Parameter(torch.ones(size))

    def attach(self, history: History) -> None:
        self._period_index = PeriodIndex(self.periods)
        self._snapshots: dict[tuple[int, int], Snapshot] = {}
        super().attach(history)

    def take_prepared(self, arrays: Mapping[str, np.ndarray]) -> None:
        if "snapshot_cuts" in arrays:
            self._snapshots = prepared_snapshots(arrays)

    def reset(self) -> None:
        self._position = -1
        # Embeddings are kept in the order they were made. A node's serial number finds its row, unless it is
        # below `_first_serial`, so moving to another position has nothing to clear.
        self._embeddings, self._serials = torch.empty(0), np.zeros(0, np.int64)
        self._first_serial = self._next_serial = 0

    @contextmanager
    def restoring(self) -> Iterator[None]:
        periods, snapshots = copy(self._period_index), dict(self._snapshots)
        with super().restoring():
            try:
                yield
            finally:
                settled = {
                    pair: each for pair, each in self._snapshots.items() if pair[1] <= self.history.settled
                }
                self._period_index, self._snapshots, self._position = periods, snapshots | settled, -1

    def erase(self, node: int) -> None:
        self.static.erase(node)

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return WalkObjective(self, train_stop)

    @property
    def period_index(self) -> PeriodIndex:
        return self._period_index.follow(self.history.log)

    def snapshots(self, bounds: list[tuple[int, int]]) -> list[Snapshot]:
        for pair in set(bounds) - self._snapshots.keys():
            self._snapshots[pair] = Snapshot.of(self.history.log[slice(*pair)])
        return [self._snapshots[pair] for pair in bounds]

    def state_position(self, times: np.ndarray) -> np.ndarray:
        """Every event of the periods that are over, and whole batches of the open one.

        Its batches lengthen as it grows, so that building it anew for each stays linear in its events.
        """
        log = self.history.log
        positions = log.position(times)
        if not len(log):
            return positions
        starts = self.period_index.starts[
            np.maximum(np.searchsorted(self.period_index.starts, positions) - 1, 0)
        ]
        doublings = np.log2(np.maximum((positions - starts) // (REFRESHES * self.settings.batch_size), 1))
        batched = np.maximum(
            log.batch_start(positions, self.settings.batch_size << doublings.astype(int)), starts
        )
        over = self.periods.number(log, times) > self.periods.number(log, log.time[starts])
        return np.where(over | (positions > self.history.settled), positions, batched)

    def seek(self, position: int) -> None:
        if position != self._position:
            bounds = self.period_index.window(position, self.settings.steps)
            self._window = self.snapshots(bounds)
            self._snapshots = dict(zip(bounds, self._window, strict=True))
            self._position, self._first_serial = position, self._next_serial
        if len(self._serials) < len(self.history.nodes):
            self._serials = grow(self._serials, len(self.history.nodes), -1)
            self._embeddings = torch.empty(len(self._serials), self.settings.dimensions, device=self.device)
            self._first_serial = self._next_serial

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        if not self.settings.infer_newcomers:
            return self._at_last_step(nodes)
        return with_newcomers(self, self._at_last_step, nodes, times, same_side=False)

    def _at_last_step(self, nodes: np.ndarray) -> Tensor:
        missing = np.unique(nodes[self._serials[nodes] < self._first_serial])
        if len(missing):
            last = np.full(len(missing), len(self._window) - 1)
            row = self._next_serial - self._first_serial
            self._embeddings[row : row + len(missing)] = self.at_steps(self._window, missing, last)
            self._serials[missing] = self._next_serial + np.arange(len(missing))
            self._next_serial += len(missing)
        return self._embeddings.index_select(0, self.tensor(self._serials[nodes] - self._first_serial))

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return embeddings * self.link_weights

    @torch.no_grad()
    def embed_steps(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.seek(len(self.history))
        bounds = self.period_index.window(len(self.history), self.settings.steps)
        window, steps = self._window, np.arange(len(bounds))
        vectors = torch.cat(
            [
                self.at_steps(window, chunk.repeat(len(steps)), np.tile(steps, len(chunk)))
                for chunk in np.array_split(nodes, len(nodes) * len(steps) // (4 * NODES_AT_ONCE) + 1)
            ]
        )
        return np.array([stop for _, stop in bounds]), vectors.view(len(nodes), len(steps), -1).cpu().numpy()

    def at_steps(
        self, window: list[Snapshot], nodes: np.ndarray, steps: np.ndarray, sample: Sample | None = None
    ) -> Tensor:
        """[nodes, d]: each node's embedding at its step in the window. Step i attends to the steps j ≤ i."""
        distinct, places = np.unique(nodes, return_inverse=True)
        z, rows = self._structure(window, distinct, sample)
        owners, earlier = np.arange(len(nodes)).repeat(steps + 1), counted(steps + 1)
        # Positions count back from i, because the window slides on after training.
        positions = steps[owners] - earlier
        links = rows[places[owners], earlier], positions, owners, np.cumsum(steps + 1) - 1
        return self.temporal(z, *map(self.tensor, links))

    def _structure(
        self, window: list[Snapshot], nodes: np.ndarray, sample: Sample | None
    ) -> tuple[Tensor, np.ndarray]:
        """Structural embeddings, and the row among them [nodes, steps] of each node at each step.

        A node without links attends to itself alone, so all its idle steps share one row.
        """
        parts = [snapshot.attention_links(nodes, self.settings.neighbours, sample) for snapshot in window]
        places, neighbours, adjacency, stands_for = map(np.concatenate, zip(*parts, strict=True))
        steps = np.arange(len(window)).repeat([len(part.rows) for part in parts])
        active = np.zeros((len(nodes), len(window)), bool)
        active[places, steps] = True
        rows = np.where(
            active, len(nodes) - 1 + np.cumsum(active).reshape(active.shape), np.arange(len(nodes))[:, None]
        )
        touched, where = np.unique(np.append(nodes, neighbours), return_inverse=True)
        wx = self.static(touched)
        if self.node_input:
            wx = wx + self.node_input(self.node_features(touched))
        own, u = np.split(where, [len(nodes)])
        links = own[places], u, adjacency, stands_for, rows[places, steps] - len(nodes)
        linked = self.structural(wx, *map(self.tensor, links), int(active.sum()))
        return torch.cat([F.elu(wx.index_select(0, self.tensor(own))), linked]), rows
