"""Spreads work that releases the interpreter's lock over as many cores as torch may use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import torch

FEWEST_PARTS = 4
_spreading = Lock()  # torch's thread count belongs to the whole process


def on_all_cores[Part, Result](
    work: Callable[[Part], Result], parts: Sequence[Part], spread: bool = True
) -> list[Result]:
    """The first part runs alone, so it may bring shared state into place. The others must only read it."""
    cores = torch.get_num_threads()
    if not spread or cores == 1 or len(parts) < FEWEST_PARTS:
        return [work(part) for part in parts]
    first = work(parts[0])
    with _spreading, ThreadPoolExecutor(cores) as pool:
        torch.set_num_threads(1)
        try:
            return [first, *pool.map(work, parts[1:])]
        finally:
            torch.set_num_threads(cores)
