"""The small network that each head has, and how it is fitted."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..standardising import Standardising

FEWEST_STEPS = 25
LEARNING_RATE = 0.02


class Network(Standardising):
    """tanh keeps it level beyond the inputs that it has seen, such as silences longer than the log was then."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__(inputs, hidden)
        self.output = nn.Linear(hidden, outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.first((inputs - self.mean) * self.scale).tanh())


def minimise(
    network: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    rows: int,
    batch: int,
    most_steps: int,
    decay: float,
    rng: np.random.Generator,
) -> None:
    """`loss_of` takes the numbers of a batch's rows. Few rows get few steps."""
    steps = int(np.clip(12 * rows // batch, FEWEST_STEPS, most_steps))
    parameters = list(network.parameters())
    groups = [
        {"params": [each for each in parameters if each.ndim > 1], "weight_decay": decay},
        {"params": [each for each in parameters if each.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    batches = torch.from_numpy(rng.integers(rows, size=(steps, min(batch, 2 * rows)))).to(
        parameters[0].device
    )
    for step, chosen in enumerate(batches):
        for group in optimiser.param_groups:
            group["lr"] = LEARNING_RATE * (1 - step / steps)
        loss_of(chosen).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
