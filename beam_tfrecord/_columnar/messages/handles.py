"""Decodes resource handles, bare or in DT_RESOURCE tensors, into tables."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar import buffers
from beam_tfrecord._columnar.decoder import Rejection
from beam_tfrecord._columnar.messages.handle_kernels import (
    CUT_END,
    CUT_START,
    DT_RESOURCE,
    END,
    SPAN_WIDTH,
    START,
    find_handles,
)
from beam_tfrecord._columnar.messages.message_decoder import MessageDecoder, decode_all
from beam_tfrecord._columnar.messages.spans import joined_spans, span_array
from beam_tfrecord._format.records import Records, as_array
from beam_tfrecord.protos import DataType, ResourceHandleProto

_DTYPE_NAMES = {number: name for name, number in DataType.items()}
_TEXT_COLUMNS = ("device", "container", "name", "maybe_type_name")
_COMPONENTS = "dtypes_and_shapes"


def decode_resource_handles(records: Iterable[bytes]) -> pa.Table:
    """Decodes resource handles, bare or in DT_RESOURCE tensors, into a table with a row for each.

    Raises:
        ValueError: A record is neither.
    """
    return decode_all(_kept_decoder(), records)


class HandleDecoder:
    """A `Decoder` that gives a row for each handle, with the proto's fields and dtypes by name."""

    def __init__(self) -> None:
        self._messages = MessageDecoder(ResourceHandleProto)
        numbered = self._messages.schema
        shape = numbered.field(_COMPONENTS).type.value_type.field("shape")
        self._components = pa.list_(pa.struct([("dtype", pa.string()), shape]))
        self._index = numbered.get_field_index(_COMPONENTS)
        self.schema: pa.Schema = numbered.set(self._index, pa.field(_COMPONENTS, self._components))

    def __call__(self, records: Records) -> tuple[pa.Table, list[Rejection]]:
        handles, owners, reasons = self._unwrap(records)
        table, rejections = self._messages(handles)
        rows = np.arange(len(handles))
        if rejections:
            rows = np.delete(rows, [rejection.row for rejection in rejections])
        impostors = np.concatenate([np.zeros(0, bool), *map(_are_impostors, table.to_batches())])
        impostors &= (handles.ends > handles.starts)[rows]  # No bytes are any message's default.
        reason = self._messages.not_this_type("it is another type of message")
        rejections += [Rejection(row, reason) for row in rows[impostors].tolist()]
        if rejections:  # A bad handle costs the record that holds it.
            reasons.update((int(owners[row]), reason) for row, reason in rejections)
            is_kept = ~np.isin(owners[rows], list(reasons))
            table = table.filter(buffers.flat_array(pa.bool_(), is_kept))
        table = pa.Table.from_batches(map(self._with_dtype_names, table.to_batches()), self.schema)
        return table, list(itertools.starmap(Rejection, sorted(reasons.items())))

    def _unwrap(self, records: Records) -> tuple[Records, np.ndarray, dict[int, str]]:
        """Returns the handles, the record that holds each, and why some records hold none."""
        counts, dtypes = np.empty((2, len(records)), np.int64)
        find = find_handles.sized(records.nbytes)
        spans, total = np.empty((0, SPAN_WIDTH), np.int64), len(records)
        while total > len(spans):
            spans = np.empty((total, SPAN_WIDTH), np.int64)
            total = find(records.data, records.starts, records.ends, spans, counts, dtypes)

        reasons = {}
        for row in np.flatnonzero(dtypes != DT_RESOURCE).tolist():
            name = _DTYPE_NAMES.get(dtypes[row])
            guess = f"such as a {name} tensor" if name else "or a broken tensor"
            reasons[row] = self._messages.not_this_type(f"it is another type of message, {guess}")
        return _cut(records.data, spans[:total]), np.arange(len(records)).repeat(counts), reasons

    def _with_dtype_names(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        lists = batch.column(self._index)
        numbers = buffers.numbers_in(lists.values.field("dtype"), np.int32)
        dtypes = _dtype_names(numbers)
        members = [dtypes, lists.values.field("shape")]
        components = buffers.structs_of(self._components.value_type, len(dtypes), members)
        columns = batch.columns
        offsets = buffers.offsets_in(lists, np.int32)
        columns[self._index] = buffers.list_array(self._components, offsets, components)
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


_kept_decoder = functools.cache(HandleDecoder)


def _dtype_names(numbers: np.ndarray) -> pa.Array:
    names, codes = _USUAL_NAMES, numbers
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(names):
        distinct, codes = np.unique(numbers, return_inverse=True)
        names = _names_of(distinct.tolist())
    return span_array(pa.string(), names.data, names.starts.take(codes), names.ends.take(codes))


def _names_of(numbers: Iterable[int]) -> Records:
    """A dtype newer than our list keeps its number."""
    return Records.of([_DTYPE_NAMES.get(number, str(number)).encode() for number in numbers])


_USUAL_NAMES = _names_of(range(max(_DTYPE_NAMES) + 1))


def _cut(data: np.ndarray, spans: np.ndarray) -> Records:
    """Returns the handles, without the components that they repeat from those before them."""
    cut_sizes = spans[:, CUT_END] - spans[:, CUT_START]
    if not cut_sizes.any():
        return Records(data, spans[:, START].copy(), spans[:, END].copy())
    starts, ends = spans[:, [START, CUT_END]].ravel(), spans[:, [CUT_START, END]].ravel()
    joined, offsets = joined_spans(data, starts, ends, np.int64)
    return Records(as_array(joined), offsets[:-1:2].copy(), offsets[2::2].copy())


def _are_impostors(batch: pa.RecordBatch) -> np.ndarray:
    """Finds other messages that parse as handles, as an Example does: its features pass for text.

    Those have no hash code and no dtypes. Their text is missing, or starts with a field's tag.
    """
    suspects = buffers.numbers_in(batch["hash_code"], np.uint64) == 0
    suspects &= np.diff(buffers.offsets_in(batch[_COMPONENTS], np.int32)) == 0
    if not suspects.any():
        return suspects
    is_blank, has_control = np.ones_like(suspects), np.zeros_like(suspects)
    for name in _TEXT_COLUMNS:
        offsets = buffers.offsets_in(batch[name], np.int32)
        has_text = np.diff(offsets) > 0
        initials = as_array(batch[name].buffers()[2])[offsets[:-1][has_text]]
        is_blank &= ~has_text
        has_control[has_text] |= initials < ord(" ")
    return suspects & (is_blank | has_control)
