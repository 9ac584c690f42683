"""The horizon protocol: make lists at several cut-offs, and judge each on the period after it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..graph.arrays import sample
from ..metrics import ndcg
from ..recommending import Policy, Scorer, top_k
from .scores import NEW_PAIRS, NEW_SOURCES, REPEATED_PAIRS, Judgement, Scores, sample_size

CUT_OFFS = 8
K = 10
ALL = "all"


@dataclass(frozen=True)
class Period:
    """The distinct eligible pairs of the period after one cut-off."""

    sources: np.ndarray  # distinct, ascending
    pairs: np.ndarray  # row in `sources` << 32 | target
    groups: dict[str, np.ndarray]  # which of the pairs belong to each

    def grade(self, lists: np.ndarray, group: str) -> dict[str, np.ndarray]:
        """The metrics of each source that has a pair in the group."""
        pairs = self.pairs[self.groups[group]]
        rows, relevant = np.unique(pairs >> 32, return_counts=True)
        hits = np.zeros((len(rows), K), bool)
        hits[:, : lists.shape[1]] = np.isin(rows[:, None] << 32 | lists[rows], pairs)
        return {f"ndcg_at_{K}": ndcg(hits, relevant), f"recall_at_{K}": hits.sum(1) / relevant}

    def sources_in(self, group: str) -> np.ndarray:
        return self.sources[np.unique(self.pairs[self.groups[group]] >> 32)]


def cut_offs(times: np.ndarray, horizon: int, most: int = CUT_OFFS) -> list[int]:
    """Starts of whole periods that do not overlap, spread over `times`; one if they are shorter than a period."""
    whole = max((int(times[-1]) - int(times[0]) + 1) // horizon, 1)
    periods = np.unique((times - times[0]) // horizon)
    periods = periods[periods < whole]
    chosen = np.unique(np.linspace(0, len(periods) - 1, most).round().astype(int))
    return [int(times[0]) + int(period) * horizon for period in periods[chosen]]


def judge_horizon(
    scorers: Mapping[str, Scorer],
    policy: Policy,
    cuts: list[int],
    horizon: int,
    most: int | None,
    rng: np.random.Generator,
) -> Judgement | None:
    """Only sources with an eligible event in a period are judged there. None if there is no such source."""
    log = policy.history.log
    targets = len(policy.targets(len(log)))
    most = max(sample_size(most, policy) // len(cuts), 1)
    periods = {cut: period_after(policy, cut, horizon, most, rng) for cut in cuts}
    periods = {cut: period for cut, period in periods.items() if len(period.sources)}
    if not periods:
        return None
    lists = {
        name: [
            top_k(scorer, policy, period.sources, cut, K, ahead=True)[0] for cut, period in periods.items()
        ]
        for name, scorer in scorers.items()
    }
    groups = {
        group: _scores(periods, lists, group) for group in (ALL, REPEATED_PAIRS, NEW_PAIRS, NEW_SOURCES)
    }
    coverage = {
        name: {f"coverage_at_{K}": int(np.count_nonzero(np.unique(np.concatenate(own, axis=None)))) / targets}
        for name, own in lists.items()
    }
    return Judgement(f"ndcg_at_{K}", groups.pop(ALL), groups, coverage, {"cut_offs": len(periods)})


def period_after(policy: Policy, cut: int, horizon: int, most: int, rng: np.random.Generator) -> Period:
    log = policy.history.log
    start, stop = log.position([cut, min(cut + horizon, int(log.time[-1]) + 1)])
    slots = np.arange(2 * start, 2 * stop, 1 if policy.undirected else 2)
    seen = policy.history.pair_first_times(slots // 2, policy.undirected) < cut
    counted = log.goal[slots // 2] & policy.permits(log.slot_nodes[slots], log.slot_nodes[slots ^ 1], seen)
    if policy.not_within:
        counted &= ~policy.too_soon(log.slot_nodes[slots], log.slot_nodes[slots ^ 1], cut)
    sources = sample(np.unique(log.slot_nodes[slots[counted]]), most, rng)
    counted &= np.isin(log.slot_nodes[slots], sources)
    slots, seen = slots[counted], seen[counted]
    rows = np.searchsorted(sources, log.slot_nodes[slots])
    pairs, first = np.unique(rows << 32 | log.slot_nodes[slots ^ 1], return_index=True)
    repeated, new_source = seen[first], ~policy.history.is_known(sources[rows[first]], start)
    groups = {REPEATED_PAIRS: repeated, NEW_PAIRS: ~repeated & ~new_source, NEW_SOURCES: new_source}
    return Period(sources, pairs, groups | {ALL: np.ones(len(pairs), bool)})


def _scores(periods: dict[int, Period], lists: dict[str, list[np.ndarray]], group: str) -> Scores:
    values = {}
    for name, own in lists.items():
        grades = [period.grade(made, group) for period, made in zip(periods.values(), own, strict=True)]
        values[name] = {metric: np.concatenate([grade[metric] for grade in grades]) for metric in grades[0]}
    sources = [period.sources_in(group) for period in periods.values()]
    return Scores(np.concatenate(sources), np.repeat(list(periods), [len(some) for some in sources]), values)
