"""Random access to an uncompressed file.

The index takes twelve bytes a record: where its frame starts, and its sum (see `frame_sums`). Both
come from the frame's two ends. So long payloads are not read to be indexed, and a damaged payload
fails only the reads that ask for it.
"""

import collections
import os
import struct
import weakref
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from fastcrc import crc32

from beam_tfrecord._dataset.file_index import FileIndex, changed, for_each, runs_of
from beam_tfrecord._dataset.frame_sums import sound_payloads, sum_frames
from beam_tfrecord._format.codecs import PLAIN
from beam_tfrecord._format.frames import HEADER
from beam_tfrecord._format.records import Records, as_array
from beam_tfrecord._reading.block import Mode
from beam_tfrecord._reading.scan import scan
from beam_tfrecord._reading.source import FileSource
from beam_tfrecord._storage.store import File
from beam_tfrecord._storage.stores import store_for
from beam_tfrecord.errors import Fault

MOST_OPEN_FILES = 128  # In the whole process. macOS allows 256 by default.

# A row's two numbers lie together, since each miss of the processor's cache is a tenth of a read.
ENTRY = np.dtype([("start", "<i8"), ("sum", "<u4")])

FEW_ROWS = 16  # Below this, reading records one by one beats setting up a call for them all.
LONG_RECORD = 8 << 10  # And above this, since each is then checked while it is in the cache.
_LONGEST_GAP = 256 << 10  # Fetching this much for nothing takes less time than one more request.
_LONGEST_REQUEST = 8 << 20
# From these sizes on, stepping from header to header beats reading everything.
_LONG_FRAME_ON_DISK, _LONG_FRAME_IN_A_STORE = 64 << 10, 4 << 20

# Reading one record takes about a microsecond, of which a call or a new slice would be a tenth.
_crc32c = crc32.iscsi
_start_sum_and_end = struct.Struct("<qIq").unpack_from
_PAYLOAD = slice(HEADER, -4)
_NO_ACCESS_TIME = getattr(os, "O_NOATIME", 0)


class OpenFile:
    """A descriptor that closes with its last reference, and so never under a thread that reads.

    Reads give their own offsets, so threads and forked processes can share it.
    """

    number = -1

    def __init__(self, path: str) -> None:
        try:  # Indexing has set the time of access, so each read need not look at it again.
            self.number = os.open(path, os.O_RDONLY | _NO_ACCESS_TIME)
        except PermissionError:  # That is for the file's owner alone.
            self.number = os.open(path, os.O_RDONLY)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self.number >= 0:
            close(self.number)  # At exit, the name `os` may be gone already.


# The indexes that hold an open file, oldest first.
_holders: collections.deque[weakref.ref["FrameIndex"]] = collections.deque()


class FrameIndex(FileIndex):
    codec = PLAIN

    def __init__(self, file: File, source: FileSource) -> None:
        self.file = file
        self._store = store_for(file.path)
        self._has_descriptor = not self._store.is_remote and hasattr(os, "pread")
        self._open_file: OpenFile | None = None
        self._index_bytes = _scan_entries(file, source, self._store.is_remote)
        # Row i's frame lies between the starts of entries i and i + 1.
        self.entries = np.frombuffer(self._index_bytes, ENTRY)
        self.count = len(self.entries) - 1

    def record(self, row: int) -> bytes:
        open_file = self._open_file
        if open_file is None:
            if not self._has_descriptor:
                return self._many(np.array([row]), at_once=False)[0]
            open_file = self._open()
        start, frame_sum, end = _start_sum_and_end(self._index_bytes, 12 * row)
        frame = os.pread(open_file.number, end - start, start)
        if _crc32c(frame) == frame_sum:
            return frame[_PAYLOAD]
        # This goes on after a short read, or else raises what is wrong.
        return self._many(np.array([row]), at_once=False)[0]

    def records(self, rows: np.ndarray, at_once: bool) -> list[bytes]:
        has_long_records = self.file.size > self.count * LONG_RECORD
        if self._has_descriptor and (len(rows) < FEW_ROWS or has_long_records):
            return [self.record(row) for row in rows.tolist()]
        return self._many(rows, at_once)

    def _many(self, rows: np.ndarray, at_once: bool) -> list[bytes]:
        starts, ends = self.entries["start"][rows], self.entries["start"][rows + 1]
        if self._has_descriptor:
            data = as_array(self._read(starts, ends))
        else:
            data = as_array(self._fetch(starts, ends, at_once))
        records = sound_payloads(data, ends - starts, self.entries["sum"][rows])
        if len(records) < len(rows):
            self._fail(int(rows[len(records)]))
        return records.to_list()

    def boundary(self, row: int) -> tuple[int, int]:
        return self._start(row), row

    def locate(self, row: int, reason: str) -> Fault:
        return Fault(self._start(row), self._start(row + 1) - self._start(row), reason)

    def _start(self, row: int) -> int:
        return int(self.entries["start"][row])

    def _open(self) -> OpenFile:
        open_file = self._open_file = OpenFile(self.file.path)
        _holders.append(weakref.ref(self))
        if len(_holders) > MOST_OPEN_FILES and (oldest := _holders.popleft()()):
            oldest._open_file = None
        return open_file

    def _read(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns these spans of a local file end to end, as far as the file has them."""
        from beam_tfrecord._dataset.span_kernel import read_spans

        data = np.empty((ends - starts).sum(), np.uint8)
        open_file = self._open_file or self._open()
        return data[: read_spans(open_file.number, starts, ends, data)]

    def _fetch(self, starts: np.ndarray, ends: np.ndarray, at_once: bool) -> bytes:
        """Returns these spans of a file in a store end to end. Those nearby share a request."""

        def request(spans: slice) -> bytes:
            offset = int(starts[spans.start])
            data = np.empty(ends[spans.stop - 1] - offset, np.uint8)
            self._store.read_into(self.file.path, offset, data.data)
            return b"".join(Records(data, starts[spans] - offset, ends[spans] - offset))

        is_far = starts[1:] - ends[:-1] > _LONGEST_GAP
        request_numbers = np.append(0, is_far.cumsum()) + (starts - starts[0]) // _LONGEST_REQUEST
        return b"".join(for_each(request, runs_of(request_numbers), at_once))

    def _fail(self, row: int) -> NoReturn:
        """Scans a frame that failed its checks, to raise what any other reader would."""
        next(self.sound_records(self._start(row), self._start(row) + 1), None)
        raise changed(self.file)


def _scan_entries(file: File, source: FileSource, is_remote: bool) -> bytearray:
    """Returns an `ENTRY` for each frame, and one for the end of the file."""
    long_frame = _LONG_FRAME_IN_A_STORE if is_remote else _LONG_FRAME_ON_DISK
    found = bytearray()  # It grows in place. Until the scan ends, a sum is the stored checksum.
    end = 0
    for block in scan(source, PLAIN, 0, file.size, Mode.SKIM):
        if block.fault:
            raise block.fault.error(file.path)
        entries, end = np.empty(max(len(block.records), 1), ENTRY), block.end
        if len(block.records):
            entries["start"] = block.start + block.records.starts - HEADER
            entries["sum"] = _stored_checksums(block.records)
        else:  # The scan stepped over one frame. This view also brings what it needs next.
            frame_end = source.view(end - 4, 4 + HEADER, ahead=end - block.start < long_frame)
            entries[0] = block.start, int.from_bytes(frame_end[:4].tobytes(), "little")
        found += entries.tobytes()
    found += np.array((end, 0), ENTRY).tobytes()
    sum_frames(np.frombuffer(found, ENTRY))
    return found


def _stored_checksums(records: Records) -> np.ndarray:
    """Returns the four bytes that follow each payload."""
    at_every_byte = np.ndarray(len(records.data) - 3, "<u4", records.data, strides=(1,))
    return at_every_byte[records.ends]
