"""Buffers, and the small moves on them that the kernels share.

Kernels also run as plain Python, where a Python integer does not wrap and NumPy refuses to store
one that is too wide. So bit patterns are made from NumPy's integers, and bytes are masked.
"""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord._format.jit import inline
from beam_tfrecord._format.primitives import copy_exactly, load8, load64

SLACK = 16  # `copy_loosely` may write this far past its end.


def record_type(**fields: str) -> np.dtype:
    """Returns the type of a kernel's struct. Its fields are attributes in plain Python too.

    No field may be named like an attribute of NumPy's scalars, such as `size` or `data`.
    """
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def allocate(count: int, dtype: npt.DTypeLike) -> np.ndarray:
    """Like ``np.empty``, from Arrow's pool, which reuses pages more than ``malloc`` does."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


# An unsigned index spares Numba its test for a negative one.


@inline
def item(records: np.ndarray, index: int) -> np.record:
    return records[np.uint64(index)]


@inline
def get(numbers: np.ndarray, index: int) -> int:
    return numbers[np.uint64(index)]


@inline
def put(numbers: np.ndarray, index: int, value: int) -> None:
    numbers[np.uint64(index)] = value


@inline
def wide(value: int) -> int:
    """Returns the value as a 64-bit integer that wraps.

    It also hides a constant, for which Numba would compile each function that it reaches again.
    """
    return np.int64(value)  # type: ignore[return-value]


@inline
def store64(data: np.ndarray, at: int, value: int) -> None:
    for i in range(8):
        put(data, at + i, value >> 8 * i & 0xFF)


@inline
def load_word(data: np.ndarray, at: int, end: int) -> int:
    """Returns up to eight bytes from `at`, with zeros for those from `end` on. Needs `at < end`."""
    count = min(end - at, 8)
    if at + 8 <= len(data):
        unwanted = wide(-256) << 8 * (count - 1)
        return load64(data, at) & ~unwanted
    word = wide(0)
    while count:  # Backwards, or the compiler would spend time and space on vectorizing it.
        count -= 1
        word = word << 8 | load8(data, at + count)
    return word


@inline
def copy_loosely(source: np.ndarray, start: int, count: int, target: np.ndarray, at: int) -> None:
    """Copies short spans with no loop, whose end the processor could not predict."""
    if count <= SLACK <= len(source) - start:
        low, high = load64(source, start), load64(source, start + 8)
        store64(target, at, low)
        store64(target, at + 8, high)
    else:
        copy_exactly(source, start, count, target, at)
