"""The parser's shortcut for what most records are made of.

It takes entries of under 128 bytes that have a known name, one run of values, and nothing else:

    0A size   0A size name   12 size   kind size   0A size values

It refuses nothing. It stops before any other entry, and `parse` deals with that one.
"""

from beam_tfrecord._columnar.examples.kinds import FLOAT, INT64, UNSET
from beam_tfrecord._columnar.examples.memory import item, wide
from beam_tfrecord._columnar.examples.names import NO_NAME, Names, find
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._format.jit import inline
from beam_tfrecord._format.primitives import load32, load64

_SHORT_ENTRY = 11  # The fewest bytes of an entry with a value.
_TOP_BITS = ~0x7F7F7F7F7F7F7F7F
_ONE_VARINT = 0x0080808080808080  # The top bits of a word that a long varint ends.


@inline
def parse_short_entries(
    tape: t.Tape, names: Names, at: int, end: int, row: int, run: int
) -> tuple[int, int]:
    """Adds entries to the row. Returns where it stopped, and the number of runs."""
    data, record = tape.data, item(tape.rows, row)
    first_cell, head = record.first_cell, record.end_cell
    while at + _SHORT_ENTRY <= end and head < len(tape.cells) and run < len(tape.runs):
        opening = load32(data, at)  # Two tags and two sizes. In a word, the first byte is lowest.
        name_end, stop = at + 4 + (opening >> 24), at + 2 + (opening >> 8 & 0xFF)
        start = name_end + 6
        size = stop - start
        if opening & 0x80FF80FF != 0x000A000A or size < 1 or stop > end:
            break
        layers = load64(data, name_end - 2) >> 16 & 0xFFFFFFFFFFFF  # The six bytes after the name.
        kind = layers >> 19 & 3
        # Each of the three layers is two bytes longer than the one inside it.
        if layers != 0x000A02020412 + size * 0x010001000100 + (kind << 19) or kind == UNSET:
            break
        # Of integers, it takes one varint. Nothing here branches on the kind, which varies.
        surprises = (load64(data, stop - 8) ^ _ONE_VARINT) & _TOP_BITS
        is_one_varint = (size <= 8) & (surprises >> (-8 * size & 63) == 0)
        if (kind == INT64) & (not is_one_varint) | (kind == FLOAT) & (size & 3 != 0):
            break
        number, _ = find(names, data, at + 4, name_end, wide(0))
        if number == NO_NAME or item(names.entries, number).last_cell >= first_cell:
            break
        item(names.entries, number).last_cell = head
        t.open_cell(tape, head, 2 * number, kind, run)
        cell, span = item(tape.cells, head), item(tape.runs, run)
        cell.count = 1 + ((size >> 2) - 1) * (kind == FLOAT)
        cell.byte_count, cell.end_run = size, run + 1
        span.start, span.end = start, stop
        at, head, run = stop, head + 1, run + 1
    record.end_cell = head
    return at, run
