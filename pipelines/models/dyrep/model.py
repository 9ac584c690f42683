"""DyRep's updates, and its two tasks: who, and when."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...clock import HOUR
from ...errors import SettingsError
from ...graph import UNKNOWN, History, Schema
from ...graph.arrays import slices
from ...training.model import Objective
from ...training.plans import Planned
from ..lookups import Lookup
from ..recurrent import EVENTS_AT_ONCE, Context, Reading, RecurrentModel
from ..rows import Rows, take
from .associations import FirstEvents, associate, initial_rows
from .layers import ASSOCIATION, COMMUNICATION, KINDS, Intensity, Update, with_one
from .objective import SurvivalObjective
from .settings import DyRepSettings
from .strengths import strengthen
from .timing import PACE_TERMS, predicted_waits, recent_gaps

WAIT_NEGATIVES = (
    64  # for each side: the fixed sample of nodes over which a predicted wait sums the intensities
)
WAITS_AT_ONCE = 128
BASELINE_EVENTS = 100_000
GRAPH_EVENTS_AT_ONCE = 65_536


class Run(NamedTuple):
    nodes: Planned  # the events' distinct ends
    present: Planned  # which of their neighbours exist
    reading: Reading  # each slot's node, and then those neighbours
    across: Planned  # by slot, the other end's place in `nodes`
    context: Context


class DyRep(RecurrentModel):
    """Intensities run on the clock of `Schema.elapsed`, which slows as a pair's nodes stay idle."""

    settings_type = DyRepSettings
    settings: DyRepSettings

    def __init__(self, settings: DyRepSettings, schema: Schema) -> None:
        # A table of associations is not kept: it may be a live query, and it would outlast `forget`.
        settings = settings.model_copy(update=settings.model_dump(include={"associations"}))
        super().__init__(settings, schema, settings.dimensions)
        self.association_codes = _association_codes(settings, schema)
        self.cell = Update(settings.dimensions, self.context_size)
        self.memory_size = self.cell.weights.in_features
        self.static = Lookup(schema.trained_nodes, settings.static_dimensions, 0.1, settings.static_dropout)
        size = settings.dimensions + settings.static_dimensions
        self.intensity = Intensity(size, settings.bilinear, schema.undirected)
        rows = 0 if settings.associations is None else schema.trained_nodes
        self.initial_neighbours = nn.Buffer(torch.zeros(rows, settings.neighbours, dtype=torch.int32))
        # The negatives of `waits`. Saved models hold them under this name.
        self.rivals = nn.Buffer(torch.zeros(2, WAIT_NEGATIVES, dtype=torch.int32))  # sources, then targets
        self.pace = nn.Buffer(torch.zeros(PACE_TERMS))
        self.median_gap = nn.Buffer(torch.tensor(schema.gap))

    def take_prepared(self, arrays: Mapping[str, np.ndarray]) -> None:
        if self.settings.associations is not None:
            rows = initial_rows(arrays["associations"], *self.initial_neighbours.shape)
            self.initial_neighbours.copy_(self.tensor(rows))
            self.attach(self.history)

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        objective = SurvivalObjective(self, train_stop)
        self.rivals.copy_(
            self.tensor(np.stack([side.sample(WAIT_NEGATIVES, rng) for side in objective.sides]))
        )
        _, gaps = self._true_waits(np.arange(0, train_stop, train_stop // BASELINE_EVENTS + 1))
        if len(gaps):
            self.median_gap.fill_(int(np.median(gaps)))
        return objective

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """The buffers describe this run's data, so they stay."""
        buffers = dict(self.named_buffers())
        super().start_from({name: value for name, value in weights.items() if name not in buffers})

    def blank_state(self, nodes: int) -> dict[str, Tensor]:
        shape = nodes, self.settings.neighbours
        return super().blank_state(nodes) | {
            "neighbours": torch.from_numpy(np.zeros(shape, np.int32)),
            "strengths": self.zeros(*shape),
        }

    def attach(self, history: History) -> None:
        self._initial = np.zeros(self.initial_neighbours.shape, np.int32)
        if len(self._initial):
            self._initial[:] = self.initial_neighbours.cpu().numpy()
        self._first_events = FirstEvents(self._initial)
        super().attach(history)

    def reset(self) -> None:
        super().reset()
        self.neighbours[: len(self._initial)] = self._initial
        self._equal_strengths(len(self._initial))

    def sketch(self, nodes: np.ndarray, slots: np.ndarray, position: int) -> None:
        """A is exact, since following it costs little."""
        for part in slices(position, GRAPH_EVENTS_AT_ONCE):
            events = np.arange(*part.indices(position))
            associate(self.neighbours, self.history.log.ends[events], self.kinds(events) == ASSOCIATION)
        self._equal_strengths(len(self.neighbours))
        super().sketch(nodes, slots, position)

    @property
    def neighbours(self) -> np.ndarray:
        """A, which is on the host whatever the device."""
        return self.state["neighbours"].numpy()

    def _equal_strengths(self, nodes: int) -> None:
        strengths = self.state["strengths"][:nodes].copy_(self.tensor(self.neighbours[:nodes] != UNKNOWN))
        strengths.div_(strengths.sum(1, keepdim=True).clamp(min=1))

    def erase(self, node: int) -> None:
        super().erase(node)
        initial = self.initial_neighbours
        initial[node : node + 1] = UNKNOWN
        initial[initial == node] = UNKNOWN
        initial.copy_(initial.gather(1, (initial == UNKNOWN).byte().argsort(dim=1, stable=True)))

    def kinds(self, events: np.ndarray) -> np.ndarray:
        log = self.history.log
        if self.association_codes:
            return np.where(np.isin(log.kind[events], self.association_codes), ASSOCIATION, COMMUNICATION)
        first, settled = (
            np.ones(len(events), bool),
            self.history.settled,
        )  # a repeated association does no harm
        first[events < settled] = self._first_events(log[:settled], events[events < settled])
        return np.where(first, ASSOCIATION, COMMUNICATION)

    def squash(self, values: Tensor) -> Tensor:
        return values.sigmoid()

    def readout(self, memory: Tensor) -> Tensor:
        """A node's memory is the input of its last update, so that the update learns from every node that is read.

        Learning from the batch's own nodes alone, which are mostly true ends, it would only raise them all.
        """
        return self.cell(memory)

    def plan_events(self, events: np.ndarray) -> Run:
        ends = self.history.log.ends[events].ravel()
        nodes, _, places = self.batch_index.distinct(ends)
        neighbours = self.neighbours[nodes]
        return Run(
            nodes,
            neighbours != UNKNOWN,
            self.plan_reading(np.append(ends, neighbours)),
            places.reshape(-1, 2)[:, ::-1].flatten(),
            self.plan_context(events, self.previous_slots(events)),
        )

    def advance(self, plan: Run) -> Tensor:
        z, strengths = self.table(plan.reading), self.state["strengths"].index_select(0, plan.nodes)
        own, neighbours = plan.reading.places.split([len(plan.across), strengths.numel()])
        h = self.cell.neighbourhood(z, neighbours.view_as(strengths), strengths, plan.present)
        return torch.cat([take(h, plan.across), take(z, own), self.context(plan.context)], 1)

    @torch.no_grad()
    def update(self, start: int, stop: int) -> None:
        """A and S follow event by event, with λ from the embeddings before the batch."""
        kinds, ends = self.kinds(np.arange(start, stop)), self.history.log.ends[start:stop]
        parts = range(start, stop, EVENTS_AT_ONCE)
        rates = torch.cat(
            [self._stored_rates(first, min(first + EVENTS_AT_ONCE, stop)) for first in parts], 1
        )
        super().update(start, stop)
        changes = associate(self.neighbours, ends, kinds == ASSOCIATION)
        own = self.tensor(kinds[changes.event] * len(ends) + changes.event)
        strengthen(self.state["strengths"], changes, rates.flatten().index_select(0, own))

    def _stored_rates(self, start: int, stop: int) -> Tensor:
        """[kinds, events, 1]."""
        nodes, size = self.history.log.slot_nodes[2 * start : 2 * stop], self.settings.dimensions
        if (pending := self._pending_until(stop)) is None:
            z = self.recall(self.sent(self.plan_reading(nodes)))
        else:  # each memory holds the embedding before
            z = pending[2 * (start - self.position) : 2 * (stop - self.position), size : 2 * size]
        sources, targets = self.with_static(z, self.tensor(nodes)).view(stop - start, 2, -1).unbind(1)
        return self.intensity((self.intensity.queries(sources[None]) * targets).sum(2, keepdim=True))

    def with_static(self, z: Tensor, nodes: Tensor) -> Tensor:
        """As `intensity` takes it. Unlike `encode`, it infers nothing for a newcomer."""
        return with_one(z, self.static(nodes)) if self.settings.static_dimensions else with_one(z)

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        z = super().encode(nodes, times)
        return torch.cat([z, self.static_at(nodes, times)], 1) if self.settings.static_dimensions else z

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self._with_idle(
            self.intensity.queries(with_one(embeddings)[None]).transpose(0, 1).flatten(1), nodes, times
        )

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self._with_idle(with_one(embeddings), nodes, times)

    def decode(self, sources: Tensor, targets: Tensor) -> Tensor:
        """log λ for an event of either kind or, by density, log(λ exp(−∫λ))."""
        queries = sources[:, 0, :-1].unflatten(1, (len(KINDS), -1))
        rates = self.intensity(torch.einsum("qkd,qcd->kqc", queries, targets[..., :-1])).sum(0)
        return rates.log() - rates * torch.minimum(sources[..., -1], targets[..., -1])

    def _with_idle(self, vectors: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """The last column is the time to integrate λ over: none when ranking by intensity."""
        idle = np.zeros(len(nodes), np.float32)
        if self.settings.rank_by == "density":
            idle = self.schema.elapsed(self.gaps(np.column_stack([nodes, nodes]), times)[:, 0])
        return torch.cat([vectors, self.tensor(idle).unsqueeze(1)], 1)

    def gaps(self, pairs: np.ndarray, times: np.ndarray) -> np.ndarray:
        return recent_gaps(self.history, self.schema, pairs, times)

    def survival(self, z: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """λ [kinds, Q], and Λ: the mean λ with the source, plus that with the target, swapped for a negative.

        `places` [2, Q, 1 + samples] finds in `z` each target and then its negatives, and the same for each source.
        """
        _, count, width = places.shape
        ends = take(z, places[:, :, 0].flip(0).flatten()).view(2, count, -1)
        products = Rows(z, places.flatten(0, 1)).dots(self.intensity.queries(ends))
        own, negatives = self.intensity(products).view(-1, 2, count, width).split([1, width - 1], 3)
        return own[:, 0, :, 0], negatives.sum((0, 1, 3)) / (width - 1)

    @torch.no_grad()
    def waits(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        pairs, negatives = np.column_stack([sources, targets]), self.rivals.cpu().numpy()
        own, total = np.empty((2, len(times)))
        for rows in self.chunks(times, WAITS_AT_ONCE):
            nodes = np.dstack([pairs[rows].T, negatives[:, None].repeat(len(times[rows]), 1)])[::-1]
            z = torch.cat([self.encode(side.ravel(), times[rows].repeat(side.shape[1])) for side in nodes])
            rates, sums = self.survival(with_one(z), self.tensor(np.arange(len(z)).reshape(nodes.shape)))
            own[rows], total[rows] = rates.sum(0).cpu().numpy(), sums.cpu().numpy()
        return predicted_waits(self.schema, self.pace.cpu().numpy(), self.gaps(pairs, times), own, total)

    def time_errors(self, slots: np.ndarray) -> dict[str, dict[str, float]]:
        """The mean absolute error of each event's time, counted from the later of its nodes' last events."""
        events, gaps = self._true_waits(slots // 2)
        if not len(events):
            return {}
        log, clock = self.history.log[events], self.schema.clock
        predicted = {
            "model": self.waits(log.source, log.target, log.time),
            "median_gap": self.median_gap.item(),
        }
        unit = HOUR if clock.calendar else clock.unit
        return {
            name: {"time_error": float(np.abs(gaps - wait).mean() / unit)} for name, wait in predicted.items()
        }

    def _true_waits(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the events whose nodes have a past, and the ticks since it."""
        log = self.history.log[events]
        known = self.history.is_known(log.ends, self.history.log.position(log.time)[:, None]).any(1)
        return events[known], self.gaps(log.ends[known], log.time[known])[:, 0]


def _association_codes(settings: DyRepSettings, schema: Schema) -> list[int]:
    """The log's kinds that associate a pair. With none, a pair's first event does."""
    named = settings.association_kinds
    if named is None:
        named = tuple(kind for kind in schema.kinds if kind.lower() == "association")
    if missing := set(named) - set(schema.kinds):
        advice = (
            f"Choose from {list(schema.kinds)}" if schema.kinds else "Name the column of kinds with --kind"
        )
        raise SettingsError(
            f"association_kinds names {sorted(missing)}, which training does not have. {advice}."
        )
    return [1 + schema.kinds.index(kind) for kind in named]
