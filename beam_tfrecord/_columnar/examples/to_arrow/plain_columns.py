"""The columns whose Arrow buffers are just those that `fill` writes, but for a number's width."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar.examples.arrow_types import FLOATS, INTEGERS, TIMES
from beam_tfrecord._columnar.examples.mapping import Tree
from beam_tfrecord._columnar.examples.to_arrow import fill as f
from beam_tfrecord._columnar.examples.to_arrow import ipc

_SHORT_OFFSETS = {datatype.id for datatype in (pa.binary(), pa.string(), pa.list_(pa.null()))}
_STRINGS = {kind.id for kind in (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())}
_VALUES = (INTEGERS | TIMES | FLOATS) - {pa.float16().id} | _STRINGS | {pa.null().id}
_LISTS = pa.ListType, pa.LargeListType


def is_plain(tree: Tree) -> bool:
    datatype = tree.field.type
    if tree.is_list:
        if type(datatype) not in _LISTS:
            return False
        datatype = datatype.value_type
    if type(datatype) in (*_LISTS, pa.FixedSizeListType):
        datatype = datatype.value_type
    return datatype.id in _VALUES


class Change(NamedTuple):
    """A buffer whose numbers must be rewritten at another width."""

    written: type
    wanted: type
    offsets_of: pa.DataType | None = None

    @property
    def size_ratio(self) -> float:
        width = 1 / 8 if self.wanted is np.bool_ else np.dtype(self.wanted).itemsize
        return width / np.dtype(self.written).itemsize


class _Parts(NamedTuple):
    """A column's arrays and buffers, each as its row in `fill`'s tables, from its first node's."""

    arrays: list[int]
    buffers: list[int]
    changes: list[Change | None]  # For each buffer.


class Recipe:
    """Says which rows of `fill`'s tables make up a batch, in the order that `ipc` needs."""

    def __init__(
        self, trees: Sequence[Tree], keys: Sequence[int], metadata: dict[bytes, bytes] | None
    ) -> None:
        """`keys` has the position of each tree's key in its layout."""
        self.schema = pa.schema([tree.field for tree in trees], metadata)
        known: dict[tuple[pa.DataType, bool], _Parts] = {}
        parts = []
        for tree in trees:
            shape = tree.field.type, tree.is_list
            parts.append(known.get(shape) or known.setdefault(shape, _parts_of(*shape)))
        self._array_keys, self._arrays = _joined(keys, [part.arrays for part in parts])
        self._buffer_keys, self._buffers = _joined(keys, [part.buffers for part in parts])
        self.header_bytes = ipc.header_size(len(self._arrays), len(self._buffers))
        changes = (change for part in parts for change in part.changes)
        self.changes = {at: change for at, change in enumerate(changes) if change}  # By buffer.
        self.changed = np.array(list(self.changes), np.int64)
        self.size_ratios = np.array([change.size_ratio for change in self.changes.values()])

    def rows(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of the arrays and of the buffers, given the first node of each key."""
        arrays = f.ARRAYS * nodes[self._array_keys] + self._arrays
        return arrays, f.BUFFERS * nodes[self._buffer_keys] + self._buffers


def _joined(keys: Sequence[int], lists: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    owners = np.array(keys, np.int64).repeat([len(rows) for rows in lists])
    return owners, np.array([row for rows in lists for row in rows], np.int64)


def _parts_of(datatype: pa.DataType, is_list: bool) -> _Parts:
    parts, node = _Parts([], [], []), 0

    def add(buffer: int, change: Change | None = None) -> None:
        parts.buffers.append(f.BUFFERS * node + buffer)
        parts.changes.append(change)

    def add_offsets(buffer: int) -> None:
        add(buffer, Change(np.int64, np.int32, datatype) if datatype.id in _SHORT_OFFSETS else None)

    array = f.SLOTS
    while type(datatype) in (*_LISTS, pa.FixedSizeListType):
        parts.arrays.append(f.ARRAYS * node + f.SLOTS)
        add(f.VALIDITY)
        if type(datatype) in _LISTS:
            add_offsets(f.OFFSETS)
        if is_list and node == 0:
            node = 1  # Its items are the steps.
        else:
            array = f.ITEMS
        datatype = datatype.value_type
    parts.arrays.append(f.ARRAYS * node + array)
    if pa.types.is_null(datatype):  # It has no buffers. No cell fits it, and no list has items.
        return parts
    add(f.VALIDITY)  # Arrow does not look at it if there are no nulls, as among items.
    if datatype.id in _STRINGS:
        add_offsets(f.VALUES)
        add(f.TEXT)
    else:
        add(f.VALUES, _change_of_numbers(datatype))
    return parts


def _change_of_numbers(datatype: pa.DataType) -> Change | None:
    """`check` has seen to it that integers fit. A signed one of the same width has their bits."""
    if datatype.id in FLOATS:
        return Change(np.float32, np.float64) if datatype.bit_width == 64 else None
    narrow = {1: np.bool_, 8: np.int8, 16: np.int16, 32: np.int32}.get(datatype.bit_width)
    return Change(np.int64, narrow) if narrow else None
