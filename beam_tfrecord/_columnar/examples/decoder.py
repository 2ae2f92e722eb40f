"""Decoders of Examples and SequenceExamples."""

import functools
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
import pyarrow as pa

from beam_tfrecord._columnar.decoder import Rejection
from beam_tfrecord._columnar.examples.kinds import Key
from beam_tfrecord._columnar.examples.memory import allocate
from beam_tfrecord._columnar.examples.names import Names, empty_names, keys_of, names_of
from beam_tfrecord._columnar.examples.schema import SchemaKey, checked_columns, keys_named, select
from beam_tfrecord._columnar.examples.survey import Kinds, Survey, Tally, commonest, default_schema
from beam_tfrecord._columnar.examples.to_arrow import tape as t
from beam_tfrecord._columnar.examples.to_arrow.check import check, extents_of, totals_of
from beam_tfrecord._columnar.examples.to_arrow.layout import Binding, Layout, TableBuilder
from beam_tfrecord._columnar.examples.to_arrow.parse import parse
from beam_tfrecord._columnar.examples.to_arrow.reasons import rejections
from beam_tfrecord._columnar.examples.to_arrow.rules import RULE
from beam_tfrecord._columnar.examples.to_arrow.scattered import records_for_decoding
from beam_tfrecord._format.records import Records

_BYTES_PER_CELL = 12  # About the least that real records have, and so a first guess at the tape.
_LONGEST_FIRST_TAPE = 1 << 17


class ExampleDecoder:
    """Turns records into a table. It is a `Decoder`, for one thread at a time.

    With no schema, each batch has the features that are in it. With `inferred`, the schema came
    from these very records, so a feature or a kind that it lacks is an error and not a choice.
    With `allow_absent` and no schema, one of `columns` that a batch lacks is left out of its table.
    """

    def __init__(
        self,
        schema: pa.Schema | None = None,
        columns: Iterable[str] | None = None,
        *,
        sequences: bool = False,
        inferred: bool = False,
        allow_absent: bool = False,
    ) -> None:
        self._allow_absent = allow_absent
        self._columns = columns = checked_columns(columns)
        self._sequences = sequences
        self._inferred = inferred or schema is None
        self._binding: Binding | None = None
        self._names: Names | None = None
        self._mode = t.SKIP
        if schema is not None:
            self._binding = _stated_binding(SchemaKey.of(schema), columns, sequences, inferred)
            self._names = names_of(self._binding.layout.keys)
            self._mode = t.REFUSE if inferred and columns is None else t.SKIP
        elif columns is not None:
            self._names = names_of(keys_named(columns))
        else:
            self._mode = t.LEARN
        self._tape_length = 0

    def __call__(self, records: Records) -> tuple[pa.Table, list[Rejection]]:
        tables, rejected = self.in_pieces(records)
        first, *rest = tables
        if rest and not first.num_columns:  # Concatenating tables with no columns loses the rows.
            batches = [batch for table in (first, *rest) for batch in table.to_batches()]
            return pa.Table.from_batches(batches, first.schema), rejected
        return pa.concat_tables([first, *rest]) if rest else first, rejected

    def in_pieces(self, records: Records) -> tuple[Iterator[pa.Table], list[Rejection]]:
        """Returns the same rows as tables of bounded size, each built when it is asked for."""
        return self._tables(*self._parse(records))

    def survey(self, records: Records) -> tuple[Survey, list[Rejection]]:
        """A `Decoder` that counts what the features hold, and builds nothing."""
        tape, names = self._parse(records)
        rejected = rejections(tape, names, np.zeros(0, RULE), self._sequences, True)
        return _survey(tape, names), rejected

    def surveyed_pieces(
        self, records: Records
    ) -> tuple[tuple[Survey, Iterator[pa.Table]], list[Rejection]]:
        """Like `in_pieces`, with a survey of the rows that the tables hold."""
        tape, names = self._parse(records)
        tables, rejected = self._tables(tape, names)
        return (_survey(tape, names), tables), rejected

    def _parse(self, records: Records) -> tuple[t.Tape, Names]:
        rows = allocate(len(records), t.ROW)
        names = self._names or empty_names(records.data)
        size = records.nbytes
        # A long record is mostly values, which take few cells and few steps to pass over.
        guess = min(size // _BYTES_PER_CELL, 1024 * len(rows), _LONGEST_FIRST_TAPE)
        length = max(self._tape_length, guess + 16)
        steps = min(size, 2048 * len(rows) + size // 32)
        run = parse.sized(steps)
        while True:
            cells, runs = allocate(length, t.CELL), allocate(length, t.RUN)
            tape = t.Tape(records.data, rows, cells, runs, steps)
            if run(tape, records.starts, records.ends, names, self._mode, self._sequences):
                return tape, names
            self._tape_length = length = 4 * length

    def _tables(self, tape: t.Tape, names: Names) -> tuple[Iterator[pa.Table], list[Rejection]]:
        binding = self._binding
        if binding is None:
            keys = tuple(keys_of(names))
            cells = _by_name(totals_of(tape, 2 * len(keys))["cells"]).tolist()
            kinds = tuple([commonest(counts) if any(counts) else None for counts in cells])
            binding = _default_binding(
                keys, kinds, self._columns, self._sequences, self._allow_absent
            )
        totals, has_other_kinds = check(tape, binding.rules, binding.required)
        builder = TableBuilder(binding, has_other_kinds)
        rejected = rejections(tape, names, binding.rules, self._sequences, self._inferred)
        tables, misfits = builder.tables(tape, None if rejected else totals)
        return tables, sorted(rejected + misfits)


@functools.lru_cache(8)
def _stated_binding(
    key: SchemaKey, columns: tuple[str, ...] | None, sequences: bool, inferred: bool
) -> Binding:
    layout = Layout(select(key.schema, columns, sequences), sequences, inferred)
    return Binding.of(layout, layout.keys)


@functools.lru_cache(8)
def _default_binding(
    keys: tuple[Key, ...],
    kinds: tuple[int | None, ...],
    columns: tuple[str, ...] | None,
    sequences: bool,
    allow_absent: bool,
) -> Binding:
    """`kinds` has that of each key, or None if it is in no good row."""
    found = sorted((key, kind) for key, kind in zip(keys, kinds, strict=True) if kind is not None)
    if columns and allow_absent:
        names = {name for (name, _), _ in found}
        columns = tuple(name for name in columns if name in names)
    return Binding.of(_default_layout(tuple(found), columns, sequences), keys)


@functools.lru_cache(8)  # Batches often have the same names in another order.
def _default_layout(kinds: Kinds, columns: tuple[str, ...] | None, sequences: bool) -> Layout:
    return Layout(select(default_schema(kinds), columns, sequences), sequences, exact_kinds=True)


def _by_name(totals: np.ndarray) -> np.ndarray:
    """Adds up the totals of each name's two nodes."""
    return totals[0::2] + totals[1::2]


def _survey(tape: t.Tape, names: Names) -> Survey:
    keys = keys_of(names)
    totals = totals_of(tape, 2 * len(keys))
    cells = _by_name(totals["cells"])
    # The Features of a feature list are in the second of its nodes.
    value_nodes = [2 * number + is_list for number, (_, is_list) in enumerate(keys)]
    extents = extents_of(tape, totals)[value_nodes]
    tallies = map(
        Tally,
        cells[:, : t.STEPS].tolist(),
        cells[:, t.STEPS].tolist(),
        _by_name(totals["byte_count"]).sum(axis=1).tolist(),
        extents["fewest"].tolist(),
        extents["most"].tolist(),
        (extents["has_binary"] > 0).tolist(),
    )
    seen = compress(zip(keys, tallies, strict=True), cells.sum(axis=1).tolist())
    return Survey(int(np.count_nonzero(tape.rows["status"] == 0)), dict(seen))


def decode_examples(
    records: Iterable[bytes],
    schema: pa.Schema | None = None,
    *,
    columns: Iterable[str] | None = None,
    sequences: bool = False,
) -> pa.Table:
    """Returns serialized Examples, or with `sequences` SequenceExamples, as a table.

    `schema` and `columns` are as for `ReadExamples`. A record that is malformed or does not fit
    raises a `ValueError` that gives its index.
    """
    if isinstance(records, bytes | bytearray | str):
        raise TypeError(f"records must be a list of bytes, not {type(records).__name__}")
    batch = records_for_decoding(records if isinstance(records, list) else list(records))
    table, rejected = ExampleDecoder(schema, columns, sequences=sequences)(batch)
    if rejected:
        raise ValueError(f"record {rejected[0].row}: {rejected[0].reason}")
    return table
