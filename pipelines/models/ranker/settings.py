"""The ranker's settings."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ...training.settings import ModelSettings
from .. import model_settings


class RankerSettings(ModelSettings):
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 5e-3
    hidden: int = Field(64, ge=2)
    queries: PositiveInt = 80_000
    negatives: int = Field(30, ge=4)
    encoder: str | None = None
    encoder_settings: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _encoder_is_another_model(self) -> Self:
        if self.encoder == "ranker":
            raise ValueError("the encoder must be a model other than the ranker")
        if self.encoder_settings and not self.has_encoder:
            raise ValueError("encoder_settings needs an encoder")
        if self.has_encoder:
            self.for_encoder()
        return self

    @property
    def has_encoder(self) -> bool:
        return self.encoder not in (None, "none")

    @property
    def data_parallel(self) -> bool:
        return not self.has_encoder

    def for_encoder(self) -> ModelSettings:
        shared = self.model_dump(include={"seed", "device", "horizon"})
        return model_settings(str(self.encoder), shared | self.encoder_settings)
