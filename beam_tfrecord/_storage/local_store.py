"""The local disk, which needs no import of Beam."""

import contextlib
import functools
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, BinaryIO

from beam_tfrecord._storage.paths import split_folder
from beam_tfrecord._storage.store import File, Store, fill_from

if TYPE_CHECKING:
    from typing_extensions import Buffer

_MOST_PARTS = 1024  # That one call of `writev` takes.
_ROUND_BYTES = 64 << 10


class _GatheringWriter(io.FileIO):
    """Writes many parts in one call, and ends each call at a round offset.

    A call for each part costs half as much again, even at 100 KB. And between round offsets Linux
    can fill its cache in large pieces, which saves a tenth.
    """

    def __init__(self, path: str) -> None:
        self._held = bytearray()  # What has come since the last round offset.
        super().__init__(path, "w")

    def write(self, data: "Buffer", /) -> int:
        self.writelines([data])
        return memoryview(data).nbytes

    def writelines(self, lines: "Iterable[Buffer]", /) -> None:
        parts = [memoryview(line).cast("B") for line in lines]
        if (size := len(self._held) + sum(map(len, parts))) < _ROUND_BYTES:
            self._held += b"".join(parts)
        else:
            rest = self._write([memoryview(self._held), *parts], size - size % _ROUND_BYTES)
            self._held = bytearray().join(rest)

    def tell(self) -> int:
        return super().tell() + len(self._held)

    def flush(self) -> None:
        held, self._held = self._held, bytearray()
        self._write([memoryview(held)], len(held))

    def _write(self, parts: list[memoryview], size: int) -> list[memoryview]:
        """Writes the first `size` bytes of the parts, and returns the others."""
        first, others = _cut(parts, size)
        written = os.writev(self.fileno(), first[:_MOST_PARTS]) if size else 0
        for part in _cut(first, written)[1]:  # The system may have stopped short.
            while part:
                part = part[os.write(self.fileno(), part) :]
        return others


def _cut(parts: list[memoryview], at: int) -> tuple[list[memoryview], list[memoryview]]:
    for index, part in enumerate(parts):
        if at <= len(part):
            return [*parts[:index], part[:at]], [part[at:], *parts[index + 1 :]]
        at -= len(part)
    return parts, []


class LocalStore(Store):
    is_remote = False

    def stat(self, path: str) -> File | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else File(path, status.st_size, status.st_mtime)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def list(self, prefix: str) -> Iterator[File]:
        folder, start = split_folder(prefix)
        for entry in _entries(folder, start):
            if entry.is_dir(follow_symlinks=False):
                yield from self.list(f"{folder}{entry.name}/")
            elif file := self.stat(folder + entry.name):
                yield file

    def walk(self, prefix: str, enter: Callable[[str], bool]) -> Iterator[File]:
        """A broken link is listed too, so that reading it fails."""

        def visit(folder: str, start: str, above: frozenset[str]) -> Iterator[File]:
            if (real := os.path.realpath(folder)) in above:  # A link has led in a circle.
                return
            for entry in _entries(folder, start):
                path = folder + entry.name
                if not entry.is_dir():
                    if file := self.stat(path) or (entry.is_symlink() and File(path, 0)):
                        yield file
                elif enter(path + "/"):
                    yield from visit(path + "/", "", above | {real})

        return visit(*split_folder(prefix), frozenset())

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb", buffering=0)

    def read_into(self, path: str, offset: int, target: memoryview) -> None:
        with self.open(path) as stream:
            fill_from(stream, path, offset, target)

    def create(self, path: str) -> BinaryIO:
        os.makedirs(split_folder(path)[0] or ".", exist_ok=True)
        return _GatheringWriter(path) if hasattr(os, "writev") else open(path, "wb")

    def move(self, moves: Mapping[str, str]) -> None:
        for folder in {split_folder(target)[0] for target in moves.values()}:
            os.makedirs(folder or ".", exist_ok=True)
        for source, target in moves.items():
            self.copy_permissions(target, [source])
            os.replace(source, target)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def delete_folder(self, path: str) -> None:
        # Another worker may be deleting it too, and `rmtree` stops at the first file that is gone.
        while os.path.isdir(path):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(path)

    def copy_permissions(self, model: str, paths: Sequence[str]) -> None:
        with contextlib.suppress(FileNotFoundError):
            for path in paths:
                shutil.copymode(model, path)

    def identity(self, path: str) -> str:
        return os.path.realpath(path)

    def identities(self, paths: Iterable[str]) -> Iterator[str]:
        real_folder = functools.cache(lambda folder: os.path.join(self.identity(folder), ""))
        for path in paths:
            folder, name = split_folder(path)
            yield self.identity(path) if os.path.islink(path) else real_folder(folder) + name


def _entries(folder: str, start: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder or ".") if entry.name.startswith(start)]
    except (FileNotFoundError, NotADirectoryError):
        return []
