"""Reads many spans of an open file in one call, which never takes the GIL.

This module loads Numba, so it is imported only when it is needed.
"""

import numpy as np
from numba import types

from beam_tfrecord._format.jit import kernel

# The C library's pread(descriptor, address, size, offset).
pread = types.ExternalFunction(
    "pread", types.intp(types.intc, types.uintp, types.uintp, types.int64)
)


@kernel
def read_spans(descriptor: int, starts: np.ndarray, ends: np.ndarray, target: np.ndarray) -> int:
    """Lays the spans end to end in `target`, and returns how many bytes of it were filled."""
    filled = span = 0
    while span < len(starts):
        at, end = starts[span], ends[span]
        span += 1
        while span < len(starts) and starts[span] == end:  # Neighbours take one read.
            end = ends[span]
            span += 1
        if end - at > len(target) - filled:
            return filled
        while at < end:
            count = pread(descriptor, target.ctypes.data + np.uint64(filled), end - at, at)
            if count <= 0:
                return filled
            at += count
            filled += count
    return filled
