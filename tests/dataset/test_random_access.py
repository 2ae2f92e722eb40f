"""What a Dataset does with its files: how little it opens and holds, and when they change."""

import collections
import gzip
import io
import multiprocessing
import os
import pickle
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord import DataLossError, Dataset, TruncatedError, write_records
from beam_tfrecord._dataset import archive_index, catalog, frame_index
from beam_tfrecord._dataset.frame_sums import sound_payloads, sum_frames
from beam_tfrecord._format import frames
from beam_tfrecord._format.jit import Kernel
from beam_tfrecord._format.records import as_array
from beam_tfrecord._storage.local_store import LocalStore
from tests.folder_support import dataset_folder
from tests.support import framed, interpreted, our_gzip, plain_crc, saved

RECORDS = [b"%06d" % number for number in range(300)]
NO_COLUMNS = pa.schema([])
ENCODINGS = {
    "plain": framed,
    "marked": lambda records: our_gzip([records[:100], records[100:]], level=0),
    "stream": lambda records: gzip.compress(framed(records), 0, mtime=0),
}


@pytest.fixture(params=["file_by_file", "mapped"])
def each_way(request, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr(catalog, "_READS_BEFORE_MAPS", 0)


@pytest.mark.usefixtures("each_way")
def test_indices_are_those_of_a_list(tmp_path):
    dataset = Dataset(saved(tmp_path / "a", framed(RECORDS)))
    assert (dataset[np.int32(7)], dataset[-1], dataset[-300]) == (
        RECORDS[7],
        RECORDS[-1],
        RECORDS[0],
    )
    assert dataset.__getitems__(np.array([5, -1, 5])) == [RECORDS[5], RECORDS[-1], RECORDS[5]]
    assert dataset.__getitems__([]) == []
    for index in (300, -301, 2**70):
        with pytest.raises(IndexError, match=f"no record {index} in a Dataset of 300"):
            dataset[index]
        with pytest.raises(IndexError, match=f"no record {index} in"):
            dataset.__getitems__([0, index])
    for read in (dataset.__getitem__, lambda index: dataset.__getitems__([index])):
        with pytest.raises(TypeError):
            read(1.0)


def test_nothing_is_read_before_it_is_needed(tmp_path):
    dataset = Dataset(tmp_path / "*", check_shards=False)
    assert repr(dataset) == f"Dataset('{tmp_path}/*', check_shards=False)"
    saved(tmp_path / "a", framed(RECORDS))
    saved(tmp_path / "b", framed(RECORDS)[:-1])
    assert dataset[299] == RECORDS[299]
    with pytest.raises(TruncatedError):
        len(dataset)
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_a_folder_is_counted_by_its_metadata_and_each_shard_is_held_to_that(tmp_path):
    folder = dataset_folder(tmp_path, NO_COLUMNS, {"train": [RECORDS[:100], RECORDS[100:]]})
    saved(tmp_path / "train-00000-of-00002.tfrecord", framed(RECORDS[:99]))
    dataset = Dataset(folder)
    assert (len(dataset), dataset[100]) == (300, RECORDS[100])
    for read in (lambda: dataset[0], lambda: list(dataset), lambda: dataset.__getitems__([1])):
        with pytest.raises(TruncatedError, match="states 100 records"):
            read()
    assert [damage.path for damage in dataset.verify()] == [
        f"{folder}/train-00000-of-00002.tfrecord"
    ]


@pytest.mark.parametrize("at", [0, 9, 14, 20], ids=["length", "its_crc", "payload", "crc"])
@pytest.mark.usefixtures("each_way")
def test_every_read_checks_every_byte_of_a_frame(tmp_path, at):
    path = saved(tmp_path / "a", framed(RECORDS))
    dataset = Dataset(path)
    assert dataset[3] == RECORDS[3]
    data = bytearray(framed(RECORDS))
    data[3 * 22 + at] ^= 1
    rewrite_unnoticed(path, data)
    for read in (lambda: dataset[3], lambda: dataset.__getitems__(range(300))):
        with pytest.raises(DataLossError, match=r"offset 66: .* checksum mismatch"):
            read()
    assert dataset[4] == RECORDS[4]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_frames_sum_is_worked_out_without_its_payload(is_compiled):
    lengths = [0, 1, 7, 8, 255, 2031, 2032, 70_001, 2**20 + 5]
    whole = [framed([random.Random(length).randbytes(length)]) for length in lengths]
    offsets = np.cumsum([0, *map(len, whole)])
    stored = [int.from_bytes(frame[-4:], "little") for frame in whole]
    entries = np.array([*zip(offsets, [*stored, 0], strict=True)], frame_index.ENTRY)
    sums = entries["sum"][:-1]

    def count_sound(data):
        return len(sound_payloads(as_array(data), np.diff(offsets), sums.copy()))

    compiled = mock.patch.object(Kernel, "sized", lambda kernel, steps: kernel)
    with compiled if is_compiled else interpreted():
        sum_frames(entries)
        assert sums.tolist() == [plain_crc(frame) for frame in whole]
        data = b"".join(whole)
        assert count_sound(data) == len(whole)
        assert count_sound(data[:-1]) == len(whole) - 1
        for row, end in enumerate(offsets[1:]):
            damaged = data[: end - 1] + bytes([data[end - 1] ^ 1]) + data[end:]
            assert count_sound(damaged) == row


def test_long_records_are_indexed_without_being_read(tmp_path):
    records = [random.Random(number).randbytes(300_000) for number in range(40)]
    dataset = Dataset(saved(tmp_path / "a", framed(records)))
    sizes = []

    class Counted(io.FileIO):
        def readinto(self, target):
            sizes.append(super().readinto(target))
            return sizes[-1]

    with mock.patch.object(LocalStore, "open", lambda store, path: Counted(path)):
        assert len(dataset) == 40
    assert 0 < sum(sizes) < 3 << 20
    assert dataset.__getitems__(range(39, -1, -1)) == records[::-1]


def rewrite_unnoticed(path, data):
    before = os.stat(path)
    with open(path, "wb") as stream:
        stream.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("change", ["cut", "emptied", "reordered", "replaced", "deleted"])
@pytest.mark.usefixtures("each_way")
def test_a_file_that_changes_after_it_was_indexed_is_an_error(tmp_path, encoding, change):
    encode = ENCODINGS[encoding]
    path = saved(tmp_path / "a", encode(RECORDS))
    dataset = Dataset(path)
    assert len(dataset) == 300
    if change == "replaced":
        os.replace(saved(tmp_path / "b", encode(RECORDS[::-1])), path)
        os.utime(path, (1, 1))
    elif change == "deleted":
        os.remove(path)
    else:  # With the same time and, if reordered, the same size and sound frames in each place.
        other = {"cut": encode(RECORDS)[:3000], "emptied": b"", "reordered": encode(RECORDS[::-1])}
        rewrite_unnoticed(path, other[change])
    reads = [lambda: dataset[250], lambda: dataset.__getitems__(range(300))]
    if change != "reordered":
        reads += [lambda: next(iter(dataset)), lambda: pickle.loads(pickle.dumps(dataset))[0]]
    for read in reads:
        # With nothing else to tell it by, another file's chunks look like damage.
        with pytest.raises(
            (OSError, DataLossError), match=r"changed|No such file|No files|corrupt"
        ):
            read()


@pytest.mark.usefixtures("each_way")
def test_a_replaced_file_that_is_still_open_gives_the_records_that_it_had(tmp_path):
    dataset = Dataset(saved(tmp_path / "a", framed(RECORDS)))
    assert dataset[0] == RECORDS[0]
    os.replace(saved(tmp_path / "b", framed(RECORDS[::-1])), tmp_path / "a")
    assert dataset.__getitems__(range(300)) == RECORDS


def test_a_long_stream_is_read_in_order_and_refuses_to_be_quadratic(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(archive_index, "SMALL_STREAM_BYTES", 100)
    monkeypatch.setattr(archive_index, "_KEPT_BYTES", 0)
    records = RECORDS * 20
    dataset = Dataset(saved(tmp_path / "a", gzip.compress(framed(records))), schema=NO_COLUMNS)
    with pytest.raises(ValueError, match="beam-tfrecord convert"):
        next(dataset.batches(2, shuffle_seed=1))
    with pytest.raises(ValueError, match="one long gzip stream"):
        for index in range(5999, 0, -200):
            assert dataset[index] == records[index]

    dataset = pickle.loads(pickle.dumps(dataset))
    with mock.patch.object(LocalStore, "open", autospec=True, side_effect=LocalStore.open) as opens:
        for worker in range(16):
            assert [dataset[index] for index in range(worker, 6000, 16)] == records[worker::16]
    assert 16 <= opens.call_count <= 20


@pytest.mark.parametrize("suffix", [".gz", ".zlib"])
@pytest.mark.parametrize("count", [10, 3000, 20_000])
def test_our_own_archives_of_any_size_are_random_access(tmp_path, suffix, count):
    records = [b"%01000d" % number for number in range(count)]
    write_records(tmp_path / f"a{suffix}", records)
    dataset = Dataset(tmp_path)
    with mock.patch.object(archive_index, "_KEPT_BYTES", 0):
        for index in range(count - 1, -1, -max(count // 15, 1)):
            assert dataset[index] == records[index]


def test_a_store_gets_one_request_for_reads_that_are_near(tmp_path, monkeypatch):
    records = [b"%01000d" % number for number in range(1000)]
    monkeypatch.setattr(LocalStore, "is_remote", True)
    dataset = Dataset([saved(tmp_path / name, framed(records)) for name in "ab"])
    assert (len(dataset), dataset[1001]) == (2000, records[1])
    wanted = [999, 3, 0, 50, 1000, 900]
    with mock.patch.object(
        LocalStore, "read_into", autospec=True, side_effect=LocalStore.read_into
    ) as requests:
        assert dataset.__getitems__(wanted) == [records[index % 1000] for index in wanted]
    spans = sorted(
        (call.args[2] // 1016, len(call.args[3]) // 1016) for call in requests.mock_calls
    )
    assert spans == [(0, 1), (0, 51), (900, 100)]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it counts open files in /proc")
@pytest.mark.usefixtures("each_way")
def test_many_shards_take_few_open_files_and_a_small_pickle(tmp_path):
    for number in range(1000):
        saved(tmp_path / f"{number:04}", framed([b"%d" % number]))
    before = len(os.listdir("/proc/self/fd"))
    dataset = Dataset(tmp_path)
    assert dataset.__getitems__(range(1000)) == [b"%d" % number for number in range(1000)]
    assert len(os.listdir("/proc/self/fd")) <= before + frame_index.MOST_OPEN_FILES
    assert len(pickle.dumps(dataset)) < 1000
    del dataset
    assert len(os.listdir("/proc/self/fd")) <= before


def test_the_index_takes_at_most_sixteen_bytes_a_record(tmp_path):
    count = 1_000_000
    dataset = Dataset(saved(tmp_path / "a", framed([b"x" * 20]) * count))
    collections.deque(dataset, maxlen=0)  # Loads the kernels.
    tracemalloc.start()
    try:
        assert len(dataset) == count
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 8 * count < held <= 16 * count


def reads_rightly(dataset, seed):
    order = random.Random(seed).sample(range(len(dataset)), 200)
    expected = [RECORDS[index % 300] for index in order]
    return [dataset[index] for index in order] == dataset.__getitems__(order) == expected


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.usefixtures("each_way")
def test_threads_and_forked_children_share_one_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_index, "MOST_OPEN_FILES", 2)
    monkeypatch.setattr(frame_index, "_holders", collections.deque())
    monkeypatch.setattr(archive_index, "_KEPT_BYTES", 0)
    for number, encode in enumerate([framed] * 4 + [*ENCODINGS.values()]):
        saved(tmp_path / str(number), encode(RECORDS))
    dataset = Dataset(tmp_path)
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(reads_rightly, [dataset] * 6, range(6)))

    def in_child(seed):
        assert reads_rightly(dataset, seed)

    children = [
        multiprocessing.get_context("fork").Process(target=in_child, args=[n]) for n in range(2)
    ]
    for child in children:
        child.start()
    assert reads_rightly(dataset, 9)
    for child in children:
        child.join()
        assert child.exitcode == 0
