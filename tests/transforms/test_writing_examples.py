"""`WriteExamples` in a runner: several workers, bad rows, streams and real sources."""

import datetime as dt
from decimal import Decimal

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.error_handling import CollectingErrorHandler

from beam_tfrecord import WriteExamples, decode_examples, encode_examples, read_records
from beam_tfrecord._transforms.examples_encoding import EncodeExamples
from tests.example_support import expected_rows
from tests.support import pipeline, run

TWO_WORKERS = "--direct_num_workers=2", "--direct_running_mode=multi_threading"


def in_two_bundles(p, first, second):
    """With two workers, each takes one key."""
    groups = p | beam.Create([(0, 0), (1, 1)]) | beam.GroupByKey()
    return groups | beam.FlatMap(lambda group: (first, second)[group[0]])


def test_the_rows_of_a_parquet_file_are_written_as_its_table_is(tmp_path):
    table = pa.table(
        {
            "at": [dt.datetime(2024, 1, 2, tzinfo=dt.UTC), None],
            "day": [dt.date(2024, 1, 2)] * 2,
            "price": pa.array([Decimal("1.5"), Decimal(0)], pa.decimal128(38, 9)),
            "user": [{"name": "a", "age": None}, {"name": None, "age": None}],
            "clicks": [[{"x": 1, "path": [1, 2]}], []],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    with pipeline() as p:
        for as_rows in (False, True):
            columns = ["user"] if as_rows else None
            read = beam.io.ReadFromParquet(str(tmp_path / "in.parquet"), columns=columns)
            rows = p | f"Read{as_rows}" >> read
            if as_rows:
                rows = rows | beam.Map(lambda row: beam.Row(user=beam.Row(**row["user"])))
            rows | f"Write{as_rows}" >> WriteExamples(str(tmp_path / f"out{as_rows}"))
    assert sorted(read_records(tmp_path / "outFalse*")) == sorted(encode_examples(table))
    users = encode_examples(table.select(["user"]))
    assert sorted(read_records(tmp_path / "outTrue*")) == sorted(users)


@pytest.mark.parametrize("schema", [None, pa.schema({"a": pa.list_(pa.int64())})])
def test_each_bad_row_goes_to_the_handler_and_costs_only_itself(tmp_path, schema):
    def elements(_):
        row = {"a": [0]}
        for n in range(1000):
            row["a"][0] = None if n == 500 else n
            yield row
        yield {"a": 1j}
        yield pa.table({"a": [[1000], [1, None], [1001]]})
        yield pd.DataFrame({"a": [[1002], [2**63]]})

    def build(p):
        with CollectingErrorHandler() as handler:
            write = WriteExamples(str(tmp_path / "out"), schema=schema).with_error_handler(handler)
            paths = p | beam.Create([0]) | beam.FlatMap(elements) | write
        return paths, handler.output()

    paths, refused = run(build)
    written = sorted(row["a"] for row in expected_rows(read_records(paths)))
    assert written == [[n] for n in range(1003) if n != 500]
    assert sorted(refused, key=repr) == [
        ({"a": 1j}, "feature 'a' holds a complex, which has no faithful form in a Feature"),
        ({"a": [1, None]}, "feature 'a' has a null inside a list"),
        ({"a": [2**63]}, "feature 'a' has a value past the range of int64"),
        ({"a": [None]}, "feature 'a' has a null inside a list"),
    ]


def test_workers_agree_on_one_tight_schema():
    first = [{"id": 1, "boxes": [], "name": np.nan}]
    second = [{"id": 2, "boxes": [{"x": 0.5}], "name": "b", "image": np.zeros((2, 2), "u1")}]

    def build(p):
        (parts,), schema = in_two_bundles(p, first, second) | EncodeExamples()
        return parts | beam.Flatten() | beam.FlatMap(list), schema

    records, [schema] = run(build, *TWO_WORKERS)
    assert sorted(records) == sorted(encode_examples(first + second))
    assert schema == pa.schema(
        [
            pa.field("boxes", pa.list_(pa.struct({"x": pa.float32()})), nullable=False),
            pa.field("id", pa.int64(), nullable=False),
            ("image", pa.fixed_shape_tensor(pa.uint8(), (2, 2))),
            ("name", pa.string()),
        ]
    )
    table = decode_examples(records, schema).sort_by("id")
    assert table["boxes"].to_pylist() == [[], [{"x": 0.5}]]


def test_several_collections_share_one_schema():
    def build(p):
        first, second = p | "A" >> beam.Create([{"a": []}]), p | "B" >> beam.Create([{"a": [0.5]}])
        parts, schema = (first, second) | EncodeExamples()
        return parts[0] | beam.Flatten() | beam.FlatMap(list), schema

    records, [schema] = run(build)
    assert decode_examples(records).to_pylist() == [{"a": []}]
    assert schema == pa.schema([pa.field("a", pa.list_(pa.float32()), nullable=False)])


def test_a_shuffled_write_does_not_depend_on_its_bundles(tmp_path):
    rows = [{"id": n, "pad": "x" * 1000, "tags": []} for n in range(5000)]
    rows.append({"tags": [["a"]]})
    for name, cut in [("a", 0), ("b", 3000)]:
        write = WriteExamples(str(tmp_path / name / "out"), num_shards=1, shuffle_seed=1)
        with pipeline(*TWO_WORKERS) as p:
            in_two_bundles(p, rows[cut:], rows[:cut]) | write
    (first,), (second,) = (tmp_path / "a").iterdir(), (tmp_path / "b").iterdir()
    assert first.read_bytes() == second.read_bytes()
    assert sorted(read_records(first)) == sorted(encode_examples(rows))


def test_a_stated_schema_comes_back_tight_and_an_empty_input_has_none():
    stated = pa.schema({"a": pa.int8(), "b": pa.string()})

    def build(p):
        some = p | "Some" >> beam.Create([{"a": 1}]) | "Stated" >> EncodeExamples(stated)
        none = p | "None" >> beam.Create([]) | "Empty" >> EncodeExamples()
        return some.schema, none.schema

    assert run(build) == ([stated.set(0, stated.field(0).with_nullable(False))], [])


def test_two_types_on_separate_workers_commit_nothing(tmp_path):
    first, second = [{"a": np.zeros((1, 2))}], [{"a": np.zeros((2, 1))}]
    write = WriteExamples(str(tmp_path / "out"))
    with pytest.raises(Exception, match="feature 'a' holds arrays of different shapes"):
        run(lambda p: in_two_bundles(p, first, second) | write, *TWO_WORKERS)
    assert not list(tmp_path.glob("out*"))


def test_a_stream_with_a_schema_is_written_window_by_window(tmp_path):
    stream = Stream()
    for second, value in [(1, []), (2, [1]), (11, [])]:
        stream = stream.add_elements([beam.window.TimestampedValue({"a": value}, second)])
    schema = pa.schema({"a": pa.list_(pa.float32())})
    write = WriteExamples(str(tmp_path / "out"), schema=schema, triggering_frequency=10)
    with pipeline("--streaming") as p:
        p | stream.advance_watermark_to_infinity() | write
    windows = [decode_examples(read_records(path)) for path in sorted(tmp_path.glob("out*"))]
    assert [sorted(table["a"].to_pylist()) for table in windows] == [[[], [1.0]], [[]]]


def test_a_streams_undecided_rows_are_written_once_each_even_if_late(tmp_path):
    def at(second, value):
        return [beam.window.TimestampedValue({"a": value}, second)]

    stream = Stream().add_elements(at(1, [])).add_elements(at(1, [])).add_elements(at(2, [1]))
    stream = stream.add_elements(at(11, [])).advance_watermark_to(15).add_elements(at(3, []))
    windows = beam.WindowInto(beam.window.FixedWindows(10), allowed_lateness=100)
    with pipeline("--streaming") as p:
        p | stream.advance_watermark_to_infinity() | windows | WriteExamples(str(tmp_path / "out"))
    rows = decode_examples(read_records(sorted(tmp_path.glob("out*"))))["a"].to_pylist()
    assert sorted(row or [] for row in rows) == [[], [], [], [], [1]]


def test_a_bad_schema_fails_at_construction(tmp_path):
    with pytest.raises(TypeError, match="feature 'a/b' cannot have the type map"):
        schema = pa.schema({"a": pa.struct({"b": pa.map_(pa.string(), pa.int8())})})
        WriteExamples(str(tmp_path / "out"), schema=schema)
