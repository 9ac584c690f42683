"""JODIE's updates, its prediction of the next target's embedding, and how it trains."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...graph import UNKNOWN, Schema
from ...training.model import Objective
from ...training.plans import Planned
from ..embedding import NODES_AT_ONCE
from ..lookups import Lookup
from ..newcomers import StaticSettings
from ..recurrent import Context, Reading, RecurrentModel
from ..rows import take
from .layers import CoupledRNNs, StaticCodes, unit_length
from .objective import NextEmbeddingObjective
from .t_batches import plan_t_batches


class JODIESettings(StaticSettings):
    dimensions: PositiveInt = 128
    static_dimensions: PositiveInt = 64
    code_dimensions: PositiveInt = 128
    t_batch: bool = False
    drift_weight: NonNegativeFloat = 0.1
    static_dropout: float = Field(0.1, ge=0, lt=1)


class Run(NamedTuple):
    before: Reading
    context: Context
    t_batches: tuple[
        tuple[Planned, Planned, Planned], ...
    ]  # each one's events, and the slots it reads and writes


class Sources(NamedTuple):
    nodes: Planned  # each source, and then its previous partner
    elapsed: Planned
    role: Planned  # 1 where the previous partner chose the source


@dataclass(frozen=True)
class Prediction:
    """j̃ = `vector` + `repeat` · ī_prev, where `vector` spans the dynamic embedding and the code."""

    vector: Tensor
    repeat: Tensor
    previous: Tensor  # the node i_prev; UNKNOWN if there is none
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
        return unit_length(values)

    def plan_events(self, events: np.ndarray, t_batch: bool = False) -> Run:
        previous = self.previous_slots(events)
        return Run(
            self.plan_reading(self.history.log.ends[events].ravel()),
            self.plan_context(events, previous),
            plan_t_batches(previous - 2 * self.position) if t_batch else (),
        )

    def plan_run(self, start: int, stop: int) -> Run:
        return self.plan_events(np.arange(start, stop), self.settings.t_batch)

    def advance(self, plan: Run) -> Tensor:
        rows, drive = self.recall(plan.before), self.rnns.drive(self.context(plan.context))
        recurrence = self.rnns.recurrence()
        if not plan.t_batches:
            return self.rnns.step(rows, drive, recurrence)
        # A slot's row holds its node's stored embedding until its event has run, and the result afterwards.
        events, reads, writes = zip(*plan.t_batches, strict=True)
        drives = take(drive, torch.cat(events)).split([len(own) for own in events])
        for own_drive, read, write in zip(drives, reads, writes, strict=True):
            rows.index_copy_(0, write, self.rnns.step(rows.index_select(0, read), own_drive, recurrence))
        return rows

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

    def project(self, u: Tensor, elapsed: Tensor) -> Tensor:
        """û(t + Δ) = (1 + W_p Δ) ∘ u."""
        return (1 + self.projection * elapsed.unsqueeze(1)) * u

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """[û ‖ ū]: every node, on either side, projected to the time."""
        last = self.last_slots(nodes, times)
        elapsed = self.tensor(self.schema.elapsed(self.idle(last, times)))
        return torch.cat([self.project(self.read(nodes, last), elapsed), self.static_at(nodes, times)], 1)

    def plan_sources(self, sources: np.ndarray, times: np.ndarray) -> tuple[Sources, np.ndarray]:
        """With the last slot of each of the plan's nodes, since i_prev is read as it is just before the time."""
        last = self.last_slots(sources, times)
        previous = np.full(len(sources), UNKNOWN, np.int32)
        previous[last >= 0] = self.history.log.slot_nodes[last[last >= 0] ^ 1]
        plan = Sources(
            np.column_stack([sources, previous]).ravel(),
            self.schema.elapsed(self.idle(last, times)),
            last & (not self.schema.undirected),
        )
        return plan, np.column_stack([last, self.last_slots(previous, times)]).ravel()

    def prediction(self, plan: Sources, dynamic: Tensor, static: Tensor) -> Prediction:
        """j̃ = W₁û + W₂ū + W₃i_prev + W₄ī_prev + b, from both embeddings of the plan's nodes."""
        count, previous = len(plan.role), plan.nodes[1::2]
        u, i_previous = dynamic.view(count, 2, -1).unbind(1)
        vector = self.predictor(
            torch.cat([self.project(u, plan.elapsed), i_previous, static.view(count, -1)], 1)
        )
        repeat = self.repeat.index_select(0, plan.role).unsqueeze(1)
        whole = vector + F.pad(repeat * self.codes(previous), (self.settings.dimensions, 0))
        return Prediction(vector, repeat, previous.unsqueeze(1), whole)

    def predict(self, sources: np.ndarray, times: np.ndarray) -> Prediction:
        plan, last_slots = self.plan_sources(sources, times)
        embeddings = self.read(plan.nodes, last_slots), self.static_at(plan.nodes, times.repeat(2))
        return self.prediction(self.sent(plan), *embeddings)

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
        repeats = (prediction.previous == self.tensor(targets)) & (prediction.previous != UNKNOWN)
        products = products + prediction.repeat * repeats
        return 2 * products - prediction.whole.square().sum(1, keepdim=True) - 2
