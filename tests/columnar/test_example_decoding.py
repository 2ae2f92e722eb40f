"""Decoding gives what protobuf's own parser gives, or a clear error."""

import ctypes
import itertools
import json
import mmap
import random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tfrecord import decode_examples, infer_schema, read_records
from beam_tfrecord._columnar.examples.decoder import ExampleDecoder
from beam_tfrecord._columnar.examples.kinds import MAX_FEATURES
from beam_tfrecord._format.records import Records
from tests import support
from tests.example_support import (
    assert_agrees_with_protobuf,
    both_ways,  # noqa: F401
    entry,
    example,
    expected_rows,
    field,
    rows_of,
    wire_records,
)

BOTH_WAYS = pytest.mark.usefixtures("both_ways")

WIRE = json.loads((support.CASES / "example_wire.json").read_text())
WIRE_ERRORS = {
    "conflict": "record 1: feature 'a' holds float values, but elsewhere it holds int64",
    "conflict with empty list": "record 1: feature 'a' holds float",
    "non-UTF8 key": "record 0: .* name is not UTF-8",
    "garbage": "record 1: .* malformed",
    "SequenceExample given": "record 0: .* ReadSequenceExamples",
}


@pytest.mark.parametrize("name", WIRE)
@BOTH_WAYS
def test_wire_cases(name):
    records = [bytes.fromhex(text) for text in WIRE[name]]
    if name in WIRE_ERRORS:
        with pytest.raises(ValueError, match=WIRE_ERRORS[name]):
            decode_examples(records)
    elif name == "unknown in map entry":  # Python's protobuf drops such an entry.
        assert rows_of(decode_examples(records)) == [{"a": [1]}]
    else:
        assert rows_of(decode_examples(records)) == expected_rows(records)


@pytest.mark.parametrize("sequences", [False, True])
@settings(max_examples=max(settings().max_examples, 150))
@given(data=st.data())
@BOTH_WAYS
def test_any_legal_encoding_decodes_as_in_protobuf(sequences, data):
    records = data.draw(st.lists(wire_records(sequences), max_size=4))
    table = decode_examples(records, sequences=sequences)
    assert rows_of(table) == expected_rows(records, sequences)


@pytest.mark.parametrize("sequences", [False, True])
def test_every_cut_and_changed_byte_gives_protobufs_result_or_a_refusal(sequences):
    lists = {"s": [[1, 2], None, []], "t": [[b"x"]]} if sequences else None
    record = example({"a": [1, -1, 300], "name of some length": [b"xy", b""], "f": [0.5]}, lists)
    for at in range(len(record)):
        assert_agrees_with_protobuf([record[:at]], sequences)
        for byte in (0, 1, 0x0B, 0x7F, 0x80, 0xFF, record[at] ^ 8):
            changed = record[:at] + bytes([byte]) + record[at + 1 :]
            assert_agrees_with_protobuf([record, changed, record], sequences)


@pytest.mark.parametrize(
    "entry", support.corpus(lambda entry: entry["payload"].endswith("Example"))
)
def test_corpus_decodes_as_in_protobuf(entry):
    sequences = entry["payload"] == "tensorflow.SequenceExample"
    records = list(read_records(entry["path"]))
    table = decode_examples(records, sequences=sequences)
    assert rows_of(table) == expected_rows(records, sequences)
    assert len(table) == entry["records"]
    assert infer_schema(entry["path"], sequences=sequences) == table.schema


@pytest.mark.parametrize(
    "entry", support.corpus(lambda entry: not entry["payload"].endswith("Example"))
)
def test_corpus_files_of_other_types_are_refused(entry):
    with pytest.raises(ValueError, match=r"not a tf\.Example"):
        infer_schema(entry["path"])


@pytest.mark.parametrize("name", ["", "n", "a longer name"])
def test_every_changed_bit_of_a_short_entry_gives_protobufs_result_or_a_refusal(name):
    """The parser has a shortcut for these, once it has met the name."""
    integers = [[0], [300], [2**49], [2**55], [2**56], [-1], [1, 1], [1, 300], [300, 1], [1] * 8]
    strings = [[b""], [b"x"], [b"x", b"y"], [b"\x80" * 8], [b"x" * (119 - len(name))], [b"x" * 120]]
    for values in [*integers, [0.5], [0.5, 1.5], *strings]:
        record = example({name: values})
        for at, bit in itertools.product(range(min(len(record), 40)), range(8)):
            changed = record[:at] + bytes([record[at] ^ 1 << bit]) + record[at + 1 :]
            assert_agrees_with_protobuf([record, changed, record + record, record], False)


def test_default_types_and_order():
    table = decode_examples([example({"z": [1], "a": [0.5], "m": [b"x"], "unset": None})])
    assert table.schema == pa.schema(
        {
            "a": pa.large_list(pa.float32()),
            "m": pa.large_list(pa.large_binary()),
            "unset": pa.null(),
            "z": pa.large_list(pa.int64()),
        }
    )


def test_a_context_feature_and_a_feature_list_may_share_a_name():
    records = [example({"a": [1]}, {"a": [[b"x"], None], "none": []}), example({}, {})]
    assert decode_examples(records, sequences=True).to_pylist() == [
        {"a": [1], "feature_lists": {"a": [[b"x"], None], "none": []}},
        {"a": None, "feature_lists": {"a": None, "none": None}},
    ]


def test_a_context_feature_named_like_the_struct_is_not_lost():
    records = [example({"feature_lists": [1]}, {"s": [[2]]})]
    with pytest.raises(ValueError, match="context feature is named 'feature_lists'"):
        decode_examples(records, sequences=True)
    table = decode_examples(records, columns=["feature_lists"], sequences=True)
    assert table.to_pylist() == [{"feature_lists": [1]}]


def test_the_steps_of_a_feature_list_share_a_kind():
    with pytest.raises(ValueError, match="record 0: a step of feature list 's' holds bytes"):
        decode_examples([example({}, {"s": [[1], [b"x"], [2]]})], sequences=True)


def test_the_rarer_kind_is_the_one_refused():
    records = [example({"a": [1]}), example({"a": [b"x"]}), example({"a": [b"y"]})]
    table, rejections = ExampleDecoder()(Records.of(records))
    assert table.to_pydict() == {"a": [[b"x"], [b"y"]]}
    assert [row for row, _ in rejections] == [0]


def test_a_malformed_record_adds_no_column():
    records = [example({"a": [1]}), example({"b": [1]}) + b"\xff"]
    table, rejections = ExampleDecoder()(Records.of(records))
    assert (table.to_pydict(), len(rejections)) == ({"a": [[1]]}, 1)


@BOTH_WAYS
def test_names_that_differ_only_in_the_middle_stay_apart():
    features = {f"{'x' * n}{i}{'x' * n}": [i] for n in range(20) for i in range(3)}
    features |= {"\0" * n: [n] for n in range(10)}
    assert rows_of(decode_examples([example(features)] * 2)) == [features] * 2


@pytest.mark.parametrize("before", range(9))
@BOTH_WAYS
def test_a_varint_of_eleven_bytes_is_malformed(before):
    packed = b"\x01" * before + b"\x80" * 10 + b"\x01"
    with pytest.raises(ValueError, match="malformed"):
        decode_examples([field(1, entry(b"a", field(3, field(1, packed))))])


@pytest.mark.parametrize(
    ("groups", "accepted"),
    [
        (b"\x2b\x33\x34\x2c", True),
        (b"\x2b" * 32 + b"\x2c" * 32, True),
        (b"\x2b\x33\x3c\x2c", False),
        (b"\x2b", False),
        (b"\x2c", False),
        (b"\x2b" * 33 + b"\x2c" * 33, False),
    ],
)
@BOTH_WAYS
def test_unknown_groups_are_skipped_if_they_nest_properly(groups, accepted):
    table, rejections = ExampleDecoder()(Records.of([groups + example({"a": [1]})]))
    assert (len(table), len(rejections)) == (accepted, not accepted)


@pytest.mark.parametrize("record", [b"\x08\x01", b"\x0a\x00\x28\x01", field(1, b"\x08\x01")])
def test_signs_of_another_message_type_are_refused(record):
    with pytest.raises(ValueError, match="another type of message"):
        decode_examples([record])


def test_records_denser_than_expected_decode_whole():
    record = example({"a": [b""] * 5000}, {"s": [None] * 5000 + [[1]]})
    table = decode_examples([record] * 3, sequences=True)
    assert rows_of(table) == expected_rows([record] * 3, True)


def test_memory_does_not_follow_rows_times_names():
    records = [example({f"{i:05}": [i]}) for i in range(MAX_FEATURES)]
    before = pa.total_allocated_bytes()
    table = decode_examples(records)
    assert pa.total_allocated_bytes() - before < MAX_FEATURES**2 * 8 / 10
    assert table["09999"].drop_null().to_pylist() == [[9999]]
    with pytest.raises(ValueError, match="record 10000: there are more than 10,000 distinct"):
        decode_examples([*records, example({"one more": [1]})])


@BOTH_WAYS
@pytest.mark.parametrize("most_bits", [7, 16, 56, 57, 64])
def test_long_runs_of_integers(most_bits):
    rng = random.Random(most_bits)
    lengths = [*range(60, 140, 3), 1000]
    runs = [[rng.getrandbits(rng.randint(1, most_bits)) for _ in range(n)] for n in lengths]
    records = [example({"a": [n - (n >> 63 << 64) for n in run]}) for run in runs]
    assert rows_of(decode_examples(records)) == expected_rows(records)


@BOTH_WAYS
@pytest.mark.parametrize("before", range(300, 309))
def test_a_varint_of_eleven_bytes_is_found_in_a_long_run(before):
    packed = b"\x01" * before + b"\x80" * 10 + b"\x01" * 300
    with pytest.raises(ValueError, match="malformed"):
        decode_examples([field(1, entry(b"a", field(3, field(1, packed))))])


def test_long_records_are_read_where_they_lie_even_at_the_end_of_a_page():
    last = example({"image": [bytes(range(256)) * 200], "z": [b"tail"]})
    page, size = mmap.PAGESIZE, -(-len(last) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, size + page)
    memory[size - len(last) : size] = last
    beyond = ctypes.c_void_p(pa.py_buffer(memory).address + size)
    assert ctypes.CDLL(None).mprotect(beyond, page, 0) == 0  # To read that page is now to crash.
    records = [last, b"", memoryview(memory)[size - len(last) : size], example({"z": [b"x"]})]
    assert rows_of(decode_examples(records)) == expected_rows(list(map(bytes, records)))


def test_names_that_python_has_hashed_are_found_by_machine_code():
    features = {f"{'name' * (n % 7)}{n}": [n] for n in range(200)}
    with support.interpreted():
        decoder = ExampleDecoder(pa.schema(dict.fromkeys(features, pa.list_(pa.int64()))))
    assert rows_of(decoder(Records.of([example(features)]))[0]) == [features]


def test_a_single_record_is_not_a_list_of_records():
    with pytest.raises(TypeError, match="list of bytes"):
        decode_examples(example({"a": [1]}))
