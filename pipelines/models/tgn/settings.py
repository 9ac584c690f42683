"""TGN's settings."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ..embedding import EmbeddingSettings


class TGNSettings(EmbeddingSettings):
    epochs: PositiveInt = 8
    dimensions: PositiveInt = 100
    time_dimensions: PositiveInt = 100
    message: Literal["concat", "mlp"] = "concat"
    aggregator: Literal["last", "mean"] = "last"
    updater: Literal["gru", "lstm", "rnn"] = "gru"
    embedding: Literal["identity", "time", "sum", "attention"] = "attention"
    layers: int = Field(1, ge=1, le=3)
    neighbours: PositiveInt = 10
    neighbours_at: Literal["event", "batch"] = "event"
    heads: PositiveInt = 2
    dropout: float = Field(0.1, ge=0, lt=1)
    learn_time: bool = False
    signatures: bool = True
    decoder: Literal["mlp", "mlp+product"] = "mlp+product"

    @model_validator(mode="after")
    def _heads_divide_dimensions(self) -> Self:
        if self.embedding == "attention" and self.dimensions % self.heads:
            raise ValueError(f"dimensions={self.dimensions} must be a multiple of heads={self.heads}")
        return self
