"""For each query, its true targets and a sample of negatives, with the chance that each had of being sampled."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...graph import UNKNOWN, NegativeSampler
from ...graph.arrays import distinct, rows_contain
from .queries import Queries

if TYPE_CHECKING:
    from .model import Ranker

POOL = 128  # retrieved candidates that hard negatives are drawn from
HARD_SHARE = 0.6
ODDS_WEIGHT = 0.25
RARELY = 0.01
QUERIES_AT_ONCE = 1024
# Where the latest events repeat no pair, a source's past targets are easy negatives. Only some parts draw them.
LATEST_EVENTS, SEEN_EVERY = 500_000, 6
ABSENT = -1e4  # the log weight of padding


@dataclass(frozen=True)
class Examples:
    """A row holds a query's true targets, then its negatives."""

    inputs: Tensor  # [Q, targets, features], in half precision to save memory
    log_weights: Tensor  # [Q, targets]: −log of the target's chance of being drawn as a negative
    shares: Tensor  # [Q, true targets]: of the query's weight

    def __len__(self) -> int:
        return len(self.shares)

    def __getitem__(self, rows: Tensor) -> "Examples":
        return Examples(*(values.index_select(0, rows) for values in vars(self).values()))

    def loss(self, scores: Tensor) -> Tensor:
        """A softmax ranks within a query; a logistic term makes scores log-odds, comparable across queries.

        True targets get their weight too. Otherwise whatever is seldom drawn as a negative would score too high.
        """
        true, negatives = self._split(scores + self.log_weights)
        odds = F.softplus(-true) + F.softplus(negatives).sum(1, keepdim=True)
        return ((_ranking(true, negatives) + ODDS_WEIGHT * odds) * self.shares).sum() / len(self)

    def ranking_losses(self, scores: Tensor) -> Tensor:
        """The softmax's term, by query."""
        true, negatives = self._split(scores + self.log_weights)
        return (_ranking(true, negatives) * self.shares).sum(1)

    def reciprocal_ranks_among_all(self, scores: Tensor) -> Tensor:
        """By query, where each negative stands for as many targets as its weight."""
        (true, negatives), (_, weights) = self._split(scores), self._split(self.log_weights.exp())
        ranks = 1 + ((negatives[:, None] > true[..., None]) * weights[:, None]).sum(2)
        return (self.shares / ranks).sum(1)

    def _split(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.tensor_split([self.shares.shape[1]], 1)

    def reciprocal_rank(self, scores: Tensor) -> float:
        """The MRR of the true targets among the negatives, with the loss's correction for their sampling."""
        true, negatives = self._split(scores + self.log_weights)
        ranks = 1 + (negatives.unsqueeze(1) >= true.unsqueeze(2)).sum(2)
        return float((self.shares / ranks).sum() / self.shares.sum().clamp(min=1e-9))


def _ranking(true: Tensor, negatives: Tensor) -> Tensor:
    return F.softplus(negatives.logsumexp(1, keepdim=True) - true)


def make_examples(
    model: "Ranker",
    queries: Queries,
    wanted: np.ndarray,
    most_true: int,
    breadth_power: float,
    uniform: NegativeSampler,
    rng: np.random.Generator,
) -> Examples:
    """A query's weight is multiplied by the number of its distinct true targets, to the `breadth_power`."""
    # The encoder takes no part in the queries that it has learned from.
    unseen = (
        int(np.searchsorted(queries.time, model.encoder.schema.trained_until, "right"))
        if model.encoder
        else 0
    )
    firsts = sorted({*range(0, len(queries), QUERIES_AT_ONCE), unseen, len(queries)})
    parts = [
        (slice(first, stop), model.encoder if first >= unseen else None) for first, stop in pairwise(firsts)
    ]
    targets = np.zeros((len(queries), most_true + model.settings.negatives), np.int32)
    weights, query_weights = np.zeros(targets.shape, np.float32), queries.weight.copy()
    repeats = _has_repeats(model, int(queries.stop[-1]))
    for number, (part, encoder) in enumerate(parts):
        sources, times = queries.source[part], queries.time[part]
        true = queries[part].true_targets(model.history, wanted)
        query_weights[part] *= (
            np.count_nonzero(np.diff(np.sort(true), prepend=UNKNOWN), 1).clip(min=1) ** breadth_power
        )
        favourites = encoder.favourites(sources, times) if encoder else true[:, :0]
        pool = model.signals.candidates(sources, times, POOL, favourites, repeats or number % SEEN_EVERY == 0)
        targets[part], weights[part] = draw(pool, true, most_true, uniform, model.settings.negatives, rng)
    # Most logs have one true target at a time, so the columns for more are dropped.
    unused = np.flatnonzero((targets[:, 1:most_true] != UNKNOWN).mean(0) < RARELY) + 1
    targets, weights = np.delete(targets, unused, 1), np.delete(weights, unused, 1)
    inputs = torch.empty(*targets.shape, model.width, dtype=torch.float16, device=model.device)
    for part, encoder in parts:
        inputs[part] = model.inputs(queries.source[part], targets[part], queries.time[part], encoder)
    present = targets[:, : most_true - len(unused)] != UNKNOWN
    shares = present * (query_weights / query_weights.mean() / np.maximum(present.sum(1), 1))[:, None]
    return Examples(inputs, model.tensor(weights).log().clamp(min=ABSENT), model.tensor(shares).float())


def _has_repeats(model: "Ranker", stop: int) -> bool:
    pairs = model.history.log[:stop][-LATEST_EVENTS:].pair_keys(model.schema.undirected)
    return len(distinct(pairs)) < (1 - RARELY) * len(pairs)


def draw(
    pool: np.ndarray,
    true: np.ndarray,
    most_true: int,
    uniform: NegativeSampler,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Some true targets and `count` negatives, each with the inverse of its chance.

    Negatives come from the pool with a chance that falls by rank, and then from all the other targets alike.
    """
    chances = _chances(HARD_SHARE * count)
    hard = (rng.random(pool.shape) < chances) & (pool != UNKNOWN) & ~rows_contain(true, pool)
    order = np.argsort(~hard, 1, kind="stable")[:, np.minimum(np.arange(count), POOL - 1)]
    is_hard = np.arange(count) < np.minimum(hard.sum(1, keepdims=True), count - 1)
    easy, easy_weight = (
        uniform.sample(is_hard.shape, rng),
        len(uniform.nodes) / (~is_hard).sum(1, keepdims=True),
    )
    negatives = np.where(is_hard, np.take_along_axis(pool, order, 1), easy)
    weights = np.where(
        is_hard, 1 / chances[order], easy_weight * ~rows_contain(np.hstack([pool, true]), easy)
    )
    chosen = _some_of(true, most_true, rng)
    in_pool = chosen[:, :, None] == pool[:, None, :]
    own_weights = np.where(in_pool.any(2), 1 / chances[in_pool.argmax(2)], easy_weight)
    return np.hstack([chosen, negatives]), np.hstack([own_weights, weights])


def _some_of(true: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` distinct targets of each row, at random."""
    true = np.sort(np.pad(true, ((0, 0), (0, most))), 1)
    true[:, 1:][true[:, 1:] == true[:, :-1]] = UNKNOWN
    return np.take_along_axis(true, np.argsort(rng.random(true.shape) + (true == UNKNOWN), 1)[:, :most], 1)


def _chances(expected: float) -> np.ndarray:
    """min(1, c / rank), with c such that about `expected` of the pool are drawn."""
    options = np.minimum(np.geomspace(0.1, POOL, 200)[:, None] / np.arange(1, POOL + 1), 1)
    return options[np.abs(options.sum(1) - expected).argmin()]
