"""`Dataset`, beside ArrayRecord for single records and `tf.data` for batches."""

import contextlib
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import pyarrow as pa
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from beam_tfrecord import Dataset, decode_examples
from beam_tfrecord._dataset import mapped_frames
from benchmarks import built_in, by_hand, digests, floors, sides, store, tf_data, tfx, workloads
from benchmarks.cases import Case, Side

_ARRAY_RECORD = "ArrayRecord, group size 1, uncompressed"
_PARSING = "`tf.data`: {}batch, `parse_example`"
_BATCH = 512


def cases(folder: Path) -> Iterator[Case]:
    medium = workloads.medium_examples()
    distinct = workloads.distinct(medium.records * 40)
    yield from _random_access("medium", distinct, folder, 102_400)
    yield from _random_access("medium, in 1,000 shards", distinct, folder, 102_400, shards=1000)
    with _too_large_to_map():
        yield from _random_access("medium, too large to map", distinct, folder, 102_400)
    yield from _random_access("large", workloads.distinct(workloads.large() * 10), folder, 4096)

    records, expected = medium.records * 16, medium.digest * 16
    path = workloads.saved(folder / "examples", records)
    dataset = Dataset(path, schema=medium.schema)
    case = _batches("shuffled, 512, medium", dataset, path, expected, _BATCH, seed=1, goal=4)
    yield case
    with _too_large_to_map():
        unmapped, name = Dataset(path, schema=medium.schema), "shuffled, medium, too large to map"
        yield _batches(name, unmapped, path, expected, _BATCH, seed=1)
    groups = list(tfx.batched(records, 4 * _BATCH))
    floor = sides.each(partial(decode_examples, schema=medium.schema), groups, digests.of_tables)
    job = "Floor of `Dataset.batches`: decoding alone, from memory"
    yield replace(case, job=job, ours=floor, goal=None)
    yield _batches("in order, 512, medium", dataset, path, expected, _BATCH, seed=None)

    def decode_with_tfx() -> pa.Table:
        batches = tf_data.batches(path, tfx.BATCH_ROWS)
        return pa.Table.from_batches(tfx.decode(batch.numpy().tolist()) for batch in batches)

    ours, peer = (
        Side(work, lambda table: digests.of_tables([table]))
        for work in (partial(pa.table, dataset), decode_with_tfx)
    )
    yield Case("`pa.table(Dataset)`", "`tf.data` and tfx-bsl", len(records), expected, ours, peer)

    remote = Dataset(store.address(path), schema=medium.schema)
    yield Case(
        "`Dataset.batches`, in order, from a store",
        "Beam's `FileSystems`, its record reader and tfx-bsl",
        len(records),
        expected,
        sides.stream(partial(remote.batches, _BATCH), digests.of_tables),
        sides.stream(partial(_batches_from_store, store.address(path)), digests.of_tables),
    )

    records = medium.records * 60
    path = workloads.saved(folder / "many", records)
    yield Case(
        "`iter(Dataset)`, medium",
        tf_data.NAME,
        len(records),
        digests.of_records(records),
        sides.stream(partial(Dataset, path), digests.of_records),
        sides.stream(partial(tf_data.batches, path), tf_data.digest),
    )

    rows = workloads.images()
    path = workloads.saved(folder / "images", list(map(by_hand.example, rows)) * 30)
    images = Dataset(path, schema=by_hand.scalar_schema(rows))
    yield _batches("shuffled, ten images", images, path, digests.of_rows(rows) * 30, 10, seed=1)


def _too_large_to_map() -> contextlib.AbstractContextManager:
    """Takes the path of files that exceed the share of memory, with the page cache still warm."""
    return mock.patch.object(mapped_frames, "MOST_SHARE_OF_MEMORY", 0)


def _random_access(
    name: str, records: list[bytes], folder: Path, reads: int, shards: int = 1
) -> Iterator[Case]:
    """Both sides are open before they are timed: ours has made its index, and the peer read its."""
    size, own = len(records) // shards, sides.emptied(folder / "random")
    parts = [records[shard * size : (shard + 1) * size] for shard in range(shards)]
    paths = [workloads.saved(own / f"{shard}", part) for shard, part in enumerate(parts)]
    peers = [_as_array_record(part, own / f"{shard}.peer") for shard, part in enumerate(parts)]
    dataset = Dataset(paths)
    numbers = random.Random(4).choices(range(len(dataset)), k=reads)
    expected = _checksums(records[number] for number in numbers)
    goals = (1.5, 4) if name == "medium" else (1, 1)

    def of_batches(batches: Iterable[list[bytes]]) -> list[int]:
        return _checksums(itertools.chain.from_iterable(batches))

    ours = sides.each(dataset.__getitem__, numbers, _checksums)
    # The peer is told each record's shard and row, which we must work out.
    places = [(peers[number // size], [number % size]) for number in numbers]
    theirs = sides.stream(partial(itertools.starmap, ArrayRecordReader.read, places), of_batches)
    job = f"`Dataset[i]` at random, {name}"
    single = Case(job, _ARRAY_RECORD, reads, expected, ours, theirs, goals[0])
    yield single

    groups = [numbers[at : at + _BATCH] for at in range(0, reads, _BATCH)]
    # The peer reads a group sooner one record at a time than with one call for all.
    ours = sides.each(dataset.__getitems__, groups, of_batches)
    grouped = [places[at : at + _BATCH] for at in range(0, reads, _BATCH)]
    theirs = sides.each(
        lambda group: [peer.read(row)[0] for peer, row in group], grouped, of_batches
    )
    job = f"`Dataset.__getitems__`, 512 at random, {name}"
    yield replace(single, job=job, ours=ours, peer=theirs, goal=goals[1])

    if name == "medium":
        floor = sides.each(floors.bare_lookup(paths[0], records), numbers, _checksums)
        job = "Floor of `Dataset[i]`: a lookup, `pread` and the CRC"
        yield replace(single, job=job, ours=floor, goal=None)


def _checksums(records: Iterable[bytes]) -> list[int]:
    """Unlike a digest, this keeps the order."""
    return list(map(hash, records))


def _as_array_record(records: Sequence[bytes], path: Path) -> ArrayRecordReader:
    writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
    for record in records:
        writer.write(record)
    writer.close()
    # These are its own advice for random access: no reading ahead, and no pool of threads.
    return ArrayRecordReader(str(path), "readahead_buffer_size:0,max_parallelism:0")


def _batches(
    name: str,
    dataset: Dataset,
    path: str,
    expected: digests.Digest,
    size: int,
    seed: int | None,
    goal: float = 1.0,
) -> Case:
    is_shuffled = seed is not None
    parsed = tf_data.parsed(path, dataset.schema, size, is_shuffled)
    return Case(
        f"`Dataset.batches`, {name}",
        _PARSING.format("shuffle, " * is_shuffled),
        expected.count,
        expected,
        sides.stream(partial(dataset.batches, size, shuffle_seed=seed), digests.of_tables),
        sides.stream(lambda: parsed, tf_data.parsed_digest),
        goal,
    )


def _batches_from_store(url: str) -> Iterator[pa.RecordBatch]:
    return map(tfx.decode, tfx.batched(built_in.records_of(url), _BATCH))
