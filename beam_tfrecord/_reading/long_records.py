"""Reads long records straight into `bytes`, for a reader that wants them in no other form.

Going through a block's buffer would copy each a second time, and for an image that is a third of
the work. This is only a shortcut: it stops before anything that is not a whole, sound frame, and
leaves that to `frame_scan`.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from beam_tfrecord._format import frames
from beam_tfrecord._format.crc import masked_crc32c
from beam_tfrecord._format.frames import HEADER, OVERHEAD
from beam_tfrecord._format.records import MAX_RECORD_BYTES, Records, as_array, lengths_of
from beam_tfrecord._reading.source import FileSource

LONG_RECORD_BYTES = 48 << 10  # From this mean length on, two more system calls cost less.

_BLOCKS_AT_ONCE = 4  # Passing a block on costs as much as reading two images.
_MOST_RECORDS = 64  # In one block, in case the records turn short.
_GAP = struct.Struct("<IQI")  # A payload's checksum, and the header of the next frame.
_NO_DATA = as_array(b"")


@dataclass(frozen=True, slots=True)
class SeparateRecords(Records):
    """`starts` and `ends` say where the payloads lay, as ever. But `data` does not hold them."""

    payloads: list[bytes] = field(kw_only=True)

    def __getitem__(self, rows: slice) -> "SeparateRecords":  # type: ignore[override]
        return SeparateRecords(
            _NO_DATA, self.starts[rows], self.ends[rows], payloads=self.payloads[rows]
        )

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.payloads)


def are_long(records: Records) -> bool:
    return frames.framed_size(records) >= len(records) * LONG_RECORD_BYTES


def read_separately(source: FileSource, start: int, stop: int) -> SeparateRecords:
    """Returns a few blocks' worth of the sound frames that start from `start` up to `stop`."""
    payloads: list[bytes] = []
    at, stop = start, min(stop, start + _BLOCKS_AT_ONCE * frames.BLOCK_BYTES)
    with source.unbuffered(start) as read:
        gap = bytes(OVERHEAD - HEADER) + read(HEADER)
        while at < stop and len(gap) == OVERHEAD and len(payloads) < _MOST_RECORDS:
            _, length, checksum = _GAP.unpack(gap)
            is_sound = masked_crc32c(gap[4:12]) == checksum and length <= MAX_RECORD_BYTES
            if not is_sound or at + length + OVERHEAD > source.size:
                break
            payload, gap = read(length), read(OVERHEAD)
            if len(payload) < length or gap[:4] != frames.checksum(payload):
                break
            at += length + OVERHEAD
            payloads.append(payload)
    return SeparateRecords(_NO_DATA, *frames.payload_spans(lengths_of(payloads)), payloads=payloads)
