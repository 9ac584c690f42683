"""Fits a trained model's heads, on its own scores for the latest training events."""

from typing import NamedTuple

import numpy as np
import torch

from ..forecasting import Heads
from ..forecasting.chance import PairChance
from ..forecasting.forecaster import Forecaster, past_cut_offs
from ..forecasting.outcomes import goal_slots
from ..forecasting.rate import SourceRate, rate_inputs
from ..graph import UNKNOWN, NegativeSampler
from ..graph.arrays import distinct, rows_contain, sample
from ..graph.negatives import historical_pairs
from ..graph.pairs import first_of_pair
from .model import Model

EVENTS, EARLIER_PAIRS, PAIRS_FROM = 16_000, 4, 500_000  # for the rate
FEWEST_EVENTS = 1000  # with fewer, a rate would be learned by heart
CUT_OFFS, HORIZONS_BACK, SOURCES_AT_CUT_OFF = 8, 6, 300  # for the chance
LIKELY, PICKED, OTHERS = 96, 16, 32  # targets of each source there


class Lists(NamedTuple):
    """Active sources at a cut-off, with a sample of targets that stands for all."""

    sources: torch.Tensor
    scores: torch.Tensor
    picked: torch.Tensor
    weights: torch.Tensor


def fit_heads(model: Model, start: int | None, stop: int, rng: np.random.Generator) -> Heads:
    """The model's scores on the events start..stop must be no better than they will be on new ones.

    With no `start`, there are no such events, and it gets a forecaster alone.
    """
    heads, forecaster = model.heads, Forecaster().to(model.device)
    if model.horizon and forecaster.fit(model.history, model.schema, model.horizon, rng):
        heads.forecaster = forecaster
    if start is None:
        return heads
    log, uniform = model.history.log, model.target_sampler(stop)
    cuts = _cut_offs(log.time[:stop], start, model.horizon) if heads.forecaster else []
    sources, targets, times = _contrasts(model, start, stop, uniform, rng)
    scores, lists = np.empty(targets.shape, np.float32), []
    # In order of time, so that the model's state passes over the events once.
    for cut, rows in zip(
        [*cuts, None], np.split(np.arange(len(times)), times.searchsorted(cuts)), strict=True
    ):
        if len(rows):
            scores[rows] = model.score(sources[rows], targets[rows], times[rows])
        if cut is not None and (made := _lists_at(model, cut, uniform, rng)):
            lists.append(made)
    if len(times):
        heads.rate, shape = SourceRate().to(model.device), (-1, 1 + EARLIER_PAIRS)
        inputs = model.tensor(rate_inputs(model.history, model.schema, sources, times))
        by_event = inputs.unflatten(0, shape), model.tensor(scores).unflatten(0, shape)
        heads.rate.fit(*by_event, model.rate_strength, rng)
    if heads.forecaster:
        heads.chance = PairChance().to(model.device)
        if lists:
            heads.chance.fit(*Lists._make(map(torch.cat, zip(*lists, strict=True))), rng)
    return heads


def _cut_offs(times: np.ndarray, start: int, horizon: int) -> list[int]:
    cuts = past_cut_offs(times, horizon, CUT_OFFS, HORIZONS_BACK)
    return cuts[(cuts >= times[min(start, len(times) - 1)]) | (cuts == cuts[-1:])].tolist()


def _contrasts(
    model: Model, start: int, stop: int, uniform: NegativeSampler, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Queries: each event's pair, then some earlier pairs at its time. A random target stands beside each."""
    first = max(stop - PAIRS_FROM, 0)
    log, undirected = model.history.log[first:stop], model.schema.undirected
    slots = log.queries(np.arange(max(start - first, len(log) // 2), len(log)), undirected, rng)
    slots = sample(slots[-4 * EVENTS :], EVENTS, rng) if len(slots) >= FEWEST_EVENTS else slots[:0]
    times = log.time[slots >> 1].repeat(1 + EARLIER_PAIRS)
    pairs = historical_pairs(
        log, first_of_pair(log, undirected), log.position(times), log.position(times + 1), rng
    )
    pairs[:: 1 + EARLIER_PAIRS] = log.slot_nodes[np.column_stack([slots, slots ^ 1])]
    return pairs[:, 0], np.column_stack([pairs[:, 1], uniform.sample(len(times), rng)]), times


@torch.no_grad()
def _lists_at(model: Model, cut: int, uniform: NegativeSampler, rng: np.random.Generator) -> Lists | None:
    """The likely targets count once each. Of the rest, those that were picked and the others are sampled apart."""
    history, forecaster = model.history, model.heads.forecaster
    slots = goal_slots(history, model.schema.undirected, cut, cut + model.horizon)
    ends = history.log.slot_nodes[np.stack([slots, slots ^ 1])]
    active = distinct(ends[0])
    if not len(active) or not forecaster:
        return None
    sources = sample(active, SOURCES_AT_CUT_OFF, rng)
    ends, times = ends[:, np.isin(ends[0], sources)], np.full(len(sources), cut)
    true = distinct(np.searchsorted(sources, ends[0]) << 32 | ends[1])
    likely = model.signals.candidates(sources, times, LIKELY, model.favourites(sources, times))
    rows = np.arange(len(sources))[:, None] << 32
    missed = rng.permutation(true[~np.isin(true, rows | likely)])
    missed = missed[np.argsort(missed >> 32, kind="stable")]
    firsts, counts = np.searchsorted(missed >> 32, rows >> 32), np.bincount(missed >> 32, minlength=len(rows))
    shown = np.arange(PICKED) < counts[:, None]
    picked = np.append(missed, UNKNOWN)[np.where(shown, firsts + np.arange(PICKED), -1)] & 0xFFFFFFFF
    others = uniform.sample((len(sources), OTHERS), rng)
    targets = np.hstack([likely, picked, others]).astype(np.int32)
    is_other = ~np.isin(rows | others, true) & ~rows_contain(likely, others)
    weights = np.hstack(
        [
            likely != UNKNOWN,
            shown * np.maximum(counts / PICKED, 1)[:, None],
            is_other * len(uniform.nodes) / OTHERS,
        ]
    )
    weights *= history.is_known(targets, history.log.position(cut)) | np.isin(
        targets, model.catalogue_targets()
    )
    weights *= (targets != sources[:, None]) | model.settings.allow_self
    inputs = model.heads.read(history, sources, times)
    return Lists(
        PairChance.describe(inputs[0], forecaster(*inputs)[1]),
        model.tensor(model.score(sources, targets, times, ahead=True)),
        model.tensor(np.isin(rows | targets, true)).float(),
        model.tensor(weights).float(),
    )
