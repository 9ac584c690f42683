"""Users write one flat list of settings. Here each key finds the part that it belongs to."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, PositiveInt, field_serializer, field_validator

from ..pipelines.clock import Clock
from ..pipelines.clustering import ClusterSettings
from ..pipelines.errors import SettingsError
from ..pipelines.ingest import LogSettings
from ..pipelines.models import DEFAULT_MODEL, model_class, model_settings
from ..pipelines.settings import Settings, refuse_unknown
from .config import FROM_ENVIRONMENT
from .destinations import listed, storable

if TYPE_CHECKING:
    from ..pipelines.training.settings import ModelSettings

SHARE = re.compile(r"(\d+(?:\.\d+)?) *%")
# The store and the workspace's manifest remember the first two kinds. The last are about one machine.
NOT_REMEMBERED = {*LogSettings.model_fields, "name", "ray_address", "device", "max_memory"}


class RunSettings(Settings):
    model: str = DEFAULT_MODEL
    name: str | None = Field(None, pattern=r"^\w[\w.-]{0,99}$")
    test: float | None = Field(None, gt=0, le=0.4)
    sample: PositiveInt | None = None
    top_k: int = Field(10, ge=1, le=1000)
    clustering: bool = True
    retrain_after: str | None = Field(None, coerce_numbers_to_str=True)
    warm_start: bool = False
    margin: float = Field(0.05, ge=0, le=1)
    keep: PositiveInt = 10
    max_silence: str | None = None
    ray_address: str | None = Field(None, exclude=True)
    publish_to: tuple[str, ...] = ()

    @field_validator("publish_to", mode="before")
    @classmethod
    def _destinations(cls, value: Any) -> Any:
        return [entry for entry in listed(value) if entry != ""]

    @field_serializer("publish_to")
    def _without_secrets(self, value: tuple[str, ...]) -> list[str]:
        return list(map(storable, value))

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

    @field_validator("retrain_after")
    @classmethod
    def _a_duration_or_a_share(cls, value: str | None) -> str | None:
        try:
            if value is not None and not SHARE.fullmatch(value):
                Clock().duration(value)
        except SettingsError:
            raise ValueError(
                "write a length of the log's time such as 7d, a share of events such as 5%, or 0"
            ) from None
        return value


OWN_PARTS: tuple[type[Settings], ...] = (LogSettings, RunSettings, ClusterSettings)
OWN_KEYS = {name for part in OWN_PARTS for name in part.model_fields}


@dataclass(frozen=True)
class Machine:
    """Where the work is done."""

    device: str = "auto"
    ray_address: str | None = None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        address = own_part(RunSettings, {"ray_address": values.get("ray_address")}).ray_address
        if (device := resolved(values.get("device") or "auto")) not in (
            "auto",
            "cpu",
        ):  # looking imports torch
            from ..storage.pyfunc import check_device

            check_device(device)
        return cls(device, address)


@dataclass(frozen=True)
class AllSettings:
    log: LogSettings
    run: RunSettings
    clusters: ClusterSettings
    model: "ModelSettings"  # the recipe's training settings, the task and the filters

    @classmethod
    def parse(cls, values: Mapping[str, Any], other_models: Iterable[str] = ()) -> Self:
        """Keys that only `other_models` have are let through, and left out."""
        from ..pipelines.training import choose_device

        run = own_part(RunSettings, values)
        refuse_unknown_keys(values, [run.model, *other_models])
        model = own_part(model_class(run.model).settings_type, values)
        choose_device(model.device)
        return cls(own_part(LogSettings, values), run, own_part(ClusterSettings, values), model)

    @property
    def machine(self) -> Machine:
        return Machine(self.model.device, self.run.ray_address)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"model": self.run.model} | self.model.recipe()

    def with_recipe(self, recipe: Mapping[str, Any], **rules: Any) -> Self:
        from ..pipelines.training.settings import MACHINE, RULES

        training = dict(recipe)
        name, kept = training.pop("model"), {key: getattr(self.model, key) for key in RULES | MACHINE}
        run = self.run.model_copy(update={"model": name})
        return replace(self, run=run, model=model_settings(name, training | kept | rules))

    def remembered(self) -> dict[str, Any]:
        """All that differs from the defaults."""
        parts = [
            part.model_dump(mode="json", exclude_defaults=True)
            for part in (self.run, self.clusters, self.model)
        ]
        return {name: value for part in parts for name, value in part.items() if name not in NOT_REMEMBERED}


def own_part[Part: Settings](part: type[Part], values: Mapping[str, Any]) -> Part:
    """`publish_to` keeps the names of its variables, which is how it is remembered."""
    own = {name: value for name, value in values.items() if name in part.model_fields}
    return part.parse(
        {name: value if name == "publish_to" else resolved(value) for name, value in own.items()}
    )


def refuse_unknown_keys(values: Mapping[str, Any], models: Iterable[str]) -> None:
    known = set(OWN_KEYS)
    for model in models:
        if values.keys() - known:  # a model's settings load torch
            known |= model_class(model).settings_type.model_fields.keys()
    refuse_unknown("setting", values, known)


def digest_of(*values: Any) -> str:
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(repr(json.loads(text, parse_int=str, parse_float=str)).encode()).hexdigest()[:16]


def self_contained(settings: "ModelSettings") -> "ModelSettings":
    """With the ids that are in files, which another machine may not see."""
    from ..pipelines.recommending import Eligibility

    return settings.model_copy(update=dict(Eligibility.read(settings)))


def resolved(value: Any) -> Any:
    """`env:NAME` stands for that environment variable, which keeps secrets out of files and deployments."""
    if not isinstance(value, str) or not value.startswith(FROM_ENVIRONMENT):
        return value
    name = value.removeprefix(FROM_ENVIRONMENT)
    if name not in os.environ:
        raise SettingsError(f"{value} names an environment variable that is not set. Set {name}.")
    return os.environ[name]
