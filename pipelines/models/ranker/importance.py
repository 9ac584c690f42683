"""Which signals a trained ranker relies on."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .examples import Examples
from .objective import examples_by_task

if TYPE_CHECKING:
    from .model import Ranker

QUERIES = 1500


@torch.no_grad()
def signal_shares(model: "Ranker", start: int) -> dict[str, list[dict[str, Any]]]:
    """Each signal's share of the loss that is added by shuffling its columns, on the events from `start`."""
    rng = np.random.default_rng(0)
    examples = examples_by_task(model, start, len(model.history), QUERIES, rng)
    return {task: _shares(model, task, own, rng) for task, own in examples.items()}


def _shares(model: "Ranker", task: str, examples: Examples, rng: np.random.Generator) -> list[dict[str, Any]]:
    network, inputs = model.network(task), examples.inputs.float()
    shuffled = inputs.flatten(0, 1)[model.tensor(rng.permutation(inputs.shape[:2].numel()))].view_as(inputs)
    loss, added = float(examples.loss(network(inputs))), {}
    signals = list(model.columns.values())
    for signal in dict.fromkeys(signals):
        columns = model.tensor(np.array(signals) == signal)
        added[signal] = max(float(examples.loss(network(torch.where(columns, shuffled, inputs)))) - loss, 0)
    ordered = sorted(added, key=added.__getitem__, reverse=True)
    return [
        {"signal": signal, "share": added[signal] / sum(added.values())}
        for signal in ordered
        if added[signal]
    ]
