"""Dicts, Rows and NamedTuples as Arrow arrays.

Arrow's own inference is not used: it would turn the 1 in one row into a float because of the 1.5
in the next, so that a record's bytes would depend on which others share its batch.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tfrecord.decoding.examples.columns import out_of_range, unfit
from beam_tfrecord.decoding.examples.kinds import conflict
from beam_tfrecord.decoding.examples.schema import (
    FEATURE_LISTS,
    MAX_FEATURES,
    TOO_MANY_FEATURES,
    Key,
    describe,
)
from beam_tfrecord.decoding.examples.tape import BYTES, FLOAT, INT64

_LISTS = (list, tuple, range, np.ndarray)


def arrays_of_rows(rows: Sequence[Any], sequences: bool) -> dict[Key, pa.Array]:
    dicts = [row if type(row) is dict else _as_dict(row, "a row") for row in rows]
    arrays = {}
    for name, values in _transposed(dicts):
        if sequences and name == FEATURE_LISTS:
            lists = [{} if value is None else _as_dict(value, repr(name)) for value in values]
            for inner, steps in _transposed(lists):
                arrays[inner, True] = _feature_lists((inner, True), steps)
        else:
            arrays[name, False] = _features((name, False), values)
    return arrays


def _as_dict(row: Any, what: str) -> dict:
    if isinstance(row, Mapping):
        return dict(row)  # A defaultdict must not invent what it lacks.
    if hasattr(row, "_asdict"):
        return row._asdict()
    raise TypeError(f"{what} must be a dict, a Row or a NamedTuple, not {type(row).__name__}")


def _transposed(dicts: list[dict]) -> Any:
    names = set().union(*dicts)
    if len(names) > MAX_FEATURES:
        raise ValueError(TOO_MANY_FEATURES)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"a feature's name must be a str, not {type(name).__name__}")
    return ((name, [row.get(name) for row in dicts]) for name in sorted(names))


@functools.lru_cache(256)
def _kind_of(cls: type) -> int | None:
    if issubclass(cls, int | np.integer | np.bool_) and cls is not np.timedelta64:
        return INT64
    if issubclass(cls, float | np.float32 | np.float16):
        return FLOAT
    return BYTES if issubclass(cls, bytes | str | bytearray) else None


def _kinds(key: Key, types: Collection[type]) -> set[int]:
    kinds = set()
    for cls in types:
        if kind := _kind_of(cls):
            kinds.add(kind)
        elif cls is not NoneType:
            raise unfit(key, "nested lists" if issubclass(cls, _LISTS) else f"a {cls.__name__}")
    return kinds


def _scalars(key: Key, values: list, types: set[type], kinds: set[int]) -> pa.Array:
    if len(kinds) > 1:
        raise conflict(key, kinds)
    if not kinds:
        return pa.nulls(len(values))
    (kind,) = kinds
    try:
        if kind == BYTES:
            return pa.array(values, pa.large_binary())
        plain, datatype = (int, pa.int64()) if kind == INT64 else (float, pa.float64())
        if not types <= {plain, NoneType}:
            values = [None if value is None else plain(value) for value in values]
        return pa.array(values, datatype)
    except OverflowError:
        raise out_of_range(key, kind) from None
    except UnicodeError:
        raise ValueError(f"{describe(key)} has a string that UTF-8 cannot encode") from None


def _features(key: Key, values: list) -> pa.Array:
    types = set(map(type, values))
    if not any(issubclass(cls, _LISTS) for cls in types):
        return _scalars(key, values, types, _kinds(key, types))
    lists = values if types <= {list, tuple} else [_as_list(key, value) for value in values]
    arrays = [] if lists is values else [items for items in lists if isinstance(items, np.ndarray)]
    declared = {array.dtype.type for array in arrays} - {np.object_}
    kinds = _kinds(key, declared)
    if types <= {np.ndarray, NoneType} and _are_alike(arrays) and kinds <= {INT64, FLOAT}:
        return _nested(values, lists, pa.array(np.concatenate(arrays)))
    if arrays:
        lists = [items.tolist() if isinstance(items, np.ndarray) else items for items in lists]
    flat = list(chain.from_iterable(lists))
    types = set(map(type, flat))
    found = _kinds(key, types)
    if found == {INT64, FLOAT} and all(
        FLOAT in _kinds(key, set(map(type, items))) for items in lists if items
    ):
        found = {FLOAT}  # As in [0, 0.5].
    return _nested(values, lists, _scalars(key, flat, types, kinds | found))


def _are_alike(arrays: list[np.ndarray]) -> bool:
    dtype, *others = {array.dtype for array in arrays}
    return not others and dtype.isnative and dtype.kind != "O"


def _as_list(key: Key, value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim != 1:
        if value.ndim:
            raise unfit(key, f"an array of {value.ndim} dimensions")
        return value.reshape(1)
    return value if isinstance(value, _LISTS) else () if value is None else (value,)


def _feature_lists(key: Key, values: list) -> pa.Array:
    lists = [() if value is None else value for value in values]
    for steps in lists:
        if not isinstance(steps, _LISTS) or getattr(steps, "ndim", 1) == 0:
            raise TypeError(f"{describe(key)} must be a list of steps, not {type(steps).__name__}")
    return _nested(values, lists, _features(key, list(chain.from_iterable(lists))))


def _nested(values: list, lists: list, items: pa.Array) -> pa.Array:
    offsets = np.cumsum([0, *map(len, lists)])
    missing = pa.array([value is None for value in values], pa.bool_())
    return pa.LargeListArray.from_arrays(offsets, items, mask=missing)
