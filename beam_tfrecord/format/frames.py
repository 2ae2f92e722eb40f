"""Frames in and out, by the block. `docs/format.md` has the layout."""

import struct
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from beam_tfrecord.format.crc import length_with_checksum, masked_crc32c
from beam_tfrecord.format.records import MAX_RECORD_BYTES, Records

HEADER = 12
OVERHEAD = HEADER + 4
BLOCK_BYTES = 1 << 20  # About how much is read, checked, framed or compressed at a time.

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")


@cache
def _kernels() -> Any:
    # Once glibc has seen a buffer this large freed, it keeps freed blocks for reuse. Until then it
    # may hand each one back to the system, and the page faults can triple the time of a read.
    np.empty(16 * BLOCK_BYTES, np.uint8)
    return import_module("beam_tfrecord.format.frame_kernels")


def checksum(data: Any) -> bytes:
    """Returns the four bytes that follow `data` in a frame."""
    return _CHECKSUM.pack(masked_crc32c(data))


def is_intact(data: Any) -> bool:
    """Tells whether `data` ends with the checksum of the rest of it."""
    return checksum(data[:-4]) == bytes(data[-4:])


def read_length(data: Any) -> int | None:
    """Returns the payload's length if `data` starts with a valid header."""
    if len(data) < HEADER or not is_intact(data[:HEADER]):
        return None
    return _HEADER.unpack_from(data)[0]


def possible_lengths(header: Any) -> list[int]:
    """Returns what a bad header's length was, if only one of its two fields is damaged."""
    length, stored = _HEADER.unpack_from(header)
    return sorted((length, length_with_checksum(stored)))


def find_header(data: np.ndarray) -> int:
    """Returns the position of the first valid header, or -1."""
    return _kernels().find_header(data)


def split_frames(data: np.ndarray, stop: int, *, check: bool = True) -> tuple[Records, int]:
    """Returns the records in the good, whole frames that lead `data` and start before `stop`.

    Also returns how many bytes it takes to judge the next frame. Headers are always checked, and
    payloads are if `check` is set.
    """
    kernels = _kernels()
    starts, ends = np.empty((2, min(stop, len(data)) // OVERHEAD + 1), np.int64)
    count, longest, wanted = kernels.split(data, stop, kernels.LONG if check else 0, starts, ends)
    starts, ends = starts[:count], ends[:count]
    if check and longest >= kernels.LONG:
        view = data.data
        for row, start, end in _long_payloads(starts, ends):
            if masked_crc32c(view[start:end]) != _CHECKSUM.unpack_from(view, end)[0]:
                return Records(data, starts[:row], ends[:row]), HEADER
    return Records(data, starts, ends), int(wanted)


def join_frames(records: Sequence[bytes]) -> bytearray:
    """Returns one frame for each record, end to end."""
    kernels = _kernels()
    lengths = np.fromiter(map(len, records), np.int64, len(records))
    longest = lengths.max(initial=0)
    if longest > MAX_RECORD_BYTES:
        raise ValueError(f"a record of {longest} bytes is over the limit of {MAX_RECORD_BYTES}")
    # Each gap holds one frame's last four bytes and the next one's header.
    data = bytearray(OVERHEAD).join([b"", *records, b""])
    del data[:4], data[-HEADER:]
    kernels.seal(np.frombuffer(data, np.uint8), lengths)
    if longest >= kernels.LONG:
        ends = (lengths + OVERHEAD).cumsum() - 4
        for row, _, end in _long_payloads(ends - lengths, ends):
            _CHECKSUM.pack_into(data, end, masked_crc32c(records[row]))
    return data


def frame_parts(records: Sequence[bytes]) -> list[Any]:
    """Returns the frames as buffers to write in turn. A long last record is not copied."""
    if not records or not BLOCK_BYTES <= len(records[-1]) <= MAX_RECORD_BYTES:
        return [join_frames(records)]
    length = len(records[-1]).to_bytes(8, "little")
    return [
        join_frames(records[:-1]),
        length + checksum(length),
        records[-1],
        checksum(records[-1]),
    ]


def framed_size(records: Records) -> int:
    """Returns where the last frame of `split_frames`' records ends."""
    return int(records.ends[-1]) + 4 if len(records) else 0


def _long_payloads(starts: np.ndarray, ends: np.ndarray) -> "zip[tuple[int, int, int]]":
    rows = (ends - starts >= _kernels().LONG).nonzero()[0]
    return zip(rows.tolist(), starts[rows].tolist(), ends[rows].tolist(), strict=True)
