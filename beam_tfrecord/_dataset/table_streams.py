"""Decodes a catalog's records, in order or shuffled, while another thread reads the next ones."""

import functools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from beam_tfrecord._dataset.catalog import Catalog
from beam_tfrecord._dataset.file_index import runs_of
from beam_tfrecord._dataset.permutation import shuffled
from beam_tfrecord._dataset.table_plans import TablePlan
from beam_tfrecord._format.records import Records
from beam_tfrecord._reading.block import Block
from beam_tfrecord._reading.decoding import decode_blocks
from beam_tfrecord._reading.partitions import Partition, partition_of
from beam_tfrecord._storage.store import File

_Item = TypeVar("_Item")

# A shuffle reads a window of its order at a time, sorted by offset. The larger the window, the
# more records share a request or a compressed chunk. Its size has no effect on the order.
WINDOW_BYTES = 8 << 20
_RECORD_OVERHEAD = 160  # What a record in a window takes besides its bytes.
_FIRST_WINDOW_RECORDS = 4  # Nothing is known yet of the records' size.
_WINDOW_GROWTH = 8
# With fewer, a call costs more than a copy. With more, the decoder's tables fall out of the cache.
_FEWEST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE = 128, 2048


class _Window(NamedTuple):
    numbers: np.ndarray
    records: Records


def tables_in_order(blocks: Iterator[tuple[File, Block]], plan: TablePlan) -> Iterator[pa.Table]:
    decoder = plan.decoder()
    for file, block in _read_ahead(blocks):
        for tables in decode_blocks(file.path, [block], functools.partial(decoder, file=file)):
            yield from tables


def shuffled_tables(
    catalog: Catalog, positions: range, seed: int, plan: TablePlan, batch_size: int
) -> Iterator[pa.Table]:
    """Yields the records that the seed's order has at these positions.

    Where it can, it makes each table one batch, which `in_batches` then need not copy.
    """
    decoder = plan.decoder()
    suits = _FEWEST_ROWS_AT_ONCE <= batch_size <= _MOST_ROWS_AT_ONCE
    at_once = batch_size if suits else _MOST_ROWS_AT_ONCE

    def decode(numbers: np.ndarray, records: Records, file: File) -> Iterator[pa.Table]:
        for start in range(0, len(records), at_once):
            run = slice(start, start + at_once)
            tables, rejections = decoder(records[run], file=file)
            if rejections:
                raise catalog.error(int(numbers[run][rejections[0].row]), rejections[0].reason)
            yield from tables

    # Files in the same key=value folders decode alike, so the first of them stands for all.
    first_with: dict[Partition, int] = {}
    stand_ins = np.array(
        [first_with.setdefault(partition_of(file), at) for at, file in enumerate(catalog.files)]
    )
    for numbers, records in _read_ahead(_windows(catalog, positions, seed, batch_size)):
        if len(first_with) == 1:
            yield from decode(numbers, records, catalog.files[0])
            continue
        owners = stand_ins[catalog.files_of(numbers)]
        grouped = owners.argsort(kind="stable")
        tables: list[pa.Table] = []
        for run in runs_of(owners[grouped]):
            rows = grouped[run]
            tables += decode(numbers[rows], records[rows], catalog.files[owners[rows[0]]])
        yield pa.concat_tables(tables).take(grouped.argsort())


def in_batches(tables: Iterable[pa.Table], size: int) -> Iterator[pa.RecordBatch]:
    """Yields the rows in batches of `size`, and the rest in a last one."""
    parts: list[pa.RecordBatch] = []
    room = size
    for table in tables:
        for batch in table.to_batches():
            if len(batch) == size and not parts:
                yield batch
                continue
            at = 0
            while len(batch) - at >= room:
                full = _joined([*parts, batch.slice(at, room)])
                parts, at, room = [], at + room, size  # The parts go before the caller works.
                yield full
                del full
            if at < len(batch):
                parts.append(batch.slice(at))
                room -= len(batch) - at
    if parts:
        yield _joined(parts)


def _joined(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Copies even one part: a slice would keep, and pickle, the whole of its table."""
    rows = pa.concat_arrays([part.to_struct_array() for part in parts])
    return pa.RecordBatch.from_struct_array(rows).replace_schema_metadata(parts[0].schema.metadata)


def _windows(catalog: Catalog, positions: range, seed: int, batch_size: int) -> Iterator[_Window]:
    at, count = positions.start, _FIRST_WINDOW_RECORDS
    while at < positions.stop:
        if (past_a_batch := (at + count - positions.start) % batch_size) < count:
            count -= past_a_batch
        numbers = shuffled(np.arange(at, min(at + count, positions.stop)), catalog.count, seed)
        records = catalog.window(numbers)
        yield _Window(numbers, records)
        at += count
        # A window is a random sample, so it tells how large the next one's records will be.
        record_bytes = len(records.data) // len(records) + _RECORD_OVERHEAD
        count = max(min(count * _WINDOW_GROWTH, WINDOW_BYTES // record_bytes), 1)


def _read_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Yields the same items, or error, while a thread gets the next."""
    pool = ThreadPoolExecutor(1, "beam-tfrecord-read-ahead")
    try:
        coming = pool.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
    finally:
        pool.shutdown(wait=False)  # A loop that breaks off need not wait for a read.
