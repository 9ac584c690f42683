"""A prepared log: all that training and evaluation need, in files that open without DuckDB."""

import json
from dataclasses import dataclass
from pathlib import Path

from .history import History
from .schema import Schema


@dataclass(frozen=True)
class Dataset:
    """Training events end at `train_stop` and validation events at `validation_stop`; the rest are the test."""

    history: History
    schema: Schema
    train_stop: int
    validation_stop: int

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.history.save(folder)
        described = {"schema": self.schema.model_dump(), "stops": [self.train_stop, self.validation_stop]}
        (folder / "dataset.json").write_text(json.dumps(described), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        described = json.loads((folder / "dataset.json").read_text("utf-8"))
        schema = Schema.model_validate(described["schema"])
        return cls(History.load(folder, schema.bipartite), schema, *described["stops"])
