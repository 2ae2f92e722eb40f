"""Protobuf's wire format, for kernels.

Each reader takes the end of the enclosing message and never looks past it. It returns the next
position, which is negative if the bytes are malformed.

A message is a run of fields. A field is a tag, ``number << 3 | wire type``, and then a value:

    08 96 01      field 1, VARINT: 150, seven bits to a byte, the lowest first
    12 02 68 69   field 2, SIZED: two bytes, which may be text, a message or packed numbers
"""

import numpy as np

from beam_tfrecord._format.jit import inline, subroutine
from beam_tfrecord._format.primitives import load8, load64

VARINT, FIXED64, SIZED, GROUP, GROUP_END, FIXED32 = range(6)

_LONGEST_VARINT32 = 5  # protobuf refuses a tag or a size that is padded to more bytes.


@inline
def read_varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Returns the value, as a signed 64-bit integer, and the next position."""
    if at < end and load8(data, at) < 0x80:
        return load8(data, at), at + 1
    value = shift = 0
    while at < end and shift < 70:
        byte = load8(data, at)
        value |= (byte & 0x7F) << shift
        at += 1
        shift += 7
        if byte < 0x80:
            return value, at
    return 0, -1


@inline
def read_field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """Returns the tag, the value and the next position.

    The value of a varint is its number. Any other value is the position where its bytes start.
    The start and the end of a group are each a field with no bytes.
    """
    if at + 2 <= end:  # Most fields have one byte for their tag, and one for their size or value.
        tag, second = load8(data, at), load8(data, at + 1)
        if (tag & 0x85 | second & 0x80) == 0 and tag >= 8:
            if tag & 7 == VARINT:
                return tag, second, at + 2
            if at + 2 + second <= end:
                return tag, at + 2, at + 2 + second
    tag, start = read_varint(data, at, end)
    if start < 0 or start - at > _LONGEST_VARINT32 or not 8 <= tag <= 0xFFFFFFFF:
        return 0, 0, -1
    wire_type = tag & 7
    if wire_type == VARINT:
        value, at = read_varint(data, start, end)
        return tag, value, at
    if wire_type == SIZED:
        size, body = read_varint(data, start, end)
        start = body if body - start <= _LONGEST_VARINT32 else -1
    else:
        size = 8 if wire_type == FIXED64 else 4 if wire_type == FIXED32 else 0
    if start < 0 or wire_type > FIXED32 or not 0 <= size <= end - start:
        return 0, 0, -1
    return tag, start, start + size


@inline
def write_varint(out: np.ndarray, at: int, value: int) -> int:
    """Writes a signed 64-bit integer, in up to ten bytes, and returns the next position."""
    while not 0 <= value < 0x80:
        out[np.uint64(at)] = value & 0x7F | 0x80
        value = value >> 7 & 0x01FFFFFFFFFFFFFF  # The sign's copies are not wanted.
        at += 1
    out[np.uint64(at)] = value
    return at + 1


@inline
def are_equal(data: np.ndarray, left: int, right: int, size: int) -> bool:
    """Compares the `size` bytes at two positions, both of which have that many."""
    difference = 0
    if size < 8:
        for index in range(size):
            difference |= load8(data, left + index) ^ load8(data, right + index)
        return difference == 0
    for index in range(0, size - 8, 8):
        difference |= load64(data, left + index) ^ load64(data, right + index)
    return difference == 0 and load64(data, left + size - 8) == load64(data, right + size - 8)


@subroutine
def _has_valid_sequences(data: np.ndarray, at: int, end: int) -> bool:
    while at < end:
        lead = load8(data, at)
        at += 1
        if lead < 0x80:
            continue
        following = 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
        if not 0xC2 <= lead <= 0xF4 or following > end - at:
            return False
        # The second byte's range rules out padded forms, surrogates and what is past U+10FFFF.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for _ in range(following):
            if not low <= load8(data, at) <= high:
                return False
            at, low, high = at + 1, 0x80, 0xBF
    return True


@inline
def is_utf8(data: np.ndarray, at: int, end: int) -> bool:
    bits = np.int64(0)
    if end - at < 8:
        for index in range(at, end):
            bits |= load8(data, index)
    else:  # The last word may overlap the one before it.
        bits |= load64(data, end - 8)
        for word in range((end - at) >> 3):
            bits |= load64(data, at + 8 * word)
    return bool(bits & ~0x7F7F7F7F7F7F7F7F == 0) or _has_valid_sequences(data, at, end)
