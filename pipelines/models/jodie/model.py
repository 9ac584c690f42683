"""JODIE's updates, its prediction of the next target's embedding, and how it trains."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...graph import UNKNOWN, Schema
from ...training.model import Objective
from ..embedding import NODES_AT_ONCE
from ..lookups import Lookup
from ..newcomers import StaticSettings
from ..recurrent import RecurrentModel, StreamObjective
from .layers import CoupledRNNs, StaticCodes, t_batches


class JODIESettings(StaticSettings):
    dimensions: PositiveInt = 128
    static_dimensions: PositiveInt = 64
    code_dimensions: PositiveInt = 128
    t_batch: bool = False
    drift_weight: NonNegativeFloat = 0.1
    static_dropout: float = Field(0.1, ge=0, lt=1)


@dataclass(frozen=True)
class Prediction:
    """j̃ = `vector` + `repeat` · ī_prev, where `vector` spans the dynamic embedding and the code."""

    vector: Tensor
    repeat: Tensor
    previous: Tensor  # the node i_prev; -1 if there is none
    whole: Tensor  # j̃ with ī_prev written as its code


class JODIE(RecurrentModel):
    settings_type = JODIESettings
    settings: JODIESettings

    def __init__(self, settings: JODIESettings, schema: Schema) -> None:
        size, static_size = settings.dimensions, settings.static_dimensions
        super().__init__(settings, schema, size)
        self.rnns = CoupledRNNs(size, self.context_size, schema.undirected)
        self.projection = nn.Parameter(torch.zeros(size))
        self.static = Lookup(schema.trained_nodes, static_size, 0.0, settings.static_dropout)
        self.codes = StaticCodes(schema.trained_nodes, settings.code_dimensions)
        self.predictor = nn.Linear(2 * (size + static_size), size + settings.code_dimensions)
        # The diagonal of W₄, for a previous partner that the source chose and for one that chose it.
        self.repeat = nn.Parameter(torch.full((2,), 0.5))

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return NextEmbeddingObjective(self, train_stop, self.settings.static_learning_rate)

    def squash(self, values: Tensor) -> Tensor:
        return F.normalize(values, dim=-1)

    def advance(self, events: np.ndarray, t_batch: bool = False) -> Tensor:
        previous = self.previous_slots(events)
        before = self.stored(self.history.log.ends[events].ravel())
        drive = self.rnns.drive(self.context(events, previous))
        if t_batch:
            after = self._in_t_batches(before, drive, previous - 2 * self.position)
        else:
            after = self.rnns.step(before, drive, self.rnns.recurrence())
        return after.view(len(events), 2, -1)

    def advance_run(self, start: int, stop: int) -> Tensor:
        return self.advance(np.arange(start, stop), self.settings.t_batch)

    def _in_t_batches(self, stored: Tensor, drive: Tensor, previous: np.ndarray) -> Tensor:
        """Run consecutive events so that each sees the results of the `previous` slots among them."""
        batches, count = t_batches(previous.reshape(-1, 2) // 2), len(previous)
        order, sizes = np.argsort(batches, kind="stable"), np.bincount(batches)
        slots = (2 * order[:, None] + np.arange(2)).ravel()
        inputs = np.where(previous >= 0, previous, np.arange(count))[slots]
        # A slot's row holds its node's stored embedding until its event has run, and the result afterwards.
        table, recurrence = stored.clone(), self.rnns.recurrence()
        reads, writes = (self.tensor(rows).split((2 * sizes).tolist()) for rows in (inputs, slots))
        drives = drive.index_select(0, self.tensor(order)).split(sizes.tolist())
        for read, write, own_drive in zip(reads, writes, drives, strict=True):
            table.index_copy_(0, write, self.rnns.step(table.index_select(0, read), own_drive, recurrence))
        return table

    def update(self, start: int, stop: int) -> None:
        if not self.settings.t_batch:
            super().update(start, stop)
            return
        size = 2 * self.settings.batch_size  # exact updates may be cut anywhere, even inside a timestamp
        for self.position in range(start, stop, size):
            until = min(self.position + size, stop)
            if self._pending_until(until) is None:
                self.run_pending(until)
            super().update(self.position, until)

    def project(self, nodes: np.ndarray, last_slots: np.ndarray, times: np.ndarray) -> Tensor:
        """û(t + Δ) = (1 + W_p Δ) ∘ u."""
        elapsed = self.tensor(self.schema.elapsed(self.idle(last_slots, times))).unsqueeze(1)
        return (1 + self.projection * elapsed) * self.read(nodes, last_slots)

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """[û ‖ ū]: every node, on either side, projected to the time."""
        return torch.cat(
            [self.project(nodes, self.last_slots(nodes, times), times), self.static_at(nodes, times)], 1
        )

    def predict(self, sources: np.ndarray, times: np.ndarray) -> Prediction:
        """j̃ = W₁û + W₂ū + W₃i_prev + W₄ī_prev + b, with i_prev as it is just before the time."""
        last = self.last_slots(sources, times)
        known = last >= 0
        previous = np.full(len(sources), UNKNOWN, np.int32)
        previous[known] = self.history.log.slot_nodes[last[known] ^ 1]
        static = self.static_at(np.column_stack([sources, previous]).ravel(), times.repeat(2)).view(
            len(sources), -1
        )
        dynamic = [self.project(sources, last, times), super().encode(previous, times)]
        vector = self.predictor(torch.cat([*dynamic, static], 1))
        repeat = self.repeat.index_select(0, self.tensor(last % 2 * (not self.schema.undirected))).unsqueeze(
            1
        )
        whole = vector + F.pad(repeat * self.codes(previous), (self.settings.dimensions, 0))
        return Prediction(vector, repeat, self.tensor(np.where(known, previous, -1)).unsqueeze(1), whole)

    def target_vectors(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """[j ‖ j̄] just before each time."""
        return torch.cat([super().encode(nodes, times), self.codes(nodes)], 1)

    def pair_scores(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> Tensor:
        vectors = self.target_vectors(targets.ravel(), times.repeat(targets.shape[1])).view(
            *targets.shape, -1
        )
        return self.score_vectors(sources, targets, times, vectors)

    def score_vectors(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, vectors: Tensor
    ) -> Tensor:
        prediction = self.predict(sources, times)
        return self._closeness(prediction, (vectors @ prediction.vector.unsqueeze(2)).squeeze(2), targets)

    @torch.no_grad()
    def all_embedding_scores(self, sources: np.ndarray, targets: np.ndarray, time: int) -> np.ndarray:
        self.seek(int(self.state_position(np.array([time]))[0]))
        prediction = self.predict(sources, np.full(len(sources), time))
        chunks = np.array_split(targets, len(targets) // (4 * NODES_AT_ONCE) + 1)
        products = [
            prediction.vector @ self.target_vectors(chunk, np.full(len(chunk), time)).T for chunk in chunks
        ]
        return self._closeness(prediction, torch.cat(products, 1), targets).cpu().numpy()

    def _closeness(self, prediction: Prediction, products: Tensor, targets: np.ndarray) -> Tensor:
        """−‖j̃ − [j ‖ j̄]‖², expanded: both halves of a target have unit length.

        ī_prev·j̄ is taken exactly, as for one-hot vectors, and so holds for targets that have no code.
        """
        products = products + prediction.repeat * (prediction.previous == self.tensor(targets))
        return 2 * products - prediction.whole.square().sum(1, keepdim=True) - 2


class NextEmbeddingObjective(StreamObjective):
    """‖j̃ − [j ‖ j̄]‖², with the target detached, plus how far each event moves its two nodes."""

    model: JODIE

    def loss(self, slots: np.ndarray, results: Tensor, rng: np.random.Generator) -> Tensor:
        model, log = self.model, self.model.history.log
        events, times = np.arange(model.position, model.position + len(results) // 2), log.time[slots // 2]
        with torch.no_grad():
            truth = model.target_vectors(log.slot_nodes[slots ^ 1], times)
            before = model.read(log.ends[events].ravel(), model.previous_slots(events))
        error = F.mse_loss(model.predict(log.slot_nodes[slots], times).whole, truth, reduction="sum")
        drift = F.mse_loss(results, before, reduction="sum")
        return error / len(slots) + model.settings.drift_weight * drift / len(events)
