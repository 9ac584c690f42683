"""How the kernels are compiled. None allocates, so numba's reference counting is off."""

from numba import njit
from numba.extending import register_jitable

_OPTIONS = {"_nrt": False, "fastmath": True, "error_model": "numpy"}

kernel = njit(cache=True, nogil=True, **_OPTIONS)  # called from Python
step = register_jitable(forceinline=True, **_OPTIONS)  # called from kernels only
