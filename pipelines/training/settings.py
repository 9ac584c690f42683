"""The settings that every model has. A model's own class adds to them and may change their defaults."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ByteSize, Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from ..graph import Schema
from ..settings import Settings

LEAST_MEMORY = 10**9
# Every other setting is part of the recipe.
TASK = frozenset({"where", "goal", "horizon"})
FILTERS = frozenset({"allow_self", "allow_seen", "allow", "block"})
MACHINE = frozenset({"device", "max_memory"})
RULES = TASK | FILTERS


class IdFile(Settings):
    """Stands for the ids in a file, among other entries of a list."""

    file: Path


IdList = Path | tuple[str | int | float | IdFile, ...]


def files_of(listed: IdList | None) -> list[Path]:
    if isinstance(listed, Path):
        return [listed]
    return [entry.file for entry in listed or () if isinstance(entry, IdFile)]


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
    allow: IdList | None = None
    block: IdList | None = None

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

    def abridged(self) -> Self:
        """For a training whose only purpose is to find the best number of epochs."""
        return self

    def horizon_ticks(self, schema: Schema) -> int:
        return schema.default_horizon if self.horizon is None else schema.clock.duration(self.horizon)

    def recipe(self) -> dict[str, Any]:
        """The training settings that differ from the model's defaults."""
        return self.model_dump(mode="json", exclude=set(RULES | MACHINE), exclude_defaults=True)
