"""A schema's columns and feature lists, and choosing among them."""

import dataclasses
from collections.abc import Iterable, Sequence

import pyarrow as pa

from beam_tfrecord._columnar.examples.kinds import (
    MAX_FEATURES,
    TOO_MANY_FEATURES,
    Key,
    describe,
)

FEATURE_LISTS = "feature_lists"  # The struct column that holds a SequenceExample's feature lists.


@dataclasses.dataclass(frozen=True)
class SchemaKey:
    """A schema as the key of a cache.

    Its own hash is slow, and its own equality ignores the length of a fixed list of tensors.
    """

    serialized: bytes
    schema: pa.Schema = dataclasses.field(compare=False)

    @classmethod
    def of(cls, schema: pa.Schema) -> "SchemaKey":
        _check_is_schema(schema)
        return cls(schema.serialize().to_pybytes(), schema)


def _check_is_schema(schema: object) -> None:
    if not isinstance(schema, pa.Schema):
        raise TypeError(f"schema must be a pyarrow.Schema, not {type(schema).__name__}")


def fields_of(schema: pa.Schema, sequences: bool) -> dict[Key, pa.Field]:
    """Returns the field of each feature and of each feature list, in the schema's order."""
    _check_is_schema(schema)
    fields: dict[Key, pa.Field] = {}
    for column in schema:
        is_list = holds_feature_lists(column, sequences)
        for field in column.type if is_list else [column]:
            if fields.setdefault((field.name, is_list), field) is not field:
                raise ValueError(f"the schema has {describe((field.name, is_list))} twice")
    if schema.names.count(FEATURE_LISTS) > 1:
        raise ValueError(f"the schema has the column {FEATURE_LISTS!r} twice")
    if len(fields) > MAX_FEATURES:
        raise ValueError(TOO_MANY_FEATURES)
    return fields


def holds_feature_lists(column: pa.Field, sequences: bool) -> bool:
    return sequences and column.name == FEATURE_LISTS and pa.types.is_struct(column.type)


def schema_of(fields: dict[Key, pa.Field]) -> pa.Schema:
    """The reverse of `fields_of`. The feature lists come last."""
    columns = [field for (_, is_list), field in fields.items() if not is_list]
    if lists := [field for (_, is_list), field in fields.items() if is_list]:
        if (FEATURE_LISTS, False) in fields:
            raise ValueError(
                f"a context feature is named {FEATURE_LISTS!r}, like the column of feature lists: "
                "read the two apart, with columns="
            )
        columns.append(pa.field(FEATURE_LISTS, pa.struct(lists)))
    return pa.schema(columns)


def checked_columns(columns: Iterable[str] | None) -> tuple[str, ...] | None:
    if columns is None:
        return None
    names = None if isinstance(columns, str) else list(columns)
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a list of feature names, not {columns!r}")
    if not 0 < len(names) <= MAX_FEATURES:
        raise ValueError(f"columns must name from 1 to {MAX_FEATURES:,} features")
    return tuple(dict.fromkeys(names))


def select(schema: pa.Schema, columns: Sequence[str] | None, sequences: bool) -> pa.Schema:
    """Keeps the features and the feature lists that have these names, in this order."""
    if columns is None:
        return schema
    fields = fields_of(schema, sequences)
    for name in columns:
        if (name, False) not in fields and (name, True) not in fields:
            raise ValueError(f"columns names {name!r}, but there is no such feature")
    chosen = schema_of({key: fields[key] for key in keys_named(columns) if key in fields})
    return chosen.with_metadata(schema.metadata) if schema.metadata else chosen


def keys_named(columns: Sequence[str]) -> list[Key]:
    return [(name, is_list) for is_list in (False, True) for name in columns]
