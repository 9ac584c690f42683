"""The one way that a function is compiled with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """It releases the GIL. Where numba has no folder to cache it in, each process compiles it afresh."""
    try:
        return njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # a shared temporary folder is no way out: numba runs what it finds in its cache
        return njit(function, nogil=True, **options)
