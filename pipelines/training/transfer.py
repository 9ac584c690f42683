"""From the host's arrays to a device, without waiting for the work that is queued there."""

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """On the CPU, the array's own memory. A tensor has been sent already."""
    if isinstance(array, Tensor):
        return array
    tensor = torch.as_tensor(array)
    if device.type == "cpu":
        return tensor
    # A copy from pageable memory may wait for the GPU. torch reuses a pinned block only after its copy is done.
    staged = tensor.contiguous().pin_memory() if device.type == "cuda" else tensor
    return staged.to(device, non_blocking=True)


class Mirror:
    """A device's copy of a table that grows only at its end, so that each row is sent once."""

    def __init__(self) -> None:
        self._table, self._sent = torch.empty(0), 0

    def rows(self, table: np.ndarray, rows: np.ndarray | Tensor, device: torch.device) -> Tensor:
        if device.type == "cpu":
            return torch.from_numpy(table[np.asarray(rows)])
        return self._follow(table, device)[upload(rows, device)]

    def rewind(self, rows: int) -> None:
        """The table has lost its rows from this one on."""
        self._sent = min(self._sent, rows)

    def _follow(self, table: np.ndarray, device: torch.device) -> Tensor:
        if len(self._table) < len(table):
            capacity = max(len(table), len(self._table) * 5 // 4)
            self._table, self._sent = torch.empty(capacity, table.shape[1], device=device), 0
        if self._sent < len(table):
            self._table[self._sent : len(table)].copy_(torch.from_numpy(table[self._sent :]))
            self._sent = len(table)
        return self._table[: len(table)]
