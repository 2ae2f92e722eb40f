"""Worker processes behind a job service share one file, and a retry leaves exact output."""

import os
from pathlib import Path

import apache_beam as beam
import pytest

from beam_tfrecord import ReadFromTFRecord, WriteToTFRecord, read_records, write_records
from tests.support import run

RECORDS = [b"%0500d" % number for number in range(16_000)]
RETRY = ["--direct_num_workers=1", "--direct_runner_bundle_repeat=1"]


@pytest.mark.parametrize("name", ["data", "data.gz"])
def test_two_processes_read_one_file(tmp_path, portable, name):
    write_records(tmp_path / name, RECORDS)
    quarter = (tmp_path / name).stat().st_size // 4
    read = ReadFromTFRecord(tmp_path / name, desired_bundle_size=quarter)
    found = run(lambda p: p | read | beam.Map(lambda record: (os.getpid(), record)), *portable)
    processes, records = zip(*found, strict=True)
    assert len(set(processes) - {os.getpid()}) == 2
    assert sorted(records) == RECORDS


def fail_once(value, marker, victim):
    if value == victim and not marker.exists():
        marker.touch()
        raise OSError("this task was lost")
    return value


@pytest.mark.parametrize("shards", [0, 3])
def test_tasks_that_fail_once_leave_exact_output(tmp_path, portable, shards):
    write_records(tmp_path / "in", RECORDS)
    out = tmp_path / "out"
    markers = tmp_path / "while-writing", tmp_path / "while-committing"

    def build(p):
        records = p | ReadFromTFRecord(tmp_path / "in", desired_bundle_size=1 << 20)
        records |= "FailInRead" >> beam.Map(fail_once, markers[0], RECORDS[12_000])
        paths = records | WriteToTFRecord(out / "data", num_shards=shards)
        first = str(out / f"data-00000-of-{shards or 1:05d}")
        return paths | "FailInCommit" >> beam.Map(fail_once, markers[1], first)

    paths = run(build, *portable, *RETRY)
    assert all(map(Path.exists, markers))
    assert sorted(map(str, out.iterdir())) == sorted(set(paths))
    assert sorted(read_records(out)) == RECORDS
