"""Converts the values of a Feature to a leaf's type, and refuses those that would change."""

import math

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar.buffers import array_of, numbers_in, offsets_in, present_in
from beam_tfrecord._columnar.examples.arrow_types import TEXTS, TIMES
from beam_tfrecord._columnar.examples.kinds import BYTES, FLOAT, INT64
from beam_tfrecord._columnar.examples.mapping import Leaf
from beam_tfrecord._columnar.examples.to_arrow.arrays import Cells
from beam_tfrecord._columnar.examples.to_arrow.misfits import refuse, within

# TensorFlow's names for types are otherwise NumPy's.
_TENSORFLOW_NAMES = {"float16": "half", "float32": "float", "float64": "double"}


def converted(leaf: Leaf, parts: dict[int, Cells]) -> Cells:
    """Joins a node's cells of each kind. Strings come as large ones, whatever the leaf's are."""
    joined, *others = [_converted(leaf, kind, cells) for kind, cells in parts.items()]
    for other in others:
        slots = np.arange(len(joined.counts))
        owners = np.concatenate([slots.repeat(joined.counts), slots.repeat(other.counts)])
        values = pa.concat_arrays([joined.values, other.values])
        in_order = values.take(array_of(owners.argsort(kind="stable")))
        joined = Cells(joined.present | other.present, joined.counts + other.counts, in_order)
    return joined


def _converted(leaf: Leaf, kind: int, cells: Cells) -> Cells:
    if kind == BYTES != leaf.kind:
        return _opened_tensors(leaf, cells)
    with within(cells.counts):
        if leaf.kind == FLOAT:
            return cells._replace(values=_floats(leaf, kind, cells.values))
        if leaf.kind == BYTES:
            return cells._replace(values=_strings(leaf, cells.values))
        if leaf.kind == INT64:
            return cells._replace(values=_integers(cells.values, leaf.value_type))
    return cells


def _integers(numbers: pa.Array, datatype: pa.DataType) -> pa.Array:
    """Casts int64 values to a type that is known to hold them."""
    if datatype.id not in TIMES:
        return numbers.cast(datatype)
    return (numbers.cast(pa.int32()) if datatype.bit_width == 32 else numbers).view(datatype)


def _dtype_of(datatype: pa.DataType) -> np.dtype:
    if pa.types.is_floating(datatype):
        return np.dtype(f"float{datatype.bit_width}")
    return np.dtype(str(datatype))


def _floats(leaf: Leaf, kind: int, values: pa.Array) -> pa.Array:
    stored = numbers_in(values, np.int64 if kind == INT64 else np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = stored.astype(_dtype_of(leaf.value_type), copy=False)
        is_changed = (floats.astype(stored.dtype, copy=False) != stored) & ~np.isnan(floats)
        if kind == INT64:  # What a float past int64 casts back to depends on the processor.
            is_changed |= np.isinf(floats) | (floats >= np.float64(2**63))
    refuse(is_changed, leaf.key, f"has a value that {floats.dtype} cannot hold exactly")
    return array_of(floats)


def _strings(leaf: Leaf, values: pa.Array) -> pa.Array:
    datatype = leaf.value_type
    if pa.types.is_decimal(datatype):
        from beam_tfrecord._columnar.examples import decimals

        numbers = decimals.from_texts(values.view(pa.large_string()), datatype)
        refuse(~present_in(numbers), leaf.key, f"has a value that is not the text of a {datatype}")
        return numbers
    if pa.types.is_fixed_size_binary(datatype):
        is_bad = np.diff(offsets_in(values)) != datatype.byte_width
        refuse(is_bad, leaf.key, f"has a value that is not {datatype.byte_width} bytes long")
        return values.cast(datatype)
    return values.view(pa.large_string()) if datatype.id in TEXTS else values


def _opened_tensors(leaf: Leaf, cells: Cells) -> Cells:
    """Reads strings that each hold a whole tensor: raw, or from ``tf.io.serialize_tensor``."""
    shape = leaf.tensor_shape or ()
    size, dtype = math.prod(shape), _dtype_of(leaf.value_type)
    if not leaf.rank:
        expected = math.prod(length or 0 for length in leaf.dimensions[:-1])
        is_bad = cells.present & (cells.counts != expected)
        refuse(is_bad, leaf.key, "holds bytes values, but not one for each tensor")
    offsets, raw_size = offsets_in(cells.values), size * dtype.itemsize
    with within(cells.counts):
        if (np.diff(offsets) == raw_size).all():
            raw = cells.values.buffers()[2]
        else:
            tensors = [
                string if len(string) == raw_size else _content(string, shape, dtype)
                for string in cells.values.to_pylist()
            ]
            refuse(
                np.array([tensor is None or len(tensor) != raw_size for tensor in tensors]),
                leaf.key,
                f"holds bytes that are neither {size} raw {dtype} values "
                f"nor a serialized {dtype} tensor of shape {list(shape)}",
            )
            raw = b"".join(filter(None, tensors))
        if dtype == np.bool_:
            flags = np.frombuffer(raw, np.uint8).reshape(len(offsets) - 1, size)
            refuse(
                flags.max(axis=1, initial=0) > 1,
                leaf.key,
                "holds a raw bool that is neither 0 nor 1",
            )
    return Cells(cells.present, cells.counts * size, array_of(np.frombuffer(raw, dtype)))


def _content(serialized: bytes, shape: tuple[int, ...], dtype: np.dtype) -> bytes | None:
    """Returns the raw values of a TensorProto, if it is one of this shape and type."""
    from google.protobuf.message import DecodeError

    from beam_tfrecord.protos.tensor_pb2 import DataType, TensorProto

    try:
        tensor = TensorProto.FromString(serialized)
    except DecodeError:
        return None
    wanted = DataType.Value(f"DT_{_TENSORFLOW_NAMES.get(dtype.name, dtype.name).upper()}")
    has_shape = tuple(dimension.size for dimension in tensor.tensor_shape.dim) == shape
    return tensor.tensor_content if tensor.dtype == wanted and has_shape else None
