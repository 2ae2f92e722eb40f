"""The kernels behind `mapped_frames`. They call Linux's C library, so they are always compiled.

`files` has a row for each file, and a last one whose `FIRST` is the number of all records. Its
addresses are trusted: whoever wrote them keeps what they point to alive.
"""

import numpy as np
from numba import types

from beam_tfrecord._dataset.frame_index import ENTRY
from beam_tfrecord._dataset.span_kernel import pread
from beam_tfrecord._format.crc import mask
from beam_tfrecord._format.frame_kernels import payload_checksum
from beam_tfrecord._format.jit import inline, kernel
from beam_tfrecord._format.primitives import load32, load64

(
    FIRST,  # The number of its first record.
    ENTRIES,  # The address of its index. It is written last, and is zero until the row is ready.
    FRAMES,  # The address of its map.
    DESCRIPTOR,  # Or -1.
) = range(4)

SPARE_BYTES = 64  # Of room that a kernel needs for itself.

_ENTRY_BYTES = ENTRY.itemsize
_MOST_SPANS_A_CALL = 1024  # Linux's IOV_MAX.

_WORD = types.intp  # An address or a size.
_memcpy = types.ExternalFunction("memcpy", _WORD(_WORD, _WORD, _WORD))
_getpid = types.ExternalFunction("getpid", types.intc())
# Its arguments: a process, the spans to read and their number, those to write and theirs, flags.
_process_vm_writev = types.ExternalFunction("process_vm_writev", _WORD(types.intc, *[_WORD] * 5))


@inline
def _address(array: np.ndarray) -> int:
    return np.intp(array.ctypes.data)  # type: ignore[return-value]


@inline
def _locate(number: int, files: np.ndarray, spare: np.ndarray) -> tuple[int, int, int, int]:
    """Returns a record's file, and its frame's start, size and sum. Size 0 is for one not ready."""
    at, span = 0, len(files) - 1
    while span > 1:
        half = span >> 1
        at += half * (files[np.uint64(at + half), FIRST] <= number)
        span -= half
    if not files[at, ENTRIES] or not 0 <= number < files[-1, FIRST]:
        return at, 0, 0, 0
    entry = files[at, ENTRIES] + _ENTRY_BYTES * (number - files[at, FIRST])
    _memcpy(_address(spare), entry, _ENTRY_BYTES + 8)  # A frame ends where the next one starts.
    start = load64(spare, 0)
    return at, start, load64(spare, _ENTRY_BYTES) - start, load32(spare, 8)


@kernel
def locate_all(
    numbers: np.ndarray, files: np.ndarray, spare: np.ndarray, spans: np.ndarray, sums: np.ndarray
) -> int:
    """Gives each frame's address and size, and its sum. Returns all their bytes, or -1."""
    total = 0
    for row in range(min(len(numbers), len(spans), len(sums))):
        at, start, size, sums[row] = _locate(numbers[row], files, spare)
        if not size:
            return -1
        spans[row, 0], spans[row, 1] = files[at, FRAMES] + start, size
        total += size
    return total


@inline
def _gather(spans: np.ndarray, target: np.ndarray, room: np.ndarray) -> int:
    process, filled = _getpid(), 0
    for row in range(0, len(spans), _MOST_SPANS_A_CALL):
        room[0], room[1] = _address(target) + filled, len(target) - filled
        some = spans[row : row + _MOST_SPANS_A_CALL]
        copied = _process_vm_writev(process, _address(some), len(some), _address(room), 1, 0)
        filled += max(copied, 0)
    return filled


@kernel
def gather(spans: np.ndarray, target: np.ndarray, room: np.ndarray) -> int:
    """Copies spans of memory end to end, and returns their bytes. `room` is two spare words."""
    return _gather(spans, target, room)


@kernel
def read_one(number: int, files: np.ndarray, frame: np.ndarray, words: np.ndarray) -> int:
    """Returns where the payload ends in `frame`, or 0 if it has none that is sound."""
    at, start, size, frame_sum = _locate(number, files, frame)
    if not 0 < size <= len(frame):
        return 0
    if files[at, DESCRIPTOR] >= 0:  # For one frame, that is a little quicker.
        copied = pread(files[at, DESCRIPTOR], frame.ctypes.data, size, start)
    else:
        words[0, 0], words[0, 1] = files[at, FRAMES] + start, size
        copied = _gather(words[:1], frame, words[1])
    return size - 4 if copied == size and payload_checksum(frame, 0, size) == mask(frame_sum) else 0
