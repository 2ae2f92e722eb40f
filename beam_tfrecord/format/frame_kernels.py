"""The loops behind `frames`."""

from typing import Any

import crcmod
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from beam_tfrecord.format.crc import ONES, mask
from beam_tfrecord.format.frames import HEADER, OVERHEAD
from beam_tfrecord.format.jit import inline, kernel, load8, load32, load64, store32
from beam_tfrecord.format.records import MAX_RECORD_BYTES

register_jitable(mask)

_TABLE = np.array(crcmod.Crc(0x11EDC6F41, rev=True).table, np.int64)
_HAS_SSE42 = "+sse4.2" in cpu_target.target_context.codegen().magic_tuple()[2]

# From this length on, a call to `masked_crc32c` beats the loop here, so payloads are left to it.
LONG = 2048 if _HAS_SSE42 else 64


@inline
def _add_byte(state: int, byte: int) -> int:
    return _TABLE[np.uint64((state ^ byte) & 0xFF)] ^ state >> 8


@inline
def _add_word_by_table(state: int, word: int) -> int:
    for i in range(8):
        state = _add_byte(state, word >> 8 * i)
    return state


@intrinsic
def _add_word_by_instruction(typing_context: Any, state: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        i64 = ir.IntType(64)
        name, kind = "llvm.x86.sse42.crc32.64.64", ir.FunctionType(i64, [i64, i64])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return types.int64(types.int64, types.int64), emit


_add_word: Any = _add_word_by_instruction if _HAS_SSE42 else _add_word_by_table


@inline
def _length_checksum(length: int) -> int:
    return mask(_add_word(ONES, length) ^ ONES)


@inline
def _payload_checksum(data: np.ndarray, at: int, end: int) -> int:
    state = ONES
    while at + 8 <= end:
        state = _add_word(state, load64(data, at))
        at += 8
    while at < end:
        state = _add_byte(state, load8(data, at))
        at += 1
    return mask(state ^ ONES)


@inline
def _length_at(data: np.ndarray, at: int) -> int:
    """Returns the length in a valid header that is within the limit on records, or else -1."""
    length = load64(data, at)
    valid = 0 <= length <= MAX_RECORD_BYTES and _length_checksum(length) == load32(data, at + 8)
    return length if valid else -1


@kernel
def split(
    data: np.ndarray, stop: int, check_below: int, starts: np.ndarray, ends: np.ndarray
) -> tuple[int, int, int]:
    """Finds the payloads of the good, whole frames that start before `stop`.

    Returns their count, the greatest length, and the bytes that the next frame is known to take.
    """
    at = count = longest = 0
    while at < stop and at + HEADER <= len(data) and count < len(starts):
        length = _length_at(data, at)
        if length < 0:
            break
        start, end = at + HEADER, at + HEADER + length
        if end + 4 > len(data):
            return count, longest, length + OVERHEAD
        if length < check_below and _payload_checksum(data, start, end) != load32(data, end):
            break
        starts[count], ends[count] = start, end
        longest = max(longest, length)
        count += 1
        at = end + 4
    return count, longest, HEADER


@kernel
def find_header(data: np.ndarray) -> int:
    for at in range(len(data) - HEADER + 1):
        if _length_at(data, at) >= 0:
            return at
    return -1


@kernel
def seal(data: np.ndarray, lengths: np.ndarray) -> None:
    """Fills the gaps around the payloads in `data`, but for the checksums of long payloads."""
    at = 0
    for length in lengths:
        end = at + HEADER + length
        store32(data, at, length)
        store32(data, at + 8, _length_checksum(length))
        if length < LONG:
            store32(data, end, _payload_checksum(data, at + HEADER, end))
        at = end + 4
