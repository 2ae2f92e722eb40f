"""Reading and writing records, beside Beam's built-in connector and TensorFlow."""

import bz2
import collections
import gzip
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import zstandard
from apache_beam.io import fileio
from apache_beam.io import tfrecordio as builtin
from apache_beam.transforms.error_handling import ErrorHandler

import beam_tfrecord as ours
from beam_tfrecord.protos import ResourceHandleProto
from benchmarks import workloads
from benchmarks.harness import Case, drain, run_pipeline
from benchmarks.workloads import saved

BUILTIN = "Beam's built-in"
HANDLE_CODER = beam.coders.ProtoCoder(ResourceHandleProto)
FOREIGN: dict[str, Callable[[bytes], bytes]] = {
    ".gz": lambda data: gzip.compress(data, 6),
    ".deflate": zlib.compress,
    ".zst": zstandard.compress,
    ".bz2": bz2.compress,
    ".xz": lambda data: lzma.compress(data, preset=1),
}


def reading(
    job: str,
    path: str,
    count: int,
    goal: float = 1.0,
    read: Callable[[str], beam.PTransform] = ours.ReadFromTFRecord,
    peer: Callable[[str], beam.PTransform] = builtin.ReadFromTFRecord,
    peer_name: str = BUILTIN,
    peer_path: str | None = None,
) -> Case:
    empty = saved(Path(path).parent.parent / "empty", [], 0)
    works = [drain(lambda: read(path)), drain(lambda: peer(peer_path or path))]
    idle = [drain(lambda: read(empty)), drain(lambda: peer(empty))]
    return Case(job, peer_name, count, works[0], works[1], goal, idle[0], idle[1])


def writing(
    job: str,
    folder: Path,
    values: Sequence[Any],
    count: int,
    goal: float = 1.0,
    **options: Any,
) -> Case:
    """Both pipelines get their records from one `FlatMap`, whose time is included."""

    def work(transform: Any, count: int) -> Callable[[], None]:
        prefix = str(folder / "out" / "part")
        return lambda: run_pipeline(lambda p: emit(p, values, count) | transform(prefix, **options))

    mine, theirs = ours.WriteToTFRecord, builtin.WriteToTFRecord
    works = work(mine, count), work(theirs, count)
    return Case(job, BUILTIN, count, *works, goal, work(mine, 0), work(theirs, 0), folder / "out")


_emitted: list[Sequence[Any]] = [()]  # Out of the pipeline's graph, so that it is never pickled.


def emit(pipeline: beam.Pipeline, values: Sequence[Any], count: int) -> beam.PCollection:
    _emitted[0] = values
    source = beam.FlatMap(_go_round, count).with_output_types(type(values[0]))
    return pipeline | beam.Impulse() | source


def _go_round(_: bytes, count: int) -> Any:
    return itertools.islice(itertools.cycle(_emitted[0]), count)


def _fields(handle: ResourceHandleProto) -> tuple[Any, ...]:
    parts = [(p.dtype, [dim.size for dim in p.shape.dim]) for p in handle.dtypes_and_shapes]
    names = handle.device, handle.container, handle.name, handle.maybe_type_name
    return (*names, handle.hash_code, parts)


def _builtin_fields(path: str) -> beam.PTransform:
    return builtin.ReadFromTFRecord(path, HANDLE_CODER) | beam.Map(_fields)


@beam.ptransform_fn
def _handled(pipeline: Any, path: str) -> beam.PCollection:
    with ErrorHandler(beam.FlatMap(lambda _: None)) as handler:
        return pipeline | ours.ReadFromTFRecord(path).with_error_handler(handler)


def _read_all(transform: Any) -> Callable[[str], beam.PTransform]:
    return lambda path: beam.Create([path]) | transform(with_filename=True)


def read_cases(folder: Path) -> Iterator[Case]:
    data = folder / "data"
    small, count = workloads.small(), 1_500_000
    path = saved(data / "small", small, count)
    yield reading("Read small", path, count, 10)
    fields = "built-in, `ProtoCoder`, field access"
    yield reading(
        "Handles to columns", path, count, 10, ours.ReadResourceHandles, _builtin_fields, fields
    )

    count = 400_000
    path = saved(data / "small", small, count)
    yield reading(
        "`ReadFromTFRecordBatched`, small", path, count, read=ours.ReadFromTFRecordBatched
    )
    yield reading(
        "`ReadProtos`, small",
        path,
        count,
        read=lambda path: ours.ReadProtos(path, ResourceHandleProto),
        peer=_builtin_fields,
        peer_name=fields,
    )
    yield reading(
        "Read small, `ProtoCoder`",
        path,
        count,
        read=lambda path: ours.ReadFromTFRecord(path, HANDLE_CODER),
        peer=lambda path: builtin.ReadFromTFRecord(path, HANDLE_CODER),
    )
    transforms = _read_all(ours.ReadAllFromTFRecord), _read_all(builtin.ReadAllFromTFRecord)
    yield reading("`ReadAllFromTFRecord`, `with_filename`", path, count, 1, *transforms)
    yield reading("Read small, error handler", path, count, read=_handled)
    damaged = bytearray(Path(path).read_bytes())
    damaged[::150_001] = bytes(byte ^ 1 for byte in damaged[::150_001])
    (data / "damaged").write_bytes(damaged)
    job, peer_name = "Read small, 1 in 1,000 damaged", "built-in, on sound data"
    yield reading(job, f"{data}/damaged", count, read=_handled, peer_name=peer_name, peer_path=path)

    nested = [Path(saved(data / "inner", small[n:], 5)).read_bytes() for n in range(100)]
    mixed = workloads.noise(2000, 0, 300) + workloads.noise(20, 1000, 200_000)
    shapes = [
        ("medium", workloads.medium(), 600_000, 6.0),
        ("large", workloads.large(), 15_000, 1.3),
        ("0-byte records", [b""], 400_000, 1.0),
        ("16-byte records", workloads.noise(1000, 16, 16), 400_000, 1.0),
        ("50 MB records", workloads.noise(1, 50_000_000, 50_000_000), 20, 1.0),
        ("mixed sizes", mixed, 300_000, 1.0),
        ("nested frames", nested, 300_000, 1.0),
    ]
    for name, records, count, goal in shapes:
        yield reading(f"Read {name}", saved(data / "shape", records, count), count, goal)

    for index in range(10_000):
        saved(folder / "many" / f"part-{index}", small[index:], 10)
    yield reading("Read 10,000 files of 10 records", f"{folder}/many/*", 100_000)


def codec_cases(folder: Path) -> Iterator[Case]:
    medium = workloads.medium()
    for suffix, compress in FOREIGN.items():
        count = {".bz2": 20_000, ".xz": 50_000}.get(suffix, 200_000)
        path = folder / "data" / f"foreign{suffix}"
        path.write_bytes(compress(Path(saved(path.with_suffix(""), medium, count)).read_bytes()))
        goal = 4.0 if suffix == ".gz" else 1.0
        yield reading(f"Read medium, anyone's `{suffix}`", str(path), count, goal)
    yield reading("Read medium, our `.gz`", saved(folder / "data/our.gz", medium, 200_000), 200_000)
    for suffix in FOREIGN:
        count = {".bz2": 10_000, ".xz": 5_000}.get(suffix, 100_000)
        goal = 2.5 if suffix == ".gz" else 1
        job = f"Write medium, `{suffix}`"
        yield writing(job, folder, medium, count, goal, file_name_suffix=suffix)


def write_cases(folder: Path) -> Iterator[Case]:
    small = workloads.small()
    yield writing("Write small", folder, small, 1_500_000, 5)
    yield writing(
        "Write medium, `num_shards=4`", folder, workloads.medium(), 300_000, 6, num_shards=4
    )
    yield writing("Write small, `num_shards=200`", folder, small, 400_000, num_shards=200)
    yield writing("Write large", folder, workloads.large(), 8_000)
    yield writing("Write 0-byte records", folder, [b""], 500_000)
    yield writing("Write 50 MB records", folder, workloads.noise(1, 50_000_000, 50_000_000), 16)
    handles = list(map(ResourceHandleProto.FromString, small))
    yield writing("Write small, `ProtoCoder`", folder, handles, 400_000, coder=HANDLE_CODER)

    def route(sink: fileio.FileSink) -> Callable[[], None]:
        return lambda: run_pipeline(
            lambda p: emit(p, small, 200_000) | fileio.WriteToFiles(f"{folder}/routed", sink=sink)
        )

    peer = "a `FileSink` on the built-in's framing"
    yield Case("`TFRecordSink`, small", peer, 200_000, route(ours.TFRecordSink()), route(_Sink()))


class _Sink(fileio.FileSink):
    def open(self, fh: Any) -> None:
        self._file = fh

    def write(self, record: bytes) -> None:
        builtin._TFRecordUtil.write_record(self._file, record)

    def flush(self) -> None:
        self._file.flush()


def function_cases(folder: Path) -> Iterator[Case]:
    import google_crc32c
    import tensorflow as tf

    def exhaust(make: Callable[[], Any]) -> Callable[[], object]:
        return lambda: collections.deque(make(), maxlen=0)

    def write_with_tensorflow(records: list[bytes]) -> None:
        with tf.io.TFRecordWriter(f"{folder}/out/theirs") as writer:
            for record in records:
                writer.write(record)

    def cases(name: str, records: list[bytes], goal: float, batch: int) -> Iterator[Case]:
        path, count = saved(folder / name, records, len(records)), len(records)
        peer = exhaust(lambda: tf.data.TFRecordDataset(path).batch(batch))
        read = exhaust(lambda: ours.read_records(path))
        yield Case(f"`read_records`, {name}", "`tf.data`, batched", count, read, peer, goal)
        follow = exhaust(lambda: ours.RecordReader(path))
        yield Case(f"`RecordReader`, {name}", "`tf.data`, batched", count, follow, peer)
        yield Case(
            f"`write_records`, {name}",
            "`tf.io.TFRecordWriter`",
            count,
            lambda: ours.write_records(folder / "out" / "ours", records),
            lambda: write_with_tensorflow(records),
            output=folder / "out",
        )

    for name, records in (("small", workloads.small() * 10), ("large", workloads.large() * 10)):
        works = [exhaust(partial(map, crc, records)) for crc in (ours.crc32c, google_crc32c.value)]
        yield Case(f"`crc32c`, {name}", "`google-crc32c`", len(records), works[0], works[1])
    yield from cases("small", workloads.small() * 50, 8, 4096)
    yield from cases("large", workloads.large() * 20, 1, 16)
