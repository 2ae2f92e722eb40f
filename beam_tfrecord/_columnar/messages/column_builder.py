"""Builds the columns of regular messages, one level at a time.

A level is a list of spans that all hold one type of message. One kernel call splits them into their
fields. A field that holds messages gives the spans of the next level. So for two shapes:

    level 1, TensorShapeProto   [dim {size: 2} dim {size: 3}]  [unknown_rank: true]
        unknown_rank            false, true
        dim                     offsets 0, 2, 2, and the spans of level 2
    level 2, Dim                [size: 2]  [size: 3]
        size                    2, 3

Python runs once for each column, and never for each record.
"""

import numpy as np
import pyarrow as pa
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field

from beam_tfrecord._columnar import buffers
from beam_tfrecord._columnar.messages.field_kernels import gather_values, split_fields
from beam_tfrecord._columnar.messages.grammar import Grammar, wire_type
from beam_tfrecord._columnar.messages.layout import Column, Form
from beam_tfrecord._columnar.messages.spans import span_array
from beam_tfrecord._columnar.messages.times import TimeUnit, time_type
from beam_tfrecord._format.records import Records


class ColumnBuilder:
    """Builds one batch. "Heads" and "tails" are as `field_kernels` defines them."""

    def __init__(self, records: Records, grammar: Grammar, time_unit: TimeUnit) -> None:
        self._records = records
        self._grammar = grammar
        self._time_unit = time_unit
        self._steps = records.nbytes + len(records)
        # The rows with a time that its column cannot hold. What was built for them is wrong.
        self.unfit: dict[int, Column] = {}

    def build(self, message: Descriptor, columns: tuple[Column, ...]) -> list[pa.Array]:
        return self._members(message, columns, self._records.starts, self._records.ends)

    def _members(
        self, message: Descriptor, columns: tuple[Column, ...], starts: np.ndarray, ends: np.ndarray
    ) -> list[pa.Array]:
        arrays = []
        for column, heads, tails in zip(columns, *self._split(message, starts, ends), strict=True):
            if column.is_repeated:
                arrays.append(self._lists(column, heads, ends, counts=tails))
            else:
                valid = tails > 0 if column.is_nullable else None
                if column.form is Form.TIME and valid is None:
                    # A map's value may be missing. An empty span in its entry tells its record.
                    heads, tails = np.where(tails > 0, (heads, tails), ends)
                arrays.append(self._values(column, heads, tails, valid))
        return arrays

    def _split(
        self, message: Descriptor, starts: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rules = self._grammar.rules_of(message)
        heads, tails = np.zeros((2, len(rules), len(starts)), np.int64)
        split_fields.sized(self._steps)(self._records.data, starts, ends, rules, heads, tails)
        return heads, tails

    def _lists(
        self, column: Column, starts: np.ndarray, ends: np.ndarray, counts: np.ndarray
    ) -> pa.Array:
        offsets = buffers.offsets_of(counts).astype(np.int32)
        heads, tails = np.empty((2, offsets[-1]), np.int64)
        tag = column.field.number << 3 | wire_type(column.field)
        gather = gather_values.sized(self._steps)
        gather(self._records.data, starts, ends, offsets, tag, heads, tails)
        items = self._values(column, heads, tails, None)
        if column.is_map and (counts > 1).any():
            offsets, items = _without_replaced_keys(offsets, items)
        return buffers.list_array(column.datatype, offsets, items)

    def _values(
        self, column: Column, heads: np.ndarray, tails: np.ndarray, valid: np.ndarray | None
    ) -> pa.Array:
        kind, message = column.value_type, column.field.message_type
        if column.form is Form.NUMBER:
            return buffers.flat_array(kind, _numbers(column, heads), valid)
        if message is None or column.form is Form.SERIALIZED:
            return span_array(kind, self._records.data, heads, tails, valid)
        if column.form is Form.STRUCT:
            members = self._members(message, column.members, heads, tails)
            return buffers.structs_of(kind, len(heads), members, valid)

        inner_heads, inner_tails = self._split(message, heads, tails)
        if column.form is Form.WRAPPER:
            return self._values(column.members[0], inner_heads[0], inner_tails[0], valid)

        time = time_type(message, self._time_unit)
        assert time
        fields = [
            _numbers(*pair).astype(np.int64)
            for pair in zip(column.members, inner_heads, strict=True)
        ]
        ticks = time.to_ticks(fields)
        unfit = time.unfit(fields, ticks)
        if valid is not None:
            unfit &= valid
        self._note_unfit(column, tails[unfit])
        return buffers.flat_array(kind, ticks.astype(f"i{kind.byte_width}"), valid)

    def _note_unfit(self, column: Column, ends: np.ndarray) -> None:
        """Finds the records in which these values end."""
        self.unfit |= dict.fromkeys(self._records.ends.searchsorted(ends).tolist(), column)


def _numbers(column: Column, bits: np.ndarray) -> np.ndarray:
    """Returns the bits that Arrow stores. A 32-bit field ignores the upper half of its varint."""
    if column.field.type == Field.TYPE_BOOL:
        return bits != 0
    width = column.value_type.byte_width
    numbers = bits.astype(f"u{width}")
    if column.field.type in (Field.TYPE_SINT32, Field.TYPE_SINT64):
        numbers = numbers >> 1 ^ -(numbers & 1)  # Zigzag: 0, 1, 2, 3 stand for 0, -1, 1, -2.
    return numbers.view(f"i{width}")


def _without_replaced_keys(offsets: np.ndarray, entries: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Keeps only the last entry for each key of each map, as protobuf does."""
    keys = entries.field(0).dictionary_encode()
    maps = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    pairs = maps * len(keys.dictionary) + buffers.numbers_in(keys.indices, np.int32)
    if np.diff(np.sort(pairs)).all():
        return offsets, entries
    _, from_the_end = np.unique(pairs[::-1], return_index=True)
    kept = np.sort(len(pairs) - 1 - from_the_end)
    entries = entries.take(buffers.flat_array(pa.int64(), kept))
    return kept.searchsorted(offsets).astype(np.int32), entries
