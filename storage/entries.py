"""The record of each publication."""

import math
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    """JSON has no NaN, so one undefined metric would make the whole release unreadable."""
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


CHAMPION = "champion"  # the scorer for the served recipe, on a night when `model` is a candidate that lost
MetricsByScorer = dict[str, Annotated[dict[str, float], AfterValidator(_finite)]]


def now() -> datetime:
    return datetime.now(UTC)


class Scored(BaseModel):
    """Scores, and which weights earned them on which events. Times are as the log writes them."""

    weights: Literal["backtest", "champion"]
    version: int | None = None  # that trained the champion's weights
    trained_until: str | float | None = None
    first: str | float | None = None
    last: str | float
    run_id: str
    at: datetime = Field(default_factory=now)
    scores: MetricsByScorer

    def __str__(self) -> str:
        whose = (
            "a backtest's weights" if self.weights == "backtest" else f"the weights of version {self.version}"
        )
        until, first, last = (
            str(time)[:16].replace("T", " ") for time in (self.trained_until, self.first, self.last)
        )
        if self.first is None:
            return f"{whose}, on events up to {last} that they never saw"
        return f"{whose}, which learned up to {until}, on the events from {first} to {last}"


class Entry(BaseModel):
    """One publication: a row of the `runs` table."""

    run_id: str
    version: int
    as_of: int  # ticks
    published_at: datetime = Field(default_factory=now)
    action: Literal["run", "promote", "forget", "repair"]
    model: str
    trained: bool = False
    promoted: bool = False
    champion: int
    champion_model: str
    weights_of: int
    pinned: bool
    reason: str
    events: int
    nodes: int
    added: int = 0
    flow_run_id: str | None = None  # Prefect's
    scores: MetricsByScorer = {}  # only those that this run measured

    def following(self, **facts: Any) -> "Entry":
        """Of a publication that neither trains nor takes in events."""
        blank = {"trained": False, "promoted": False, "added": 0, "scores": {}, "published_at": now()}
        served = {"version": self.champion, "model": self.champion_model, "flow_run_id": None}
        return self.model_copy(update=blank | served | facts)
