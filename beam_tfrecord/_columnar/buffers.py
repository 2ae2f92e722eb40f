"""Moves between NumPy's arrays and Arrow's.

Arrow's own ways, `pa.array` and `to_numpy`, import pandas, which takes longer than a small job.
"""

import numpy as np
import numpy.typing as npt
import pyarrow as pa


def numbers_in(array: pa.Array, dtype: npt.DTypeLike) -> np.ndarray:
    """Views the values of an array of this width, whatever lies under its nulls. Read-only."""
    return _view(array, dtype, len(array))


def integers_in(array: pa.Array) -> np.ndarray:
    return numbers_in(array, str(array.type))


def runs_in(array: pa.RunEndEncodedArray) -> np.ndarray:
    """Returns the index of each slot's run, and so of its value."""
    slots = np.arange(array.offset, array.offset + len(array))
    return integers_in(array.run_ends).searchsorted(slots, "right")


def offsets_in(array: pa.Array, dtype: npt.DTypeLike = np.int64) -> np.ndarray:
    """Views the offsets of an array of lists or strings. Read-only."""
    return _view(array, dtype, len(array) + 1)


def _view(array: pa.Array, dtype: npt.DTypeLike, count: int) -> np.ndarray:
    if not len(array):  # Arrow lets such an array go without a buffer.
        return np.frombuffer(bytes(8), dtype, count)
    skipped = array.offset
    numbers = np.frombuffer(array.buffers()[1], dtype, skipped + count)
    numbers.setflags(write=False)
    return numbers[skipped:] if skipped else numbers


def present_in(array: pa.Array) -> np.ndarray:
    """Returns whether each slot is not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    skipped_bytes, first_bit = divmod(array.offset, 8)
    bits = np.frombuffer(array.buffers()[0], np.uint8)[skipped_bytes:]
    flags = np.unpackbits(bits, count=first_bit + len(array), bitorder="little")
    return flags[first_bit:].view(np.bool_)


def bitmap_of(present: np.ndarray | None) -> pa.Buffer | None:
    if present is None or present.all():
        return None
    return pa.py_buffer(np.packbits(present, bitorder="little"))


def array_of(numbers: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Wraps a flat array of numbers or bools."""
    return flat_array(pa.from_numpy_dtype(numbers.dtype), numbers, present)


def flat_array(
    datatype: pa.DataType, numbers: np.ndarray, present: np.ndarray | None = None
) -> pa.Array:
    """Wraps them as any type of their width."""
    data = np.packbits(numbers, bitorder="little") if numbers.dtype == np.bool_ else numbers
    buffers = [bitmap_of(present), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(datatype, len(numbers), buffers)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Returns where each list starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def list_array(datatype: pa.DataType, offsets: np.ndarray, items: pa.Array) -> pa.Array:
    """Makes lists or maps, none of them null, from offsets of the width that the type has."""
    buffers = [None, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(datatype, len(offsets) - 1, buffers, children=[items])


def structs_of(
    datatype: pa.DataType, count: int, children: list[pa.Array], present: np.ndarray | None = None
) -> pa.Array:
    return pa.Array.from_buffers(datatype, count, [bitmap_of(present)], children=children)


def lists_of(
    datatype: pa.DataType, lengths: np.ndarray, items: pa.Array, present: np.ndarray | None = None
) -> pa.Array:
    """Cuts `items` into lists of any sort. A null of a fixed length takes up its items too."""
    buffers = [bitmap_of(present)]
    if not isinstance(datatype, pa.FixedSizeListType):
        is_large = isinstance(datatype, pa.LargeListType | pa.LargeListViewType)
        offsets = offsets_of(lengths)
        buffers.append(offsets_buffer(offsets, datatype, is_large))
        if isinstance(datatype, pa.ListViewType | pa.LargeListViewType):
            buffers.append(pa.py_buffer(lengths.astype(np.int64 if is_large else np.int32)))
    return pa.Array.from_buffers(datatype, len(lengths), buffers, children=[items])


def offsets_buffer(offsets: np.ndarray, datatype: pa.DataType, is_large: bool) -> pa.Buffer:
    if is_large:
        return pa.py_buffer(offsets)
    check_short_offsets(offsets, datatype)
    return pa.py_buffer(offsets.astype(np.int32))


def check_short_offsets(offsets: np.ndarray, datatype: pa.DataType) -> None:
    if offsets[-1] >= 2**31:
        raise ValueError(f"these records hold too much for {datatype}: use its large_ form")
