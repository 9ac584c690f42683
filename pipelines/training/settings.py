"""The settings that every model has. A model's own class adds to them and may change their defaults."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import ByteSize, Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from ..errors import SettingsError
from ..graph import Schema
from ..settings import Settings

LEAST_MEMORY = 10**9
MOST_CANDIDATES, MOST_LISTS, LONGEST_CONDITION = 2000, 50, 4000
# Every other setting is part of the recipe.
TASK = frozenset({"where", "goal", "value", "horizon"})
FILTERS = frozenset({"allow_self", "allow_seen", "allow", "block", "lists"})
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


class Filter(Settings):
    """Narrows what may be on a list. `seen` alone may also widen it: it overrides `allow_seen`."""

    seen: Literal["any", "only", "never"] | None = None
    not_within: str | float | None = None
    among: IdList | None = None
    exclude: IdList | None = None
    targets: str | None = Field(None, max_length=LONGEST_CONDITION)  # SQL on the node table

    def id_lists(self) -> dict[str, IdList]:
        return {name: ids for name in ("among", "exclude") if (ids := getattr(self, name)) is not None}


class NamedList(Filter):
    k: int | None = Field(None, ge=1, le=1000)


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
    candidates: int = Field(400, ge=1, le=MOST_CANDIDATES)
    sieve: bool = True
    where: str | None = None
    goal: str | None = None
    value: str | None = None

    allow_self: bool = False
    allow_seen: bool = True
    allow: IdList | None = None
    block: IdList | None = None
    lists: dict[str, NamedList] = Field(default_factory=dict)

    @field_validator("lists", mode="before")
    @classmethod
    def _named_filters(cls, lists: Any) -> Any:
        if not isinstance(lists, Mapping) or not all(
            isinstance(own, Mapping | NamedList | None) for own in lists.values()
        ):
            raise SettingsError("Write each list as a table of filters: [lists.new] and then seen = 'never'.")
        if len(lists) > MOST_LISTS:
            raise SettingsError(f"There are {len(lists)} named lists, and the limit is {MOST_LISTS}.")
        return {name: _named_list(name, own) for name, own in sorted(lists.items()) if own is not None}

    @field_validator("max_memory", mode="wrap")
    @classmethod
    def _a_size_with_its_unit(cls, value: Any, parse: Callable[[Any], ByteSize | None]) -> ByteSize | None:
        with suppress(ValueError):
            if (size := parse(value)) is None or size >= LEAST_MEMORY:
                return size
        raise ValueError("give at least 1GB, with its unit, such as 6GB")

    @property
    def selection(self) -> tuple[str | None, str | None, str | None]:
        """The SQL that is applied to every log that the model reads."""
        return self.where, self.goal, self.value

    @property
    def data_parallel(self) -> bool:
        """Whether several processes can share the training."""
        return False

    @classmethod
    def from_format_3(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The settings of a model saved in format 3 or earlier, with whatever was added since turned off."""
        return values

    def abridged(self) -> Self:
        """For a training whose only purpose is to find the best number of epochs."""
        return self

    def horizon_ticks(self, schema: Schema) -> int:
        return schema.default_horizon if self.horizon is None else schema.clock.duration(self.horizon)

    def recipe(self) -> dict[str, Any]:
        """The training settings that differ from the model's defaults."""
        return self.model_dump(mode="json", exclude=set(RULES | MACHINE), exclude_defaults=True)


def _named_list(name: str, filters: Mapping[str, Any] | NamedList) -> NamedList:
    if not re.fullmatch(r"\w[\w-]{0,63}", str(name)):
        raise SettingsError(f"{name!r} cannot name a list. Use up to 64 letters, digits, _ and -.")
    try:
        return NamedList.parse({key.replace("-", "_"): value for key, value in dict(filters).items()})
    except SettingsError as error:
        raise SettingsError(f"In the list {name!r}: {error}") from None
