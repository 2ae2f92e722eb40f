"""The kernels that count what is on a tape, and that hold it to a schema's rules."""

import numpy as np

from beam_tfrecord._columnar.examples.kinds import BYTES, UNSET
from beam_tfrecord._columnar.examples.memory import item, put
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._columnar.wire import is_utf8, read_varint
from beam_tfrecord._format.jit import inline, kernel


def totals_of(tape: t.Tape, nodes: int) -> np.ndarray:
    """Returns a `TOTAL` for each node and kind."""
    totals = np.zeros((nodes, t.KINDS), t.TOTAL)
    _add_up.sized(tape.steps)(tape, totals)
    return totals


@kernel
def _add_up(tape: t.Tape, totals: np.ndarray) -> None:
    for record in tape.rows:
        if record.status:
            continue
        for index in range(record.first_cell, record.end_cell):
            cell = item(tape.cells, index)
            if cell.node != t.NO_NODE:
                _add(cell, totals)


@inline
def _add(cell: np.record, totals: np.ndarray) -> None:
    total = totals[np.uint64(cell.node), np.uint64(cell.kind)]
    total.cells += 1
    total.values += cell.count
    total.byte_count += cell.byte_count


def extents_of(tape: t.Tape, totals: np.ndarray) -> np.ndarray:
    """Returns an `EXTENT` for each node. Features with no kind count for nothing."""
    extents = np.zeros(len(totals), t.EXTENT)
    extents["fewest"] = np.iinfo(np.int64).max
    _stretch.sized(tape.steps)(tape, extents)
    return extents


@inline
def _is_text(tape: t.Tape, cell: np.record) -> bool:
    for index in range(cell.first_run, cell.end_run):
        run = item(tape.runs, index)
        if not is_utf8(tape.data, run.start, run.end):
            return False
    return True


@kernel
def _stretch(tape: t.Tape, extents: np.ndarray) -> None:
    for record in tape.rows:
        if record.status:
            continue
        for index in range(record.first_cell, record.end_cell):
            cell = item(tape.cells, index)
            if cell.node == t.NO_NODE or cell.kind == UNSET:
                continue
            extent = item(extents, cell.node)
            extent.fewest = min(extent.fewest, cell.count)
            extent.most = max(extent.most, cell.count)
            if cell.kind == BYTES and not extent.has_binary and not _is_text(tape, cell):
                extent.has_binary = 1


def check(tape: t.Tape, rules: np.ndarray, required: np.ndarray) -> tuple[np.ndarray, bool]:
    """Marks each row that breaks a rule with a status, the node, and what was found there.

    `required` has the numbers of the names that every row needs. Returns `totals_of` the
    tape, which hold only if it marks no row, and whether a cell's kind differs from its rule's.
    """
    last_rows = np.empty(len(rules), np.int64)
    steps = tape.steps + len(required) * len(tape.rows)
    totals = np.zeros((len(rules), t.KINDS), t.TOTAL)
    return totals, _check_rows.sized(steps)(tape, rules, required, last_rows, totals)


@inline
def _is_in_range(tape: t.Tape, cell: np.record, rule: np.record) -> bool:
    for index in range(cell.first_run, cell.end_run):
        at, end = item(tape.runs, index).start, item(tape.runs, index).end
        while 0 <= at < end:
            value, at = read_varint(tape.data, at, end)
            if not rule.low <= value <= rule.high:
                return False
    return True


@inline
def _check_cell(tape: t.Tape, cell: np.record, rule: np.record) -> int:
    length = rule.length
    if cell.kind != rule.kind:
        if cell.kind == UNSET:
            return t.MISSING if rule.required else 0
        if rule.other_kinds >> cell.kind & 1 == 0:
            return t.WRONG_KIND
        if cell.kind == BYTES:  # Each value is a whole tensor, and is measured when it is opened.
            return 0
    if (length != t.ANY_COUNT) & (cell.count != length):
        return t.WRONG_COUNT
    if rule.text | rule.narrow:
        if rule.text and not _is_text(tape, cell):
            return t.NOT_TEXT
        if rule.narrow and not _is_in_range(tape, cell, rule):
            return t.OUT_OF_RANGE
    return 0


@kernel
def _check_rows(
    tape: t.Tape, rules: np.ndarray, required: np.ndarray, last_rows: np.ndarray, totals: np.ndarray
) -> bool:
    """`last_rows` is for the last row in which each node had a cell."""
    has_other_kinds = False
    for node in range(len(last_rows)):
        last_rows[node] = -1
    for row in range(len(tape.rows)):
        record = item(tape.rows, row)
        if record.status:
            continue
        for index in range(record.first_cell, record.end_cell):
            cell = item(tape.cells, index)
            if cell.node == t.NO_NODE:
                continue
            rule = item(rules, cell.node)
            has_other_kinds |= cell.kind != rule.kind
            status = _check_cell(tape, cell, rule)
            if status:
                record.status, record.node = status, cell.node
                record.found = cell.kind if status == t.WRONG_KIND else cell.count
                break
            put(last_rows, cell.node, row)
            _add(cell, totals)
        for number in required:
            if not record.status and last_rows[2 * number] != row:
                record.status, record.node = t.MISSING, 2 * number
    return has_other_kinds
