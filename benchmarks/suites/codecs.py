"""Compressed files: the time to read and write them, and the size of our gzip."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import zstandard
from apache_beam.io import tfrecordio

from beam_tfrecord import WriteToTFRecord
from benchmarks import built_in, digests, floors, sides, workloads
from benchmarks.cases import Case, Observation, Probe
from benchmarks.rows import Bound

_MOST_SIZE = 1.05


class _Codec(NamedTuple):
    suffix: str
    compress: Callable[[bytes], bytes]  # As another program would.
    read_repeats: int  # Of the medium workload. A slow codec gets fewer.
    written: int


_CODECS = [
    _Codec(".gz", partial(gzip.compress, compresslevel=6), 20, 60_000),
    _Codec(".deflate", zlib.compress, 12, 40_000),
    _Codec(".zst", zstandard.compress, 20, 80_000),
    _Codec(".bz2", bz2.compress, 2, 8_000),
    _Codec(".xz", partial(lzma.compress, preset=1), 4, 2_000),
]


def cases(folder: Path) -> Iterator[Case | Probe]:
    medium = workloads.medium()
    for codec in _CODECS:
        records, path = medium * codec.read_repeats, folder / f"foreign{codec.suffix}"
        frames = Path(workloads.saved(folder / "plain", records)).read_bytes()
        path.write_bytes(codec.compress(frames))
        job, goal = f"Read medium, anyone's `{codec.suffix}`", 4.0 if codec.suffix == ".gz" else 1
        yield built_in.reading(job, str(path), records, folder, goal)
    ours = workloads.saved(folder / "ours.gz", medium * 20)
    yield built_in.reading("Read medium, our `.gz`", ours, medium * 20, folder)

    for codec in _CODECS:
        records = (medium * 16)[: codec.written]
        job, goal = f"Write medium, `{codec.suffix}`", 2.5 if codec.suffix == ".gz" else 1
        case = built_in.writing(job, records, folder, goal, file_name_suffix=codec.suffix)
        yield case
        if codec.suffix == ".gz":
            floor = floors.bare_deflate(records, folder / "out")
            yield replace(case, job=f"Floor of {job}: deflate alone", ours=floor, goal=None)

    yield _size("medium", medium * 4, folder)
    yield _size("small", workloads.small(), folder)
    yield _size("medium, in 500 shards", workloads.medium(10_000), folder, shards=500)
    yield _size("medium, from bundles of 10 records", medium[:200], folder, shards=4, bundle=10)


def _size(
    name: str, records: Sequence[bytes], folder: Path, shards: int = 1, bundle: int | None = None
) -> Probe:
    job, out = f"Size of gzip, {name}", folder / "out"

    def observe() -> Observation:
        sizes, outputs = [], []
        for connector in (WriteToTFRecord, tfrecordio.WriteToTFRecord):
            write = connector(
                f"{sides.emptied(out)}/part", file_name_suffix=".gz", num_shards=shards
            )
            _write_in_bundles(records, bundle or len(records), write)
            sizes.append(sum(path.stat().st_size for path in digests.files_in(out)))
            outputs.append(digests.of_folder(out))
        ours, theirs = sizes
        detail = f"{ours:,} bytes, over {theirs:,} from {built_in.NAME}"
        return Observation([Bound(job, detail, ours / theirs, _MOST_SIZE)], outputs)

    return Probe(job, [digests.of_records(records)] * 2, observe)


def _write_in_bundles(records: Sequence[bytes], size: int, write: beam.PTransform) -> None:
    """`FnApiRunner` deals a shuffle's groups to its workers in turn, as one bundle for each."""
    groups = [records[at : at + size] for at in range(0, len(records), size)]

    def build(pipeline: beam.Pipeline) -> None:
        dealt = pipeline | beam.Create(enumerate(groups), reshuffle=False) | beam.GroupByKey()
        dealt | beam.ParDo(_OneGroupInABundle()).with_output_types(bytes) | write

    sides.run_pipeline(build, [f"--direct_num_workers={len(groups)}"])


class _OneGroupInABundle(beam.DoFn):
    def start_bundle(self) -> None:
        self._has_emitted = False

    def process(self, keyed: tuple[int, Iterable[Sequence[bytes]]]) -> Sequence[bytes]:
        if self._has_emitted:
            raise RuntimeError("the runner put two groups in one bundle")
        self._has_emitted = True
        _, (group,) = keyed
        return group
