"""Arrow arrays over the buffers that `fill` wrote."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar.buffers import check_short_offsets
from beam_tfrecord._columnar.examples.kinds import BYTES, UNSET, VALUE_TYPES
from beam_tfrecord._columnar.examples.to_arrow import fill as f
from beam_tfrecord._columnar.examples.to_arrow import ipc
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._columnar.examples.to_arrow.plain_columns import Change, Recipe


class Cells(NamedTuple):
    """A node's contents, with nothing in place of its nulls."""

    present: np.ndarray  # For each slot.
    counts: np.ndarray  # For each slot: its values, or its steps.
    values: pa.Array


class Arrays:
    """The good rows of a checked tape, as a batch of plain columns and as other nodes' cells."""

    def __init__(
        self, tape: t.Tape, rules: np.ndarray, totals: np.ndarray, header_bytes: int = 0
    ) -> None:
        """`header_bytes` is that of the recipe which `batch` will be given."""
        self.rows = len(tape.rows) - int(np.count_nonzero(tape.rows["status"]))
        self._rules = rules
        self._places = places = np.zeros(len(rules), f.PLACE)
        self._arrays = np.zeros((len(rules), f.ARRAYS, 2), np.int64)
        self._buffers = np.zeros((len(rules), f.BUFFERS, 2), np.int64)
        used, zeros = f.lay_out.sized(16 * len(rules))(
            rules, totals, self.rows, places, self._arrays, self._buffers
        )
        self._message = pa.allocate_buffer(header_bytes + 8 * (used + zeros))
        self._body = self._message.slice(header_bytes)
        words = np.frombuffer(self._message, np.int64)[header_bytes // 8 :]
        words[used:] = 0
        self._bytes = words.view(np.uint8)
        f.fill.sized(tape.steps + used // 16)(tape, rules, places, words, self._bytes)

    def batch(self, recipe: Recipe, nodes: np.ndarray) -> pa.RecordBatch:
        """`nodes` has the first node of each key. It can be called once."""
        array_rows, buffer_rows = recipe.rows(nodes)
        arrays = self._arrays.reshape(-1, 2).take(array_rows, axis=0)
        buffers = self._buffers.reshape(-1, 2).take(buffer_rows, axis=0)
        if len(recipe.changed):
            owners = buffer_rows[recipe.changed] // f.BUFFERS
            present = recipe.changed[self._places["validity"][owners] != f.ABSENT]
            for at, (start, size) in zip(present.tolist(), buffers[present].tolist(), strict=True):
                self._rewrite(start, size, recipe.changes[at])
            buffers[recipe.changed, 1] = np.ceil(buffers[recipe.changed, 1] * recipe.size_ratios)
        return ipc.read_batch(self._message, recipe.schema, self.rows, arrays, buffers)

    def cells(self, node: int) -> Cells:
        """Returns a node whose rule fixes no length."""
        (slots, _), (count, _) = self._arrays[node].tolist()
        validity, offsets, values, text = (
            self._body.slice(start, size) for start, size in self._buffers[node].tolist()
        )
        bits = np.frombuffer(validity, np.uint8)
        present = np.unpackbits(bits, count=slots, bitorder="little").view(np.bool_)
        counts = np.diff(np.frombuffer(offsets, np.int64))
        kind = int(self._rules["kind"][node])
        if kind == UNSET or kind not in VALUE_TYPES:
            return Cells(present, counts, pa.nulls(0))
        buffers = [None, values, text] if kind == BYTES else [None, values]
        return Cells(present, counts, pa.Array.from_buffers(VALUE_TYPES[kind], count, buffers, 0))

    def _rewrite(self, start: int, size: int, change: Change) -> None:
        numbers: np.ndarray = self._bytes[start : start + size].view(change.written)
        if change.offsets_of is not None:
            check_short_offsets(numbers, change.offsets_of)
        numbers = numbers.astype(change.wanted)
        if change.wanted is np.bool_:
            numbers = np.packbits(numbers, bitorder="little")
        self._bytes[start : start + numbers.nbytes] = numbers.view(np.uint8)
