"""The walk behind `conformance`: every field of a record, at every depth, against a `Grammar`.

A record with no bit but KNOWN and UNKNOWN is one that protobuf parses, and whose value can be read
straight off the wire: the last of a singular field counts, and a repeated one is all of its parts.
"""

import numpy as np

from beam_tfrecord._columnar.messages.grammar import (
    CHILD,
    CLOSED_ENUM,
    CONTENT,
    IS_REPEATED,
    MAP_ENTRY,
    MESSAGE,
    NUMBER,
    OPAQUE,
    ROOT,
    SLOT,
    TEXT,
    WIRE_TYPE,
)
from beam_tfrecord._columnar.wire import (
    FIXED32,
    GROUP,
    GROUP_END,
    SIZED,
    VARINT,
    is_utf8,
    read_field,
    read_varint,
)
from beam_tfrecord._format.jit import inline, kernel, subroutine

# The bits of a record's evidence.
KNOWN = 1  # It has a field of the type.
UNKNOWN = 2  # It has a field that the type lacks.
MISMATCHED = 4  # It has a field whose wire type is wrong.
MALFORMED = 8  # It is no message at all, or is nested too deeply.
NOT_TEXT = 16  # It has a string that is not UTF-8.
# Only protobuf can say what it means: it gives a message or a oneof twice, a number that a closed
# enum lacks, or a map entry with a third field.
IRREGULAR = 32

# What is kept of a message while one inside it is walked. Its rules lie from low to high.
FRAME_WIDTH = 6
_LOW, _HIGH, _END, _SLOTS, _CLOSING_TAG, _IF_UNKNOWN = range(FRAME_WIDTH)


@inline
def find_rule(rules: np.ndarray, low: int, high: int, number: int) -> int:
    """Returns the index of the rule with this number, between `low` and `high`, or -1."""
    likely = low + number - 1  # Most messages number their fields from one, without gaps.
    if low <= likely < high and rules[np.uint64(likely), NUMBER] == number:
        return likely
    while low < high:
        middle = (low + high) >> 1
        if rules[middle, NUMBER] == number:
            return middle
        low, high = (middle + 1, high) if rules[middle, NUMBER] < number else (low, middle)
    return -1


@inline
def _enum_evidence(firsts: np.ndarray, rules: np.ndarray, rule: int, number: int) -> int:
    if rules[rule, CONTENT] != CLOSED_ENUM:
        return 0
    enum = rules[rule, CHILD]
    return IRREGULAR if find_rule(rules, firsts[enum], firsts[enum + 1], number) < 0 else 0


@subroutine
def _packed_evidence(
    data: np.ndarray, at: int, end: int, firsts: np.ndarray, rules: np.ndarray, rule: int
) -> int:
    if rules[rule, WIRE_TYPE] != VARINT:
        width = 4 if rules[rule, WIRE_TYPE] == FIXED32 else 8
        return MALFORMED if (end - at) % width else 0
    evidence = 0
    while at < end:
        number, at = read_varint(data, at, end)
        if at < 0:
            return MALFORMED
        evidence |= _enum_evidence(firsts, rules, rule, number)
    return evidence


@inline
def _examine_record(
    data: np.ndarray,
    at: int,
    end: int,
    firsts: np.ndarray,
    rules: np.ndarray,
    stack: np.ndarray,
    steps: int,
) -> tuple[int, int]:
    """Returns the evidence and the steps that are left. If those are negative, it gave up."""
    evidence = depth = slots = closing_tag = 0
    low, high, if_unknown = firsts[ROOT], firsts[ROOT + 1], UNKNOWN
    while (at < end or depth) and steps >= 0:
        steps -= 1
        tag = value = 0  # The end of a sized message closes it as an end tag closes a group.
        if at < end:
            tag, value, at = read_field(data, at, end)
            if at < 0:
                return evidence | MALFORMED, steps
        wire_type = tag & 7
        if tag == 0 or wire_type == GROUP_END:
            if tag != closing_tag:
                return evidence | MALFORMED, steps
            depth -= 1
            frame = stack[np.uint64(depth)]
            low, high, end, slots = frame[_LOW], frame[_HIGH], frame[_END], frame[_SLOTS]
            closing_tag, if_unknown = frame[_CLOSING_TAG], frame[_IF_UNKNOWN]
            continue

        content, child = MESSAGE if wire_type == GROUP else -1, OPAQUE
        rule = find_rule(rules, low, high, tag >> 3)
        if rule < 0:
            evidence |= if_unknown
        elif wire_type == rules[np.uint64(rule), WIRE_TYPE]:
            known = rules[np.uint64(rule)]
            evidence |= KNOWN | (IRREGULAR if slots & known[SLOT] else 0)
            slots |= known[SLOT]
            content, child = known[CONTENT], known[CHILD]
        elif wire_type == SIZED and rules[rule, IS_REPEATED] and rules[rule, WIRE_TYPE] != GROUP:
            steps -= (at - value) >> 1 if rules[rule, WIRE_TYPE] == VARINT else 0
            if steps >= 0:
                evidence |= KNOWN | _packed_evidence(data, value, at, firsts, rules, rule)
        else:
            evidence |= MISMATCHED

        if content == TEXT:
            steps -= (at - value) >> 3
            if steps >= 0 and not is_utf8(data, value, at):
                evidence |= NOT_TEXT
        elif content == CLOSED_ENUM:
            evidence |= _enum_evidence(firsts, rules, rule, value)
        elif content in (MESSAGE, MAP_ENTRY):
            if depth == len(stack):
                return evidence | MALFORMED, steps
            frame = stack[np.uint64(depth)]
            frame[_LOW], frame[_HIGH], frame[_END], frame[_SLOTS] = low, high, end, slots
            frame[_CLOSING_TAG], frame[_IF_UNKNOWN] = closing_tag, if_unknown
            depth += 1
            low, high = firsts[np.uint64(child)], firsts[np.uint64(child + 1)]
            slots, closing_tag = 0, tag - GROUP + GROUP_END
            if_unknown = UNKNOWN | IRREGULAR if content == MAP_ENTRY else UNKNOWN
            if wire_type == SIZED:
                at, end, closing_tag = value, at, 0
    return evidence, steps


@kernel
def examine(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    firsts: np.ndarray,
    rules: np.ndarray,
    stack: np.ndarray,
    evidence: np.ndarray,
    first_row: int,
    steps: int,
) -> int:
    """Fills `evidence` from `first_row` on, and returns the row at which `steps` ran out.

    `firsts` and `rules` are a `Grammar`'s. `stack` has a frame for each level that may be nested.
    """
    for row in range(first_row, len(starts)):
        found, steps = _examine_record(data, starts[row], ends[row], firsts, rules, stack, steps)
        if steps < 0:
            return row
        evidence[row] = found
    return len(starts)
