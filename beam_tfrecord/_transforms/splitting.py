"""The splittable DoFn that turns tasks into blocks.

A restriction is a `Range`. For a task of one file it counts bytes, and for a group of small files
it counts files. Either way the reader claims each piece before it yields it, and a runner may take
away whatever comes after the last claim:

    Range 0 to 900, blocks claimed up to 300, and the runner asks for half of what is left.
    This reader keeps 0 to 600. The other gets 600 to 900, with 300 as its known boundary, and
    follows the headers from there to the first frame that starts at 600 or later.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.io.iobase import RestrictionProgress, RestrictionTracker
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.runners.sdf_utils import RestrictionTrackerView

from beam_tfrecord._format import frames
from beam_tfrecord._format.codecs import Codec
from beam_tfrecord._reading.block import Block, Mode
from beam_tfrecord._reading.counts import Tally, count_fault
from beam_tfrecord._reading.ranges import Range, plan_ranges, read_range
from beam_tfrecord._reading.sequential import read_blocks
from beam_tfrecord._reading.source import open_source
from beam_tfrecord._reading.tasks import Task
from beam_tfrecord._storage.store import File
from beam_tfrecord._transforms.steps import StatelessFn

NAMESPACE = "beam_tfrecord"  # Of our metrics.
TALLIES = "tallies"  # The tag of the output that has a `RANGE_TALLY` for each range of a file.

NumberedTask = tuple[int, Task]  # The number is the key that the task is shuffled by.
# Blocks, and their task's `learnt`. Beam spends more on an element than we do on a small file.
Delivery = tuple[list[tuple[File, Block]], bytes]
# A task of the whole file; and a range's length, and its numbers of records and of faults.
RANGE_TALLY = beam.typehints.Tuple[bytes, beam.typehints.Tuple[int, int, int]]

_NUMBERS_PER_TASK = 1 << 20  # Those of one file's ranges follow one another.
_FILES_READ = Metrics.counter(NAMESPACE, "files_read")
_BYTES_READ = Metrics.counter(NAMESPACE, "bytes_read")


class RangeTracker(RestrictionTracker):
    """Claims blocks, and gives away any part of the range after the last one.

    A residual carries the end of that block, a known boundary, so a dynamic split never guesses.
    Claiming None says that nothing more starts in the range. A refused claim changes nothing, so
    a shorter block may be tried next.
    """

    def __init__(self, span: Range) -> None:
        self._span = span
        self._position = span.start
        self._at_boundary = False

    def current_restriction(self) -> Range:
        return self._span

    def try_claim(self, block: Block | None) -> bool:
        if block is None:
            self._position, self._at_boundary = self._span.stop, False
        elif block.last_start < self._span.stop or self._span.stop == 0:
            self._position, self._at_boundary = block.end, not block.midstream
            return True
        return False

    def try_split(self, fraction_of_remainder: float) -> tuple[Range, Range] | None:
        span = self._span
        cut = self._position + int((span.stop - self._position) * fraction_of_remainder)
        if not (span.divisible and self._at_boundary and self._position <= cut < span.stop):
            return None
        self._span = replace(span, stop=cut)
        return self._span, replace(span, start=cut, boundary=self._position)

    def current_progress(self) -> RestrictionProgress:
        position = min(self._position, self._span.stop)
        completed, remaining = position - self._span.start, self._span.stop - position
        if not completed and not remaining:
            remaining = 1  # Beam divides by the sum, which is zero for an empty file.
        return RestrictionProgress(completed=completed, remaining=remaining)

    def check_done(self) -> None:
        # The runner for TestStream pipelines asks before the read has even begun.
        if self._span.start < self._position < self._span.stop:
            raise ValueError(f"bytes {self._position} to {self._span.stop} were never claimed")

    def is_bounded(self) -> bool:
        return True


class _TaskCoder(beam.coders.Coder):
    def encode(self, task: Task) -> bytes:
        return task.to_bytes()

    def decode(self, encoded: bytes) -> Task:
        return Task.from_bytes(encoded)

    def is_deterministic(self) -> bool:
        return True

    def to_type_hint(self) -> type:
        return Task


class _BlockCoder(beam.coders.Coder):
    """Blocks are never shuffled. But runners sample sizes, and would copy one to learn its size."""

    def encode(self, block: Block) -> bytes:
        return pickle.dumps(block, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Block:
        return pickle.loads(encoded)

    def estimate_size(self, block: Block) -> int:
        return block.records.nbytes


beam.coders.registry.register_coder(Task, _TaskCoder)
beam.coders.registry.register_coder(Block, _BlockCoder)


class ReadBlocksFn(StatelessFn, beam.RestrictionProvider):
    """Yields `Delivery`s. In strict mode it raises at a fault, and otherwise passes it on."""

    def __init__(self, codec: Codec | None, mode: Mode, as_bytes: bool = False) -> None:
        self._codec = codec
        self._mode = mode
        self._as_bytes = as_bytes

    def initial_restriction(self, numbered: NumberedTask) -> Range:
        _, task = numbered
        return _first_range(task, self._codec)

    def restriction_size(self, numbered: NumberedTask, span: Range) -> int:
        _, task = numbered
        if task.is_group:
            return sum(file.size for file in task.files[span.start : span.stop])
        return span.stop - span.start

    def create_tracker(self, span: Range) -> RangeTracker:
        return RangeTracker(span)

    def process(self, numbered: Any, tracker: Any = beam.DoFn.RestrictionParam()) -> Any:
        _, task = numbered
        return _Reading(self._codec, self._mode, self._as_bytes, tracker).of(task)


def plan(codec: Codec | None, mode: Mode, numbered: NumberedTask) -> Iterable[NumberedTask]:
    """Makes the first split ahead of the runner, so that the ranges can be shuffled."""
    number, task = numbered
    if task.range_bytes is None:
        return [numbered]
    spans = plan_ranges(task.files[0], codec, task.range_bytes, mode)
    return enumerate((task._replace(span=span) for span in spans), number * _NUMBERS_PER_TASK)


class ReadWholeFn(StatelessFn):
    """Does the same as an ordinary DoFn, from which no work can be taken away."""

    def __init__(self, codec: Codec | None, mode: Mode, as_bytes: bool = False) -> None:
        self._codec = codec
        self._mode = mode
        self._as_bytes = as_bytes

    def process(self, numbered: Any) -> Any:
        _, task = numbered
        tracker = RangeTracker(_first_range(task, self._codec))
        return _Reading(self._codec, self._mode, self._as_bytes, tracker).of(task)


class _Reading(NamedTuple):
    """Reads what a tracker allows."""

    codec: Codec | None
    mode: Mode
    as_bytes: bool  # See `open_source`.
    tracker: RestrictionTrackerView

    def of(self, task: Task) -> Iterator[Delivery | TaggedOutput]:
        return self._of_group(task) if task.is_group else self._of_range(task)

    def _of_group(self, task: Task) -> Iterator[Delivery]:
        files = task.files
        compression_type = self.codec.name if self.codec else "auto"
        first = index = self.tracker.current_restriction().start
        held: list[tuple[File, Block]] = []
        room = frames.BLOCK_BYTES
        while self.tracker.try_claim(Block(index, index + 1)):
            file = files[index]
            for block in read_blocks(file, compression_type, self.mode):
                held.append((file, block))
                room -= len(block.records.data)
                if room <= 0 or block.fault:
                    yield held, task.learnt
                    held, room = [], frames.BLOCK_BYTES
                if block.fault and self.mode is Mode.STRICT:
                    raise block.fault.error(file.path)
            index += 1
        if held:
            yield held, task.learnt
        self.tracker.try_claim(None)
        _FILES_READ.inc(index - first)
        _BYTES_READ.inc(sum(file.size for file in files[first:index]))

    def _of_range(self, task: Task) -> Iterator[Delivery | TaggedOutput]:
        (file,) = task.files
        span, tally = self.tracker.current_restriction(), Tally()
        _FILES_READ.inc(span.start == 0)
        counted = 0  # The blocks of a compressed stream all have the same start.
        with open_source(file, as_bytes=self.as_bytes) as source:
            for found in read_range(source, span, self.mode):
                if (block := _claim(self.tracker, found)) is None:
                    break
                _BYTES_READ.inc(block.end - max(block.start, counted))
                counted, tally = block.end, tally.plus(block)
                yield [(file, block)], task.learnt
                if block.fault and self.mode is Mode.STRICT:
                    raise block.fault.error(file.path)
                if block is not found:
                    break
        self.tracker.try_claim(None)
        if file.records is None:
            return
        span = self.tracker.current_restriction()  # No split can change it any more.
        if (length := span.stop - span.start) < file.size:
            yield TaggedOutput(TALLIES, (Task((file,)).to_bytes(), (length, *tally)))
        elif fault := count_fault(file, tally):
            yield [(file, Block(file.size, file.size, fault=fault))], task.learnt


def _first_range(task: Task, codec: Codec | None) -> Range:
    if task.is_group:
        return Range(start=0, stop=len(task.files), boundary=0, seam=len(task.files), codec=None)
    whole = Range.whole(task.files[0], codec)
    return task.span or replace(whole, divisible=task.range_bytes is not None)


def _claim(tracker: RestrictionTrackerView, block: Block) -> Block | None:
    """Claims as much of a block as the range still owns."""
    while not tracker.try_claim(block):
        stop = tracker.current_restriction().stop
        if block.start >= stop:
            return None
        block = block.before(stop)
    return block
