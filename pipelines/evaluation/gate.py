"""A candidate recipe against the champion's: paired scores of their lists on one backtest."""

from dataclasses import dataclass
from typing import Literal

from ..metrics import interval
from .horizon import K
from .list_scores import FEWEST_LISTS, FEWEST_SOURCES, ListScores

LISTS = 4000


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["passed", "worse", "undecided"]
    lists: int
    candidate: float = 0.0
    champion: float = 0.0
    interval: tuple[float, float] | None = None  # of candidate - champion; None with too few lists
    margin: float = 0.0

    def __str__(self) -> str:
        if self.interval is None:
            return (
                f"too little evidence: the backtest has {self.lists} lists, where "
                f"{FEWEST_LISTS} from {FEWEST_SOURCES} sources are needed"
            )
        verdict = {
            "passed": "within the margin of {:.3f}, or better",
            "worse": "worse by more than the margin of {:.3f}",
            "undecided": "too little evidence to rule out a loss of more than {:.3f}",
        }[self.outcome].format(self.margin)
        low, high = self.interval
        return (
            f"NDCG@{K} {self.candidate:.3f} against {self.champion:.3f} for the champion's recipe on "
            f"{self.lists:,} lists (difference {low:+.3f} to {high:+.3f}): {verdict}"
        )


def compare(candidate: ListScores, champion: ListScores, margin: float) -> Comparison:
    """Both must hold the same sources and cut-offs. `margin` is a share of the champion's score."""
    if not candidate.enough:
        return Comparison("undecided", len(candidate))
    low, high = interval(candidate.ndcg - champion.ndcg, candidate.sources)
    allowed = margin * champion.mean
    outcome: Literal["passed", "worse", "undecided"] = (
        "passed" if low >= -allowed else "worse" if high < -allowed else "undecided"
    )
    return Comparison(outcome, len(candidate), candidate.mean, champion.mean, (low, high), allowed)
