"""How the kernels are compiled. None allocates, so numba's reference counting is off."""

from typing import Any

from numba import njit
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {"_nrt": False, "fastmath": True, "error_model": "numpy"}

kernel = njit(cache=True, nogil=True, **_OPTIONS)  # called from Python
step = register_jitable(forceinline=True, **_OPTIONS)  # called from kernels only
