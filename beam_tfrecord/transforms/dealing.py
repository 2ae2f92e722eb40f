"""Packs batches of records into chunks, and deals them evenly to a fixed number of shards.

Each batch gives every shard the same number of records, and the few left over are spares. In a
bounded write, the spares wait until every bundle has counted its own, and then take consecutive
shards, so shards differ by at most one record. In a stream each bundle starts at a random shard.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput
from apache_beam.transforms.window import GlobalWindow

from beam_tfrecord.format.chunks import Packer
from beam_tfrecord.transforms.batching import at_end_of

Packed = tuple[int, int, int, bytes]  # A `Chunk`, in a form that Beam's native coders take.


class DealToShards(beam.PTransform):
    """Outputs each shard's number with its chunks."""

    def __init__(self, make_packer: Callable[[], Packer], shards: int) -> None:
        super().__init__()
        self._make_packer = make_packer
        self._shards = shards

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        hold = batches.is_bounded and self._shards > 1
        pack = beam.ParDo(_PackFn(self._make_packer, self._shards, hold))
        pack = pack.with_output_types(tuple[int, Packed])
        if not hold:
            return batches | "Pack" >> pack | beam.GroupByKey()
        packed = batches | "Pack" >> pack.with_outputs("spares", "counts", main="dealt")
        packed.spares.element_type = packed.counts.element_type = Any
        firsts = packed.counts | beam.combiners.ToList() | beam.Map(_first_places)
        spares = packed.spares | beam.Map(_place, AsSingleton(firsts), self._shards)
        return (packed.dealt, spares) | beam.Flatten() | beam.GroupByKey()


class _PackFn(beam.DoFn):
    def __init__(self, make_packer: Callable[[], Packer], shards: int, hold_spares: bool) -> None:
        self._make_packer = make_packer
        self._shards = shards
        self._hold_spares = hold_spares

    def start_bundle(self) -> None:
        self._packer = self._make_packer()
        self._bundle = random.SystemRandom().getrandbits(62)
        self._spares = 0

    def process(self, records: list[bytes]) -> Iterator[Any]:
        share = len(records) // self._shards
        for shard in range(self._shards if share else 0):
            yield shard, self._pack(records[shard * share : (shard + 1) * share])
        for record in records[self._shards * share :]:
            if self._hold_spares:
                yield TaggedOutput("spares", (self._bundle, self._spares, self._pack([record])))
            else:
                yield (self._bundle + self._spares) % self._shards, self._pack([record])
            self._spares += 1

    def finish_bundle(self) -> Iterator[TaggedOutput]:
        if self._hold_spares and self._spares:
            yield TaggedOutput("counts", at_end_of(GlobalWindow(), (self._bundle, self._spares)))

    def _pack(self, records: list[bytes]) -> Packed:
        count, inflated_size, checksum, body = self._packer.pack(records)
        return count, inflated_size, checksum, bytes(body)


def _first_places(counts: list[tuple[int, int]]) -> dict[int, int]:
    bundles = dict(sorted(counts))
    return dict(zip(bundles, itertools.accumulate(bundles.values(), initial=0), strict=False))


def _place(
    spare: tuple[int, int, Packed], firsts: dict[int, int], shards: int
) -> tuple[int, Packed]:
    bundle, index, chunk = spare
    # A runner that recomputes a bundle may give it a number that was not counted.
    return (firsts.get(bundle, bundle) + index) % shards, chunk
