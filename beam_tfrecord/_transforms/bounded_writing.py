"""The steps of a bounded write, from batches of records to staged shards.

With a free number of shards, each bundle writes its own. Otherwise each bundle writes segments,
which may be shuffled; one step cuts those into even shards, and a worker fills each shard.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, Protocol

import apache_beam as beam
from apache_beam.pvalue import AsDict
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.windowed_value import WindowedValue

from beam_tfrecord._format.codecs import PLAIN
from beam_tfrecord._format.records import Batch
from beam_tfrecord._transforms.batching import Parts, apply_to_each, at_end_of, joined
from beam_tfrecord._transforms.grouping import Group, Keyed, LazyTickets, gathered, tickets_in
from beam_tfrecord._transforms.sink import Sink
from beam_tfrecord._transforms.steps import StatelessFn, flat_map, par_do
from beam_tfrecord._writing.batcher import Placed, in_exact_blocks
from beam_tfrecord._writing.planning import plan_shards
from beam_tfrecord._writing.segments import SegmentWriter, read_piece, read_plain_piece
from beam_tfrecord._writing.shard_writer import ShardWriter, write_shards
from beam_tfrecord._writing.shuffle import runs
from beam_tfrecord._writing.shuffle.buckets import Bucket
from beam_tfrecord._writing.tickets import Piece, Segment, Slice, Ticket

_KEYS_IN_SPLIT = 1 << 32  # A key holds a split's number, and a shard's or a bucket's within it.

Position = tuple[int, ...]


class _Writer(Protocol):
    def write(self, batch: Batch) -> None: ...

    def close(self) -> list[Any]: ...


def stage_shards(parts: Parts, sink: Sink) -> Parts:
    """Takes collections of batches, which may be `Placed`, and returns those of `StagedFile`s."""

    def write_bundles(make_writer: Callable[[Sink, Position, int], _Writer]) -> Parts:
        fn = _WriteBundleFn(partial(make_writer, sink))
        return apply_to_each(parts, "WriteBundles", lambda: par_do(Ticket, fn))

    if not sink.cuts_shards:
        return write_bundles(_shard_writer)
    if sink.shuffle_seed is None:
        segments = write_bundles(_segment_writer)
    else:
        segments = (_shuffled(joined(write_bundles(_run_writer), "AllRuns"), sink),)
    shards = (
        gathered(segments, "GatherSegments")
        | "PlanShards" >> flat_map(Keyed, _plan, sink)
        | "GroupPieces" >> beam.GroupByKey()
        | "WriteShards" >> flat_map(Ticket, _write_shard, sink)
    )
    return (shards,)


def _shuffled(all_runs: beam.PCollection, sink: Sink) -> beam.PCollection:
    each_weight = all_runs | "Weigh" >> flat_map(tuple[int, int], _weigh)
    weights = AsDict(each_weight | "AddWeights" >> beam.CombinePerKey(sum))
    return (
        all_runs
        | "SliceRuns" >> flat_map(Keyed, _slice, weights)
        | "GroupSlices" >> beam.GroupByKey()
        | "SortBuckets" >> flat_map(Keyed, _sort_bucket, sink, weights)
        | "GroupCopies" >> beam.GroupByKey()
        | "MergeCopies" >> flat_map(Ticket, _merge_copies, sink, weights)
    )


class _WriteBundleFn(StatelessFn):
    """Keeps a writer open for each split, for as long as its batches follow on from each other."""

    def __init__(self, make_writer: Callable[[Position, int], _Writer]) -> None:
        self._make_writer = make_writer

    def start_bundle(self) -> None:
        self._writers: dict[int, _Writer] = {}
        self._positions: dict[int, Position] = {}

    def process(self, batch: Any) -> list[Ticket]:
        records, position, split = batch if isinstance(batch, Placed) else Placed(batch)
        finished = []
        if split in self._writers and not _follows(position, self._positions[split]):
            finished = self._writers.pop(split).close()
        if split not in self._writers:
            self._writers[split] = self._make_writer(position, split)
        self._positions[split] = position
        self._writers[split].write(records)
        return finished

    def finish_bundle(self) -> Iterator[WindowedValue]:
        while self._writers:
            _, writer = self._writers.popitem()
            yield from (at_end_of(GlobalWindow(), ticket) for ticket in writer.close())


def _follows(position: Position, last: Position) -> bool:
    """Tells whether no other batch can belong between two."""
    return position == last or position == (*last[:-1], last[-1] + 1)


def _shard_writer(sink: Sink, position: Position, split: int) -> _Writer:
    return ShardWriter(sink.shard_format(), position, split)


def _segment_writer(sink: Sink, position: Position, split: int) -> _Writer:
    return SegmentWriter(sink.temp_folder(), sink.shard_format().packer, position, split)


def _run_writer(sink: Sink, position: Position, split: int) -> _Writer:
    seed = sink.shuffle_seed or 0
    return runs.RunWriter(sink.temp_folder(), seed, split, runs.KeyRange(), 1 / sink.splits)


def _weigh(run: Any) -> list[tuple[int, int]]:
    return [(run.split, run.weight)]


def _slice(run: Any, weights: Mapping[int, int]) -> Iterator[Keyed]:
    for bucket, bins in enumerate(runs.bucket_bins(weights[run.split])):
        if item := runs.slice_of(run, bins):
            yield run.split * _KEYS_IN_SPLIT + bucket, item


def _bucket(key: int, sink: Sink, weights: Mapping[int, int]) -> Bucket:
    split, number = divmod(key, _KEYS_IN_SPLIT)
    keys = runs.keys_in(runs.bucket_bins(weights[split])[number])
    return Bucket(sink.temp_folder(), sink.shuffle_seed or 0, split, number, keys)


def _sort_bucket(group: Group, sink: Sink, weights: Mapping[int, int]) -> Iterator[Keyed]:
    key = group[0]
    firsts, copies = _bucket(key, sink, weights).sort(LazyTickets(group, Slice))
    yield from ((key, segment) for segment in firsts)
    for run in copies:
        yield from _slice(run, weights)


def _merge_copies(group: Group, sink: Sink, weights: Mapping[int, int]) -> list[Segment]:
    firsts, copies = tickets_in(group, Segment), LazyTickets(group, Slice)
    return _bucket(group[0], sink, weights).merge(firsts, copies)


def _plan(group: Group, sink: Sink) -> Iterator[Keyed]:
    by_split = defaultdict(list)
    for segment in tickets_in(group, Segment):
        by_split[segment.split].append(segment)
    for split, segments in by_split.items():
        for shard, piece in plan_shards(segments, sink.shard_count(segments), sink.shard_format()):
            yield split * _KEYS_IN_SPLIT + shard, piece


def _write_shard(group: Group, sink: Sink) -> list[Ticket]:
    split, shard = divmod(group[0], _KEYS_IN_SPLIT)
    pieces, format = sorted(tickets_in(group, Piece)), sink.shard_format()
    if sink.shuffle_seed is None or (format.packer.codec is PLAIN and not format.max_bytes):
        items = chain.from_iterable(read_piece(piece, format.packer) for piece in pieces)
        return [*write_shards(items, format, (shard,), split)]
    # Compressed bytes depend on where the chunks are cut, so that may depend only on the records.
    blocks = in_exact_blocks(chain.from_iterable(map(read_plain_piece, pieces)))
    return [*write_shards(blocks, format, (shard,), split)]
