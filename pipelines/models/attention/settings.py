"""The attention encoder's settings."""

from pydantic import Field, PositiveFloat, PositiveInt

from ...training.settings import ModelSettings


class AttentionSettings(ModelSettings):
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 5e-3
    validation: float = Field(0.0, ge=0, le=0.5)
    train_events: PositiveInt = 1_000_000
    dimensions: int = Field(64, ge=4)
    heads: PositiveInt = 4
    neighbours: PositiveInt = 32
    negatives: PositiveInt = 512
    dropout: float = Field(0.4, ge=0, lt=1)
    targets: PositiveInt = 65_536
