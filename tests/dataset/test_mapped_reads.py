"""Reads through maps: that they happen, when they must not, and that a cut file is no crash."""

import gc
import os
import random
import sys
from unittest import mock

import pytest

from beam_tfrecord import DataLossError, Dataset
from beam_tfrecord._dataset import catalog, mapped_frames
from beam_tfrecord._dataset.frame_index import FrameIndex
from tests.support import framed, our_gzip, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the shortcut")

RECORDS = [random.Random(number).randbytes(1 + number % 700) for number in range(3000)]
ORDER = random.Random(0).choices(range(3000), k=5000)  # Several calls' worth, with repeats.
IN_ORDER = [RECORDS[number] for number in ORDER]


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(catalog, "_READS_BEFORE_MAPS", 0)
    monkeypatch.setattr(mapped_frames, "_in_use", [])


def sharded(folder, shards):
    size = len(RECORDS) // shards
    for shard in range(shards):
        saved(folder / f"{shard:03}", framed(RECORDS[shard * size : (shard + 1) * size]))
    saved(folder / "000-empty", b"")
    return Dataset(folder)


def maps_of(folder):
    with open("/proc/self/maps") as lines:
        return sum(str(folder) in line for line in lines)


@pytest.mark.parametrize("shards", [3, 300])
def test_maps_give_every_record_and_go_with_the_dataset(tmp_path, shards):
    dataset = sharded(tmp_path, shards)
    with (
        mock.patch.object(FrameIndex, "record", side_effect=AssertionError),
        mock.patch.object(FrameIndex, "records", side_effect=AssertionError),
    ):
        assert dataset.__getitems__(range(3000)) == RECORDS
        assert dataset.__getitems__(ORDER) == [dataset[number] for number in ORDER] == IN_ORDER
    assert maps_of(tmp_path) == shards
    del dataset
    gc.collect()
    assert maps_of(tmp_path) == 0


@pytest.mark.parametrize("shards", [1, 100])
@pytest.mark.parametrize("size", [0, 5000])
def test_a_file_that_is_cut_under_its_map_is_an_error(tmp_path, shards, size):
    dataset = sharded(tmp_path, shards)
    assert dataset.__getitems__(range(3000)) == RECORDS
    os.truncate(tmp_path / f"{shards - 1:03}", size)
    for read in (lambda: dataset[2999], lambda: dataset.__getitems__(ORDER)):
        with pytest.raises((OSError, DataLossError), match=r"changed|truncated"):
            read()


def test_records_that_the_maps_cannot_give_are_read_all_the_same(tmp_path):
    records = [b"", b"x" * 100_000, *RECORDS[:100]]
    saved(tmp_path / "a", framed(records))
    saved(tmp_path / "b.gz", our_gzip([records]))
    saved(tmp_path / os.fsdecode(b"c\xff"), framed(records))
    dataset = Dataset(tmp_path)
    assert dataset.__getitems__(range(306)) == [dataset[at] for at in range(306)] == records * 3
    assert dataset.__getitems__(range(102)) == records
    assert dataset[-1] == records[-1]
    for number in (306, -307, 2**70):
        with pytest.raises(IndexError, match=f"no record {number}"):
            dataset[number]


@pytest.mark.parametrize(
    ("name", "value"),
    [("MOST_MAPS", 3), ("MOST_SHARE_OF_MEMORY", 1e-9), ("_can_gather", lambda: False)],
)
def test_nothing_is_mapped_past_the_limits_or_in_a_sandbox(tmp_path, monkeypatch, name, value):
    monkeypatch.setattr(mapped_frames, name, value)
    dataset = sharded(tmp_path, 3)
    assert dataset.__getitems__(ORDER) == IN_ORDER
    assert maps_of(tmp_path) == 0


def test_the_limits_are_for_all_datasets_together(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped_frames, "MOST_MAPS", 6)
    first, second = sharded(tmp_path, 3), Dataset(tmp_path)
    assert first.__getitems__(ORDER) == second.__getitems__(ORDER) == IN_ORDER
    assert maps_of(tmp_path) == 3
