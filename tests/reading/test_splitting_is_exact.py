"""However a file is cut, its ranges together equal one sequential read."""

import gzip
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tfrecord import DataLossError
from beam_tfrecord._format.codecs import GZIP, PLAIN
from beam_tfrecord._reading import long_records, ranges
from beam_tfrecord._reading.block import Mode
from beam_tfrecord._reading.scan import scan
from beam_tfrecord._reading.sequential import read_blocks
from beam_tfrecord._reading.source import open_source
from beam_tfrecord._reading.tasks import Task
from beam_tfrecord._storage.store import File
from beam_tfrecord._transforms.splitting import RangeTracker, ReadBlocksFn, plan
from tests import strategies
from tests.strategies import contents, cuts_of, in_memory, only_records, read_plainly
from tests.support import TEN, framed, our_gzip

plain_files = strategies.records.map(framed).flatmap(strategies.damaged)
_gzip_parts = st.one_of(
    st.lists(strategies.records.filter(bool), max_size=3).map(our_gzip),
    st.lists(strategies.records.filter(bool), max_size=3).map(lambda r: our_gzip(r, level=0)),
    strategies.records.map(lambda records: gzip.compress(framed(records), mtime=0)),
)
gzip_files = st.lists(_gzip_parts, min_size=1, max_size=3).map(b"".join).flatmap(strategies.damaged)
files = st.one_of(st.tuples(plain_files, st.just(PLAIN)), st.tuples(gzip_files, st.just(GZIP)))


def read_ranges(file, spans, mode):
    found = []
    for span in spans:
        with open_source(file) as source:
            found += contents(ranges.read_range(source, span, mode), mode is Mode.STRICT)
    return found


def counting_as_long(length):
    return mock.patch.object(long_records, "LONG_RECORD_BYTES", length)


def guessing(window):
    return mock.patch.multiple(ranges, WINDOW_BYTES=window, _is_cheap_to_walk=lambda *_: False)


@given(plain_files, strategies.block_sizes, strategies.read_sizes)
def test_a_sequential_read_equals_the_plain_readers(data, block_size, read_size):
    with in_memory(data, block_size, read_size) as file:
        assert contents(read_blocks(file, "uncompressed")) == read_plainly(data)


@given(plain_files, strategies.block_sizes)
def test_damage_inside_a_compressed_stream_is_read_as_in_a_plain_file(data, block_size):
    with in_memory(gzip.compress(data), block_size) as file:
        assert contents(read_blocks(file)) == read_plainly(data)


@given(files, strategies.block_sizes, strategies.read_sizes, st.data())
def test_static_cuts_with_a_handler(case, block_size, read_size, draws):
    data, codec = case
    with in_memory(data, block_size, read_size) as file:
        spans = ranges.cut_ranges(file, codec, draws.draw(cuts_of(data)), Mode.RECOVER)
        assert read_ranges(file, spans, Mode.RECOVER) == contents(read_blocks(file, codec.name))


@given(files, st.sampled_from([1, 30, 100, 4 << 20]), st.data())
def test_guessed_cuts_are_exact_or_fail(case, window, draws):
    data, codec = case
    with in_memory(data) as file, guessing(window):
        expected = contents(read_blocks(file, codec.name))
        is_sound = expected == only_records(expected)
        spans = ranges.cut_ranges(file, codec, draws.draw(cuts_of(data)), Mode.STRICT)
        try:
            found = read_ranges(file, spans, Mode.STRICT)
        except DataLossError as error:
            assert "splittable=False" in str(error)
            assert window < len(data) or not is_sound
        else:
            assert found == expected if is_sound else found != only_records(found)


@given(plain_files, strategies.block_sizes, strategies.read_sizes, st.sampled_from([0, 60]))
def test_the_shortcut_for_long_records_changes_nothing(data, block_size, read_size, length):
    with in_memory(data, block_size, read_size) as file, counting_as_long(length):
        with open_source(file, as_bytes=True) as source:
            found = contents(scan(source, PLAIN, 0, file.size, Mode.RECOVER))
        assert found == read_plainly(data)


def test_long_records_take_the_shortcut():
    records = [bytes([number]) * 100_000 for number in range(50)]
    with in_memory(framed(records)) as file, open_source(file, as_bytes=True) as source:
        blocks = list(scan(source, PLAIN, 0, file.size, Mode.STRICT))
    assert contents(blocks) == records
    assert all(isinstance(block.records, long_records.SeparateRecords) for block in blocks[1:])


@given(files, strategies.block_sizes, st.booleans(), st.data())
def test_dynamic_splits_and_checkpoints_at_any_moment(case, block_size, as_bytes, draws):
    data, codec = case
    fn = ReadBlocksFn(codec, Mode.RECOVER, as_bytes)
    with in_memory(data, block_size) as file, counting_as_long(0):
        task = 0, Task((file,), draws.draw(st.integers(50, 5000)))
        pending, found = [piece.span for _, piece in plan(codec, Mode.RECOVER, task)], []
        while pending:
            tracker = RangeTracker(pending.pop(0))
            for [(_, block)], _ in fn.process(task, tracker):
                found += contents([block])
                for fraction in draws.draw(st.lists(st.floats(0, 1), max_size=2)):
                    if split := tracker.try_split(fraction):
                        assert split[0].stop == split[1].start
                        pending.insert(0, split[1])
                assert 0 <= tracker.current_progress().fraction_completed <= 1
            tracker.check_done()
        assert found == contents(read_blocks(file, codec.name))


def test_a_nested_run_longer_than_the_window_fails_and_names_the_way_out():
    data = framed([b"first", framed(TEN * 5), b"last"])
    with in_memory(data) as file, guessing(100):
        owner, fooled = ranges.cut_ranges(file, PLAIN, [200], Mode.STRICT)
        with pytest.raises(DataLossError, match="splittable=False"):
            read_ranges(file, [owner], Mode.STRICT)
        with open_source(file) as source:
            faults = (block.fault for block in ranges.read_range(source, fooled, Mode.STRICT))
            assert "splittable=False" in next(filter(None, faults)).reason


def test_a_file_both_nested_and_cut_is_exact_with_a_handler():
    data = framed([b"first", framed(TEN * 5)])[:-4]
    with in_memory(data) as file, guessing(100):
        spans = ranges.cut_ranges(file, PLAIN, range(1, len(data)), Mode.RECOVER)
        assert read_ranges(file, spans, Mode.RECOVER) == [b"first", (21, len(data) - 21)]


def test_large_nested_records_are_walked_not_guessed():
    records = [framed([bytes(100_000)] * 60)] * 5
    with in_memory(framed(records)) as file:
        spans = ranges.plan_ranges(file, None, 10 << 20, Mode.STRICT)
        assert len(spans) == 3
        assert read_ranges(file, spans, Mode.STRICT) == records


def test_long_ranges_of_small_records_are_guessed_and_exact():
    with in_memory(framed(TEN) * 100_000) as file:
        spans = ranges.plan_ranges(file, None, 10 << 20, Mode.STRICT)
        assert [span.guessed for span in spans] == [False, True]
        assert read_ranges(file, spans, Mode.STRICT) == TEN * 100_000


@pytest.mark.parametrize(
    "data, range_bytes", [(framed(TEN), None), (gzip.compress(framed(TEN)), 5)]
)
def test_what_may_not_be_split_never_is(data, range_bytes):
    fn = ReadBlocksFn(None, Mode.STRICT)
    with in_memory(data, block_size=10) as file:
        (task,) = plan(None, Mode.STRICT, (0, Task((file,), range_bytes)))
        tracker = RangeTracker(fn.initial_restriction(task))
        splits = [tracker.try_split(0.5) for _ in fn.process(task, tracker)]
    assert len(splits) >= 10
    assert not any(splits)


@given(st.lists(st.floats(0, 1), max_size=12), st.integers(1, 4))
def test_a_group_of_files_can_be_split_between_any_two_blocks(fractions, files_to_a_block):
    fn, data = ReadBlocksFn(None, Mode.STRICT), framed(TEN)
    paths = [f"memory{number}" for number in range(9)]
    task = 0, Task(tuple(File(path, len(data)) for path in paths))
    pending, found = [fn.initial_restriction(task)], []
    with in_memory(data, block_size=files_to_a_block * len(data)):
        while pending:
            tracker = RangeTracker(pending.pop(0))
            for blocks, _ in fn.process(task, tracker):
                assert len(blocks) <= files_to_a_block
                found += [file.path for file, _ in blocks]
                if fractions and (split := tracker.try_split(fractions.pop())):
                    pending.insert(0, split[1])
            tracker.check_done()
    assert found == paths
