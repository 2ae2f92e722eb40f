"""The transform that reads TensorBoard's scalars."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import Metrics

from beam_tfrecord.decoding.scalars import SCALAR_SCHEMA
from beam_tfrecord.errors import Damage, Fault
from beam_tfrecord.files.matching import Patterns, listed, resolve
from beam_tfrecord.files.scalars import fail, find_runs, log_tail, read_run
from beam_tfrecord.files.source import File
from beam_tfrecord.transforms.reading import Reader
from beam_tfrecord.transforms.splitting import NAMESPACE

_Run = tuple[str, list[File]]


class ReadScalars(Reader):
    """Reads every scalar point under `logdir` into tables of run, tag, step, wall_time and value.

    Runs are read in parallel, and each in order: a tag's first event can decide what the rest are.
    An unfinished tail is logged and counted in the metric ``unfinished_tails``, and is no damage.
    """

    schema = SCALAR_SCHEMA

    def __init__(self, logdir: Patterns) -> None:
        super().__init__(logdir, splittable=False)
        self._logdir = listed(logdir)

    def expand(self, source: Any) -> beam.PCollection:
        start = source.pipeline | "Start" >> beam.Impulse()
        runs = start | "FindRuns" >> beam.FlatMap(_find_runs, self._logdir) | beam.Reshuffle()
        read = beam.FlatMap(_read_run, self._handler is None).with_output_types(pa.Table)
        if self._handler is None:
            return runs | "ReadRuns" >> read
        outputs = runs | "ReadRuns" >> read.with_outputs("damage", main="points")
        outputs.damage.element_type = Damage
        self._handler.add_error_pcollection(outputs.damage)
        return outputs.points


def _find_runs(_: bytes, logdir: Patterns) -> list[_Run]:
    for pattern in listed(logdir):
        FileSystems.report_source_lineage(resolve(pattern))
    return list(find_runs(logdir).items())


def _read_run(run: _Run, strict: bool) -> Iterator[Any]:
    damage: list[Damage] = []

    def on_damage(path: str, fault: Fault) -> None:
        Metrics.counter(NAMESPACE, "damaged_spans").inc()
        Metrics.counter(NAMESPACE, "damaged_bytes").inc(fault.length)
        damage.append(fault.damage(path))

    def on_tail(path: str, fault: Fault) -> None:
        Metrics.counter(NAMESPACE, "unfinished_tails").inc()
        log_tail(path, fault)

    name, files = run
    Metrics.counter(NAMESPACE, "files_read").inc(len(files))
    on_progress = Metrics.counter(NAMESPACE, "bytes_read").inc
    yield from read_run(name, files, fail if strict else on_damage, on_tail, on_progress)
    yield from (beam.pvalue.TaggedOutput("damage", span) for span in damage)
