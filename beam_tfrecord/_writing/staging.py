"""Writes files under temporary names, for a commit to put in place."""

import uuid
from collections.abc import Sequence

import xxhash

from beam_tfrecord._format.records import Bytes
from beam_tfrecord._storage.store import Store
from beam_tfrecord._storage.stores import store_for
from beam_tfrecord._writing.tickets import StagedFile

_CHECKED_BYTES = 16 << 20  # At a time.


def fresh_path(folder: str) -> str:
    """Every attempt at a task gets files of its own, so a retry never spoils another's."""
    return f"{folder}/{uuid.uuid4().hex}"


class StagingStream:
    """A file that is being written. It serves as a stream for other formats' writers too."""

    closed = False

    def __init__(self, path: str) -> None:
        self._path = path
        self._store = store_for(path)
        self._stream = self._store.create(path)
        self._size = 0
        self._digest = xxhash.xxh3_64()

    def write(self, data: Bytes) -> int:
        self.writelines([data])
        return len(data)

    def writelines(self, parts: Sequence[Bytes]) -> None:
        self._size += sum(map(len, parts))
        check_file_size(self._store, self._path, self._size)
        for part in parts:
            self._digest.update(part)
        self._stream.writelines(parts)

    def tell(self) -> int:
        return self._size

    def finish(self, records: int, position: tuple[int, ...] = (), split: int = 0) -> StagedFile:
        self._stream.close()
        self.closed = True
        checksum = self._digest.intdigest()
        return StagedFile(split, position, self._path, records, self._size, checksum)


def check_file_size(store: Store, path: str, size: int) -> None:
    limit = store.max_file_bytes
    if limit is not None and size > limit:
        raise ValueError(
            f"a shard would take at least {size:,} bytes, and the store of {path!r} takes at most "
            f"{limit:,} in one file: raise num_shards"
        )


def holds_same_bytes(path: str, staged: StagedFile) -> bool:
    digest, size = xxhash.xxh3_64(), 0
    with store_for(path).open(path) as stream:
        while data := stream.read(_CHECKED_BYTES):
            digest.update(data)
            size += len(data)
    return (size, digest.intdigest()) == (staged.size, staged.checksum)
