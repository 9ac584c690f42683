"""The encoder learns to tell each event's target from its source's earlier partners."""

from collections.abc import Iterator
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...graph import UNKNOWN, NegativeSampler
from ...graph.arrays import slices
from ...training.model import Objective
from .layers import Neighbours, rows_of, sampled_softmax
from .table import Table

if TYPE_CHECKING:
    from .model import AttentionEncoder

QUERIES_AT_ONCE = 65_536
NEGATIVE_POWER = 0.5
WITHOUT_ID = 0.1  # the share of targets that a step sees by their content alone, as a new one will be
WEIGHT_DECAY = 0.1
# Each step moves the whole table, so a long log or a large table gets larger batches.
MOST_STEPS, MOST_ROWS_MOVED = 1000, 2**24  # in an epoch


class NextTargetObjective(Objective):
    anneals = True
    model: "AttentionEncoder"

    def __init__(self, model: "AttentionEncoder", train_stop: int) -> None:
        super().__init__(model, train_stop)
        log, schema, settings = model.history.log, model.schema, model.settings
        learned = log[self.train_start : train_stop]
        partners = learned.target if schema.bipartite else learned.slot_nodes
        model.nodes.choose(model.history, partners, settings.targets)
        self.table, trained = Table(model.nodes, model.history), len(model.nodes.target_nodes)
        self.targets = model.nodes.describe(model.history, self.table.nodes[: trained + 1])
        self.has_content = bool(self.targets.words or self.targets.features.shape[1])

        slots = np.arange(2 * self.train_start, 2 * train_stop, 1 if schema.undirected else 2)
        true = self.table.rows(log.slot_nodes[slots ^ 1])
        wanted = log.goal[slots >> 1] & (true != UNKNOWN) & (true <= trained)
        slots, true = slots[wanted], true[wanted]
        self.sources, times = log.slot_nodes[slots], log.time[slots >> 1]
        parts = slices(max(len(slots), 1), QUERIES_AT_ONCE)
        arrays = [model.neighbours(self.sources[part], times[part], self.table) for part in parts]
        rows, ages, kinds = map(np.concatenate, zip(*arrays, strict=True))
        rows[rows > trained] = UNKNOWN
        self.lengths = np.count_nonzero(ages, 1).clip(min=1)
        self.true = model.tensor(true).long()
        self.neighbours = Neighbours(*map(model.tensor, (rows, ages, kinds)))

        self.negatives = NegativeSampler(true, NEGATIVE_POWER)
        log_q = np.log(np.bincount(true, minlength=trained + 1).clip(min=1) ** NEGATIVE_POWER)
        self.bias = F.pad(model.nodes.prior, (1, 0)) - model.tensor(log_q.astype(np.float32))
        self.steps = min(ceil(len(slots) / settings.batch_size), MOST_STEPS, ceil(MOST_ROWS_MOVED / trained))

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.model.parameters(), betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
        )

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        model = self.model
        for batch in self._batches(rng):
            rows, length = model.tensor(batch), self.lengths[batch].max()
            neighbours = Neighbours(
                *(each.index_select(0, rows)[:, :length].long() for each in self.neighbours)
            )
            negatives = model.tensor(self.negatives.sample(model.settings.negatives, rng)).long()
            targets = torch.cat([self.true[rows], negatives])
            # One look-up, since each gives a gradient as large as the table.
            vectors = rows_of(self._vectors(), torch.cat([targets, neighbours.rows.flatten()]))
            of_targets, x = vectors.split([len(targets), neighbours.rows.numel()])
            z = model.attention(
                x.view(len(batch), length, -1), neighbours, model.own_content(self.sources[batch], self.table)
            )
            yield sampled_softmax(z, targets, of_targets, self.bias[targets])

    def _vectors(self) -> Tensor:
        learned = F.pad(self.model.nodes.of_target, (0, 0, 1, 0))
        if not self.has_content:
            return learned
        kept = torch.rand(len(learned), 1, device=learned.device) > WITHOUT_ID
        return torch.addcmul(self.model.nodes.content(self.targets), learned, kept)

    def _batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Of histories of like length, so that little is padding."""
        order = rng.permutation(len(self.lengths))
        order = order[np.argsort(self.lengths[order], kind="stable")]
        batches = np.array_split(order, max(self.steps, 1))
        return [batches[number] for number in rng.permutation(self.steps)]
