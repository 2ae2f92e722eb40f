"""What every reading transform shares: its options, finding files, and handling damage.

A subclass's `expand` joins three steps:

    tasks = self.files(source)    # Finds the files, cuts the long ones, and spreads the pieces.
    blocks = self.blocks(tasks)   # Reads and checks them, about a megabyte at a time.
    return self.decode(blocks, make_decoder, output_type)

Beam takes milliseconds to check a type hint, which is much of the time of a small read. So these
steps' DoFns state none, and the types that decide coders are given here.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.pvalue import AsIter, PBegin, PCollection
from apache_beam.transforms.error_handling import ErrorHandler
from apache_beam.transforms.util import ReshufflePerKey
from apache_beam.typehints import Any, List, Tuple

from beam_tfrecord._format import codecs
from beam_tfrecord._reading import matching
from beam_tfrecord._reading.block import Block, Mode
from beam_tfrecord._reading.ranges import SHORTEST_RANGE_BYTES
from beam_tfrecord._reading.tasks import Task, deal
from beam_tfrecord._storage.paths import Patterns, listed
from beam_tfrecord._storage.store import File
from beam_tfrecord._transforms import (
    block_decoding,
    splitting,
    table_coder,  # noqa: F401 - importing it registers the coder.
)
from beam_tfrecord._transforms.arguments import check_count
from beam_tfrecord._transforms.block_decoding import DAMAGE, DecodeFn, MakeDecoder
from beam_tfrecord._transforms.block_decoding import report as report
from beam_tfrecord._transforms.finding import FindFilesFn
from beam_tfrecord._transforms.splitting import (
    RANGE_TALLY,
    TALLIES,
    NumberedTask,
    ReadBlocksFn,
    ReadWholeFn,
)
from beam_tfrecord._transforms.steps import flat_map
from beam_tfrecord.errors import Damage

_MOST_VALIDATED = 100  # How far each pattern is listed while the pipeline is being built.
_HIGH_COMPRESSION = 100
_NUMBERED_TASK = Tuple[int, Task]
_DELIVERY = Tuple[List[Tuple[Any, Block]], bytes]  # A `Delivery`.


class _Outlook(NamedTuple):
    """Which steps the files may need. Each step costs more than reading a small file does.

    Files that have changed by the time that the job runs are still read rightly, if less in
    parallel.
    """

    many_files: bool = True
    long_files: bool = True
    stated_counts: bool = True


class Reader(beam.PTransform):
    """The base of every reading transform. `ReadFromTFRecord` documents the arguments."""

    _as_bytes = False  # Whether the decoder only iterates over records: see `open_source`.

    def __init__(
        self,
        file_pattern: "Patterns | None" = None,
        compression_type: str = "auto",
        validate: bool = True,
        *,
        split: str | None = None,
        check_shards: bool = True,
        with_filename: bool = False,
        desired_bundle_size: int | None = None,
        splittable: bool = True,
    ) -> None:
        super().__init__()
        if split is not None and not isinstance(split, str):
            raise TypeError(f"split must be the name of one split, such as 'train'; got {split!r}")
        self._patterns = None if file_pattern is None else listed(file_pattern)
        self._codec = codecs.named(compression_type)
        self._validate = validate
        self._split = split
        self._check_shards = check_shards
        self._with_filename = with_filename
        self._bundle_size = check_count("desired_bundle_size", desired_bundle_size)
        self._splittable = splittable
        self._handler: ErrorHandler | None = None
        self._outlook = self._look_ahead() if validate and self._knows_patterns else _Outlook()

    def with_error_handler(self, handler: ErrorHandler) -> Self:
        """Sends a `Damage` to `handler` for each bad span or record, instead of failing."""
        self._handler = handler
        return self

    def display_data(self) -> dict[str, str | bool]:
        return {
            "file_pattern": ", ".join(map(str, (self._patterns or [])[:10])),
            "split": self._split or "",
            "compression": self._codec.name if self._codec else "auto",
            "check_shards": self._check_shards,
            "desired_bundle_size": str(self._bundle_size or "default"),
            "splittable": self._splittable,
            "error_handler": self._mode is Mode.RECOVER,
        }

    def patterns(self, source: PBegin | PCollection) -> PCollection:
        """Returns what to match: the input, or one element that stands for `file_pattern`."""
        if self._patterns is not None:
            return source.pipeline | "Start" >> beam.Impulse()
        if not isinstance(source, PCollection):
            raise TypeError(
                f"{type(self).__name__} has no file_pattern (got None), so it must be applied to "
                "a collection of patterns or of FileMetadata, and not to the pipeline"
            )
        return source

    def files(self, source: PBegin | PCollection) -> PCollection:
        """Returns what there is to read as `NumberedTask`s, spread over the workers."""
        patterns = self.patterns(source)
        may_split = self._splittable and self._outlook.long_files
        plan = partial(splitting.plan, self._codec, self._mode) if may_split else None
        find = FindFilesFn(
            self._patterns,
            partial(matching.find, split=self._split, allow_empty=not self._validate),
            partial(
                deal,
                range_bytes=self._bundle_size,
                split_plain=may_split,
                split_counted=self._sums_counts(patterns),
            ),
            check_shards=self._check_shards,
            plan=None if self._outlook.many_files else plan,
        )
        tasks = patterns | "FindFiles" >> beam.ParDo(find).with_output_types(_NUMBERED_TASK)
        if self._outlook.many_files:
            tasks = tasks | "SpreadFiles" >> _spread()
            if plan:  # That reads a little around each cut, which is too much for one worker.
                tasks = tasks | "PlanRanges" >> flat_map(_NUMBERED_TASK, plan)
        return tasks | "SpreadRanges" >> _spread() if plan else tasks

    def informed(self, tasks: PCollection, learnt: PCollection) -> PCollection:
        """Gives each task the bytes that a first pass came to, if it came to any.

        The decoding step cannot take them as a side input: Flink and Spark would then carry every
        block to it through the engine, and Flink can stall on that much data. This step also
        keeps two splittable DoFns from reading one collection, which both engines refuse.
        """
        return tasks | "Inform" >> flat_map(_NUMBERED_TASK, _with_learnt, AsIter(learnt))

    def blocks(self, tasks: PCollection, first_pass: str | None = None) -> PCollection:
        """Returns the blocks, each in a `Delivery`.

        Args:
            first_pass: The label of a pass that learns a schema, ahead of the real one. It needs a
                bounded input, and sends nothing to the error handler.
        """
        if first_pass and not tasks.is_bounded:
            raise ValueError(
                f"{type(self).__name__} cannot infer a schema from an unbounded input, since "
                "that takes a first pass over every file: pass schema="
            )
        # Not every runner takes a splittable DoFn in a stream.
        is_dynamic = self._outlook.long_files and not _is_streaming(tasks)
        fn = (ReadBlocksFn if is_dynamic else ReadWholeFn)(self._codec, self._mode, self._as_bytes)
        step = beam.ParDo(fn).with_output_types(_DELIVERY)
        label = first_pass or "ReadBlocks"
        if not self._sums_counts(tasks):
            return tasks | label >> step
        outputs = tasks | label >> step.with_outputs(TALLIES, main="blocks")
        outputs[TALLIES].element_type = RANGE_TALLY
        if first_pass:
            return outputs["blocks"]
        grouped = outputs[TALLIES] | "GroupTallies" >> beam.GroupByKey()
        check = beam.FlatMap(block_decoding.check_count, self._mode)
        self.apply_reporting(grouped, "CheckCounts", check)
        return outputs["blocks"]

    def decode(
        self,
        blocks: PCollection,
        make_decoder: MakeDecoder,
        output_type: object,
        *,
        flatten: bool = False,
        with_file: bool = False,
    ) -> PCollection:
        """Returns what a `Decoder` makes of each block.

        Args:
            make_decoder: Each worker calls it once, with the tasks' `learnt` if they have any.
            output_type: The type hint of an element, before any file name is added.
            flatten: Whether the elements are the items of each value that the decoder returns.
            with_file: Whether the decoder takes the block's `File` too, as ``file=``.
        """
        fn = DecodeFn(
            make_decoder,
            self._mode,
            with_filename=self._with_filename,
            flatten=flatten,
            with_file=with_file,
        )
        hint = Tuple[str, output_type] if self._with_filename else output_type
        step = beam.ParDo(fn).with_output_types(hint)
        return self.apply_reporting(blocks, "Decode", step)

    def apply_reporting(self, source: PCollection, label: str, step: beam.ParDo) -> PCollection:
        """Applies a step that calls `report`, and sends its damage to the handler."""
        if self._handler is None:
            return source | label >> step
        outputs = source | label >> step.with_outputs(DAMAGE, main="values")
        outputs[DAMAGE].element_type = Damage
        self._handler.add_error_pcollection(outputs[DAMAGE])
        return outputs["values"]

    @property
    def _mode(self) -> Mode:
        return Mode.STRICT if self._handler is None else Mode.RECOVER

    @property
    def _knows_patterns(self) -> bool:
        """Whether the patterns can be matched while the pipeline is being built."""
        return self._patterns is not None and not any(
            isinstance(pattern, RuntimeValueProvider) for pattern in self._patterns
        )

    def _look_ahead(self) -> _Outlook:
        found = matching.find(self._patterns or [], split=self._split, limit=_MOST_VALIDATED)
        files = found.checked(self._check_shards)
        stated_counts = any(file.records is not None for file in files)
        if not found.is_complete:
            return _Outlook(stated_counts=stated_counts)
        longest = max(map(_likely_bytes, files))
        is_long = longest > min(self._bundle_size or SHORTEST_RANGE_BYTES, SHORTEST_RANGE_BYTES)
        is_named = len(files) == 1 and not files[0].root  # A folder or a glob may yet match more.
        return _Outlook(not is_named, is_long, stated_counts and is_long)

    def _sums_counts(self, source: PCollection) -> bool:
        """Whether the ranges of a file with a stated count are added up. If not, it stays whole."""
        return self._splittable and self._outlook.stated_counts and not _is_streaming(source)


def _likely_bytes(file: File) -> int:
    """A short compressed file may hold enough work to share out."""
    return file.size * (1 if codecs.by_suffix(file.path) is codecs.PLAIN else _HIGH_COMPRESSION)


def _is_streaming(source: PCollection) -> bool:
    return not source.is_bounded or source.pipeline.options.view_as(StandardOptions).streaming


def _spread() -> beam.PTransform:
    """On Flink and Spark only a GroupByKey spreads a few elements. `Reshuffle` leaves them be."""
    return ReshufflePerKey().with_output_types(_NUMBERED_TASK)


def _with_learnt(numbered: NumberedTask, learnt: Iterable) -> list[NumberedTask]:
    number, task = numbered
    return [(number, task._replace(learnt=b"".join(learnt)))]
