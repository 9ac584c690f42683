"""The settings that every model has. A model's own class adds to them and may change their defaults."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ByteSize, Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from ..clock import DAY, HOUR
from ..graph import Schema
from ..settings import Settings

LEAST_MEMORY = 10**9
HORIZONS_IN_SPAN = 20
PERIODS = ((7 * DAY, HORIZONS_IN_SPAN), (DAY, 4), (HOUR, 4))  # a nightly table is in use for at least a day


class ModelSettings(Settings):
    # `module:function` in `pipelines.prepare`, whose arrays go to `Model.take_prepared` before training.
    preparation: ClassVar[str | None] = None

    seed: NonNegativeInt = Field(0, lt=2**32)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    epochs: PositiveInt = 30
    patience: PositiveInt = 5
    batch_size: PositiveInt = 200
    learning_rate: PositiveFloat = 1e-3
    validation: float = Field(0.15, ge=0, le=0.5)
    train_events: PositiveInt = 500_000
    max_memory: ByteSize | None = Field(None, exclude=True)  # it is about the machine, so it is never saved

    horizon: str | float | None = None
    candidates: int = Field(400, ge=1, le=2000)
    where: str | None = None
    goal: str | None = None

    allow_self: bool = False
    allow_seen: bool = True
    allow: Path | tuple[str | int, ...] | None = None
    block: Path | tuple[str | int, ...] | None = None

    @field_validator("max_memory", mode="wrap")
    @classmethod
    def _a_size_with_its_unit(cls, value: Any, parse: Callable[[Any], ByteSize | None]) -> ByteSize | None:
        with suppress(ValueError):
            if (size := parse(value)) is None or size >= LEAST_MEMORY:
                return size
        raise ValueError("give at least 1GB, with its unit, such as 6GB")

    @property
    def data_parallel(self) -> bool:
        """Whether several processes can share the training."""
        return False

    def horizon_ticks(self, schema: Schema) -> int:
        """By default the longest calendar period that the training events hold often enough."""
        if self.horizon is not None:
            return schema.clock.duration(self.horizon)
        fitting = [
            period for period, times in PERIODS if schema.clock.calendar and period * times <= schema.span
        ]
        return max(fitting[0] if fitting else schema.span // HORIZONS_IN_SPAN, schema.step)
