"""What training needs to go on from its last finished epoch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

Weights = dict[str, Tensor]


def shapes_of(weights: Weights) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in weights.items()}


@dataclass(frozen=True)
class Checkpoint:
    """The caller names the file after the data and settings, so that no other job resumes from it."""

    path: Path
    model: nn.Module
    optimiser: torch.optim.Optimizer

    def save(self, epochs: list[dict[str, Any]], best: Weights) -> None:
        parts = {"weights": self.model.state_dict(), "best": best} | self.optimiser.state_dict()["state"]
        tensors = {
            f"{part}/{name}": torch.as_tensor(value).contiguous()
            for part, values in parts.items()
            for name, value in values.items()
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.path.with_suffix(".part")
        save_file(tensors, unfinished, {"epochs": json.dumps(epochs)})
        unfinished.replace(self.path)

    def restore(self) -> tuple[list[dict[str, Any]], Weights]:
        parts: dict[str, Weights] = {}
        with safe_open(self.path, "pt") as file:
            epochs = json.loads(file.metadata()["epochs"])
        for key, tensor in load_file(self.path).items():
            part, name = key.split("/", 1)
            parts.setdefault(part, {})[name] = tensor
        if shapes_of(parts["weights"]) != shapes_of(self.model.state_dict()):
            return [], {}  # a trial has decided otherwise this time, as it may on a GPU
        self.model.load_state_dict(parts.pop("weights"))
        best = parts.pop("best")
        moments = {int(parameter): values for parameter, values in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return epochs, best
