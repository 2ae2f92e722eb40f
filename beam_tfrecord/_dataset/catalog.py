"""Numbers the records of many files as one sequence, and reads them by those numbers.

A file is indexed when it is first needed: to read from it, or to count it where no dataset folder
states its count. With files of 3, 0 and 2 records, `_firsts` grows to [0, 3, 3, 5], and record 4
is row 1 of the third file.
"""

import itertools
import math
import sys
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from beam_tfrecord._dataset.archive_index import ChunkIndex, Recent, StreamIndex, not_seekable
from beam_tfrecord._dataset.file_index import (
    FileIndex,
    ProcessLock,
    changed,
    check_unchanged,
    for_each,
    runs_of,
)
from beam_tfrecord._dataset.frame_index import FEW_ROWS, LONG_RECORD, FrameIndex
from beam_tfrecord._format.codecs import PLAIN
from beam_tfrecord._format.records import Records
from beam_tfrecord._reading.block import Block, Mode
from beam_tfrecord._reading.chunk_scan import list_chunks
from beam_tfrecord._reading.counts import Tally, count_fault
from beam_tfrecord._reading.scan import detect_codec, scan
from beam_tfrecord._reading.sequential import read_blocks
from beam_tfrecord._reading.source import open_source
from beam_tfrecord._storage.store import THREADS, File
from beam_tfrecord._storage.stores import store_for
from beam_tfrecord.errors import DataLossError

if TYPE_CHECKING:  # It loads Arrow and Numba, which a few reads do without.
    from beam_tfrecord._dataset.mapped_frames import MappedFrames

_READS_BEFORE_MAPS = 10_000  # Loading the maps' kernels takes longer than these reads.
_LOCKS = 64  # Files share these, since one each would weigh more than a small file's index.


class Catalog:
    def __init__(self, files: list[File]) -> None:
        self.files = files
        self._indexes: list[FileIndex | None] = [None] * len(files)
        self._firsts = [0]  # The number of each counted file's first record, and then their total.
        self._all_firsts: np.ndarray | None = None  # The same, once every file is counted.
        self._locks = [ProcessLock() for _ in range(_LOCKS)]
        self._recent = Recent()
        self._is_remote = any(store_for(file.path).is_remote for file in files)
        self.maps: MappedFrames | None = None  # A caller that reads one record tries these first.
        self._reads_before_maps = math.inf if self._is_remote else _READS_BEFORE_MAPS

    @property
    def count(self) -> int:
        return int(self._counted()[-1])

    def record(self, number: int) -> bytes:
        """Reads a record. Files after its own are left alone, unless it is counted from the end."""
        if number < 0 or number >= self._firsts[-1]:
            number = self._reach(number)
        at = bisect(self._firsts, number) - 1
        self._reads_before_maps -= 1
        if self._reads_before_maps <= 0:
            self._map([at])
        return (self._indexes[at] or self._index(at)).record(number - self._firsts[at])

    def _reach(self, number: int) -> int:
        """Counts the files up to a record's own, and returns its number from the start."""
        firsts = self._firsts
        if number < 0:
            self._counted()
        while len(firsts) <= len(self.files) and number >= firsts[-1]:
            self._count_next()
        reached = firsts[-1]
        if not -reached <= number < reached:
            raise out_of_range(number, reached)
        return number % reached

    def records(self, numbers: np.ndarray) -> list[bytes]:
        """Reads records whose numbers are in range."""
        mapped = self._from_maps(numbers)
        return self._file_by_file(numbers, shuffling=False) if mapped is None else mapped.to_list()

    def window(self, numbers: np.ndarray) -> Records:
        """Reads a part of a shuffle into one buffer."""
        mapped = self._from_maps(numbers)
        return Records.of(self._file_by_file(numbers, shuffling=True)) if mapped is None else mapped

    def _from_maps(self, numbers: np.ndarray) -> Records | None:
        if len(numbers) < FEW_ROWS:
            return None
        if self.maps and (records := self.maps.records(numbers)) is not None:
            return records
        self._reads_before_maps -= len(numbers)
        if self._reads_before_maps <= 0:
            self._map(np.unique(self.files_of(numbers)).tolist())
        return self.maps.records(numbers) if self.maps else None

    def _map(self, positions: list[int]) -> None:
        if len(self._firsts) <= len(self.files):  # Maps need every file's count.
            return
        for at in positions:
            index = self._indexes[at] or self._index(at)
            if isinstance(index, FrameIndex):
                self.maps = self.maps or self._new_maps()
                if self.maps is None:
                    self._reads_before_maps = math.inf
                    return
                self.maps.add(at, index)

    def _new_maps(self) -> "MappedFrames | None":
        size = sum(file.size for file in self.files)
        if sys.platform != "linux" or size > self.count * LONG_RECORD:
            return None
        from beam_tfrecord._dataset.mapped_frames import MappedFrames

        return MappedFrames.if_affordable(self._counted(), size)

    def _file_by_file(self, numbers: np.ndarray, *, shuffling: bool) -> list[bytes]:
        """Reads each record once, in the order of the files."""
        wanted, places = np.unique(numbers, return_inverse=True)
        owners, firsts = self.files_of(wanted), self._counted()
        runs = runs_of(owners)
        # A store's connections go to the files if there are enough, or else to each one's requests.
        files_at_once = self._is_remote and len(runs) >= THREADS

        def from_one_file(run: slice) -> list[bytes]:
            at = int(owners[run.start])
            index = self._indexes[at] or self._index(at)
            if shuffling and not index.is_seekable:
                raise not_seekable(index)
            return index.records(wanted[run] - firsts[at], self._is_remote and not files_at_once)

        found = [*itertools.chain(*for_each(from_one_file, runs, files_at_once))]
        return [found[place] for place in places.tolist()]

    def files_of(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the position in `files` of each record's file."""
        return self._counted().searchsorted(numbers, "right") - 1

    def error(self, number: int, reason: str) -> DataLossError:
        """Returns the error for a record that is sound but cannot be decoded."""
        at = bisect(self._firsts, number) - 1
        return self._index(at).locate(number - self._firsts[at], reason).error(self.files[at].path)

    def blocks(self) -> Iterator[tuple[File, Block]]:
        """Yields every block of every file, faults and all. This takes no index."""
        for file in self.files:
            yield from _whole(file)

    def blocks_between(self, start: int, stop: int) -> Iterator[tuple[File, Block]]:
        """Yields blocks that hold just the records from `start` up to `stop`."""
        firsts = self._counted().tolist()
        for at, (first, end) in enumerate(itertools.pairwise(firsts)):
            if start <= first and end <= stop:
                yield from _whole(self.files[at])
            elif max(start, first) < min(stop, end):
                yield from _part(self._index(at), max(start - first, 0), min(stop, end) - first)

    def _counted(self) -> np.ndarray:
        if self._all_firsts is None:
            unstated = [at for at, file in enumerate(self.files) if file.records is None]
            for_each(self._index, unstated, self._is_remote)
            while len(self._firsts) <= len(self.files):
                self._count_next()
            self._all_firsts = np.array(self._firsts)
        return self._all_firsts

    def _count_next(self) -> None:
        at = len(self._firsts) - 1
        if at < len(self.files):
            stated = self.files[at].records
            count = self._index(at).count if stated is None else stated
            # Not `append`: two threads may both have counted this file.
            self._firsts[at + 1 : at + 2] = [self._firsts[at] + count]

    def _index(self, at: int) -> FileIndex:
        with self._locks[at % _LOCKS]:
            index = self._indexes[at] = self._indexes[at] or self._new_index(self.files[at])
        return index

    def _new_index(self, file: File) -> FileIndex:
        index: FileIndex
        with open_source(file) as source:
            codec = detect_codec(source)
            if codec is PLAIN:
                index = FrameIndex(file, source)
            elif (chunks := list_chunks(source, codec)) is not None:
                index = ChunkIndex(file, codec, self._recent, chunks)
            else:
                index = StreamIndex(file, codec, self._recent)
        if fault := count_fault(file, Tally(index.count)):
            raise fault.error(file.path)
        return index


def _whole(file: File) -> Iterator[tuple[File, Block]]:
    check_unchanged(file)
    for block in read_blocks(file, mode=Mode.STRICT):
        yield file, block


def _part(index: FileIndex, start: int, stop: int) -> Iterator[tuple[File, Block]]:
    file = index.file
    check_unchanged(file)
    offset, row = index.boundary(start)
    with open_source(file) as source:
        for block in scan(source, index.codec, offset, file.size, Mode.STRICT):
            records = block.records[max(start - row, 0) : stop - row]
            row += len(block.records)
            if row >= stop:  # Any fault lies after these rows, and is for their reader to report.
                yield file, replace(block, records=records, fault=None)
                return
            yield file, replace(block, records=records)
    raise changed(file)


def out_of_range(number: int, count: int) -> IndexError:
    return IndexError(f"there is no record {number} in a Dataset of {count}")
