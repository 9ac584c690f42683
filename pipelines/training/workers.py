"""The processes that train one model together. Each learns from its own share, and all take the same steps."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch import distributed as dist

from .device import on_cpu

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """The processes of torch's default process group. With one worker, every method changes nothing."""

    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, rows: int) -> slice:
        """This worker's rows, interleaved with the others'. With fewer rows than workers, some get the same row."""
        return slice(self.rank % max(rows, 1), None, self.size)

    def part(self, count: int) -> int:
        """This worker's part of a count. The parts add up to it."""
        return len(range(self.rank, count, self.size))

    def own(self, rng: np.random.Generator) -> np.random.Generator:
        """For draws that differ between the workers, so that `rng` stays in step among them."""
        return rng if self.size == 1 else rng.spawn(self.size)[self.rank]

    def mean(self, value: float, weight: float = 1.0) -> float:
        if self.size == 1:
            return value
        sums = torch.tensor([value * weight, weight], dtype=torch.float64)
        dist.all_reduce(sums)
        return float(sums[0] / sums[1].clamp(min=1e-9))

    def total(self, count: int) -> int:
        return round(self.size * self.mean(count))

    def joined(self, rows: Tensor) -> Tensor:
        """All workers' rows."""
        if self.size == 1:
            return rows
        parts: list[Any] = [None] * self.size
        dist.all_gather_object(parts, rows.cpu())
        return torch.cat(parts).to(rows.device)

    def broadcast(self, value: T) -> T:
        """The first worker's value. Among several workers, its tensors arrive on the CPU."""
        if self.size == 1:
            return value
        box: list[Any] = [on_cpu(value) if self.is_first else None]
        dist.broadcast_object_list(box, 0)
        return box[0]

    def average_gradients(self, parameters: list[torch.nn.Parameter]) -> None:
        """In one message, because its latency is all that a small network's gradients cost."""
        if self.size == 1:
            return
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / self.size
        dist.all_reduce(flat)
        for gradient, mean in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
            gradient.copy_(mean.view_as(gradient))


ALONE = Workers()
