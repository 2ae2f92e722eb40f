"""The least work that a job can take, with no pipeline around it."""

import array
import collections
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from beam_tfrecord import crc32c, read_records
from beam_tfrecord._format import codecs, deflate
from beam_tfrecord._storage.local_store import LocalStore
from benchmarks import digests, sides, workloads
from benchmarks.cases import Side

_CHUNK_BYTES = 1 << 20


def bare_reads(
    path: Path | str, records: Sequence[bytes], numbers: Iterable[int]
) -> Callable[[], Iterator[bytes]]:
    """Is told where each record is, copies it once out of the page cache, and computes its CRC."""
    starts = workloads.frame_starts(records)
    spans = [(len(records[n]), starts[n] + workloads.HEADER_BYTES) for n in numbers]

    def read() -> Iterator[bytes]:
        with open(path, "rb", buffering=0) as file:
            descriptor = file.fileno()
            for size, offset in spans:
                record = os.pread(descriptor, size, offset)
                crc32c(record)
                yield record

    return read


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
    """Computes each record's CRC, and writes a megabyte at a time with no frames."""
    groups = [records[at : at + 10] for at in range(0, len(records), 10)]

    def write() -> None:
        with LocalStore().create(str(folder / "bare")) as file:
            for group in groups:
                collections.deque(map(crc32c, group), maxlen=0)
                file.writelines(group)

    def cut_apart(_: Path) -> digests.Digest:
        with open(folder / "bare", "rb") as file:
            return digests.of_records(file.read(len(record)) for record in records)

    return sides.saver(write, folder, cut_apart)


def deflate_alone(records: Sequence[bytes], folder: Path) -> Side:
    """Deflates ready frames at our level, in memory."""
    path = folder / "frames"
    frames = memoryview(Path(workloads.saved(path, records)).read_bytes())
    chunks = [frames[at : at + _CHUNK_BYTES] for at in range(0, len(frames), _CHUNK_BYTES)]

    def work() -> list[bytes]:
        level = codecs.GZIP.default_level
        return [bytes(block) for chunk in chunks for block in deflate.deflate([chunk], level)]

    def output(blocks: list[bytes]) -> digests.Digest:
        path.write_bytes(zlib.decompressobj(wbits=-15).decompress(b"".join(blocks)))
        return digests.of_records(read_records(path))

    return Side(work, output)
