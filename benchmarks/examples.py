"""Examples to and from Arrow, beside tfx-bsl, `tf.data` and protos built by hand."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.io import tfrecordio

from beam_tfrecord import ReadExamples, WriteExamples, decode_examples, encode_examples
from beam_tfrecord.protos import Example
from benchmarks import workloads
from benchmarks.harness import Case, drain, run_pipeline

_BATCH_ROWS = 1000  # What tfx-bsl's own readers use.
_BATCH_BYTES = 10 << 20


def _shapes() -> Iterator[tuple[str, list[dict], bool]]:
    rng = random.Random(3)

    def floats(count: int) -> list[float]:
        return [rng.random() for _ in range(count)]

    def tokens(count: int) -> list[int]:
        return rng.choices(range(50_000), k=count)

    def sparse() -> dict:
        return {f"field_{i}": rng.randrange(1000) for i in rng.sample(range(1000), 20)}

    def sequence() -> dict:
        steps = rng.randint(10, 90)
        return {"ids": tokens(steps), "frames": [floats(8) for _ in range(steps)]}

    yield "1,000 sparse features", [sparse() for _ in range(1000)], False
    yield "2,048 token ids", [{"ids": tokens(2048), "label": i} for i in range(1000)], False
    yield "768-float embeddings", [{"vector": floats(768), "id": i} for i in range(1000)], False
    images = workloads.noise(100, 100_000, 100_000)
    yield "100 KB images", [{"image": image, "label": 1} for image in images], False
    yield "sequences", [{"label": i, "feature_lists": sequence()} for i in range(1000)], True


def _each(function: Callable[[Any], object], batches: Sequence[Any]) -> Callable[[], None]:
    def work() -> None:
        for batch in batches:
            function(batch)

    return work


def _coders(shape: str, records: list[bytes], sequences: bool, goal: float) -> Iterator[Case]:
    from tfx_bsl.coders import example_coder, sequence_example_coder

    rows = min(_BATCH_ROWS, _BATCH_BYTES * len(records) // sum(map(len, records)))
    distinct = [records[at : at + rows] for at in range(0, len(records), rows)]
    repeats = 20 // len(distinct)
    batches, count = distinct * repeats, len(records) * repeats
    decode = partial(decode_examples, sequences=sequences)
    if sequences:
        decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder("feature_lists")
    else:
        decoder = example_coder.ExamplesToRecordBatchDecoder()
    works = _each(decode, batches), _each(decoder.DecodeBatch, batches)
    yield Case(f"`decode_examples`, {shape}", "tfx-bsl", count, *works, goal)
    if not sequences:  # tfx-bsl writes no SequenceExamples.
        tables = [decoder.DecodeBatch(batch) for batch in distinct] * repeats
        encoder = example_coder.RecordBatchToExamplesEncoder()
        works = _each(encode_examples, tables), _each(encoder.encode, tables)
        yield Case(f"`encode_examples`, {shape}", "tfx-bsl", count, *works, goal)


def _reading(folder: Path, records: list[bytes], schema: pa.Schema) -> Case:
    import tensorflow as tf

    count = 400_000
    path = workloads.saved(folder / "examples", records, count)
    empty = workloads.saved(folder / "no-examples", records, 0)
    dtypes = {pa.int64(): tf.int64, pa.float32(): tf.float32, pa.large_binary(): tf.string}
    features = {
        field.name: tf.io.FixedLenFeature([], dtype, tf.zeros([], dtype))
        for field in schema
        for dtype in [dtypes[field.type]]
    }

    def parse(path: str) -> None:
        batches = tf.data.TFRecordDataset(path, buffer_size=1 << 20).batch(_BATCH_ROWS)
        for _ in batches.map(lambda batch: tf.io.parse_example(batch, features)):
            pass

    return Case(
        "`ReadExamples` with a schema",
        "`tf.data` and `parse_example`",
        count,
        drain(lambda: ReadExamples(path, schema)),
        partial(parse, path),
        2,
        drain(lambda: ReadExamples(empty, schema)),
        partial(parse, empty),
    )


def _by_hand(row: dict) -> bytes:
    example = Example()
    features = example.features.feature
    for name, value in row.items():
        if isinstance(value, int):
            features[name].int64_list.value.append(value)
        elif isinstance(value, float):
            features[name].float_list.value.append(value)
        else:
            features[name].bytes_list.value.append(value)
    return example.SerializeToString()


def _writing(folder: Path, table: pa.Table) -> Case:
    rows = [{k: v for k, v in row.items() if v is not None} for row in table.to_pylist()]
    repeats, prefix = 10, str(folder / "written")

    def write(sink: Callable[[], beam.PTransform], repeats: int) -> None:
        run_pipeline(lambda p: p | beam.Impulse() | beam.FlatMap(lambda _: rows * repeats) | sink())

    ours = partial(write, lambda: WriteExamples(prefix))
    peer = partial(write, lambda: beam.Map(_by_hand) | tfrecordio.WriteToTFRecord(prefix + "-peer"))
    return Case(
        "`WriteExamples` from dicts, medium",
        "protos by hand, and Beam's built-in",
        len(rows) * repeats,
        partial(ours, repeats),
        partial(peer, repeats),
        ours_idle=partial(ours, 0),
        peer_idle=partial(peer, 0),
    )


def cases(folder: Path) -> Iterator[Case]:
    medium = workloads.medium()
    yield from _coders("medium", medium, False, 4)
    lists = decode_examples(medium).schema
    scalars = pa.schema({field.name: field.type.value_type for field in lists})
    yield _reading(folder, medium, scalars)
    yield _writing(folder, decode_examples(medium, scalars))
    for shape, rows, sequences in _shapes():
        yield from _coders(shape, encode_examples(rows, sequences=sequences), sequences, 1)
