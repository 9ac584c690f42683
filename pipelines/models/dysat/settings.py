"""DySAT's settings."""

from typing import ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ...graph import Schema
from ...graph.periods import Periods
from ..newcomers import StaticSettings

DEFAULT_SNAPSHOTS = 12


class DySATSettings(StaticSettings):
    preparation: ClassVar[str] = "snapshots:build_snapshots"

    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 5e-3
    static_dropout: float = Field(0.05, ge=0, lt=1)

    period: str | float | None = None
    snapshots: PositiveInt | None = None
    snapshot_events: PositiveInt | None = None
    steps: PositiveInt = 12

    dimensions: PositiveInt = 128
    structural_heads: PositiveInt = 16
    temporal_heads: PositiveInt = 16
    neighbours: PositiveInt = 100
    sampled_neighbours: PositiveInt = 2  # in training on a log of more than `train_events`
    dropout: float = Field(0.2, ge=0, lt=1)

    walks: PositiveInt = 1
    walk_length: int = Field(20, ge=2)
    window: PositiveInt = 10
    negatives: PositiveInt = 10
    negative_weight: PositiveFloat = 0.1
    walks_per_step: PositiveInt = 512
    forecast_weight: NonNegativeFloat = 0.5

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(value is not None for value in (self.period, self.snapshots, self.snapshot_events)) > 1:
            raise ValueError("give only one of period, snapshots and snapshot_events")
        for name in ("structural_heads", "temporal_heads"):
            if self.dimensions % getattr(self, name):
                raise ValueError(
                    f"dimensions={self.dimensions} must be a multiple of {name}={getattr(self, name)}"
                )
        return self

    def periods(self, schema: Schema) -> Periods:
        if self.period is not None:
            return Periods.parse(self.period, schema.clock)
        if self.snapshot_events:
            return Periods(self.snapshot_events, "events")
        # No shorter than the log's own steps, or every other snapshot would be empty.
        equal = schema.span // (self.snapshots or DEFAULT_SNAPSHOTS) + 1
        return Periods(max(equal, schema.step), "ticks")
