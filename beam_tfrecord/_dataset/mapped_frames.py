"""Reads short records out of the page cache, from thousands of files, with little Python.

The files are mapped into memory, but we never touch their pages: if a file were cut, that would
kill the process. Linux's `process_vm_writev` copies from them instead, a thousand records to a
call, and merely stops short.

This is only a shortcut. Whenever it cannot give every record, checked, it gives none, and the
caller reads them file by file, which also finds out what is wrong.
"""

import contextlib
import mmap
import os
import weakref

import numba
import numpy as np
import pyarrow as pa

from beam_tfrecord._dataset import mapped_kernels as k
from beam_tfrecord._dataset.frame_index import LONG_RECORD, FrameIndex, OpenFile
from beam_tfrecord._dataset.frame_sums import sound_payloads
from beam_tfrecord._format.frames import HEADER
from beam_tfrecord._format.records import Records, as_array

# These hold for the whole process. Linux allows it 65,530 maps. The pages of more data would leave
# the cache between two reads, and a map is then slower than `pread`.
MOST_MAPS = 16_384
MOST_SHARE_OF_MEMORY = 0.25
MOST_DESCRIPTORS = 64  # With more files than this, none is kept open.

_in_use: "list[weakref.ref[MappedFrames]]" = []


class MappedFrames:
    """Local files, each of which must be added before it can be read."""

    def __init__(self, firsts: np.ndarray, size: int, keeps_open: bool) -> None:
        self._count, self._size, self._keeps_open = int(firsts[-1]), size, keeps_open
        self._files = np.zeros((len(firsts), 4), np.int64)
        self._files[:, k.FIRST], self._files[:, k.DESCRIPTOR] = firsts, -1
        self._kept: dict[int, list[object]] = {}  # For each file, what its row points to.
        self._free_buffers = [_buffers()]  # A thread takes one for as long as it reads.
        self._read_one = k.read_one.for_types_of(0, self._files, *self._free_buffers[0][1:])

    @classmethod
    def if_affordable(cls, firsts: np.ndarray, size: int) -> "MappedFrames | None":
        """`firsts` has the number of each file's first record, and `size` is all their bytes."""
        others = [*filter(None, (reference() for reference in _in_use.copy()))]
        files = len(firsts) - 1 + sum(len(other._files) - 1 for other in others)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        is_small = size + sum(other._size for other in others) <= memory * MOST_SHARE_OF_MEMORY
        if files > MOST_MAPS or not is_small or not _can_gather():
            return None
        new = cls(firsts, size, keeps_open=files <= MOST_DESCRIPTORS)
        _in_use.append(weakref.ref(new, _in_use.remove))
        return new

    def add(self, at: int, index: FrameIndex) -> None:
        """Maps the file at this position, if that has not been tried and can be done."""
        kept: list[object] = [index]
        if self._kept.setdefault(at, kept) is not kept:
            return
        # Some file systems map nothing, and Arrow opens no file whose name is not UTF-8.
        with contextlib.suppress(OSError, UnicodeError):
            with pa.memory_map(index.file.path) as mapped:
                kept.append(frames := mapped.read_buffer())
            if frames.size < index.entries["start"][-1]:  # Past its end lies other memory.
                return
            row = self._files[at]
            if self._keeps_open:
                kept.append(open_file := OpenFile(index.file.path))
                row[k.DESCRIPTOR] = open_file.number
            row[k.FRAMES] = frames.address
            row[k.ENTRIES] = index.entries.ctypes.data

    def record(self, number: int) -> bytes:
        """Returns no bytes if it cannot read the record."""
        if not 0 <= number < self._count:
            return b""
        try:
            text, frame, words = buffers = self._free_buffers.pop()
        except IndexError:
            text, frame, words = buffers = _buffers()
        record = text[HEADER : self._read_one(number, self._files, frame, words)]
        self._free_buffers.append(buffers)
        return record

    def records(self, numbers: np.ndarray) -> Records | None:
        spans, sums = np.empty((len(numbers), 2), np.int64), np.empty(len(numbers), np.uint32)
        spare = np.empty(k.SPARE_BYTES, np.uint8)
        size = k.locate_all(numbers.astype(np.int64), self._files, spare, spans, sums)
        if size < 0 or (frames := _gathered(spans, size)) is None:
            return None
        records = sound_payloads(frames, spans[:, 1], sums)
        return records if len(records) == len(numbers) else None


def _buffers() -> tuple[mmap.mmap, np.ndarray, np.ndarray]:
    """Returns room for a frame, as what slices into `bytes` and as an array, and four words."""
    text = mmap.mmap(-1, LONG_RECORD, mmap.MAP_PRIVATE)
    return text, np.frombuffer(text, np.uint8), np.empty((2, 2), np.int64)


def _gathered(spans: np.ndarray, size: int) -> np.ndarray | None:
    target = np.frombuffer(pa.allocate_buffer(size), np.uint8)
    return as_array(target) if k.gather(spans, target, np.empty(2, np.int64)) == size else None


def _can_gather() -> bool:
    """A sandbox may forbid the call, and it cannot be made if a user has turned Numba off."""
    if numba.config.DISABLE_JIT:
        return False
    byte = np.zeros(1, np.uint8)
    return _gathered(np.array([[byte.ctypes.data, 1]]), 1) is not None
