"""DyRep's settings."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_serializer, field_validator

from ...ingest.credentials import redact
from ..newcomers import StaticSettings


class DyRepSettings(StaticSettings):
    preparation: ClassVar[str] = "associations:read_associations"

    learning_rate: PositiveFloat = 1e-2
    dimensions: PositiveInt = 32
    static_dimensions: NonNegativeInt = 32
    static_dropout: float = Field(0.1, ge=0, lt=1)
    neighbours: PositiveInt = 20
    samples: PositiveInt = 5
    bilinear: bool = True
    rank_by: Literal["intensity", "density"] = "intensity"
    association_kinds: tuple[str, ...] | None = None
    associations: Any = None  # a file or a table of the pairs associated before the log begins

    @field_validator("association_kinds", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [kind.strip() for kind in value.split(",")]
        if isinstance(value, int):
            return [str(value)]
        return [str(kind) for kind in value] if isinstance(value, list | tuple) else value

    @field_serializer("associations")
    def _named(self, value: Any) -> str | None:
        """The pairs themselves are saved with the weights, so a saved model needs only to know that there were some."""
        if value is None:
            return None
        return redact(str(value)) if isinstance(value, str | Path) else "(table)"
