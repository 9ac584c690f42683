"""DyRep's updates, its two tasks (who, and when), and how it trains."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ...clock import HOUR
from ...errors import SettingsError
from ...graph import UNKNOWN, NegativeSampler, Schema
from ..base import Objective
from ..lookups import Lookup
from ..recurrent import RecurrentModel, StreamObjective
from .associations import FirstEvents, apply_events, initial_rows
from .layers import ASSOCIATION, COMMUNICATION, KINDS, Intensity, Update
from .settings import DyRepSettings

RIVALS = 64  # a side: the fixed sample of nodes over which a predicted wait sums the intensities
WAITS_AT_ONCE = 128
BASELINE_EVENTS = 100_000


class DyRep(RecurrentModel):
    """Intensities run on the clock of `Schema.elapsed`, which slows as a pair's nodes stay idle."""

    settings_type = DyRepSettings
    settings: DyRepSettings

    def __init__(self, settings: DyRepSettings, schema: Schema) -> None:
        super().__init__(settings, schema, settings.dimensions)
        self.association_codes = _association_codes(settings, schema)
        self.cell = Update(settings.dimensions, self.context_size)
        self.static = Lookup(schema.trained_nodes, settings.static_dimensions, 0.1, settings.static_dropout)
        size = settings.dimensions + settings.static_dimensions
        self.intensity = Intensity(size, settings.bilinear, schema.undirected)
        rows = 0 if settings.associations is None else schema.trained_nodes
        self.initial_neighbours = nn.Buffer(torch.zeros(rows, settings.neighbours, dtype=torch.int32))
        self.rivals = nn.Buffer(torch.zeros(2, RIVALS, dtype=torch.int32))  # sources, then targets
        self.median_gap = nn.Buffer(torch.tensor(schema.gap))

    def take_prepared(self, arrays: Mapping[str, np.ndarray]) -> None:
        if self.settings.associations is not None:
            rows = initial_rows(arrays["associations"], *self.initial_neighbours.shape)
            self.initial_neighbours.copy_(self.tensor(rows))
            self.reset()

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        objective = SurvivalObjective(self, train_stop)
        self.rivals.copy_(self.tensor(np.stack([side.sample(RIVALS, rng) for side in objective.sides])))
        _, gaps = self._gaps(np.arange(0, train_stop, train_stop // BASELINE_EVENTS + 1))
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
            "neighbours": torch.zeros(shape, dtype=torch.int32, device=self.device),
            "strengths": torch.zeros(shape, device=self.device),
        }

    def reset(self) -> None:
        super().reset()
        initial = self.initial_neighbours
        present = initial != UNKNOWN
        self.state["neighbours"][: len(initial)] = initial
        self.state["strengths"][: len(initial)] = present / present.sum(1, keepdim=True).clamp(min=1)
        self._first_events = FirstEvents(initial.cpu().numpy())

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
        return np.where(self._first_events(log, events), ASSOCIATION, COMMUNICATION)

    def squash(self, values: Tensor) -> Tensor:
        return values.sigmoid()

    def advance(self, events: np.ndarray) -> Tensor:
        ends = self.history.log.ends[events]
        nodes, places = np.unique(ends, return_inverse=True)
        rows = self.tensor(nodes)
        neighbours, strengths = (
            self.state[name].index_select(0, rows) for name in ("neighbours", "strengths")
        )
        around, where = np.unique(np.append(ends, neighbours.cpu().numpy()), return_inverse=True)
        z = self.stored(around)
        own, others = self.tensor(where).split([ends.size, neighbours.numel()])
        messages = self.cell.w_h(z).index_select(0, others).view(*neighbours.shape, -1)
        h = self.cell.neighbourhood(messages, strengths, neighbours != UNKNOWN)
        return self.cell(
            h.index_select(0, self.tensor(places[:, ::-1].flatten())).view(len(events), 2, -1),
            z.index_select(0, own).view(len(events), 2, -1),
            self.context(events, self.previous_slots(events)),
        )

    @torch.no_grad()
    def update(self, start: int, stop: int) -> None:
        events, ends = np.arange(start, stop), self.history.log.ends[start:stop]
        nodes, places = np.unique(ends, return_inverse=True)
        kinds, before = self.kinds(events), self.with_static(self.stored(nodes), nodes)
        rates = [
            self.intensity(*before[part].unbind(1)).cpu().numpy()
            for part in self.tensor(places).split(65_536)
        ]
        super().update(start, stop)
        rows = self.tensor(nodes.astype(np.int64))
        graph = {
            name: self.state[name].index_select(0, rows).cpu().numpy() for name in ("neighbours", "strengths")
        }
        apply_events(
            *graph.values(), places, ends, kinds == ASSOCIATION, np.concatenate(rates)[events - start, kinds]
        )
        for name, values in graph.items():
            self.state[name].index_copy_(0, rows, self.tensor(values))

    def with_static(self, z: Tensor, nodes: np.ndarray) -> Tensor:
        return torch.cat([z, self.static(nodes)], 1) if self.settings.static_dimensions else z

    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.with_static(super().encode(nodes, times), nodes)

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self._with_idle(self.intensity.queries(embeddings).flatten(1), nodes, times)

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self._with_idle(self.intensity.keys(embeddings), nodes, times)

    def decode(self, sources: Tensor, targets: Tensor) -> Tensor:
        """log λ for an event of either kind or, by density, log(λ exp(−∫λ))."""
        queries = sources[:, 0, :-1].unflatten(1, (len(KINDS), -1))
        rates = self.intensity.rates(torch.einsum("qkd,qcd->qck", queries, targets[..., :-1])).sum(2)
        return rates.log() - rates * torch.minimum(sources[..., -1], targets[..., -1])

    def _with_idle(self, vectors: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """The last column is the time to integrate λ over: none when ranking by intensity."""
        idle = np.zeros(len(nodes), np.float32)
        if self.settings.rank_by == "density":
            idle = self.schema.elapsed(self.since_last(nodes[:, None], times))
        return torch.cat([vectors, self.tensor(idle).unsqueeze(1)], 1)

    def since_last(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Ticks since the latest event of any of a row's `nodes`; the training span if they have none."""
        last = self.last_slots(nodes.ravel(), times.repeat(nodes.shape[1])).reshape(nodes.shape).max(1)
        return np.where(last >= 0, self.idle(last, times), self.schema.span)

    def survival(self, pairs: np.ndarray, rivals: np.ndarray, times: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each pair's λ by kind, and Λ: the mean λ with its source, plus that with its target, swapped for a rival.

        `pairs` is [Q, 2] and `rivals` [Q, 2, samples].
        """
        nodes = np.concatenate([pairs[..., None], rivals], 2)
        z = self.encode(nodes.ravel(), times.repeat(nodes[0].size)).view(*nodes.shape, -1)
        sources, targets = z.unbind(1)
        from_source = self.intensity(sources[:, :1], targets)
        to_target = self.intensity(sources[:, 1:], targets[:, :1])
        return from_source[:, 0], (from_source[:, 1:] + to_target).sum(2).mean(1)

    @torch.no_grad()
    def waits(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The mean 1/Λ of the density λ exp(−Λs), turned from the model's clock into ticks."""
        pairs, rivals, means = (
            np.column_stack([sources, targets]),
            self.rivals.cpu().numpy(),
            np.empty(len(times)),
        )
        for rows in self.chunks(times, WAITS_AT_ONCE):
            _, total = self.survival(pairs[rows], np.tile(rivals, (len(times[rows]), 1, 1)), times[rows])
            means[rows] = total.reciprocal().cpu().numpy()
        longest = self.schema.elapsed(np.array(self.schema.span))
        return np.ceil(np.expm1(means.clip(max=longest)) * (self.schema.gap / 10)).astype(np.int64)

    def own_measures(self, slots: np.ndarray) -> dict[str, dict[str, float]]:
        """The mean absolute error of each event's time, counted from the later of its nodes' last events."""
        events, gaps = self._gaps(slots // 2)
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

    def _gaps(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the events whose nodes have a past, and the ticks since it."""
        log = self.history.log[events]
        known = self.history.is_known(log.ends, self.history.log.position(log.time)[:, None]).any(1)
        return events[known], self.since_last(log.ends[known], log.time[known])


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


class SurvivalObjective(StreamObjective):
    """−log λ of each event, plus a Monte Carlo estimate of ∫Λ since the later of its nodes' last events."""

    model: DyRep

    def __init__(self, model: DyRep, train_stop: int) -> None:
        super().__init__(model, train_stop, model.settings.static_learning_rate)
        targets = model.target_sampler(train_stop)
        sources = (
            targets if model.schema.undirected else NegativeSampler(model.history.log.source[:train_stop])
        )
        self.sides = sources, targets

    def loss(self, slots: np.ndarray, results: Tensor, rng: np.random.Generator) -> Tensor:
        model, events = self.model, slots // 2
        pairs, times = model.history.log.ends[events], model.history.log.time[events]
        rivals = np.stack([side.sample((len(events), model.settings.samples), rng) for side in self.sides], 1)
        rates, total = model.survival(pairs, rivals, times)
        own = rates.gather(1, model.tensor(model.kinds(events)).unsqueeze(1)).squeeze(1)
        elapsed = model.tensor(model.schema.elapsed(model.since_last(pairs, times)))
        return (total * elapsed - own.log()).mean()
