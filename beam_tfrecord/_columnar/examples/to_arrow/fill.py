"""The kernels that turn a checked tape into Arrow's buffers, all in one allocation.

A node takes the cells that have its rule's kind, and is null in every other slot. It has up to four
buffers, in this order. For the rows ``["x", "yz"]``, null and ``["w"]`` they are:

    validity   1 0 1
    offsets    0 2 2 3      of each slot's values; left out if the rule fixes their number
    values     0 1 3 4      numbers, or as here the offsets of strings
    text       xyzw

`check` has seen to it that cells have the counts that the rules say. So the totals bound every
write, and nothing here checks a length.
"""

import numpy as np

from beam_tfrecord._columnar.examples.kinds import BYTES, FLOAT, INT64, UNSET
from beam_tfrecord._columnar.examples.memory import (
    SLACK,
    copy_loosely,
    get,
    item,
    put,
    record_type,
    wide,
)
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._columnar.examples.to_arrow.varints import unpack_varints
from beam_tfrecord._format.jit import inline, kernel
from beam_tfrecord._format.primitives import copy_exactly, load32, store32

ABSENT = -1  # Where the validity is of a node that has no cell, and so no buffers of its own.

PLACE = record_type(
    # Where a node's buffers start, in 8-byte words.
    validity="i8",
    offsets="i8",
    values="i8",
    text="i8",
    nulls="i8",
    # How far they have been filled.
    steps_seen="i8",
    values_done="i8",
    text_done="i8",
)

# `lay_out` also describes each node as `ipc` would, in this many rows of two tables.
ARRAYS, BUFFERS = 2, 4
SLOTS, ITEMS = range(ARRAYS)
VALIDITY, OFFSETS, VALUES, TEXT = range(BUFFERS)


@kernel
def lay_out(
    rules: np.ndarray,
    totals: np.ndarray,
    rows: int,
    places: np.ndarray,
    arrays: np.ndarray,
    buffers: np.ndarray,
) -> tuple[int, int]:
    """Gives each node its place. Returns the words that those need, and the words of zeros that
    must follow them, which all absent nodes share."""
    at = zeros = 0
    for node in range(len(rules)):
        rule, place = rules[node], places[node]
        total = totals[node, rule.kind]
        slots = totals[node - 1, t.STEPS].values if node & 1 else rows
        has_offsets = rule.length == t.ANY_COUNT
        values = total.values if has_offsets else slots * rule.length
        place.nulls = slots - total.cells
        arrays[node, SLOTS, 0], arrays[node, SLOTS, 1] = slots, place.nulls
        arrays[node, ITEMS, 0], arrays[node, ITEMS, 1] = values, values if rule.kind == UNSET else 0

        sizes = buffers[node, :, 1]
        sizes[VALIDITY] = (slots + 7) // 8
        sizes[OFFSETS] = 8 * (slots + 1) if has_offsets else 0
        if rule.kind == BYTES:
            sizes[VALUES], sizes[TEXT] = 8 * (values + 1), total.byte_count
        elif rule.kind != t.STEPS:
            sizes[VALUES] = 4 * values if rule.kind == FLOAT else 8 * values
        if not total.cells:
            place.validity = ABSENT
            zeros = max(zeros, max(slots, values) + 1)
            continue
        place.validity = at
        place.offsets = place.validity + (slots + 63) // 64
        place.values = place.offsets + sizes[OFFSETS] // 8
        place.text = place.values + (values if rule.doubles else (sizes[VALUES] + 7) // 8) + 1
        at = place.text + (sizes[TEXT] + SLACK + 7) // 8
    for node in range(len(rules)):
        place, starts = places[node], buffers[node, :, 0]
        is_absent = place.validity == ABSENT
        starts[VALIDITY] = 8 * (at if is_absent else place.validity)
        starts[OFFSETS] = 8 * (at if is_absent else place.offsets)
        starts[VALUES] = 8 * (at if is_absent else place.values)
        starts[TEXT] = 8 * (at if is_absent else place.text)
    return at, zeros


@inline
def _clear(words: np.ndarray, start: int, end: int) -> None:
    for at in range(start, end):
        put(words, at, wide(0))


@inline
def _carry_on(words: np.ndarray, start: int, end: int) -> None:
    """Gives each offset that is still zero the value of the one before it."""
    offset = wide(0)
    for at in range(start, end):
        offset = max(offset, get(words, at))
        put(words, at, offset)


@inline
def _write(
    tape: t.Tape, cell: np.record, done: int, place: np.record, words: np.ndarray, out: np.ndarray
) -> None:
    """Writes a cell's values after the first `done` of its node."""
    data = tape.data
    for run in range(cell.first_run, cell.end_run):
        start, end = item(tape.runs, run).start, item(tape.runs, run).end
        if cell.kind == INT64:
            done = unpack_varints(data, start, end, words, place.values + done) - place.values
        elif cell.kind == BYTES:
            copy_loosely(data, start, end - start, out, 8 * place.text + place.text_done)
            done += 1
            place.text_done += end - start
            put(words, place.values + done, place.text_done)
        else:
            if end - start == 4:
                store32(out, 8 * place.values + 4 * done, load32(data, start))
            else:
                copy_exactly(data, start, end - start, out, 8 * place.values + 4 * done)
            done += (end - start) >> 2


@kernel
def fill(
    tape: t.Tape, rules: np.ndarray, places: np.ndarray, words: np.ndarray, out: np.ndarray
) -> None:
    """Writes the good rows. `words` and `out` are two views of the same memory.

    Nulls fall at random, so the loop over cells does nothing for them. What they leave unwritten
    is cleared before it, and their offsets are mended after it.
    """
    for node in range(len(places)):
        place = places[node]
        if place.validity != ABSENT:
            padded = place.values if rules[node].length == t.ANY_COUNT else place.text
            _clear(words, place.validity, padded if place.nulls else place.offsets + 1)
            words[place.values] = 0  # Both sorts of offsets start at 0.
    row = 0
    for record in tape.rows:
        if record.status:
            continue
        for index in range(record.first_cell, record.end_cell):
            cell = item(tape.cells, index)
            if cell.node == t.NO_NODE:
                continue
            rule, place, slot = item(rules, cell.node), item(places, cell.node), row
            if cell.node & 1:
                slot = place.steps_seen
                place.steps_seen += 1
            if cell.kind != rule.kind:
                continue
            done = slot * rule.length
            if rule.length == t.ANY_COUNT:
                done = place.values_done
                place.values_done += cell.count
                put(words, place.offsets + slot + 1, place.values_done)
            words[np.uint64(place.validity + (slot >> 6))] |= wide(1) << (slot & 63)
            _write(tape, cell, done, place, words, out)
        row += 1
    for node in range(len(places)):
        rule, place = rules[node], places[node]
        if place.validity != ABSENT and place.nulls:
            _carry_on(words, place.offsets, place.values)
            if rule.kind == BYTES and rule.length != t.ANY_COUNT:
                _carry_on(words, place.values, place.text)
