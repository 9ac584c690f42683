"""Users write one flat list of settings. Here each key finds the part that it belongs to."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveInt, field_validator

from ..pipelines.clock import Clock
from ..pipelines.clustering import ClusterSettings
from ..pipelines.errors import SettingsError
from ..pipelines.ingest import LogSettings
from ..pipelines.models import DEFAULT_MODEL, model_class
from ..pipelines.settings import Settings, refuse_unknown

if TYPE_CHECKING:
    from ..pipelines.training.settings import ModelSettings

FROM_ENVIRONMENT = "env:"


class RunSettings(Settings):
    model: str = DEFAULT_MODEL
    name: str | None = Field(None, pattern=r"^\w[\w.-]{0,99}$")
    test: float = Field(0.15, gt=0, le=0.4)
    sample: PositiveInt | None = None
    top_k: int = Field(10, ge=1, le=1000)
    clustering: bool = True
    warm_start: bool = True
    margin: float = Field(0.05, ge=0, le=1)
    keep: PositiveInt = 10
    max_silence: str | None = None
    ray_address: str | None = Field(None, exclude=True)  # where work is done is no part of a run's identity

    @field_validator("ray_address")
    @classmethod
    def _a_head_node(cls, value: str | None) -> str | None:
        found = re.fullmatch(r"auto|(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", value or "")
        if value and not (found and int(found[1] or 0) < 2**16):
            raise ValueError("write the head node's HOST:PORT, as for ray start --address, or auto")
        return value or None

    @field_validator("max_silence")
    @classmethod
    def _a_duration(cls, value: str | None) -> str | None:
        if value is not None:
            Clock().duration(value)
        return value


OWN_PARTS: tuple[type[Settings], ...] = (LogSettings, RunSettings, ClusterSettings)


@dataclass(frozen=True)
class Plan:
    log: LogSettings
    run: RunSettings
    clusters: ClusterSettings
    rest: dict[str, Any]  # the model's; checking them loads torch, so it waits until they are asked for

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Plan":
        rest = {name: resolved(value) for name, value in values.items()}
        parts: list[Any] = [
            part.parse({name: rest.pop(name) for name in part.model_fields if name in rest})
            for part in OWN_PARTS
        ]
        return cls(parts[0], parts[1], parts[2], rest)

    def refuse_unknown(self, models: Iterable[str] = ()) -> None:
        """A misspelt key must not pass for a setting of `models`, or by default of the run's own model."""
        if self.rest:
            parts = [*OWN_PARTS, *(model_class(name).settings_type for name in models or [self.run.model])]
            refuse_unknown("setting", self.rest, {name for part in parts for name in part.model_fields})

    def model_settings(self, model: str, **changes: Any) -> "ModelSettings":
        """Leaves out the keys that this model lacks."""
        from ..pipelines.training import choose_device

        kind = model_class(model).settings_type
        settings = kind.parse(
            {name: value for name, value in (self.rest | changes).items() if name in kind.model_fields}
        )
        choose_device(settings.device)
        return settings


def self_contained(settings: "ModelSettings") -> "ModelSettings":
    """With the ids of the allow and block files, which another machine may not see."""
    from ..pipelines.recommending import Eligibility

    return settings.model_copy(update=Eligibility.read(settings).model_dump(include={"allow", "block"}))


def resolved(value: Any) -> Any:
    """`env:NAME` stands for that environment variable, which keeps secrets out of files and deployments."""
    if not isinstance(value, str) or not value.startswith(FROM_ENVIRONMENT):
        return value
    name = value.removeprefix(FROM_ENVIRONMENT)
    if name not in os.environ:
        raise SettingsError(f"{value} names an environment variable that is not set. Set {name}.")
    return os.environ[name]
