"""Decodes messages of any generated class into tables.

A record gives the value that protobuf gives, or is bad. `conformance` sorts the records. Nearly all
are regular, and `ColumnBuilder` reads them off the wire. The few whose meaning takes protobuf's
rules of merging are first parsed and written again by protobuf itself, which makes them regular.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError, Message

from beam_tfrecord._columnar import buffers
from beam_tfrecord._columnar.decoder import Decoder, Rejection
from beam_tfrecord._columnar.messages.column_builder import ColumnBuilder
from beam_tfrecord._columnar.messages.conformance import MAX_DEPTH, Examiner
from beam_tfrecord._columnar.messages.conformance_kernels import (
    IRREGULAR,
    KNOWN,
    MALFORMED,
    MISMATCHED,
    NOT_TEXT,
    UNKNOWN,
)
from beam_tfrecord._columnar.messages.layout import Column, columns_of, descriptor_of, struct_of
from beam_tfrecord._columnar.messages.times import TimeUnit
from beam_tfrecord._format.records import Records

# A batch lies within one stretch of this size, or is one record. So its offsets fit in 32 bits.
_BATCH_BYTES = 16 << 20

_CORRUPT = f"it is another type of data, corrupt, or nested over {MAX_DEPTH} deep"


def decode_protos(
    records: Iterable[bytes], message_type: type[Message], *, time_unit: TimeUnit = "ns"
) -> pa.Table:
    """Decodes serialized messages into a table, with a column for each field.

    Args:
        records: The serialized messages.
        message_type: Their generated class.
        time_unit: The unit of Timestamp, Duration and TimeOfDay columns. "ns" reaches from 1677 to
            2262, and "us" to any year. With None, those and Dates are structs of their fields.

    Raises:
        ValueError: A record is not such a message, or has a time that its column cannot hold.
    """
    descriptor_of(message_type)  # It explains a wrong type, which the cache might only trip on.
    decoder = _kept_decoder(message_type, time_unit)  # type: ignore[arg-type]
    return decode_all(decoder, records)


def decode_all(decoder: Decoder, records: Iterable[bytes]) -> pa.Table:
    """Returns the table of records that a user gave, or raises for the first bad one."""
    if isinstance(records, bytes | bytearray | memoryview | str):
        raise TypeError(f"records must be an iterable of bytes; got one {type(records).__name__}")
    table, rejections = decoder(_joined(records))
    if rejections:
        raise ValueError(f"record {rejections[0].row}: {rejections[0].reason}")
    return table


def _joined(records: Iterable[bytes]) -> Records:
    if isinstance(records, list):  # Joining finds a wrong type sooner than a look at each would.
        with contextlib.suppress(TypeError):
            joined = Records.of(records)
            if records and joined.ends[-1] == len(joined.data):
                return joined
    return Records.of(list(map(_as_bytes, records)))


def _as_bytes(record: bytes) -> bytes:
    if isinstance(record, bytes):
        return record
    if isinstance(record, bytearray | memoryview):
        return bytes(record)  # Its owner may fill it again for the next record.
    raise TypeError(f"each record must be bytes; got {type(record).__name__}")


def rewritten(message_type: type[Message], record: bytes) -> bytes | None:
    """Returns a record as protobuf itself writes it, or None if protobuf refuses it."""
    try:
        message = message_type.FromString(record)
    except DecodeError:
        return None
    message.DiscardUnknownFields()
    return message.SerializePartialToString()


class MessageDecoder:
    """A `Decoder` whose columns are the message's fields.

    Unknown fields beside known ones are skipped, since a newer writer may have added them.
    """

    def __init__(self, message_type: type[Message], time_unit: TimeUnit = "ns") -> None:
        self._columns = columns_of(message_type, time_unit)
        self._message_type = message_type
        self._descriptor = descriptor_of(message_type)
        self._time_unit = time_unit
        self._examine = Examiner(self._descriptor)
        self._struct = struct_of(self._columns)
        self.schema: pa.Schema = pa.schema(self._struct)

    def __call__(self, records: Records) -> tuple[pa.Table, list[Rejection]]:
        evidence = self._examine(records)
        if len(records.data) < _BATCH_BYTES and not (evidence & ~np.uint8(KNOWN)).any():
            batch, unfit = self._batch(records)  # A short way for the usual batch.
            if not unfit:
                return pa.Table.from_batches([batch], self.schema), []

        reasons = self._reasons(evidence)
        irregular = set(np.flatnonzero(evidence & IRREGULAR).tolist()) - reasons.keys()
        if irregular:
            records = self._regular(records, irregular, reasons)

        batches = []
        rows = np.delete(np.arange(len(records)), list(reasons))
        for batch_rows in _in_batches(records, rows):
            batch, unfit = self._batch(records[batch_rows])
            if unfit:
                reasons |= {int(batch_rows[row]): self._why_unfit(unfit[row]) for row in unfit}
                batch, _ = self._batch(records[np.delete(batch_rows, list(unfit))])
            batches.append(batch)
        rejections = list(itertools.starmap(Rejection, sorted(reasons.items())))
        return pa.Table.from_batches(batches, self.schema), rejections

    def not_this_type(self, problem: str) -> str:
        name = self._descriptor.name
        return f"not {'an' if name[0] in 'AEIO' else 'a'} {name}: {problem}"

    def _reasons(self, evidence: np.ndarray) -> dict[int, str]:
        """Returns why each bad record is bad. Of several faults, the last one here is named."""
        faults = [
            (evidence & NOT_TEXT, "it is another type of message, or has text that is not UTF-8"),
            (
                evidence & (KNOWN | UNKNOWN) == UNKNOWN,
                "it is another type of message (none of its fields is known)",
            ),
            (
                evidence & MISMATCHED,
                "it is another type of message (a field has the wrong wire type)",
            ),
            (evidence & MALFORMED, _CORRUPT),
        ]
        reasons: dict[int, str] = {}
        for marks, problem in faults:
            reasons |= dict.fromkeys(np.flatnonzero(marks).tolist(), self.not_this_type(problem))
        return reasons

    def _regular(self, records: Records, rows: set[int], reasons: dict[int, str]) -> Records:
        """Has protobuf rewrite some rows, and adds those that it refuses to `reasons`."""
        payloads = records.to_list()
        for row in rows:
            regular = rewritten(self._message_type, payloads[row])
            if regular is None:
                reasons[row] = self.not_this_type(_CORRUPT)
            payloads[row] = regular or b""
        return Records.of(payloads)

    def _batch(self, records: Records) -> tuple[pa.RecordBatch, dict[int, Column]]:
        builder = ColumnBuilder(records, self._examine.grammar, self._time_unit)
        members = builder.build(self._descriptor, self._columns)
        rows = buffers.structs_of(self._struct, len(records), members)
        return pa.RecordBatch.from_struct_array(rows), builder.unfit

    def _why_unfit(self, column: Column) -> str:
        advice = "time_unit=None reads any value, as a struct"
        if self._time_unit == "ns" and column.value_type != pa.date32():
            advice = f"time_unit='us' reaches any year, and {advice}"
        return f"{column.value_type} cannot hold the value of {column.field.full_name}; {advice}"


# A decoder has no state, and making one costs more than decoding a few records.
_kept_decoder = functools.lru_cache(maxsize=64)(MessageDecoder)


def _in_batches(records: Records, rows: np.ndarray) -> Iterator[np.ndarray]:
    first, last = records.starts[rows] // _BATCH_BYTES, records.ends[rows] // _BATCH_BYTES
    cuts = np.flatnonzero(first[:-1] != last[1:]) + 1
    return iter(np.split(rows, cuts))
