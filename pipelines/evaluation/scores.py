"""Scores row by row, kept so that two scorers can be compared on the same rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..clock import Clock
from ..metrics import interval
from ..recommending import Policy

MODEL = "model"
GROUPS = REPEATED_PAIRS, NEW_PAIRS, NEW_SOURCES = "repeated_pairs", "new_pairs", "new_sources"
PERIODS = 12
MOST_RANKED_EXACTLY = 10_000  # targets
EXACT_RANKINGS, ESTIMATED_RANKINGS = 3000, 4000


@dataclass(frozen=True)
class Scores:
    """A row is one event, or one source's list at one cut-off. Rows are in order of time."""

    source: np.ndarray
    time: np.ndarray
    values: dict[str, dict[str, np.ndarray]]  # by scorer, then by metric

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: np.ndarray) -> "Scores":
        values = {
            name: {metric: each[rows] for metric, each in own.items()} for name, own in self.values.items()
        }
        return Scores(self.source[rows], self.time[rows], values)

    def means(self) -> dict[str, dict[str, float]]:
        return {
            name: {metric: float(each.mean()) for metric, each in own.items()}
            for name, own in self.values.items()
        }


@dataclass(frozen=True)
class Judgement:
    """The outcome of one protocol for a model and its baselines."""

    headline: str  # the metric that intervals and the verdict use
    scores: Scores
    groups: dict[str, Scores]
    pooled: dict[str, dict[str, float]]  # by scorer: metrics that are no mean over rows
    facts: dict[str, Any] = field(default_factory=dict)

    def metrics(self) -> dict[str, dict[str, float]]:
        return {name: means | self.pooled.get(name, {}) for name, means in self.scores.means().items()}

    def summary(self, clock: Clock) -> dict[str, Any]:
        rows = {name: own[self.headline] for name, own in self.scores.values.items()}
        baseline = max((name for name in rows if name != MODEL), key=lambda name: rows[name].mean())
        lead = rows[MODEL] - rows[baseline]
        return self.facts | {
            "headline": self.headline,
            "rows": len(self.scores),
            "sources": len(np.unique(self.scores.source)),
            "metrics": self.metrics(),
            "intervals": {name: interval(values, self.scores.source) for name, values in rows.items()},
            "lead": {
                "over": baseline,
                "mean": float(lead.mean()),
                "interval": interval(lead, self.scores.source),
            },
            "groups": {
                name: {"rows": len(part), "metrics": part.means()}
                for name, part in self.groups.items()
                if part
            },
            "over_time": [
                {"time": clock.written(part.time[0]), "rows": len(part), "metrics": part.means()}
                for part in self._periods()
            ],
        }

    def _periods(self) -> list[Scores]:
        """Stretches of about as many rows each, never dividing a timestamp."""
        time = self.scores.time
        period = np.searchsorted(time, time) * PERIODS // len(time)
        return [self.scores[period == number] for number in np.unique(period)]


def is_estimated(wanted: int | None, policy: Policy) -> bool:
    """Whether there are too many targets to score each for every event. A sample that was asked for is exact.

    The catalogue counts for every model, so that all are judged on one sample.
    """
    history = policy.history
    with_catalogue = replace(policy, catalogue=history.catalogue_targets())
    return not wanted and len(with_catalogue.targets(len(history))) > MOST_RANKED_EXACTLY


def sample_size(wanted: int | None, policy: Policy) -> int:
    """How many rankings to judge."""
    return wanted or (ESTIMATED_RANKINGS if is_estimated(wanted, policy) else EXACT_RANKINGS)
