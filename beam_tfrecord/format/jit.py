"""How kernels are compiled.

A kernel sees only arrays and integers, allocates nothing, releases the GIL, checks every length
against its buffer and returns a status. Numba takes most of a second to load, so modules of
kernels are imported where they are first needed, not at the top of a file.

Threads may get there together. Python can leave Numba half loaded if one starts at a submodule
while another imports the package, so `numba` itself always comes first, as it does here.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.unsafe.bytes import memcpy_region as memcpy_region
from numba.cpython.unsafe.numbers import leading_zeros as leading_zeros

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Without reference counting, passing an array from one kernel to another is free.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compiles a function that Python calls, and caches it if any cache folder is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def inline(function: _Function) -> _Function:
    """Compiles a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


# Indexes are unsigned below. Numba then skips its test for negative ones, and LLVM merges
# neighbouring bytes into one load or store.


@inline
def load8(data: np.ndarray, at: int) -> Any:
    return np.int64(data[np.uint64(at)])


@inline
def load32(data: np.ndarray, at: int) -> Any:
    low = load8(data, at) | load8(data, at + 1) << 8
    return low | load8(data, at + 2) << 16 | load8(data, at + 3) << 24


@inline
def load64(data: np.ndarray, at: int) -> Any:
    return load32(data, at) | load32(data, at + 4) << 32


@inline
def store32(data: np.ndarray, at: int, value: int) -> None:
    for i in range(4):
        data[np.uint64(at + i)] = value >> 8 * i & 0xFF
