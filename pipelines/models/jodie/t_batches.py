"""Cuts a run of events into t-batches, in each of which no node has two events."""

import numpy as np


def t_batches(previous_events: np.ndarray) -> np.ndarray:
    """Each event's t-batch, from 0: one more than the latest of its two nodes' events before.

    `previous_events` [events, 2] is negative for a node without such an event.
    """
    batches: list[int] = []
    for pair in previous_events.tolist():
        batches.append(1 + max(batches[event] if event >= 0 else -1 for event in pair))
    return np.array(batches)


def plan_t_batches(previous: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...]:
    """So that each event sees the results of the `previous` slots among them, which are negative elsewhere."""
    batches = t_batches(previous.reshape(-1, 2) // 2)
    order, cuts = np.argsort(batches, kind="stable"), np.bincount(batches).cumsum()[:-1]
    writes = (2 * order[:, None] + np.arange(2)).ravel()
    reads = np.where(previous >= 0, previous, np.arange(len(previous)))[writes]
    return tuple(
        zip(np.split(order, cuts), np.split(reads, 2 * cuts), np.split(writes, 2 * cuts), strict=True)
    )
