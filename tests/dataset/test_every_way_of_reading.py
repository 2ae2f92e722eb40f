"""Every way of reading a Dataset agrees with `read_records`, and fails where it fails."""

import bz2
import gzip
import pickle
import tempfile
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tfrecord import DataLossError, Dataset, read_records
from beam_tfrecord._dataset import archive_index, catalog, frame_index, mapped_frames, table_streams
from beam_tfrecord._format import frames
from beam_tfrecord.protos import Example
from tests import strategies
from tests.support import CASES, corpus, framed, marked_pieces, saved

SCHEMA = pa.schema([pa.field("value", pa.binary(), nullable=False)])


def example(value):
    message = Example()
    message.features.feature["value"].bytes_list.value.append(value)
    return message.SerializeToString()


def in_chunks(records):
    return [records[at : at + 3] for at in range(0, len(records), 3)]


ENCODINGS = [
    framed,
    framed,
    lambda records: b"".join(marked_pieces(in_chunks(records))),
    lambda records: b"".join(marked_pieces(in_chunks(records), codec="zlib")),
    lambda records: gzip.compress(framed(records), mtime=0),
    lambda records: bz2.compress(framed(records)),
]


@st.composite
def contents(draw, is_damaged):
    data = draw(st.sampled_from(ENCODINGS))([example(value) for value in draw(strategies.records)])
    return draw(strategies.damaged(data)) if is_damaged else data


def until_error(read):
    """Returns what `read()` yields, and the DataLossError that ends it, if one does."""
    found = []
    try:
        for item in read():
            found.append(item)
    except DataLossError as error:
        return found, error
    return found, None


def records_in(batches):
    return (example(value) for batch in batches for value in batch["value"].to_pylist())


def check_agreement(dataset, expected, error):
    """`expected` and `error` are what `read_records` gave."""
    found, raised = until_error(lambda: dataset)
    assert (found, repr(raised)) == (expected, repr(error))
    ways = [
        lambda: (dataset[i] for i in range(len(dataset))),
        lambda: (dataset[i - len(dataset)] for i in range(len(dataset))),
        lambda: dataset.__getitems__(range(len(dataset) - 1, -1, -1))[::-1],
        lambda: pickle.loads(pickle.dumps(dataset)).__getitems__(range(len(dataset))),
    ]
    for way in ways:
        check_way(way, expected, error)


def check_way(way, expected, error):
    found, raised = until_error(way)
    assert (raised is None) == (error is None)
    assert found == (expected[: len(found)] if error else expected)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    files=st.booleans().flatmap(lambda bad: st.lists(contents(bad), min_size=1, max_size=3)),
    block_bytes=strategies.block_sizes.filter(lambda size: size > 7),
    few_rows=st.sampled_from([0, 100]),
    unmapped=st.sampled_from([0, 10_000]),
    kept_bytes=st.sampled_from([0, 1 << 20]),
    batch_size=st.integers(1, 7),
    ranks=st.integers(1, 4),
    seed=st.integers(),
)
def test_on_any_files(files, block_bytes, few_rows, unmapped, kept_bytes, batch_size, ranks, seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(frames, "BLOCK_BYTES", block_bytes),
        mock.patch.object(frame_index, "FEW_ROWS", few_rows),
        mock.patch.object(catalog, "FEW_ROWS", few_rows),
        mock.patch.object(catalog, "_READS_BEFORE_MAPS", unmapped),
        mock.patch.object(mapped_frames, "MOST_DESCRIPTORS", 1),
        mock.patch.object(archive_index, "_KEPT_BYTES", kept_bytes),
        mock.patch.object(table_streams, "WINDOW_BYTES", block_bytes * 10),
    ):
        paths = [saved(Path(folder, f"part{at}"), data) for at, data in enumerate(files)]
        expected, error = until_error(lambda: read_records(paths))
        dataset = Dataset(paths, schema=SCHEMA)
        check_agreement(dataset, expected, error)

        def of_all_ranks(**options):
            for rank in range(ranks):
                yield from records_in(dataset.batches(batch_size, shard=(rank, ranks), **options))

        check_way(of_all_ranks, expected, error)
        shuffled, raised = until_error(lambda: of_all_ranks(shuffle_seed=seed))
        if error:
            assert raised
            assert dataset.verify()
            with pytest.raises(pa.ArrowInvalid, match="offset"):
                pa.table(dataset)
        else:
            assert (sorted(shuffled), raised) == (sorted(expected), None)
            assert shuffled == list(records_in(dataset.batches(5, shuffle_seed=seed)))
            assert list(records_in([pa.table(dataset)])) == expected


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_on_the_files_that_other_readers_get_wrong(path):
    check_agreement(Dataset(path), *until_error(lambda: read_records(path)))


@pytest.mark.parametrize("entry", corpus())
def test_on_real_files(entry):
    expected, error = until_error(lambda: read_records(entry["path"], check_shards=False))
    assert len(expected) == entry["records"]
    check_agreement(Dataset(entry["path"], check_shards=False), expected, error)
