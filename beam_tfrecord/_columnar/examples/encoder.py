"""The encoder of Examples and SequenceExamples.

A record's bytes depend on its own row and on the types of the whole write. They never depend on
which rows shared its batch. So a batch can be halved at will, which is how one that is too large is
made smaller, and how a bad row is found.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from beam_tfrecord._columnar.examples.from_arrow.arrow_rows import ArrowRows, parts_of
from beam_tfrecord._columnar.examples.from_arrow.batch import Batch, Place, Rows, TooLarge
from beam_tfrecord._columnar.examples.from_arrow.blocks import Blocks
from beam_tfrecord._columnar.examples.from_arrow.dataframes import (
    FrameRows,
    is_dataframe,
    parts_of_frame,
)
from beam_tfrecord._columnar.examples.from_arrow.findings import Findings
from beam_tfrecord._columnar.examples.from_arrow.flattening import Flattened, Plan
from beam_tfrecord._columnar.examples.from_arrow.packing import RowPacker
from beam_tfrecord._columnar.examples.from_arrow.widening import is_undecided
from beam_tfrecord._columnar.examples.schema import SchemaKey


class Refusal(NamedTuple):
    """A row that cannot be written."""

    row: object
    error: TypeError | ValueError


class Undecided(NamedTuple):
    """Rows with an empty list or a lone NaN, which wait to learn what type their column has."""

    arrays: pa.RecordBatch

    def to_bytes(self) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.arrays.schema) as stream:
            stream.write_batch(self.arrays)
        return sink.getvalue().to_pybytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Undecided":
        return cls(pa.ipc.open_stream(data).read_next_batch())

    def encode(self, schema: pa.Schema, sequences: bool) -> Iterator[list[bytes]]:
        """`schema` has the types of these rows, widened by those of others."""
        names = self.arrays.schema.names
        own_columns = pa.schema(map(schema.field, names))
        arrays = dict(zip(names, self.arrays.columns, strict=True))
        flattened = Flattened(
            Batch(len(self.arrays), arrays, own_columns), _plan(own_columns, sequences)
        )
        return iter(Blocks(flattened.columns, len(self.arrays), sequences))


Output = list[bytes] | Undecided | Refusal  # These come in the order of their rows.


class ExampleEncoder:
    """Encodes the tables and rows of one write, or of one worker's share of it.

    What is wrong with a row gives a `Refusal`. What is wrong with the write is raised: a column of
    a type that no feature can hold, or two rows that disagree on a type with no schema to decide.
    """

    def __init__(self, schema: pa.Schema | None = None, sequences: bool = False) -> None:
        self.findings = Findings(sequences)
        self._stated = None if schema is None else _plan(schema, sequences, has_schema=True)
        self._stated_names = set() if schema is None else set(schema.names)
        self._sequences = sequences
        self._place = Place(sequences, has_schema=schema is not None)
        self._packer: RowPacker | None = None
        self._last_plan: tuple[pa.Schema, Plan] | None = None

    def add(self, element: object) -> Iterator[Output] | None:
        """Takes a table or a row. Use up what it returns before adding another."""
        if type(element) is not dict and is_table(element):
            return self._add_table(element)
        packer = self._packer
        if packer is None:
            packer = self._packer = RowPacker()
        try:
            return self.flush() if packer.add(element) else None
        except (TypeError, ValueError) as error:
            return chain(self.flush(), [Refusal(element, error)])

    def flush(self) -> Iterator[Output]:
        """Encodes the rows that have been gathered."""
        packer, self._packer = self._packer, None
        if packer:
            yield from self._encode(packer.take())

    def _add_table(self, table: object) -> Iterator[Output]:
        if self._packer:
            yield from self.flush()
        parts: list[ArrowRows] | list[FrameRows]
        if isinstance(table, pa.Table | pa.RecordBatch):
            parts = parts_of(table, self._stated_names)
            if self._stated is None:
                schema = parts[0].schema
                self._own_plan(schema)  # A bad column is no row's fault.
                self.findings.add(0, schema, {})  # Even a table with no rows has types.
        else:
            parts = parts_of_frame(table)
        for part in parts:
            yield from self._encode(part)

    def _encode(self, rows: Rows) -> Iterator[Output]:
        count = len(rows)
        outputs = self._attempt(rows) if count else ()
        if outputs is None:
            yield from self._encode(rows.part(0, count // 2))
            yield from self._encode(rows.part(count // 2, count))
        else:
            yield from outputs

    def _attempt(self, rows: Rows) -> Iterable[Output] | None:
        """Returns None if the rows must be halved."""
        try:
            batch = rows.batch(self._place)
            plan = self._stated or self._own_plan(batch.schema)
            flattened = Flattened(batch, plan)
            blocks = Blocks(flattened.columns, batch.rows, self._sequences)
        except TooLarge:
            return None
        except (TypeError, ValueError) as error:
            return [Refusal(rows.first(), error)] if len(rows) == 1 else None
        self.findings.add(batch.rows, None if self._stated else batch.schema, flattened.filled)
        return self._decided(batch, plan.undecided) if plan.undecided else blocks

    def _own_plan(self, schema: pa.Schema) -> Plan:
        if self._last_plan is None or self._last_plan[0] is not schema:
            self._last_plan = schema, _plan(schema, self._sequences)
        return self._last_plan[1]

    def _decided(self, batch: Batch, columns: list[str]) -> Iterable[Output]:
        """Encodes a batch by what earlier ones have shown, if that is enough."""
        known = self.findings.schema
        assert known is not None
        waiting = Undecided(pa.RecordBatch.from_arrays([*batch.arrays.values()], [*batch.arrays]))
        if any(is_undecided(known.field(name)) for name in columns):
            return [waiting]
        return waiting.encode(known, self._sequences)


def is_table(value: object) -> bool:
    return isinstance(value, pa.Table | pa.RecordBatch) or is_dataframe(value)


def _plan(schema: pa.Schema, sequences: bool, has_schema: bool = False) -> Plan:
    return _cached_plan(SchemaKey.of(schema), sequences, has_schema)


@functools.lru_cache(4)
def _cached_plan(key: SchemaKey, sequences: bool, has_schema: bool) -> Plan:
    return Plan(key.schema, sequences, has_schema)


def _blocks_of(
    elements: Iterable[object], schema: pa.Schema | None, sequences: bool
) -> Iterator[list[bytes]]:
    encoder = ExampleEncoder(schema, sequences)

    def outputs() -> Iterator[Output]:
        for output in map(encoder.add, elements):
            if output:
                yield from output
        yield from encoder.flush()

    held: list[list[bytes] | Undecided] = []  # All from the first undecided rows on, to keep order.
    rows = 0
    for output in outputs():
        if isinstance(output, Refusal):
            error_type = TypeError if isinstance(output.error, TypeError) else ValueError
            raise error_type(f"row {rows}: {output.error}") from None
        rows += len(output.arrays if isinstance(output, Undecided) else output)
        if held or isinstance(output, Undecided):
            held.append(output)
        else:
            yield output
    found = encoder.findings.schema
    if found is not None and encoder.findings.has_widened:
        _plan(found, sequences)  # Columns of different batches may need the same feature.
    for part in held:
        yield from part.encode(found, sequences) if isinstance(part, Undecided) else [part]


def encode_table(
    table: pa.Table | pa.RecordBatch, schema: pa.Schema | None = None, sequences: bool = False
) -> Iterator[list[bytes]]:
    """Yields a table's records in order, in blocks of a few megabytes at most."""
    return _blocks_of([table], schema, sequences)


def encode_examples(
    table: pa.Table | pa.RecordBatch | Iterable[object],
    schema: pa.Schema | None = None,
    *,
    sequences: bool = False,
) -> list[bytes]:
    """Returns one serialized Example, or with `sequences` one SequenceExample, for each row.

    Args:
        table: An Arrow table or a DataFrame, or an iterable of dicts, Rows or NamedTuples.
        schema: The type of every column, as for `WriteExamples`.
        sequences: Whether to write SequenceExamples, whose feature lists are under
            ``feature_lists``.

    Raises:
        TypeError, ValueError: A row cannot be written. The message gives its index.
    """
    if isinstance(table, Mapping | str | bytes):
        raise TypeError(f"expected a pyarrow.Table or a list of rows, not {type(table).__name__}")
    elements = [table] if is_table(table) else table
    return list(chain.from_iterable(_blocks_of(elements, schema, sequences)))
