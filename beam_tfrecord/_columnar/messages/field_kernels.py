"""Kernels that take one level of many messages apart, field by field.

They are given only records that `conformance` found regular. What they find for a field is a pair
of integers, a *head* and a *tail*. For a number, the head is its bits. For bytes or a message, the
two are its start and its end. An end is never 0, since a tag comes first, so a tail of 0 means that
the field is absent, and the pair (0, 0) reads as its default: zero, or no bytes.
"""

import numpy as np

from beam_tfrecord._columnar.messages.conformance_kernels import find_rule
from beam_tfrecord._columnar.messages.grammar import IS_REPEATED, WIRE_TYPE
from beam_tfrecord._columnar.wire import (
    FIXED32,
    FIXED64,
    GROUP,
    GROUP_END,
    SIZED,
    VARINT,
    read_field,
    read_varint,
)
from beam_tfrecord._format.jit import inline, kernel, subroutine
from beam_tfrecord._format.primitives import copy_exactly, load8, load32, load64

_SHORT_SPAN = 64


@subroutine
def _group_end(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Returns where the group that is open at `at` has its end tag, and the position after that."""
    depth, tag_at = 1, at
    while depth and 0 <= at < end:
        tag_at = at
        tag, _, at = read_field(data, at, end)
        depth += 1 if tag & 7 == GROUP else -1 if tag & 7 == GROUP_END else 0
    return tag_at, at


@inline
def _next_field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int, int]:
    """Returns a field's tag, head and tail, and the next position."""
    tag, head, at = read_field(data, at, end)
    tail = at
    if at >= 0:
        if tag & 7 == FIXED32:
            head = load32(data, head)
        elif tag & 7 == FIXED64:
            head = load64(data, head)
        elif tag & 7 == GROUP:
            tail, at = _group_end(data, at, end)
    return tag, head, tail, at


@inline
def _packed_count(data: np.ndarray, at: int, end: int, wire_type: int) -> int:
    if wire_type != VARINT:
        return (end - at) >> (2 if wire_type == FIXED32 else 3)
    count = 0
    for index in range(at, end):
        count += 1 - (load8(data, index) >> 7)  # Only a varint's last byte has no top bit.
    return count


@kernel
def split_fields(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    rules: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
) -> None:
    """Fills ``heads[rule, row]`` and ``tails[rule, row]``, which start as zeros, for each message.

    A repeated field gets the position of its first tag and the number of its values instead, for
    `gather_values`. `rules` are those of the messages' own type.
    """
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        while 0 <= at < end:
            tag_at = at
            tag, head, tail, at = _next_field(data, at, end)
            found = find_rule(rules, 0, len(rules), tag >> 3)
            if found < 0:
                continue
            rule = np.uint64(found)
            if not rules[rule, IS_REPEATED]:
                heads[rule, row], tails[rule, row] = head, tail
                continue
            if tails[rule, row] == 0:
                heads[rule, row] = tag_at
            wire_type = rules[rule, WIRE_TYPE]
            is_packed = tag & 7 == SIZED and wire_type != SIZED
            tails[rule, row] += _packed_count(data, head, tail, wire_type) if is_packed else 1


@kernel
def gather_values(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
    wanted_tag: int,
    heads: np.ndarray,
    tails: np.ndarray,
) -> None:
    """Puts the values of a repeated field of message `row` from ``offsets[row]`` on.

    `wanted_tag` is the tag of one value, unpacked. Packed numbers get no tails.
    """
    wire_type, packed_tag = wanted_tag & 7, wanted_tag & ~7 | SIZED
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        index, stop = offsets[row], offsets[row + 1]
        while index < stop and 0 <= at < end:
            tag, head, tail, at = _next_field(data, at, end)
            if tag == wanted_tag:
                heads[index], tails[index] = head, tail
                index += 1
            elif tag == packed_tag and wire_type == VARINT:
                while index < stop and 0 <= head < tail:
                    heads[np.uint64(index)], head = read_varint(data, head, tail)
                    index += 1
            elif tag == packed_tag:
                count = min(_packed_count(data, head, tail, wire_type), stop - index)
                if wire_type == FIXED32:
                    for n in range(count):
                        heads[np.uint64(index + n)] = load32(data, head + 4 * n)
                else:
                    for n in range(count):
                        heads[np.uint64(index + n)] = load64(data, head + 8 * n)
                index += count


@kernel
def place_spans(starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray) -> int:
    """Works out where spans start if they lie end to end, and where the last one ends."""
    offsets[0] = at = 0
    for row in range(len(starts)):
        offsets[row + 1] = at = at + ends[row] - starts[row]
    return at


@kernel
def join_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, joined: np.ndarray) -> None:
    """Copies spans of `data` end to end into `joined`, which has exactly their size."""
    at = 0
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        if size <= _SHORT_SPAN <= min(len(data) - start, len(joined) - at):
            # A fixed size needs no call and no branch. The next span overwrites the excess.
            copy_exactly(data, start, _SHORT_SPAN, joined, at)
        else:
            copy_exactly(data, start, size, joined, at)
        at += size
