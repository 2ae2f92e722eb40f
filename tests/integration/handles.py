"""Checks Parquet output against the fields of the resource handles that TensorFlow made."""

import io
import json

import pyarrow.parquet as pq

from tests.integration.stores import get, names
from tests.support import HANDLES

TENSORS = HANDLES / "tensors.tfrecord"
EXPECTED = [json.loads(line) for line in (HANDLES / "expected.jsonl").read_text().splitlines()]

_SCALARS = "device", "container", "name", "hash_code", "maybe_type_name"


def assert_holds_the_handles(folder):
    shards = [name for name in names(folder) if name.endswith(".parquet")]
    tables = [pq.read_table(io.BytesIO(get(f"{folder}/{name}"))) for name in shards]
    found = [_fields(row, "dtype") for table in tables for row in table.to_pylist()]
    assert sorted(found) == sorted(_fields(row, "dtype_name") for row in EXPECTED)


def _fields(row, dtype):
    return [row[name] for name in _SCALARS], [part[dtype] for part in row["dtypes_and_shapes"]]
