"""Gathers spans of a buffer into an Arrow array."""

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar.buffers import bitmap_of
from beam_tfrecord._columnar.messages.field_kernels import join_spans, place_spans

# What a value counts for in `Kernel.sized`, since a kernel is called again for every column. A
# whole block is then never interpreted.
STEPS_PER_VALUE = 256


def joined_spans(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offset_type: type[np.integer]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a copy of the spans, end to end, and their offsets in it."""
    offsets, steps = np.empty(len(starts) + 1, offset_type), len(starts) * STEPS_PER_VALUE
    joined = np.empty(place_spans.sized(steps)(starts, ends, offsets), np.uint8)
    join_spans.sized(steps)(data, starts, ends, joined)
    return joined, offsets


def span_array(
    kind: pa.DataType,
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    valid: np.ndarray | None = None,
) -> pa.Array:
    """Copies spans of `data`, in any order, into a `string` or `binary` array."""
    joined, offsets = joined_spans(data, starts, ends, np.int32)
    buffers = [bitmap_of(valid), pa.py_buffer(offsets), pa.py_buffer(joined)]
    return pa.Array.from_buffers(kind, len(starts), buffers)
