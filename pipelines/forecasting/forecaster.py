"""Each source's chance of a goal event within the horizon and, if it has one, how many and how much.

    P(active) = σ(o₀)        E[amount | active] = Σ_g exp(o_g) · guess_g

It learns from all known sources at past cut-offs, the silent ones included.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..graph import UNKNOWN, History, Schema
from ..graph.arrays import sample
from .inputs import AMOUNTS, GUESSES, RECENCY_LIMITS, WEEK, WIDTH, forecast_inputs, has_seasons
from .network import Network, minimise
from .outcomes import outcomes_between

CUT_OFFS, HORIZONS_BACK, SOURCES_AT_CUT_OFF = 40, 30, 1500
STRANGERS = 0.01  # the share of rows without their past, which teaches what to expect of an unknown id
MEMORY, LEVEL_MEMORY = (
    10.0,
    0.5,
)  # horizons over which a cut-off's weight fades: for the network, and its levels
LEVEL_VARIANCE = 0.15**2  # how far a level is expected to be off
AMOUNT_WEIGHT = 0.3
GROUPS = len(RECENCY_LIMITS) + 1


class Forecast(NamedTuple):
    """For the horizon."""

    probability: np.ndarray
    events: np.ndarray
    value: np.ndarray


class Examples(NamedTuple):
    features: Tensor
    guesses: Tensor
    recency: Tensor
    amounts: Tensor  # [rows, AMOUNTS]: what came about
    weight: Tensor  # the sources that a row stands for
    age: Tensor  # of its cut-off, in horizons


class Forecaster(nn.Module):
    unit: Tensor  # the typical value of an event
    levels: Tensor  # [GROUPS, 1 + AMOUNTS]: shifts that make the latest periods' totals come out right

    def __init__(self) -> None:
        super().__init__()
        self.network = Network(WIDTH, 32, 1 + len(AMOUNTS) * GUESSES)
        self.unit, self.levels = nn.Buffer(torch.ones(())), nn.Buffer(torch.zeros(GROUPS, 1 + len(AMOUNTS)))

    def forward(self, features: Tensor, guesses: Tensor, recency: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds of being active [Q], and the amounts if so [Q, AMOUNTS], beyond the one certain event."""
        outputs, levels = self.network(features), self.levels[recency]
        mixture = outputs[:, 1:].view(guesses.shape).exp() * guesses
        return outputs[:, 0] + levels[:, 0], mixture.mean(2) * levels[:, 1:].exp()

    def read(
        self, history: History, schema: Schema, horizon: int, sources: np.ndarray, times: np.ndarray
    ) -> list[Tensor]:
        """The arguments of `forward`."""
        inputs = forecast_inputs(history, schema, horizon, float(self.unit), sources, times)
        return [torch.from_numpy(array).to(self.unit.device) for array in inputs]

    @torch.no_grad()
    def forecast(self, inputs: list[Tensor]) -> Forecast:
        odds, amounts = self(*inputs)
        (more_events, gains, losses), active = amounts.T, odds.sigmoid()
        parts = active, active * (1 + more_events), active * (gains - losses) * self.unit
        return Forecast(*(part.cpu().numpy() for part in parts))

    def fit(self, history: History, schema: Schema, horizon: int, rng: np.random.Generator) -> bool:
        """False where the history has no whole period to learn from."""
        values = np.abs(history.log.value[history.log.goal])
        self.unit.fill_(float(values[values > 0].mean(dtype=np.float64)) if values.any() else 1.0)
        cuts = past_cut_offs(history.log.time, horizon, CUT_OFFS, HORIZONS_BACK)
        if not len(cuts):
            return False
        rows = self._examples(history, schema, horizon, cuts, rng)
        active, weight = (rows.amounts[:, 0] >= 0).float(), rows.weight * (-rows.age / MEMORY).exp()
        weight /= (weight * active).mean() + weight.mean() / len(weight)
        self.network.standardise(rows.features)
        self.network.output.bias.data[0] = torch.logit((weight * active).sum() / weight.sum(), 1e-4)
        typical = ((weight * active) @ rows.amounts.clamp(min=0) / (weight @ active + 1e-6)).clamp(min=1e-9)
        self.network.output.bias.data[1::GUESSES] = typical.log()
        typical = typical.clamp(min=0.05)  # an amount that hardly occurs must not drown out the others

        def loss(batch: Tensor) -> Tensor:
            odds, expected = self(rows.features[batch], rows.guesses[batch], rows.recency[batch])
            amounts = _tweedie(expected / typical, rows.amounts[batch].clamp(min=0) / typical).sum(1)
            who = F.binary_cross_entropy_with_logits(odds, active[batch], reduction="none")
            return (weight[batch] * (who + AMOUNT_WEIGHT * active[batch] * amounts)).mean()

        minimise(self.network, loss, len(weight), 1024, 300, 0.3, rng)
        memory = max(LEVEL_MEMORY, WEEK / 2 / horizon) if has_seasons(schema, horizon) else LEVEL_MEMORY
        self._set_levels(rows, active, memory)
        return True

    def _examples(
        self, history: History, schema: Schema, horizon: int, cuts: np.ndarray, rng: np.random.Generator
    ) -> Examples:
        """The active and the silent are sampled apart, since the active may be one in a thousand."""
        parts = []
        for cut in cuts.tolist():
            known = history.known_sources(int(history.log.position(cut)))
            outcomes = outcomes_between(history, schema.undirected, cut, cut + horizon)
            for group in (known[outcomes.events[known] > 0], known[outcomes.events[known] == 0]):
                if len(chosen := sample(group, SOURCES_AT_CUT_OFF // 2, rng)):
                    sources = np.where(rng.random(len(chosen)) < STRANGERS, UNKNOWN, chosen)
                    inputs = forecast_inputs(
                        history, schema, horizon, float(self.unit), sources, np.full(len(chosen), cut)
                    )
                    events, gains, losses = (amount[chosen] for amount in outcomes)
                    amounts = np.column_stack(
                        [events - 1, gains / float(self.unit), losses / float(self.unit)]
                    )
                    facts = np.full(
                        (2, len(chosen)), [[len(group) / len(chosen)], [(cuts[-1] - cut) / horizon]]
                    )
                    parts.append((*inputs, amounts.astype(np.float32), *facts.astype(np.float32)))
        columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Examples(*(torch.from_numpy(column).to(self.unit.device) for column in columns))

    @torch.no_grad()
    def _set_levels(self, rows: Examples, active: Tensor, memory: float) -> None:
        """A shop's season moves everyone at once, which no source's own past shows.

        All sources shift together, then each group on top. A shift counts as far as it stands out from chance.
        """
        ages, cuts = rows.age.unique(return_inverse=True)
        fading = (-ages / memory).exp()
        weight = rows.weight * (fading / fading.sum())[cuts]
        came = torch.cat([active[:, None], active[:, None] * rows.amounts], 1)
        for members in (weight[None], F.one_hot(rows.recency, GROUPS).T * weight):
            odds, amounts = self(rows.features, rows.guesses, rows.recency)
            foreseen = torch.cat([odds.sigmoid()[:, None], active[:, None] * amounts], 1)
            total = members @ foreseen + 1e-9
            noise = members @ (came - foreseen) ** 2 / total**2 + 1 / (members @ active + 1e-3)[:, None]
            shifts = (1 + (members @ came / total - 1) * LEVEL_VARIANCE / (LEVEL_VARIANCE + noise)).log()
            # Odds must move further than the chances that they stand for.
            shifts[:, 0] *= (total[:, 0] / (members @ (odds.sigmoid() * (-odds).sigmoid()) + 1e-9)).clamp(
                max=3
            )
            self.levels += shifts


def past_cut_offs(times: np.ndarray, horizon: int, count: int, horizons_back: float) -> np.ndarray:
    """Starts of whole periods with some past before them, ascending, and the closer together the later they are."""
    first, last = int(times[0]), int(times[-1]) + 1 - horizon
    if last <= first:
        return np.empty(0, np.int64)
    reach = min(0.9 * (last - first), horizons_back * horizon)
    return np.unique(last - (reach * np.linspace(0, 1, count) ** 2).astype(np.int64))


def _tweedie(expected: Tensor, actual: Tensor) -> Tensor:
    """With the power 1.5. It is least at the mean, and one huge order sways it less than a squared error."""
    root = (expected + 1e-6).sqrt()
    return 2 * (actual / root + root)
