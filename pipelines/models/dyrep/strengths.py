"""The strengths S, whose columns match those of A.

A change sets the partner's entry to 1/degree + λ and normalises the row. An association first lowers the others.
"""

import numpy as np
from torch import Tensor

from ...jit import jit
from ...training.transfer import upload
from .associations import Changes


def strengthen(strengths: Tensor, changes: Changes, rates: Tensor) -> None:
    """`rates` holds each change's λ."""
    if strengths.device.type == "cpu":
        _one_at_a_time(strengths.numpy(), *changes[1:], rates.numpy())
    else:
        in_rounds(strengths, changes, rates)


def in_rounds(strengths: Tensor, changes: Changes, rates: Tensor) -> None:
    """The same where λ and S lie on a GPU: round r makes the r-th change of every node that has one."""
    if not len(rates):
        return
    width, device = strengths.shape[1], strengths.device
    by_node = np.argsort(changes.node, kind="stable")
    _, node, column, degree, before = (values[by_node] for values in changes)
    nodes, first, counts = np.unique(node, return_index=True, return_counts=True)
    rounds = np.arange(len(node)) - first.repeat(counts)
    # A row is not moved along but read as a ring, whose start each association turns back by one.
    turns = np.cumsum(before >= 0, dtype=np.int64)
    turns -= (turns - (before >= 0))[first].repeat(counts)
    lowered = np.where(before > 0, 1 / np.maximum(before, 1) - 1 / degree, 0)
    # With the busiest nodes first, each round works on the first rows.
    order, busiest = np.lexsort([-counts.repeat(counts), rounds]), np.argsort(-counts, kind="stable")
    share, lowered = upload(np.stack([1 / degree, lowered])[:, order].astype(np.float32), device)
    columns, sources = upload(np.stack([(column - turns) % width, by_node])[:, order], device)
    rows, sizes = upload(nodes[busiest], device), np.bincount(rounds).tolist()
    table = strengths.index_select(0, rows)
    steps = (each.unsqueeze(1).split(sizes) for each in (lowered, columns, share + rates[sources]))
    for less, places, values in zip(*steps, strict=True):
        s = table[: len(values)].sub_(less).clamp_(min=0).scatter_(1, places, values)
        s.div_(s.sum(1, keepdim=True))
    unturned = (np.arange(width) - turns[first + counts - 1][busiest, None]) % width
    strengths.index_copy_(0, rows, table.gather(1, upload(unturned, device)))


@jit
def _one_at_a_time(
    strengths: np.ndarray,
    nodes: np.ndarray,
    columns: np.ndarray,
    degrees: np.ndarray,
    before: np.ndarray,
    rates: np.ndarray,
) -> None:
    for change in range(len(nodes)):
        s, degree = strengths[nodes[change]], degrees[change]
        if before[change] > 0:
            for column in range(degree - 1, 0, -1):
                s[column] = max(s[column - 1] - (1 / before[change] - 1 / degree), 0.0)
        s[columns[change]] = 1 / degree + rates[change]
        total = 0.0
        for column in range(degree):
            total += s[column]
        for column in range(degree):
            s[column] /= total
