"""Hands Arrow all the columns of a batch in one call, as a message of its IPC format.

Wrapping buffers from Python takes about 10 µs a column, and Arrow reads a message with no copy in
a tenth of that. A message is a header, and then a body in which the buffers lie in any order. The
header has two lists of pairs, which follow the schema's types depth first:

    arrays    (length, nulls) for each array: a list of strings is two
    buffers   (start in the body, bytes) for each of their buffers
"""

import struct

import numpy as np
import pyarrow as pa

# The header is a FlatBuffer, as in Arrow's Message.fbs. Each of its two tables comes after a
# directory, which has its own size, the table's size, and where in the table each field is.
_START = struct.Struct(
    "<iiI"  # A marker, the size of the rest of the header, and the way to the first table.
    "6H"  # The directory of the Message: version, type of content, content, size of the body.
    "iIqhBx"  # The Message.
    "5H2x"  # The directory of the RecordBatch: rows, arrays, buffers.
    "iIqI"  # The RecordBatch.
    "I"  # The number of arrays.
)
_COUNT = struct.Struct("<4xI")  # The number of buffers.
_PAIR_BYTES = 16
_VERSION_5, _RECORD_BATCH = 4, 3


def header_size(arrays: int, buffers: int) -> int:
    """It is a multiple of eight, as the start of each buffer must be."""
    return _START.size + _COUNT.size + _PAIR_BYTES * (arrays + buffers)


def read_batch(
    message: pa.Buffer, schema: pa.Schema, rows: int, arrays: np.ndarray, buffers: np.ndarray
) -> pa.RecordBatch:
    """Fills in the header of a message that has room for one, and opens it."""
    size = header_size(len(arrays), len(buffers))
    start = _START.pack(
        *(-1, size - 8, 16),
        *(12, 20, 16, 18, 4, 8),
        *(12, 28, message.size - size, _VERSION_5, _RECORD_BATCH),
        *(10, 20, 8, 4, 16),
        *(12, 16, rows, 12 + arrays.nbytes),
        len(arrays),
    )
    header = b"".join([start, arrays.data, _COUNT.pack(len(buffers)), buffers.data])
    memoryview(message).cast("B")[:size] = header
    return pa.ipc.read_record_batch(message, schema)
