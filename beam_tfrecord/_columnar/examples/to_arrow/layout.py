"""Builds tables of one schema from a checked tape."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar.buffers import structs_of
from beam_tfrecord._columnar.decoder import Rejection
from beam_tfrecord._columnar.examples.kinds import BYTES, INT64, Key
from beam_tfrecord._columnar.examples.mapping import trees_of
from beam_tfrecord._columnar.examples.schema import holds_feature_lists
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._columnar.examples.to_arrow.arrays import Arrays, Cells
from beam_tfrecord._columnar.examples.to_arrow.check import totals_of
from beam_tfrecord._columnar.examples.to_arrow.misfits import Crowded, Misfit
from beam_tfrecord._columnar.examples.to_arrow.nesting import column_of
from beam_tfrecord._columnar.examples.to_arrow.plain_columns import Recipe, is_plain
from beam_tfrecord._columnar.examples.to_arrow.rules import RULE, rules_of

# A table has a slot for every row of every column, however few features a record has. Tables are
# cut to this many slots, and a feature that is absent from one takes no memory of its own.
MAX_BATCH_SLOTS = 1 << 22

_STAND_INS = INT64, BYTES  # The kinds that a rule may take in place of its own.


class Layout:
    """A schema as the kernels see it: `rules` has those of the two nodes of each of `keys`.

    With `exact_kinds`, a float field takes no int64 values.
    """

    def __init__(self, schema: pa.Schema, sequences: bool, exact_kinds: bool) -> None:
        self.schema = schema
        self.trees = trees_of(schema, sequences)
        keys = [tree.keys() for tree in self.trees]
        self.keys = list(chain.from_iterable(keys))
        self.position_of = {key: position for position, key in enumerate(self.keys)}
        rules = [rule for tree in self.trees for rule in rules_of(tree, exact_kinds)]
        self.rules = np.array(rules, RULE).reshape(-1, 2)
        key_counts = np.array(list(map(len, keys)), np.int64)
        self.first_keys = key_counts.cumsum() - key_counts  # Of each tree.
        self.tree_of_key = np.arange(len(keys)).repeat(key_counts)
        self.is_nested = np.array([not is_plain(tree) for tree in self.trees], np.bool_)
        self._usual_recipe = self._new_recipe(self.is_nested)
        self._lists = [column for column in schema if holds_feature_lists(column, sequences)]
        slots = int(np.maximum(self.rules["length"][:, 0], 1).sum())
        self.batch_rows = max(MAX_BATCH_SLOTS // max(slots, 1), 1)

    def recipe(self, is_nested: np.ndarray) -> Recipe:
        """Returns the recipe for the trees that are not nested this time."""
        is_usual = is_nested.tobytes() == self.is_nested.tobytes()
        return self._usual_recipe if is_usual else self._new_recipe(is_nested)

    def _new_recipe(self, is_nested: np.ndarray) -> Recipe:
        trees = list(compress(self.trees, (~is_nested).tolist()))
        return Recipe(trees, self.first_keys[~is_nested].tolist(), self.schema.metadata)

    def table(self, plain: pa.RecordBatch, nested: dict[int, pa.Array]) -> pa.Table:
        """Joins the plain columns and the nested ones, which come by the numbers of their trees."""
        if not nested and not self._lists:
            return pa.Table.from_batches([plain])
        columns = iter(plain.columns)
        built = [nested[at] if at in nested else next(columns) for at in range(len(self.trees))]
        for column in self._lists:
            at = self.schema.get_field_index(column.name)
            span = slice(at, at + column.type.num_fields)
            built[span] = [structs_of(column.type, len(plain), built[span])]
        return pa.Table.from_arrays(built, schema=self.schema)


class Binding(NamedTuple):
    """A layout, fitted to the numbers that names have on a tape."""

    layout: Layout
    rules: np.ndarray  # By node.
    nodes: np.ndarray  # The first node of each of the layout's keys.
    required: np.ndarray  # The numbers of the names that every row needs.

    @classmethod
    def of(cls, layout: Layout, keys: Sequence[Key]) -> "Binding":
        """`keys` are the tape's. Those that the layout lacks must be in no good row."""
        number_of = {key: number for number, key in enumerate(keys)}
        numbers = np.array([number_of[key] for key in layout.keys], np.int64)
        rules = np.zeros((len(keys), 2), RULE)
        rules[numbers] = layout.rules
        return cls(layout, rules.ravel(), 2 * numbers, np.flatnonzero(rules["required"][:, 0]))


class TableBuilder:
    """Builds the good rows of one tape."""

    def __init__(self, binding: Binding, has_other_kinds: bool) -> None:
        self._layout, self._rules, self._nodes, _ = binding
        self._has_other_kinds = has_other_kinds
        self._misfits: list[Rejection] = []

    def tables(
        self, tape: t.Tape, totals: np.ndarray | None
    ) -> tuple[Iterator[pa.Table], list[Rejection]]:
        """Returns one table at least, and the rows that prove not to fit after all.

        `totals` are those of the good rows, if they are known.
        """
        count, step = len(tape.rows), self._layout.batch_rows
        if count <= step:
            return iter(list(self._fitting(tape, 0, count, totals))), self._misfits

        def pieces() -> Iterator[pa.Table]:
            for start in range(0, count, step):
                yield from self._fitting(tape, start, min(start + step, count), None)

        if self._nested_trees(totals_of(tape, len(self._rules))).any():
            for _ in pieces():  # Misfits are reported first, and the tables are too large to keep.
                pass
        return pieces(), self._misfits

    def _fitting(
        self, tape: t.Tape, start: int, end: int, totals: np.ndarray | None
    ) -> Iterator[pa.Table]:
        piece = tape if end - start == len(tape.rows) else tape._replace(rows=tape.rows[start:end])
        while True:
            try:
                table = self._table(piece, totals)
                break
            except Misfit as misfit:
                self._refuse(piece, start, misfit)
            except Crowded as crowded:
                if end - start > 1:
                    middle = (start + end) // 2
                    yield from self._fitting(tape, start, middle, None)
                    yield from self._fitting(tape, middle, end, None)
                    return
                self._refuse(piece, start, Misfit(np.zeros(1, np.int64), str(crowded)))
            totals = None
        yield table

    def _refuse(self, piece: t.Tape, start: int, misfit: Misfit) -> None:
        statuses = piece.rows["status"]
        rows = np.flatnonzero(statuses == 0)[misfit.slots]
        statuses[rows] = t.MISFIT
        self._misfits += [Rejection(start + row, misfit.reason) for row in rows.tolist()]

    def _stand_ins(self, totals: np.ndarray, kind: int) -> np.ndarray:
        """Returns whether each node has cells of this kind in place of its own."""
        return (self._rules["other_kinds"] >> kind & 1) * totals["cells"][:, kind] > 0

    def _nested_trees(self, totals: np.ndarray) -> np.ndarray:
        """Returns whether each tree must go through `nesting`."""
        layout = self._layout
        if not self._has_other_kinds:
            return layout.is_nested
        has_integers = self._stand_ins(totals, INT64)  # Other stand-ins are for tensors alone.
        first_nodes = self._nodes[layout.first_keys]
        return layout.is_nested | has_integers[first_nodes] | has_integers[first_nodes + 1]

    def _table(self, tape: t.Tape, totals: np.ndarray | None) -> pa.Table:
        layout = self._layout
        if totals is None:
            totals = totals_of(tape, len(self._rules))
        is_nested = self._nested_trees(totals)
        recipe = layout.recipe(is_nested)
        if not np.count_nonzero(is_nested):
            arrays = Arrays(tape, self._rules, totals, recipe.header_bytes)
            return layout.table(arrays.batch(recipe, self._nodes), {})

        rules = self._rules.copy()
        nested_nodes = self._nodes[is_nested[layout.tree_of_key]]
        rules["length"][nested_nodes] = rules["length"][nested_nodes + 1] = t.ANY_COUNT
        arrays = Arrays(tape, rules, totals, recipe.header_bytes)
        stand_ins = {}
        for kind in _STAND_INS:
            has_kind = self._stand_ins(totals, kind)
            if has_kind.any():
                only_those = rules.copy()
                only_those["kind"] = np.where(has_kind, kind, t.NOTHING)
                stand_ins[kind] = has_kind, Arrays(tape, only_those, totals)

        def cells_of(key: Key, of_steps: bool) -> dict[int, Cells]:
            node = int(self._nodes[layout.position_of[key]]) + of_steps
            parts = {int(rules["kind"][node]): arrays.cells(node)}
            for kind, (has_kind, others) in stand_ins.items():
                if has_kind[node]:
                    parts[kind] = others.cells(node)
            if len(parts) > 1:  # So that the usual case, with one kind in all rows, joins nothing.
                parts = {kind: cells for kind, cells in parts.items() if cells.present.any()}
            return parts

        numbers = np.flatnonzero(is_nested).tolist()
        nested = {number: column_of(layout.trees[number], cells_of) for number in numbers}
        return layout.table(arrays.batch(recipe, self._nodes), nested)
