"""Writes batches of records as shards, under temporary names."""

import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from beam_tfrecord._format.assembly import assembler_for
from beam_tfrecord._format.chunks import Chunk, Packer
from beam_tfrecord._format.frames import OVERHEAD
from beam_tfrecord._format.records import Batch, lengths_of
from beam_tfrecord._storage.stores import store_for
from beam_tfrecord._writing.batcher import Gatherer
from beam_tfrecord._writing.staging import StagingStream, fresh_path
from beam_tfrecord._writing.tickets import StagedFile


@dataclass(frozen=True)
class ShardFormat:
    """Where shards are staged, how they are compressed, and when one is full."""

    folder: str
    packer: Packer
    max_records: int | None = None
    max_bytes: int | None = None
    is_count_free: bool = False  # Whether a shard that reaches its store's limit may just end.


class _OpenShard:
    def __init__(self, path: str, packer: Packer) -> None:
        self.records = 0
        self._stream = StagingStream(path)
        self._assembler = assembler_for(packer.codec, self._stream.writelines)

    def room(self, max_bytes: int) -> int:
        """Returns the size of the largest chunk that keeps the file within `max_bytes`."""
        return max_bytes - self._assembler.committed_bytes

    def add(self, chunk: Chunk) -> None:
        self.records += chunk.records
        self._assembler.add(chunk)

    def finish(self, position: tuple[int, ...], split: int) -> StagedFile:
        self._assembler.finish()
        return self._stream.finish(self.records, position, split)


class ShardWriter:
    """Writes records in order, and starts a new shard whenever one is full."""

    def __init__(self, format: ShardFormat, position: tuple[int, ...] = (), split: int = 0) -> None:
        stem = fresh_path(format.folder)
        self._paths = (f"{stem}-{number:09d}" for number in itertools.count())
        self._format = format
        self._place = position, split
        store_limit = store_for(stem).max_file_bytes if format.is_count_free else None
        self._most_bytes = min(format.max_bytes or sys.maxsize, store_limit or sys.maxsize)
        self._ratio = Fraction(1)  # Of the last chunk's compression.
        self._gatherer = Gatherer()
        self._shard: _OpenShard | None = None
        self._finished: list[StagedFile] = []

    def write(self, batch: Batch) -> None:
        for gathered in self._gatherer.add(batch):
            self._write_batch(gathered)

    def copy(self, chunk: Chunk) -> None:
        """Adds a chunk as it is, whatever the caps."""
        self._flush()
        self._open_shard().add(chunk)

    def close(self) -> list[StagedFile]:
        """Returns the shards. There is none if there was no record."""
        self._flush()
        self._finish_shard()
        return self._finished

    def _flush(self) -> None:
        for gathered in self._gatherer.flush():
            self._write_batch(gathered)

    def _write_batch(self, batch: Batch) -> None:
        while len(batch):
            shard = self._open_shard()
            room = shard.room(self._most_bytes)
            count = min(len(batch), (self._format.max_records or sys.maxsize) - shard.records)
            if self._most_bytes < sys.maxsize:
                sizes_so_far = (lengths_of(batch[:count]) + OVERHEAD).cumsum()
                fitting = int(sizes_so_far.searchsorted(float(room * self._ratio), side="right"))
                count = max(fitting, int(shard.records == 0))
            if count == 0:
                self._finish_shard()
                continue
            chunk = self._format.packer.pack(batch if count == len(batch) else batch[:count])
            if self._most_bytes < sys.maxsize:
                self._ratio = Fraction(chunk.inflated_size, chunk.size)
            # A chunk that is too large has lowered the ratio, so the next try is shorter.
            if chunk.size <= room or shard.records + chunk.records == 1:
                shard.add(chunk)
                batch = batch[count:]

    def _open_shard(self) -> _OpenShard:
        self._shard = self._shard or _OpenShard(next(self._paths), self._format.packer)
        return self._shard

    def _finish_shard(self) -> None:
        if self._shard:
            self._finished.append(self._shard.finish(*self._place))
        self._shard = None


def write_shards(
    items: Iterable[Batch | Chunk],
    format: ShardFormat,
    position: tuple[int, ...] = (),
    split: int = 0,
) -> list[StagedFile]:
    writer = ShardWriter(format, position, split)
    for item in items:
        if isinstance(item, Chunk):
            writer.copy(item)
        else:
            writer.write(item)
    return writer.close()


def write_empty_shard(format: ShardFormat) -> StagedFile:
    return _OpenShard(fresh_path(format.folder), format.packer).finish((), 0)
