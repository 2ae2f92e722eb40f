"""What the decoding kernels pass to one another.

A tape is a batch of records with the wire format taken out. Each record is a series of cells, one
for each Feature, and each cell points to runs: spans of the input that hold nothing but values.

Cells belong to nodes, which become Arrow arrays. Name `i` has node ``2 * i``, with a slot for each
record. If it names a feature list, it also has node ``2 * i + 1``, with a slot for each step: the
list is a cell of kind `STEPS`, and the cells of its steps follow it.

A record with the feature ``a = ["x", "yz"]`` and the feature list ``s = [[1, 2], [3]]`` becomes:

    cell   node   kind    count   runs
    0      0      BYTES   2       "x", "yz"
    1      2      STEPS   2
    2      3      INT64   2       01 02
    3      3      INT64   1       03
"""

from typing import NamedTuple

import numpy as np

from beam_tfrecord._columnar.examples.memory import item, record_type
from beam_tfrecord._format.jit import inline

# A cell has one of the four kinds of a Feature, or is a feature list.
STEPS = 4
NOTHING = 5  # No cell has this kind, so a node with a rule for it is all null.
KINDS = 6

# Why a record is refused. These are negative, so that a kernel can return one in place of an index.
(
    MALFORMED,
    FOREIGN,
    HAS_SEQUENCES,
    BAD_NAME,
    TOO_MANY_NAMES,
    UNEXPECTED_NAME,
    WRONG_KIND,
    WRONG_COUNT,
    MISSING,
    NOT_TEXT,
    OUT_OF_RANGE,
    MISFIT,  # Found after the kernels, by whoever also gives the reason.
    TAPE_FULL,
) = range(-13, 0)

# What to do with a name that is not in the table.
SKIP, LEARN, REFUSE = range(3)

NO_NODE = -1  # The node of a cell that a later one with the same name has replaced.
ANY_COUNT = -1

RUN = record_type(start="i8", end="i8")
CELL = record_type(
    node="i4",
    kind="i4",
    count="i4",  # Values, or steps.
    byte_count="i4",  # In all its runs.
    first_run="i8",
    end_run="i8",
)
ROW = record_type(
    first_cell="i8",
    end_cell="i8",
    status="i8",  # Zero for a good record.
    node="i8",  # For a bad one: where the trouble is, and the kind or count found there.
    found="i8",
)
# The sums of the good rows' cells of one node and kind.
TOTAL = record_type(cells="i8", values="i8", byte_count="i8")
# How much the good rows' cells of one node differ.
EXTENT = record_type(fewest="i8", most="i8", has_binary="i8")


class Tape(NamedTuple):
    data: np.ndarray  # The bytes that runs point into.
    rows: np.ndarray
    cells: np.ndarray
    runs: np.ndarray
    steps: int  # About what a pass over it costs, by which a kernel is compiled or interpreted.


@inline
def open_cell(tape: Tape, index: int, node: int, kind: int, run: int) -> None:
    cell = item(tape.cells, index)
    cell.node, cell.kind, cell.count, cell.byte_count = node, kind, 0, 0
    cell.first_run = cell.end_run = run
