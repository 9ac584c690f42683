"""A prepared log: all that training and evaluation need, in files that open without DuckDB."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from .history import History
from .schema import Schema


@dataclass(frozen=True)
class Dataset:
    """Training events end at `train_stop` and validation events at `validation_stop`; the rest are the test."""

    history: History
    schema: Schema
    train_stop: int
    validation_stop: int
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # what one model's `preparation` has made
    extras_for: str = ""  # a digest of that model's settings

    @classmethod
    def whole(cls, history: History, schema: Schema) -> "Dataset":
        return cls(history, schema, len(history), len(history))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.history.save(folder)
        described = {"schema": self.schema.model_dump(), "stops": [self.train_stop, self.validation_stop]}
        (folder / "dataset.json").write_text(json.dumps(described | {"extras_for": self.extras_for}), "utf-8")
        save_file(self.extras, folder / "extras.safetensors")

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        described = json.loads((folder / "dataset.json").read_text("utf-8"))
        schema = Schema.model_validate(described["schema"])
        history, (train_stop, validation_stop) = History.load(folder, schema), described["stops"]
        extras = load_file(folder / "extras.safetensors") if described.get("extras_for") else {}
        return cls(history, schema, train_stop, validation_stop, extras, described.get("extras_for", ""))
