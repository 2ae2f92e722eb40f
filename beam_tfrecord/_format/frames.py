"""Frames in and out, by the block. `docs/format.md` has the layout."""

import platform
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from beam_tfrecord._format import frame_kernels as kernels
from beam_tfrecord._format.crc import length_with_checksum, masked_crc32c
from beam_tfrecord._format.frame_kernels import HEADER as HEADER
from beam_tfrecord._format.frame_kernels import OVERHEAD as OVERHEAD
from beam_tfrecord._format.records import (
    MAX_RECORD_BYTES,
    Batch,
    Bytes,
    Records,
    as_array,
    lengths_of,
)

BLOCK_BYTES = 1 << 20  # About how much is read, checked, framed or compressed at a time.

_UNCOPIED_BYTES = 32 << 10  # Records this long are written from where they are.
_FEW_FRAMES = 64
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")


# From this length on, a call to `masked_crc32c` beats the kernels' loop, so payloads are left to
# it. Only on x86 does that loop have an instruction for the job.
LONG_PAYLOAD = 2048 if platform.machine().lower() in ("x86_64", "amd64") else 64

# Once glibc has seen a buffer this large freed, it keeps freed blocks for reuse. Until then it may
# hand each one back to the system, and the page faults can triple the time of a read.
np.empty(16 * BLOCK_BYTES, np.uint8)


def checksum(data: Bytes | np.ndarray) -> bytes:
    """Returns the four bytes that follow `data` in a frame."""
    return _CHECKSUM.pack(masked_crc32c(data))  # type: ignore[arg-type]


def is_intact(data: Bytes | np.ndarray) -> bool:
    """Tells whether `data` ends with the checksum of the rest of it."""
    return checksum(data[:-4]) == bytes(data[-4:])


def read_length(data: Bytes | np.ndarray) -> int | None:
    """Returns the payload's length if `data` starts with a valid header."""
    if len(data) < HEADER:
        return None
    header = bytes(data[:HEADER])
    length, stored = _HEADER.unpack(header)
    return length if masked_crc32c(header[:8]) == stored else None


def possible_lengths(header: bytes) -> list[int]:
    """Returns what a bad header's length was, if only one of its two fields is damaged."""
    length, stored = _HEADER.unpack_from(header)
    return sorted((length, length_with_checksum(stored)))


def find_header(data: np.ndarray) -> int:
    """Returns the position of the first valid header, or -1."""
    return int(kernels.find_header.sized(16 * len(data))(data))


def split_frames(data: np.ndarray, stop: int, *, check: bool = True) -> tuple[Records, int]:
    """Returns the records in the good, whole frames that lead `data` and start before `stop`.

    Also returns how many bytes it takes to judge the next frame. Headers are always checked, and
    payloads are if `check` is set.
    """
    most = min(stop, len(data)) // OVERHEAD + 1
    starts, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    split = kernels.split.sized(_steps_to_split(data[:stop]))
    count, longest, wanted = split(data, stop, LONG_PAYLOAD if check else 0, starts, ends)
    starts, ends = starts[:count], ends[:count]
    if check and longest >= LONG_PAYLOAD:
        view = data.data
        for row, start, end in _long_payloads(starts, ends):
            if masked_crc32c(view[start:end]) != _CHECKSUM.unpack_from(view, end)[0]:
                return Records(data, starts[:row], ends[:row], framed=True), HEADER
    return Records(data, starts, ends, framed=check), int(wanted)


def join_frames(records: Batch) -> Records:
    """Returns the records in one frame each, end to end. It takes `Records` in any order."""
    if isinstance(records, Records) and records.framed:
        return records
    lengths = lengths_of(records)
    _check_length(lengths.max(initial=0))
    starts, ends = payload_spans(lengths)
    if isinstance(records, Records):
        data = np.empty(int(lengths.sum()) + OVERHEAD * len(lengths), np.uint8)
        _copy_spans(records.data, records.starts, records.ends, data, starts)
    else:
        # Each gap holds one frame's last four bytes and the next one's header.
        data = np.frombuffer(bytearray(OVERHEAD).join([b"", *records, b""]), np.uint8)[4:-HEADER]
    kernels.seal.sized(min(len(data), len(lengths) * LONG_PAYLOAD))(data, lengths, LONG_PAYLOAD)
    view = data.data
    for _, start, end in _long_payloads(starts, ends):
        _CHECKSUM.pack_into(view, end, masked_crc32c(view[start:end]))
    return Records(as_array(data), starts, ends, framed=True)


def frame_parts(records: Batch) -> list[Bytes]:
    """Returns the frames of one record or more, as buffers to write in turn."""
    if isinstance(records, Records) or not _are_long(records):
        return [frame_bytes(join_frames(records))]
    parts: list[Bytes] = []
    tail = b""
    _check_length(max(map(len, records)))
    for record in records:
        field = len(record).to_bytes(8, "little")
        parts += tail + field + checksum(field), record
        tail = checksum(record)
    return [*parts, tail]


def frame_bytes(records: Records) -> memoryview:
    """Returns the frames of framed records, with no copy."""
    start = int(records.starts[0]) - HEADER if len(records) else 0
    return records.data.data[start : framed_size(records)]


def take_frames(records: Records, rows: np.ndarray) -> Records:
    """Copies these rows of framed records into a buffer of their own, checksums and all."""
    old_starts, old_ends = records.starts[rows], records.ends[rows]
    starts, ends = payload_spans(old_ends - old_starts)
    data = np.empty(ends[-1] + 4 if len(rows) else 0, np.uint8)
    _copy_spans(records.data, old_starts - HEADER, old_ends + 4, data, starts - HEADER)
    return Records(as_array(data), starts, ends, framed=True)


def concatenate_frames(parts: Sequence[Records]) -> Records:
    """Returns one or more runs of framed records as one."""
    if len(parts) == 1:
        return parts[0]
    starts, ends = payload_spans(np.concatenate([lengths_of(part) for part in parts]))
    return Records(as_array(b"".join(map(frame_bytes, parts))), starts, ends, framed=True)


def framed_size(records: Records) -> int:
    """Returns where the last frame of `split_frames`' records ends."""
    return records.ends.item(-1) + 4 if len(records.ends) else 0


def _steps_to_split(data: np.ndarray) -> int:
    """A long payload takes the kernel no steps, so a few images need no compiler."""
    at = 0
    for _ in range(_FEW_FRAMES):
        length = int.from_bytes(data.data[at : at + 8], "little")
        if length < LONG_PAYLOAD:
            break
        at = min(at + length + OVERHEAD, len(data))
    return len(data) - at


def _are_long(records: Sequence[bytes]) -> bool:
    """Tells whether copying these records would cost more than a few calls for each."""
    longest_batch = len(records[-1]) + BLOCK_BYTES  # A batch ends with the record that fills it.
    is_few = len(records) * _UNCOPIED_BYTES <= longest_batch
    return is_few and sum(map(len, records)) >= len(records) * _UNCOPIED_BYTES


def _check_length(length: int) -> None:
    if length > MAX_RECORD_BYTES:
        raise ValueError(f"a record of {length} bytes is over the limit of {MAX_RECORD_BYTES}")


def payload_spans(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where payloads start and end when their frames lie end to end."""
    ends = (lengths + OVERHEAD).cumsum() - 4
    return ends - lengths, ends


def _copy_spans(
    source: np.ndarray, starts: np.ndarray, ends: np.ndarray, target: np.ndarray, places: np.ndarray
) -> None:
    if not kernels.copy_spans.sized(8 * len(starts))(source, starts, ends, target, places):
        raise IndexError("a record lies outside its buffer")


def _long_payloads(starts: np.ndarray, ends: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yields the row, the start and the end of each payload that the kernels leave unchecked."""
    rows = (ends - starts >= LONG_PAYLOAD).nonzero()[0]
    return zip(rows.tolist(), starts[rows].tolist(), ends[rows].tolist(), strict=True)
