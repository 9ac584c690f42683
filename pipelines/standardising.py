"""What the small networks share: their inputs are brought to one scale."""

import torch
from torch import Tensor, nn


class Standardising(nn.Module):
    """Its first layer reads (inputs − mean) · scale."""

    mean: Tensor
    scale: Tensor

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(inputs)), nn.Buffer(torch.ones(inputs))
        self.first = nn.Linear(inputs, hidden)

    def standardise(self, inputs: Tensor) -> None:
        """An input that never varied is ignored, whatever it does later."""
        self.mean = inputs.mean(0)
        deviation = (inputs - self.mean).square_().mean(0).sqrt_()  # `std` is several times slower
        self.scale = (deviation > 1e-4) / (deviation + 0.1)

    def first_on_raw_inputs(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias. Standardising these instead of many inputs is the same, and far less work."""
        weight = self.first.weight * self.scale
        return weight, self.first.bias - weight @ self.mean
