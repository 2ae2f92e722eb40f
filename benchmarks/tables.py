"""The other table transforms, beside Beam's built-in connector with tfx-bsl or protobuf."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.io import tfrecordio as builtin

import beam_tfrecord as ours
from beam_tfrecord.protos import SequenceExample
from benchmarks import workloads
from benchmarks.harness import Case, run_pipeline
from benchmarks.records import emit, reading

_PEER = "built-in and tfx-bsl"
_ROWS = 1000


def _decode(kind: str, records: list[bytes]) -> Any:
    from tfx_bsl.coders import example_coder, sequence_example_coder

    if kind == "examples":
        return example_coder.ExamplesToRecordBatchDecoder().DecodeBatch(records)
    return sequence_example_coder.SequenceExamplesToRecordBatchDecoder("lists").DecodeBatch(records)


def _encode(table: Any) -> list[bytes]:
    from tfx_bsl.coders import example_coder

    return example_coder.RecordBatchToExamplesEncoder().encode(table)


def _by_hand(row: dict[str, Any]) -> bytes:
    message = SequenceExample()
    message.context.feature["label"].int64_list.value.append(row["label"])
    steps = message.feature_lists.feature_list["frames"].feature
    for frame in row["feature_lists"]["frames"]:
        steps.add().float_list.value.extend(frame)
    return message.SerializeToString()


def _peer_read(kind: str, path: str) -> beam.PTransform:
    batches = builtin.ReadFromTFRecord(path) | beam.BatchElements(_ROWS, _ROWS)
    return batches | beam.Map(partial(_decode, kind))


def _writing(
    job: str, peer: str, out: Path, values: list, rows: int, write: Any, step: Any
) -> Case:
    """Writes each of `values` 20 times. A value holds `rows` rows."""

    def work(is_ours: bool, count: int) -> None:
        sink = write(f"{out}/a") if is_ours else step() | builtin.WriteToTFRecord(f"{out}/b")
        run_pipeline(lambda p: emit(p, values, count) | sink)

    count = 20 * len(values)
    works = [partial(work, is_ours, n) for n in (count, 0) for is_ours in (True, False)]
    return Case(job, peer, count * rows, works[0], works[1], 1, works[2], works[3], out)


def cases(folder: Path) -> Iterator[Case]:
    medium, count = workloads.medium(), 100_000
    path = workloads.saved(folder / "data" / "examples", medium, count)
    peer = partial(_peer_read, "examples")
    yield reading("`ReadExamples` with no schema", path, count, 1, ours.ReadExamples, peer, _PEER)

    def infer_with_peer() -> None:
        for start in range(0, count, _ROWS):
            _decode("examples", medium[start % len(medium) :][:_ROWS])

    infer = partial(ours.infer_schema, path)
    yield Case("`infer_schema`", "tfx-bsl, with no reading", count, infer, infer_with_peer)

    tables = [_decode("examples", medium[at : at + _ROWS]) for at in range(0, len(medium), _ROWS)]
    job, step = "`WriteExamples` from tables", partial(beam.FlatMap, _encode)
    yield _writing(job, _PEER, folder / "out", tables, _ROWS, ours.WriteExamples, step)

    frames = [[[n / 7] * 8] * (10 + n % 40) for n in range(_ROWS)]
    rows = [{"label": n, "feature_lists": {"frames": steps}} for n, steps in enumerate(frames)]
    path = workloads.saved(folder / "data" / "sequences", list(map(_by_hand, rows)), count)
    job, peer = "`ReadSequenceExamples` with no schema", partial(_peer_read, "sequences")
    yield reading(job, path, count, 1, ours.ReadSequenceExamples, peer, _PEER)

    job, name = "`WriteSequenceExamples` from dicts", "protos by hand, and Beam's built-in"
    step = partial(beam.Map, _by_hand)
    yield _writing(job, name, folder / "out", rows, 1, ours.WriteSequenceExamples, step)
