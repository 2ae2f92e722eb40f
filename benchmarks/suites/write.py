"""Pipelines that write records to local disk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from apache_beam.io import fileio, tfrecordio

from beam_tfrecord import TFRecordSink
from benchmarks import built_in, digests, floors, sides, workloads
from benchmarks.cases import Case, Side


def cases(folder: Path) -> Iterator[Case]:
    small, medium, large = workloads.small(), workloads.medium(), workloads.large() * 20
    yield built_in.writing("Write small", small * 30, folder, 5)
    yield built_in.writing("Write medium", medium * 40, folder)
    yield built_in.writing("Write medium, `num_shards=4`", medium * 30, folder, 5, num_shards=4)
    yield built_in.writing("Write small, `num_shards=200`", small * 12, folder, num_shards=200)

    case = built_in.writing("Write large", large, folder, 1.5)
    yield case
    out = folder / "out"
    floor = floors.bare_writes(large, out)
    job = "Floor of Write large: the CRC and the bare write calls"
    yield replace(case, job=job, ours=floor, goal=None)

    yield built_in.writing("Write 0-byte records", [b""] * 300_000, folder)
    yield built_in.writing("Write 50 MB records", workloads.huge() * 8, folder)
    job = "A whole pipeline that writes 10 records"
    yield built_in.whole(built_in.writing(job, medium[:10], folder))

    def routed(sink: object, records: Sequence[bytes]) -> Side:
        return sides.writer(partial(fileio.WriteToFiles, sink=sink), records, out)

    for name, records in (("small", small * 6), ("large", large[:2000])):
        yield Case(
            f"`TFRecordSink`, {name}",
            "a `FileSink` on the built-in's framing",
            len(records),
            digests.of_records(records),
            routed(TFRecordSink(), records),
            routed(_BuiltInSink(), records),
        )


class _BuiltInSink(fileio.FileSink):
    def open(self, fh: BinaryIO) -> None:
        self._file = fh

    def write(self, record: bytes) -> None:
        tfrecordio._TFRecordUtil.write_record(self._file, record)

    def flush(self) -> None:
        self._file.flush()
