"""Pipelines that read records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import apache_beam as beam
from apache_beam.io import tfrecordio
from apache_beam.transforms.error_handling import ErrorHandler

import beam_tfrecord
from beam_tfrecord import ReadFromTFRecord, ReadFromTFRecordBatched
from benchmarks import built_in, digests, floors, sides, workloads
from benchmarks.cases import Case
from benchmarks.digests import Digest


@beam.ptransform_fn
def read_with_handler(pipeline: beam.Pipeline, path: str) -> beam.PCollection:
    with ErrorHandler(beam.FlatMap(lambda _: None)) as handler:
        return pipeline | ReadFromTFRecord(path).with_error_handler(handler)


def cases(folder: Path) -> Iterator[Case]:
    def read(name: str, records: Sequence[bytes], goal: float = 1.0) -> Case:
        path = workloads.saved(folder / "records", records)
        return built_in.reading(f"Read {name}", path, records, folder, goal)

    small = workloads.small()
    yield read("small", small * 25, 10)
    yield read("medium", workloads.medium() * 60, 6)

    large = workloads.large() * 40
    case = read("large", large, 1.8)
    yield case
    floor = floors.bare_reads(str(folder / "records"), large, workloads.empty_file(folder))
    yield replace(case, job="Floor of Read large: one copy and the CRC", ours=floor, goal=None)

    frames = (workloads.saved(folder / "inner", small[at : at + 5]) for at in range(100))
    nested = [Path(path).read_bytes() for path in frames]
    mixed = workloads.noise(2000, 0, 300) + workloads.noise(20, 1000, 200_000)
    yield read("0-byte records", [b""] * 250_000)
    yield read("16-byte records", workloads.noise(1000, 16, 16) * 250)
    yield read("50 MB records", workloads.huge() * 8)
    yield read("mixed sizes", mixed * 100)
    yield read("nested frames", nested * 2000)

    records = small * 5
    pattern = workloads.saved_in_files(folder / "many", records, 10_000)
    yield built_in.reading("Read 10,000 files of 10 records", pattern, records, folder, 4)
    yield built_in.whole(
        replace(read("", small[:10]), job="A whole pipeline that reads 10 records")
    )
    yield from _other_readers(folder, small * 12)


def _other_readers(folder: Path, records: list[bytes]) -> Iterator[Case]:
    path, empty = workloads.saved(folder / "records", records), workloads.empty_file(folder)
    plain = built_in.reading("", path, records, folder)

    batched = sides.reader(ReadFromTFRecordBatched, path, empty, digests.of_batches)
    yield replace(plain, job="`ReadFromTFRecordBatched`, small", ours=batched)

    def read_all(transform: Callable[..., beam.PTransform]) -> sides.Transform:
        return lambda source: beam.Create([source]) | transform(with_filename=True)

    def named_rightly(pairs: list[tuple[str, bytes]]) -> Digest:
        return digests.of_records(record for name, record in pairs if name == path)

    ours, peer = (
        sides.reader(read_all(connector.ReadAllFromTFRecord), path, empty, named_rightly)
        for connector in (beam_tfrecord, tfrecordio)
    )
    yield replace(plain, job="`ReadAllFromTFRecord`, `with_filename`", ours=ours, peer=peer)

    handled = sides.reader(read_with_handler, path, empty)
    yield replace(plain, job="Read small, error handler", ours=handled)

    # Beam's connector stops at damage, so it gets a file of the records that we can save.
    sound = workloads.saved_with_damage(folder / "damaged", records, every=1000)
    yield replace(
        built_in.reading("", workloads.saved(folder / "sound", sound), sound, folder),
        job="Read small, 1 in 1,000 damaged",
        peer_name="Beam's built-in, on sound data",
        ours=sides.reader(read_with_handler, str(folder / "damaged"), empty),
    )
