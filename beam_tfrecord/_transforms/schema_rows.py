"""Turns Arrow tables into Beam schema rows.

Each Arrow type has a `_Conversion`: the type that Beam's schema declares, and a function that
turns a whole column into Python values of that type. Rows are then zipped from the columns, so no
Python code of ours runs once for each value of the common types.

    {"id": int64 not null, "image/size": list<int32>}
        becomes Row(id: int64, image_size: Optional[Sequence[int32]])
"""

import datetime
import decimal
import itertools
import keyword
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Optional

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.utils.timestamp import Timestamp

from beam_tfrecord._columnar.examples.schema import FEATURE_LISTS
from beam_tfrecord._transforms.steps import StatelessFn

_TypeHint = Any  # Beam's hints are classes, `typing` forms and objects of its own.
_ToValues = Callable[[pa.Array], list]

# Beam has no unsigned integers, so each takes the next wider type. For uint64 there is none.
_NUMBERS = {
    pa.bool_(): bool,
    pa.int8(): np.int16,  # Beam's coder of single bytes fails on negative ones.
    pa.int16(): np.int16,
    pa.int32(): np.int32,
    pa.int64(): np.int64,
    pa.uint8(): np.int16,
    pa.uint16(): np.int32,
    pa.uint32(): np.int64,
    pa.uint64(): Any,
    pa.float16(): np.float32,
    pa.float32(): np.float32,
    pa.float64(): np.float64,
}
_STRINGS = {
    pa.string(): str,
    pa.large_string(): str,
    pa.binary(): bytes,
    pa.large_binary(): bytes,
}


class TablesToRows(beam.PTransform):
    """Turns tables of `schema` into rows, or with `with_filename` pairs of a path and a table."""

    def __init__(self, schema: pa.Schema, *, with_filename: bool = False) -> None:
        super().__init__()
        self._schema = schema
        self._with_filename = with_filename
        row_type(schema)  # A schema that rows cannot have fails now.

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        row = row_type(self._schema)
        hint = tuple[str, row] if self._with_filename else row  # type: ignore[valid-type]
        to_rows = beam.ParDo(_RowsFn(self._schema, self._with_filename))
        return tables | "ToRows" >> to_rows.with_output_types(hint)


def row_type(schema: pa.Schema) -> type:
    """Returns the NamedTuple class of the rows of `schema`."""
    return _row_conversion(list(schema)).hint


def rows_maker(schema: pa.Schema) -> Callable[[pa.Table], Iterator[tuple]]:
    """Returns a function that gives the rows of a table of `schema`."""
    to_rows = _row_conversion(list(schema)).to_values

    def rows_of(table: pa.Table) -> Iterator[tuple]:
        batches = (batch.to_struct_array() for batch in table.to_batches())
        return itertools.chain.from_iterable(map(to_rows, batches))

    return rows_of


def field_name(column: str) -> str:
    """Returns a column's name as a row can have it: a Python identifier that starts with a letter.

    ``image/encoded`` becomes ``image_encoded``, ``class`` ``class_``, and ``3d`` ``f_3d``.
    """
    letters = unicodedata.normalize("NFKC", column)  # Python reads identifiers in this form.
    name = "".join(letter if f"a{letter}".isidentifier() else "_" for letter in letters)
    if name.startswith("_"):
        return f"f{name}"
    if not name.isidentifier():
        return f"f_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


class _RowsFn(StatelessFn):
    def __init__(self, schema: pa.Schema, with_filename: bool) -> None:
        self._schema = schema
        self._with_filename = with_filename

    def setup(self) -> None:
        self._rows_of = rows_maker(self._schema)

    def process(self, element: pa.Table | tuple[str, pa.Table]) -> Iterable[Any]:
        if not self._with_filename:
            return self._rows_of(element)
        path, table = element
        return zip(itertools.repeat(path), self._rows_of(table))


class _Conversion(NamedTuple):
    hint: _TypeHint
    to_values: _ToValues


def _conversion(name: str, datatype: pa.DataType, *, are_steps: bool = False) -> _Conversion:
    """`are_steps` says that this is a feature list, or the struct of them."""
    types = pa.types
    if datatype in _NUMBERS:
        return _Conversion(_NUMBERS[datatype], _numbers)
    if datatype in _STRINGS:
        return _Conversion(_STRINGS[datatype], _strings)
    if types.is_struct(datatype):
        return _row_conversion(list(datatype), are_steps)
    if types.is_map(datatype):
        keys = _conversion(name, datatype.key_type)
        items = _field_conversion(datatype.item_field)
        hint: _TypeHint = Mapping[keys.hint, items.hint]  # type: ignore[name-defined]
        return _Conversion(hint, partial(_maps, keys.to_values, items.to_values))
    if isinstance(datatype, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        # Arrow's lists allow null items by default, but a record's list has none. Only the step
        # of a feature list can be missing.
        item = datatype.value_field.with_name(name)
        items = _field_conversion(item if are_steps else item.with_nullable(False))
        hint = Sequence[items.hint]  # type: ignore[name-defined]
        return _Conversion(hint, partial(_lists, items.to_values))
    if isinstance(datatype, pa.BaseExtensionType) and datatype != pa.uuid():
        stored = _conversion(name, datatype.storage_type)
        return _Conversion(stored.hint, lambda array: stored.to_values(array.storage))
    if types.is_dictionary(datatype):
        plain = _conversion(name, datatype.value_type)
        return _Conversion(plain.hint, lambda array: plain.to_values(array.dictionary_decode()))
    if types.is_timestamp(datatype):
        return _Conversion(Timestamp, partial(_timestamps, name))
    if types.is_time(datatype):
        return _Conversion(datetime.time, partial(_clock_values, name, pa.time64("us")))
    if types.is_duration(datatype):
        return _Conversion(Any, partial(_clock_values, name, pa.duration("us")))
    return _Conversion(_other_hint(datatype), pa.Array.to_pylist)


def _other_hint(datatype: pa.DataType) -> _TypeHint:
    types = pa.types
    if types.is_date(datatype):
        return datetime.date
    if types.is_decimal(datatype):
        return decimal.Decimal if _beam_keeps_digits(datatype.precision) else Any
    if types.is_string_view(datatype):
        return str
    if types.is_fixed_size_binary(datatype) or types.is_binary_view(datatype):
        return bytes
    return Optional[bytes] if types.is_null(datatype) else Any  # noqa: UP045


def _beam_keeps_digits(count: int) -> bool:
    """Older versions of Beam's coder round a decimal to 28 digits, with no error."""
    coder, longest = beam.coders.coders.DecimalCoder(), decimal.Decimal("9" * count)
    return coder.decode(coder.encode(longest)) == longest


def _field_conversion(field: pa.Field, are_steps: bool = False) -> _Conversion:
    hint, to_values = _conversion(field.name, field.type, are_steps=are_steps)
    is_optional = field.nullable and hint is not Any
    return _Conversion(Optional[hint] if is_optional else hint, to_values)  # noqa: UP045


def _row_conversion(fields: list[pa.Field], are_steps: bool = False) -> _Conversion:
    conversions: dict[str, _Conversion] = {}
    columns: dict[str, str] = {}
    for field in fields:
        name = field_name(field.name)
        if name in columns:
            raise ValueError(
                f"the columns {columns[name]!r} and {field.name!r} would both be the field "
                f"{name!r} of a row: leave one out, or read tables"
            )
        columns[name] = field.name
        holds_steps = field.name == FEATURE_LISTS and pa.types.is_struct(field.type)
        conversions[name] = _field_conversion(field, are_steps or holds_steps)
    hints = [(name, conversion.hint) for name, conversion in conversions.items()]
    # Beam would give the class a random name in each worker, and equal rows would not be one key.
    schema_id = str(uuid.uuid5(uuid.NAMESPACE_OID, repr(hints)))
    row = RowTypeConstraint.from_fields(hints, schema_id=schema_id).user_type
    to_columns = [conversion.to_values for conversion in conversions.values()]
    return _Conversion(row, partial(_rows, row, to_columns))


def _rows(row: type, to_columns: list[_ToValues], array: pa.StructArray) -> list:
    columns = [to_values(array.field(i)) for i, to_values in enumerate(to_columns)]
    tuples = zip(*columns, strict=True) if columns else itertools.repeat((), len(array))
    # A NamedTuple's own constructor is a Python function, and takes twice as long.
    return _with_nulls(list(map(tuple.__new__, itertools.repeat(row), tuples)), array)


def _numbers(array: pa.Array) -> list:
    if array.null_count:  # NumPy would turn the integers into floats.
        return array.to_pylist()
    return array.to_numpy(zero_copy_only=False).tolist()


def _strings(array: pa.Array) -> list:
    return array.to_numpy(zero_copy_only=False).tolist()


def _lists(to_items: _ToValues, array: pa.Array) -> list:
    if isinstance(array, pa.FixedSizeListArray):
        offsets = (array.offset + np.arange(len(array) + 1)) * array.type.list_size
    else:
        offsets = array.offsets.to_numpy()
    items = to_items(array.values[offsets[0] : offsets[-1]])
    bounds = itertools.pairwise((offsets - offsets[0]).tolist())
    return _with_nulls([items[start:stop] for start, stop in bounds], array)


def _maps(to_keys: _ToValues, to_items: _ToValues, array: pa.MapArray) -> list:
    def to_pairs(entries: pa.StructArray) -> list:
        return list(zip(to_keys(entries.field(0)), to_items(entries.field(1)), strict=True))

    return [None if pairs is None else dict(pairs) for pairs in _lists(to_pairs, array)]


def _timestamps(name: str, array: pa.Array) -> list:
    micros = _in_microseconds(name, pa.timestamp("us", array.type.tz), array).view(pa.int64())
    return [None if count is None else Timestamp(micros=count) for count in _numbers(micros)]


def _clock_values(name: str, datatype: pa.DataType, array: pa.Array) -> list:
    return _in_microseconds(name, datatype, array).to_pylist()


def _in_microseconds(name: str, datatype: pa.DataType, array: pa.Array) -> pa.Array:
    try:
        return array.cast(datatype)
    except pa.ArrowInvalid:
        raise ValueError(
            f"the column {name!r} has a value that is no whole number of microseconds, or too "
            "many, and a row cannot hold it: read tables, or give the column the type int64"
        ) from None


def _with_nulls(values: list, array: pa.Array) -> list:
    if array.null_count:
        for index in np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False)).tolist():
            values[index] = None
    return values
