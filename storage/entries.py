"""The record of each publication."""

import math
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, field_validator


class Entry(BaseModel):
    """One publication: a row of the `runs` table."""

    run_id: str
    version: int
    as_of: int  # ticks
    published_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    action: Literal["run", "promote", "forget"]
    model: str
    promoted: bool
    champion: int
    champion_model: str
    weights_of: int
    pinned: bool
    reason: str
    events: int
    nodes: int
    added: int = 0
    scores: dict[str, dict[str, float]] = {}  # by scorer, then by metric

    @field_validator("scores")
    @classmethod
    def _finite(cls, scores: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        """JSON has no NaN, so one undefined metric would make the whole release unreadable."""
        return {
            scorer: {name: value for name, value in own.items() if math.isfinite(value)}
            for scorer, own in scores.items()
        }
