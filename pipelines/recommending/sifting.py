"""Teaches a sieve to find a model's own lists, and keeps it only if it does. No later event takes part."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_expit
from torch import Tensor

from ..forecasting.network import minimise
from ..graph.arrays import distinct, sample
from ..training.model import Model
from ..training.sieve import FITTED_K, Sieve, Tier
from .lists import retrieves, top_k
from .policy import Policy

FEWEST_PAIRS = 5_000_000  # in all sources' lists; with fewer, fitting it would cost more than it saves
FEWEST_SCORED = 150  # for one list; fewer cost less than retrieval does
TAUGHT, CHECKED, LATEST_EVENTS = 1000, 500, 20_000  # sources, half of them from so many events
WIDTHS = (16, 24, 32, 48, 64, 96, 128, 192)
WIDEST_WITHOUT_SEARCHES = 64  # they cost about as much as so many more scores
FEWER_CANDIDATES = 4  # times, in the cheapest tier
LEAST_WORTH = 0.995  # of the DCG that the model expects of its own lists
LEAST_FOUND = 0.9  # of their entries, in a catalogue: new targets add little, but must keep a place
TAUGHT_RANKS, STEPS, BATCH = 30, 300, 16
ROUNDING = 1e-4  # by which a pair's score may differ among other pairs
DISCOUNTS = 1 / np.log2(2 + np.arange(FITTED_K))


class Judged(NamedTuple):
    """Some sources' candidates [Q, C], with the model's scores, which are −∞ for those that are closed."""

    candidates: np.ndarray
    evidence: np.ndarray
    scores: np.ndarray


def fit_sieve(model: Model, policy: Policy) -> Sieve | None:
    """For the model's default lists, just after the last event of its history."""
    history, rng = model.history, np.random.default_rng(model.settings.seed)
    position, time = len(history), int(history.log.time[-1]) + 1
    targets, sources = len(policy.targets(position)), history.known_sources(position)
    scored = model.settings.candidates if retrieves(model, policy, position) else targets
    if len(sources) * scored < FEWEST_PAIRS or scored < FEWEST_SCORED:
        return None
    chosen = _some_sources(model, sources, rng)
    checked, taught = np.split(chosen, [len(chosen) * CHECKED // (CHECKED + TAUGHT)])
    lists, scores = top_k(model, policy, checked, time, FITTED_K, model.horizon > 0)
    best = np.where(lists != 0, scores, -np.inf)
    least_found = LEAST_FOUND if model.signals.content() else 0
    for tier in _tiers(model):
        trial = _judged(model, policy, checked, time, tier)
        if not _match(trial.scores, best, least_found):
            continue
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(model.settings.seed)
            sieve = Sieve(trial.evidence.shape[2], tier, targets, policy.seen == "any").to(model.device)
        _teach(sieve, model, _judged(model, policy, taught, time, tier), rng)
        widest = min(WIDTHS[-1] if tier.searches else WIDEST_WITHOUT_SEARCHES, tier.candidates // 2)
        for width in (width for width in WIDTHS if width <= widest):
            kept = sieve.best(trial.candidates, trial.evidence, width)
            if _match(np.take_along_axis(trial.scores, kept, 1), best, least_found):
                sieve.kept.fill_(width)
                return sieve
    return None


def _tiers(model: Model) -> list[Tier]:
    """The cheapest first. Only the searches find the catalogue's new targets."""
    count = model.settings.candidates
    plain = [] if model.signals.content() else [Tier(count // FEWER_CANDIDATES, False), Tier(count, False)]
    return [tier for tier in (*plain, Tier(count, True)) if tier.candidates >= 2 * WIDTHS[0]]


def _some_sources(model: Model, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All get a list, but the lately active are the likeliest to read theirs."""
    latest, half = model.history.log[-LATEST_EVENTS:], (TAUGHT + CHECKED) // 2
    active = distinct(latest.ends if model.schema.undirected else latest.source)
    return rng.permutation(np.union1d(sample(active, half, rng), sample(sources, half, rng)))


def _judged(model: Model, policy: Policy, sources: np.ndarray, time: int, tier: Tier) -> Judged:
    times = np.full(len(sources), time)
    favourites = model.favourites(sources, times) if tier.searches else None
    rules = tier.candidates, favourites, policy.seen == "any", policy.open_at(len(model.history))
    candidates, evidence = model.signals.evidence(sources, times, *rules)
    order = np.arange(len(sources))[:, None], np.argsort(candidates)
    candidates, evidence = candidates[order], evidence[order]
    scores = model.score(sources, candidates, times, model.horizon > 0)
    scores[policy.closed(sources, candidates, time)] = -np.inf
    return Judged(candidates, evidence, scores)


def _teach(sieve: Sieve, model: Model, judged: Judged, rng: np.random.Generator) -> None:
    """Cross-entropy with shares that fall by the model's rank."""
    best = np.argsort(-judged.scores)[:, :TAUGHT_RANKS]
    shares = np.isfinite(np.take_along_axis(judged.scores, best, 1)) / (3 + np.arange(best.shape[1]))
    evidence, places, weights = map(model.tensor, (judged.evidence, best, shares.astype(np.float32)))
    sieve.standardise(evidence.flatten(0, 1))

    def loss(rows: Tensor) -> Tensor:
        return -(sieve(evidence[rows]).log_softmax(1).gather(1, places[rows]) * weights[rows]).sum(1).mean()

    minimise(sieve, loss, len(evidence), BATCH, STEPS, 0.0, rng)


def _match(scores: np.ndarray, best: np.ndarray, least_found: float) -> bool:
    """Whether the top of these `scores` makes nearly as good lists as the `best` do."""
    listed = np.isfinite(best[:, 0])
    if not listed.any():
        return False
    best, top = best[listed], -np.sort(-scores[listed])[:, : best.shape[1]]
    own, whole = (
        np.exp(log_expit(each) - log_expit(best[:, :1])) @ DISCOUNTS[: best.shape[1]] for each in (top, best)
    )
    found = top >= best[:, -1:] - ROUNDING
    return bool(np.minimum(own / whole, 1).mean() >= LEAST_WORTH and found.mean() >= least_found)
