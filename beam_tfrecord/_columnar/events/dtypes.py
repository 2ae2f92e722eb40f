"""How a TensorProto stores each of TensorFlow's real number types."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from beam_tfrecord._columnar.wire import FIXED32, FIXED64, SIZED
from beam_tfrecord.protos import DataType

# The wire tag of one unpacked element of each of TensorProto's fields of values.
_FLOAT, _DOUBLE, _FLOAT8 = 5 << 3 | FIXED32, 6 << 3 | FIXED64, 18 << 3 | SIZED
_INT, _INT64, _BOOL, _HALF, _UINT32, _UINT64 = (field << 3 for field in (7, 10, 11, 13, 16, 17))

# The ml_dtypes that TensorFlow 2.16 and 2.17 need has no type of under a byte but int4.
_FLOAT4_MAGNITUDES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
_FLOAT4_VALUES = np.concatenate([_FLOAT4_MAGNITUDES, -_FLOAT4_MAGNITUDES])


class NumberType(NamedTuple):
    tag: int
    width: int  # The bytes of one element in ``tensor_content``.
    from_bits: Callable[[np.ndarray], np.ndarray]  # Takes int64s, of which the low bits count.


def _stored_as(tag: int, dtype: DTypeLike) -> NumberType:
    width = np.dtype(dtype).itemsize
    return NumberType(tag, width, lambda bits: bits.astype(f"u{width}").view(dtype))


def _short_float(tag: int, width: int, name: str) -> NumberType:
    def from_bits(bits: np.ndarray) -> np.ndarray:
        import ml_dtypes  # It can take over half a second, and few logs need it.

        return bits.astype(f"u{width}").view(getattr(ml_dtypes, name))

    return NumberType(tag, width, from_bits)


def _short_int(size: int, signed: bool) -> NumberType:
    low = -(2 ** (size - 1)) if signed else 0
    return NumberType(_INT, 1, lambda bits: (bits - low) % 2**size + low)


NUMBER_TYPES: dict[int, NumberType] = {
    DataType.Value(f"DT_{name}"): number_type
    for names, number_type in {
        "FLOAT": _stored_as(_FLOAT, np.float32),
        "DOUBLE": _stored_as(_DOUBLE, np.float64),
        "HALF": _stored_as(_HALF, np.float16),
        "BFLOAT16": _short_float(_HALF, 2, "bfloat16"),
        "FLOAT8_E5M2": _short_float(_FLOAT8, 1, "float8_e5m2"),
        "FLOAT8_E4M3FN": _short_float(_FLOAT8, 1, "float8_e4m3fn"),
        "FLOAT8_E4M3FNUZ": _short_float(_FLOAT8, 1, "float8_e4m3fnuz"),
        "FLOAT8_E4M3B11FNUZ": _short_float(_FLOAT8, 1, "float8_e4m3b11fnuz"),
        "FLOAT8_E5M2FNUZ": _short_float(_FLOAT8, 1, "float8_e5m2fnuz"),
        "FLOAT4_E2M1FN": NumberType(_FLOAT8, 1, lambda bits: _FLOAT4_VALUES[bits % 16]),
        "BOOL": NumberType(_BOOL, 1, lambda bits: bits != 0),
        "INT2": _short_int(2, signed=True),
        "INT4": _short_int(4, signed=True),
        "INT8 QINT8": _stored_as(_INT, np.int8),
        "INT16 QINT16": _stored_as(_INT, np.int16),
        "INT32 QINT32": _stored_as(_INT, np.int32),
        "INT64": _stored_as(_INT64, np.int64),
        "UINT2": _short_int(2, signed=False),
        "UINT4": _short_int(4, signed=False),
        "UINT8 QUINT8": _stored_as(_INT, np.uint8),
        "UINT16 QUINT16": _stored_as(_INT, np.uint16),
        "UINT32": _stored_as(_UINT32, np.uint32),
        "UINT64": _stored_as(_UINT64, np.uint64),
    }.items()
    for name in names.split()
}

# The tag and width of each dtype, for kernels. Both are 0 where it is no real number.
LAYOUTS = np.zeros((max(NUMBER_TYPES) + 1, 2), np.int64)
LAYOUTS[list(NUMBER_TYPES)] = [(kind.tag, kind.width) for kind in NUMBER_TYPES.values()]


def to_float64(dtypes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Returns the number that each pair of a dtype and a bit pattern stands for."""
    values = np.empty(len(bits))
    is_uniform = len(dtypes) and dtypes.min() == dtypes.max()
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN is no error.
        for dtype in (dtypes[:1] if is_uniform else np.flatnonzero(np.bincount(dtypes))).tolist():
            rows = slice(None) if is_uniform else dtypes == dtype
            values[rows] = NUMBER_TYPES[dtype].from_bits(bits[rows])
    return values
