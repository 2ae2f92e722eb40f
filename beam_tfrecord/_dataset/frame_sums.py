"""One CRC-32C over a whole frame, which stands for both of the frame's own checksums.

A sound frame is ``length, checksum(length), payload, checksum(payload)``. A CRC is linear, so that
of all those bytes follows from the length and the payload's stored checksum alone:

    crc(header + payload) = crc(header) * x ** (8 * length) + crc(payload)    # Modulo POLYNOMIAL.

An index works this sum out without reading the payload. A read that matches it has a sound header
and a sound payload, and is the very record that was indexed, for the cost of a single check.
"""

import numpy as np

from beam_tfrecord._format.crc import ONES, POLYNOMIAL, crc32c, mask
from beam_tfrecord._format.frame_kernels import OVERHEAD, payload_checksum
from beam_tfrecord._format.frames import HEADER, LONG_PAYLOAD
from beam_tfrecord._format.instructions import crc_of_byte, crc_of_word
from beam_tfrecord._format.jit import inline, kernel
from beam_tfrecord._format.records import Records

_ONE = 1 << 31  # A CRC's bits are reversed: the highest is the coefficient of x ** 0.
_MASK_OF_ZERO = mask(0)
_STEPS_FOR_A_FRAME = 256


@inline
def _times(left: int, right: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        product ^= right & -(left >> bit & 1)
        right = right >> 1 ^ POLYNOMIAL & -(right & 1)
    return product


def _powers() -> np.ndarray:
    """Returns x ** (8 * 2**k) for each bit k of a length."""
    powers = [_ONE >> 8]
    while len(powers) < 32:
        powers.append(_times(powers[-1], powers[-1]))
    return np.array(powers, np.int64)


_POWERS = _powers()


def sum_frames(entries: np.ndarray) -> None:
    """Replaces each payload's stored checksum with its frame's sum. See `frame_index.ENTRY`."""
    _sum_frames.sized(_STEPS_FOR_A_FRAME * len(entries))(entries["start"], entries["sum"])


def sound_payloads(data: np.ndarray, sizes: np.ndarray, sums: np.ndarray) -> Records:
    """Returns the payloads of frames that lie end to end, up to one that does not match its sum."""
    ends = sizes.cumsum()
    count = _count_sound(data, ends, sums)
    return Records(data, (ends - sizes + HEADER)[:count], ends[:count] - 4, framed=True)


def _count_sound(data: np.ndarray, ends: np.ndarray, sums: np.ndarray) -> int:
    count, has_long = _count_matches.sized(len(data))(data, ends, sums, LONG_PAYLOAD)
    if has_long:  # The kernel leaves those to the library, which is quicker at them.
        start, view = 0, data.data
        for row, end in enumerate(ends[:count].tolist()):
            if end - start >= LONG_PAYLOAD and crc32c(view[start:end]) != sums[row]:
                return row
            start = end
    return count


@kernel
def _sum_frames(offsets: np.ndarray, checksums: np.ndarray) -> None:
    for row in range(min(len(checksums), len(offsets) - 1)):
        length = offsets[row + 1] - offsets[row] - OVERHEAD
        stored = np.int64(checksums[row]).item()
        after_length = crc_of_word(ONES, length)
        crc = _with_checksum(after_length, mask(after_length ^ ONES)) ^ ONES
        for bit in range(len(_POWERS)):
            if length >> bit & 1:
                crc = _times(crc, _POWERS[bit])
        rotated = stored - _MASK_OF_ZERO & ONES
        crc ^= (rotated << 15 | rotated >> 17) & ONES  # This undoes `mask`.
        checksums[row] = _with_checksum(crc ^ ONES, stored) ^ ONES


@inline
def _with_checksum(state: int, checksum: int) -> int:
    for byte in range(4):
        state = crc_of_byte(state, checksum >> 8 * byte)
    return state


@kernel
def _count_matches(
    data: np.ndarray, ends: np.ndarray, sums: np.ndarray, check_below: int
) -> tuple[int, bool]:
    start, has_long = 0, False
    for row in range(min(len(ends), len(sums))):
        end = ends[row]
        if not start <= end <= len(data):
            return row, has_long
        if end - start >= check_below:
            has_long = True
        elif payload_checksum(data, start, end) != mask(np.int64(sums[row]).item()):
            return row, has_long
        start = end
    return min(len(ends), len(sums)), has_long
