"""A contender against the champion: paired horizon scores on events that neither trained on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..graph import Schema, Vocabulary
from ..graph.vocabulary import SOURCE, TARGET
from ..metrics import interval
from ..recommending import Policy, Recommender, top_k
from ..training.settings import ModelSettings
from .horizon import ALL, K, cut_offs, period_after

METRIC = f"ndcg_at_{K}"
FEWEST_LISTS, FEWEST_SOURCES = 30, 5
MOST_LISTS, MOST_CUT_OFFS = 4000, 16


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["passed", "worse", "undecided"]
    lists: int
    contender: float = 0.0
    champion: float = 0.0
    interval: tuple[float, float] | None = None  # of contender - champion; None with too few lists
    margin: float = 0.0

    def __str__(self) -> str:
        if self.interval is None:
            return (
                f"too little evidence: {self.lists} lists on events that neither model trained on, where "
                f"{FEWEST_LISTS} from {FEWEST_SOURCES} sources are needed"
            )
        verdict = {
            "passed": "within the margin of {:.3f}, or better",
            "worse": "worse by more than the margin of {:.3f}",
            "undecided": "too little evidence to rule out a loss of more than {:.3f}",
        }[self.outcome].format(self.margin)
        low, high = self.interval
        return (
            f"NDCG@{K} {self.contender:.3f} against the champion's {self.champion:.3f} on {self.lists:,} lists "
            f"(difference {low:+.3f} to {high:+.3f}): {verdict}"
        )


def judged_horizon(settings: ModelSettings, schema: Schema) -> int:
    """A published table is read for a while even if the model ranks for the next event."""
    return settings.horizon_ticks(schema) or ModelSettings().horizon_ticks(schema)


def compare_with_champion(
    contender: Recommender, champion: Recommender, margin: float, horizon: int
) -> Comparison:
    """Both must have observed the same events. `margin` is a share of the champion's score."""
    policy = _policy(contender)
    log = policy.history.log
    trained_until = max(each.model.schema.trained_until for each in (contender, champion))
    unseen = log.time[log.position(trained_until + 1) :]
    if not len(unseen):
        return Comparison("undecided", 0)
    cuts = cut_offs(unseen, horizon, MOST_CUT_OFFS)
    first_times, rng = log.pair_first_times(policy.undirected), np.random.default_rng(0)
    periods = {
        cut: period_after(policy, first_times, cut, horizon, MOST_LISTS // len(cuts), rng) for cut in cuts
    }
    sources = np.concatenate([period.sources for period in periods.values()])
    if len(sources) < FEWEST_LISTS or len(np.unique(sources)) < FEWEST_SOURCES:
        return Comparison("undecided", len(sources))
    ours, theirs = (
        np.concatenate(
            [
                period.grade(_lists(each, policy.history.nodes, period.sources, cut), ALL)[METRIC]
                for cut, period in periods.items()
            ]
        )
        for each in (contender, champion)
    )
    return decide(ours, theirs, sources, margin)


def decide(ours: np.ndarray, theirs: np.ndarray, sources: np.ndarray, margin: float) -> Comparison:
    low, high = interval(ours - theirs, sources)
    allowed = margin * float(theirs.mean())
    outcome: Literal["passed", "worse", "undecided"] = (
        "passed" if low >= -allowed else "worse" if high < -allowed else "undecided"
    )
    return Comparison(outcome, len(sources), float(ours.mean()), float(theirs.mean()), (low, high), allowed)


def _policy(recommender: Recommender) -> Policy:
    return Policy(recommender.eligibility, recommender.model.history, recommender.model.schema.undirected)


def _lists(recommender: Recommender, nodes: Vocabulary, sources: np.ndarray, cut: int) -> np.ndarray:
    """The model's lists at the cut-off, in the numbers of `nodes`: each model numbers nodes its own way."""
    model, own = recommender.model, recommender.model.history.nodes
    asking = _renumbered(sources, nodes, own, SOURCE)
    targets = top_k(model, _policy(recommender), asking, cut, K, ahead=model.horizon > 0)[0]
    return _renumbered(targets, own, nodes, TARGET)


def _renumbered(numbers: np.ndarray, old: Vocabulary, new: Vocabulary, role: int) -> np.ndarray:
    return new.encode(old.decode(numbers.ravel()).to_pylist(), role).reshape(numbers.shape)
