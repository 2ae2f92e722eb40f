"""The sink for Beam's `fileio.WriteToFiles`."""

import copy
from functools import partial
from typing import Any, BinaryIO, Self

import apache_beam as beam
from apache_beam.io import fileio
from apache_beam.io.filesystem import CompressionTypes

from beam_tfrecord._format.records import Bytes
from beam_tfrecord._transforms.arguments import check_coder, encoder_of
from beam_tfrecord._writing.single_file import RecordWriter, packer_for

_MOST_JOINED_BYTES = 4 << 20


class TFRecordSink:
    """Writes TFRecord files for `fileio.WriteToFiles`, which routes records to destinations.

    Pass it as ``sink=``, or return it from a function that you pass.

    Args:
        coder: What encodes each element. The default takes bytes.
        compression_type: A codec's name, in Beam's or TensorFlow's spelling. Beam names a file
            only after it is written, so the codec cannot follow its suffix.
        compression_level: The codec's own level.
    """

    # It has the methods of a `fileio.FileSink`, but must not be one. WriteToFiles would then call
    # its class with no arguments for each file, and so drop the coder and the codec in silence.

    def __init__(
        self,
        coder: beam.coders.Coder = beam.coders.BytesCoder(),
        compression_type: str = "uncompressed",
        *,
        compression_level: int | None = None,
    ) -> None:
        self._coder = check_coder(coder)
        self._packer = packer_for("", compression_type, compression_level)

    def __call__(self, destination: object) -> Self:
        """Returns a sink for one file."""
        return copy.copy(self)

    def create_metadata(self, destination: str, full_file_name: str) -> fileio.FileMetadata:
        return fileio.FileMetadata("application/octet-stream", CompressionTypes.UNCOMPRESSED)

    def open(self, fh: BinaryIO) -> None:
        self._writer = RecordWriter(
            partial(_write_joined, fh), self._packer, encoder_of(self._coder)
        )

    def write(self, record: Any) -> None:
        self._writer.add(record)

    def flush(self) -> None:
        self._writer.finish()


def _write_joined(stream: BinaryIO, parts: list[Bytes]) -> None:
    """Beam's stream makes two system calls for each long record, which cost more than a copy."""
    stream.writelines([b"".join(parts)] if sum(map(len, parts)) <= _MOST_JOINED_BYTES else parts)
