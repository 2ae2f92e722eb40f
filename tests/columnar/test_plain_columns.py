"""Columns that Arrow is handed in one message equal those that Arrow itself builds."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tfrecord import decode_examples
from tests.example_support import both_ways, example  # noqa: F401

FLOATS = st.floats(width=32, allow_nan=False)
VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.int8(): st.integers(-128, 127),
    pa.uint16(): st.integers(0, 2**16 - 1),
    pa.uint32(): st.integers(0, 2**32 - 1),
    pa.bool_(): st.integers(0, 1),
    pa.date32(): st.integers(0, 20_000),
    pa.float32(): FLOATS,
    pa.float64(): FLOATS,
    pa.binary(): st.binary(max_size=20),
    pa.large_binary(): st.binary(max_size=20),
}
# Each with the fewest and the most values in a row.
SHAPES = [
    (lambda datatype: datatype, 1, 1),
    (lambda datatype: pa.list_(datatype, 3), 3, 3),
    (pa.list_, 1, 5),
    (pa.large_list, 1, 5),
]


@st.composite
def columns(draw, rows):
    value_type = draw(st.sampled_from([*VALUES]))
    shape, fewest, most = draw(st.sampled_from(SHAPES))
    lists = st.lists(VALUES[value_type], min_size=fewest, max_size=most)
    cells = draw(st.sampled_from([lists, st.none(), lists | st.none()]))
    features = draw(st.lists(cells, min_size=rows, max_size=rows))
    values = features if most > 1 else [feature and feature[0] for feature in features]
    given_as = pa.int64() if value_type == pa.bool_() else value_type
    return features, pa.array(values, shape(given_as)).cast(shape(value_type))


@given(st.integers(0, 10).flatmap(lambda rows: st.lists(columns(rows), min_size=1, max_size=5)))
@pytest.mark.usefixtures("both_ways")
def test_any_mix_of_types_with_nulls_and_absent_columns(drawn):
    names = list(map(str, range(len(drawn))))
    expected = pa.table([array for _, array in drawn], names)
    rows = zip(*(features for features, _ in drawn), strict=True)
    records = [example({n: f for n, f in zip(names, row, strict=True) if f}) for row in rows]
    table = decode_examples(records, expected.schema)
    table.validate(full=True)
    assert table == pickle.loads(pickle.dumps(table)) == expected


@pytest.mark.parametrize(("value", "dtype"), [(7, np.int64), (0.5, np.float32)])
def test_a_null_has_zeros_under_it(value, dtype):
    datatype = pa.from_numpy_dtype(dtype)
    rows = [{"a": [value], "b": [b"\xff" * 16]}, {}, {}] * 50
    (column,) = decode_examples(map(example, rows), pa.schema({"a": datatype}))["a"].chunks
    stored = np.frombuffer(column.buffers()[1], dtype)
    assert stored.tolist() == [value, 0, 0] * 50
