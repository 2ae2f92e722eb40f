"""The kernel that reads the wire format. `short_entries` is its shortcut for the usual case.

It follows protobuf: the last of two equal names or of two kinds wins, repeated values join, and
unknown fields are skipped. It is stricter in one way. A known field of the wrong wire type, or a
record with unknown fields and no feature, is taken as a sign of another type of message.

The messages nest like this, and a function below reads each. Numbers are those of fields:

    Example, SequenceExample   1: map of Features   2: map of FeatureLists     `_parse_record`
    entry of a map             1: name              2: Feature or FeatureList  `_parse_entry`
    FeatureList                1: Feature, for each step                       `_parse_steps`
    Feature                    1, 2 or 3: a list whose field 1 is the values   `_parse_feature`

Each reads ``data[at:end]``, and `_field` never returns a span that reaches past `end`. That is what
keeps every read inside the record. Functions that add to the tape return the new number of
runs, or a negative status.
"""

import numpy as np

from beam_tfrecord._columnar.examples.kinds import FLOAT, INT64, UNSET
from beam_tfrecord._columnar.examples.memory import item, wide
from beam_tfrecord._columnar.examples.names import NO_NAME, Names, add, find
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._columnar.examples.to_arrow.short_entries import parse_short_entries
from beam_tfrecord._columnar.examples.to_arrow.varints import count_varints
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
from beam_tfrecord._format.primitives import load8
from beam_tfrecord._format.records import MAX_RECORD_BYTES

MAX_GROUP_DEPTH = 32
# A tag is a field's number, and then three bits for its wire type.
_FIRST, _SECOND = 1 << 3 | SIZED, 2 << 3 | SIZED
_BROKEN = 0  # No field has this tag.


@subroutine
def _group_end(data: np.ndarray, at: int, end: int) -> int:
    """Returns the position after the group that opens at `at`, or -1."""
    opening, _ = read_varint(data, at, end)
    depth = 0
    while at >= 0 and depth <= MAX_GROUP_DEPTH:
        tag, _, at = read_field(data, at, end)
        depth += int(tag & 7 == GROUP) - int(tag & 7 == GROUP_END)
        if depth == 0:
            return at if tag == opening + 1 else -1
    return -1


@subroutine
def _any_field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    tag, start, stop = read_field(data, at, end)
    if tag & 7 == VARINT:
        _, start = read_varint(data, at, end)
    elif tag & 7 == GROUP:
        stop = _group_end(data, at, end)
        while at < stop:  # The groups inside it must be closed by their own numbers too.
            inner, _, after = read_field(data, at, end)
            if inner & 7 == GROUP and _group_end(data, at, end) < 0:
                stop = -1
            at = after
    if stop < 0 or tag & 7 == GROUP_END:
        return _BROKEN, end, end
    return tag, start, stop


@inline
def _field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """Returns the tag of the field at `at`, and the span of its value."""
    if at + 2 <= end:  # Nearly every field has one byte for its tag, and one for its size.
        tag, size = load8(data, at), load8(data, at + 1)
        if tag & 0x87 == SIZED and tag >= 8 and size < 0x80 and at + 2 + size <= end:
            return tag, at + 2, at + 2 + size
    return _any_field(data, at, end)


@inline
def _objection(tag: int, known_fields: int) -> int:
    """Returns the status for a field that is of no use here: zero if it is merely unknown."""
    if tag == _BROKEN:
        return t.MALFORMED
    return t.FOREIGN if tag >> 3 <= known_fields else 0


@inline
def _parse_feature(tape: t.Tape, at: int, end: int, index: int, run: int) -> int:
    """Merges a Feature into the cell at `index`, and returns the number of runs."""
    data, cell = tape.data, item(tape.cells, index)
    while at < end:
        tag, inner, at = _field(data, at, end)
        kind = tag >> 3
        if tag & 7 != SIZED or kind > INT64:
            if _objection(tag, wide(INT64)):
                return _objection(tag, wide(INT64))
            continue
        if kind != cell.kind:
            t.open_cell(tape, index, wide(cell.node), kind, run)
        while inner < at:
            tag, start, inner = _field(data, inner, at)
            unpacked = VARINT if kind == INT64 else FIXED32 if kind == FLOAT else SIZED
            if tag != _FIRST and tag != 1 << 3 | unpacked:
                if _objection(tag, wide(1)):
                    return _objection(tag, wide(1))
                continue
            size = inner - start
            if kind == INT64:
                count = count_varints(data, start, inner)
            elif kind == FLOAT:
                count = -1 if size & 3 else size >> 2
            else:
                count = 1
            if count < 0:
                return t.MALFORMED
            if run == len(tape.runs):
                return t.TAPE_FULL
            span = item(tape.runs, run)
            span.start, span.end = start, inner
            run += 1
            cell.count += count
            cell.byte_count += size
            cell.end_run = run
    return run


@inline
def _parse_steps(tape: t.Tape, at: int, end: int, head: int, run: int) -> int:
    """Appends the steps of a FeatureList to the cell at `head`, and returns the number of runs."""
    steps = item(tape.cells, head)
    while at < end and run >= 0:
        tag, start, at = _field(tape.data, at, end)
        if tag == _FIRST:
            steps.count += 1
            if head + steps.count == len(tape.cells):
                return t.TAPE_FULL
            t.open_cell(tape, head + steps.count, wide(steps.node + 1), wide(UNSET), run)
            run = _parse_feature(tape, start, at, head + steps.count, run)
        elif _objection(tag, wide(1)):
            return _objection(tag, wide(1))
    return run


@inline
def _last_cell(tape: t.Tape, head: int) -> int:
    cell = item(tape.cells, head)
    return head + (cell.count if cell.kind == t.STEPS else 0)


@inline
def _parse_entry(
    tape: t.Tape, names: Names, mode: int, at: int, end: int, is_list: int, row: int, run: int
) -> int:
    """Adds an entry of a map to the row, and returns the number of runs."""
    data, record = tape.data, item(tape.rows, row)
    name_start = name_end = at
    values = end  # Where the first value is. The name may come later, and is needed first.
    while at < end:
        tag, start, stop = _field(data, at, end)
        if tag == _FIRST:
            if name_start < name_end and not is_utf8(data, name_start, name_end):
                return t.BAD_NAME
            name_start, name_end = start, stop
        elif tag == _SECOND:
            values = min(values, at)
        elif _objection(tag, wide(2)):
            return _objection(tag, wide(2))
        at = stop

    head = record.end_cell
    number, slot = find(names, data, name_start, name_end, is_list)
    if number == NO_NAME:
        if not is_utf8(data, name_start, name_end):
            return t.BAD_NAME
        if mode == t.SKIP:
            return run
        if mode == t.REFUSE:
            record.found = t.UNEXPECTED_NAME  # Unless the record turns out to have a worse fault.
        else:
            number = add(names, slot, name_start, name_end, is_list)
            if number == NO_NAME:
                return t.TOO_MANY_NAMES
    if number != NO_NAME:
        name = item(names.entries, number)
        if name.last_cell >= record.first_cell:  # This record has had the name already.
            for replaced in range(name.last_cell, _last_cell(tape, name.last_cell) + 1):
                item(tape.cells, replaced).node = t.NO_NODE
        name.last_cell = head

    if head == len(tape.cells):
        return t.TAPE_FULL
    t.open_cell(tape, head, 2 * number, t.STEPS if is_list else UNSET, run)
    while values < end and run >= 0:
        tag, start, values = _field(data, values, end)
        if tag == _SECOND and is_list:
            run = _parse_steps(tape, start, values, head, run)
        elif tag == _SECOND:
            run = _parse_feature(tape, start, values, head, run)
    record.end_cell = _last_cell(tape, head) + 1
    return run


@inline
def _parse_record(
    tape: t.Tape, names: Names, mode: int, at: int, end: int, sequences: bool, row: int, run: int
) -> int:
    """Fills in a row, and returns the number of runs."""
    if not 0 <= at <= end <= min(len(tape.data), at + MAX_RECORD_BYTES):
        return t.MALFORMED
    has_entries = has_unknown = False
    known_fields = 2 if sequences else 1
    while at < end:
        tag, inner, at = _field(tape.data, at, end)
        if tag != _FIRST and tag != _SECOND:
            if _objection(tag, known_fields):
                return _objection(tag, known_fields)
            has_unknown = True
            continue
        is_list = int(tag == _SECOND)
        if is_list and not sequences and inner < at:
            return t.HAS_SEQUENCES
        while inner < at:
            if not is_list:
                reached, run = parse_short_entries(tape, names, inner, at, row, run)
                has_entries, inner = has_entries or reached > inner, reached
                if inner == at:
                    break
            tag, start, inner = _field(tape.data, inner, at)
            if tag == _FIRST:
                run = _parse_entry(tape, names, mode, start, inner, is_list, row, run)
                if run < 0:
                    return run
                has_entries = True
            elif _objection(tag, wide(1)):
                return _objection(tag, wide(1))
            else:
                has_unknown = True
    if item(tape.rows, row).found:
        return item(tape.rows, row).found
    return t.FOREIGN if has_unknown and not has_entries else run


@kernel
def parse(
    tape: t.Tape, starts: np.ndarray, ends: np.ndarray, names: Names, mode: int, sequences: bool
) -> bool:
    """Fills the tape from the records, and returns whether it was long enough."""
    for number in range(names.used[0]):
        item(names.entries, number).last_cell = -1
    cell = run = wide(0)
    for row in range(len(tape.rows)):
        record = item(tape.rows, row)
        record.first_cell = record.end_cell = cell
        record.node, record.found = t.NO_NODE, 0
        result = _parse_record(tape, names, mode, starts[row], ends[row], sequences, row, run)
        if result == t.TAPE_FULL:
            return False
        record.status = min(result, 0)
        cell, run = record.end_cell, max(result, run)
    return True
