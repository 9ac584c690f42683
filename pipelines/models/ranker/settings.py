"""The ranker's settings."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from ...settings import refuse_unknown
from ...training.model import Model
from ...training.settings import ModelSettings
from .. import MODELS, model_class
from ..attention import AttentionEncoder

NONE, ATTENTION = "none", "attention"
ABRIDGED_QUERIES = 20_000


class RankerSettings(ModelSettings):
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 5e-3
    hidden: int = Field(64, ge=2)
    queries: PositiveInt = 80_000
    negatives: int = Field(30, ge=4)
    encoder: str | None = None  # a trial decides on the attention encoder
    encoder_settings: dict[str, Any] = Field(default_factory=dict)

    @field_validator("encoder")
    @classmethod
    def _known_encoder(cls, name: str | None) -> str | None:
        if name == "ranker":
            raise ValueError("the encoder must be a model other than the ranker")
        refuse_unknown("encoder", [name or "auto"], {"auto", NONE, ATTENTION, *MODELS} - {"ranker"})
        return None if name == "auto" else name

    @model_validator(mode="after")
    def _encoder_takes_its_settings(self) -> Self:
        if self.encoder != NONE:
            self.for_encoder()
        elif self.encoder_settings:
            raise ValueError("encoder_settings needs an encoder")
        return self

    @property
    def data_parallel(self) -> bool:
        return self.encoder in (None, NONE, ATTENTION)

    @property
    def encoder_type(self) -> type[Model]:
        return AttentionEncoder if self.encoder in (None, ATTENTION) else model_class(str(self.encoder))

    @classmethod
    def from_format_3(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("encoder") not in MODELS:
            return values
        upgraded = model_class(values["encoder"]).settings_type.from_format_3(values["encoder_settings"])
        return values | {"encoder_settings": upgraded}

    def abridged(self) -> Self:
        return self.model_copy(update={"queries": min(self.queries, ABRIDGED_QUERIES), "encoder": NONE})

    def for_encoder(self) -> ModelSettings:
        shared = self.model_dump(include={"seed", "device", "horizon"})
        return self.encoder_type.settings_type.parse(shared | self.encoder_settings)
