"""The least work that a job can take. Where the job is a pipeline, so is its floor."""

import array
import collections
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam

from beam_tfrecord import crc32c, read_records
from beam_tfrecord._format import codecs, deflate, frames
from beam_tfrecord._format.records import Bytes
from beam_tfrecord._storage.local_store import LocalStore
from benchmarks import digests, sides, workloads
from benchmarks.cases import Side

_BLOCK_BYTES = 1 << 20


def bare_reads(path: str, records: Sequence[bytes], idle_path: str) -> Side:
    """Is told where each record is, copies it once out of the page cache, and computes its CRC."""
    starts = [start + workloads.HEADER_BYTES for start in workloads.frame_starts(records)]
    _spans[:] = zip(map(len, records), starts, strict=True)
    return sides.reader(
        lambda source: beam.Impulse() | beam.FlatMap(_read, source), path, idle_path
    )


_spans: list[tuple[int, int]] = []  # Here, they stay out of Beam's pickles.


def _read(_: bytes, path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        descriptor = file.fileno()
        for size, offset in _spans if os.stat(path).st_size else ():
            record = os.pread(descriptor, size, offset)
            crc32c(record)
            yield record


def bare_lookup(path: str, records: Sequence[bytes]) -> Callable[[int], bytes]:
    """Finds a frame in an index of one open file, reads it, sums it and cuts the payload out."""
    starts = array.array("q", [*workloads.frame_starts(records), os.stat(path).st_size])
    descriptor = os.open(path, os.O_RDONLY | os.O_NOATIME)  # It closes with the suite's process.
    pread, payload = os.pread, slice(workloads.HEADER_BYTES, -4)

    def read(number: int) -> bytes:
        start = starts[number]
        frame = pread(descriptor, starts[number + 1] - start, start)
        crc32c(frame)
        return frame[payload]

    return read


def bare_writes(records: Sequence[bytes], folder: Path) -> Side:
    """Computes each record's CRC, and writes them with no frames."""

    def cut_apart(_: Path) -> digests.Digest:
        with open(folder / "part", "rb") as file:
            return digests.of_records(file.read(len(record)) for record in records)

    return _writer(_summed, records, folder, cut_apart)


def bare_deflate(records: Sequence[bytes], folder: Path) -> Side:
    """Is given each record in its frame, and writes a deflate stream with no envelope."""

    def inflate(_: Path) -> digests.Digest:
        blocks = (folder / "part").read_bytes()
        (folder / "plain").write_bytes(zlib.decompressobj(wbits=-15).decompress(blocks))
        return digests.of_records(read_records(folder / "plain"))

    framed = {record: b"".join(frames.frame_parts([record])) for record in set(records)}
    return _writer(_deflated, [framed[record] for record in records], folder, inflate)


def _summed(block: list[bytes]) -> Iterable[Bytes]:
    collections.deque(map(crc32c, block), maxlen=0)
    return block


def _deflated(block: list[bytes]) -> Iterable[Bytes]:
    return deflate.deflate([b"".join(block)], codecs.GZIP.default_level)


_Work = Callable[[list[bytes]], Iterable[Bytes]]


def _writer(
    work: _Work, values: Sequence[bytes], folder: Path, read_back: Callable[[Path], object]
) -> Side:
    count = _BLOCK_BYTES * len(values) // sum(map(len, values)) + 1
    return sides.writer(
        lambda path: beam.ParDo(_WriteFn(path, work, count)), values, folder, read_back
    )


class _WriteFn(beam.DoFn):
    """Writes what `work` makes of each `count` elements."""

    def __init__(self, path: str, work: _Work, count: int) -> None:
        self._path, self._work, self._count = path, work, count

    def start_bundle(self) -> None:
        self._file = LocalStore().create(self._path)
        self._block: list[bytes] = []

    def process(self, value: Any) -> None:
        self._block.append(value)
        if len(self._block) == self._count:
            self._file.writelines(self._work(self._block))
            self._block = []

    def finish_bundle(self) -> None:
        with self._file:
            self._file.writelines(self._work(self._block))
