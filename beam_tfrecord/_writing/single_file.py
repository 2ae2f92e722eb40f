"""Writing one file."""

from collections.abc import Callable, Iterable
from typing import Any

from beam_tfrecord._format import codecs
from beam_tfrecord._format.assembly import Write, assembler_for
from beam_tfrecord._format.chunks import Packer
from beam_tfrecord._storage.paths import Pattern, resolve
from beam_tfrecord._storage.saving import replacing
from beam_tfrecord._writing.batcher import Batcher


def packer_for(path: str, compression_type: str, compression_level: int | None) -> Packer:
    return Packer(codecs.named(compression_type) or codecs.by_suffix(path), compression_level)


class RecordWriter(Batcher):
    """Takes values one by one, and gives `write` the parts of a block at a time."""

    def __init__(
        self, write: Write, packer: Packer, encode: Callable[[Any], bytes] | None = None
    ) -> None:
        super().__init__(encode)
        self._packer = packer
        self._assembler = assembler_for(packer.codec, write)

    def flush(self) -> list[list[bytes]]:
        for records in super().flush():
            self._assembler.add(self._packer.pack(records))
        return []

    def finish(self) -> None:
        self.flush()
        self._assembler.finish()


def write_records(
    path: Pattern,
    records: Iterable[bytes],
    *,
    compression_type: str = "auto",
    compression_level: int | None = None,
) -> None:
    """Writes one TFRecord file, which appears whole or not at all.

    Args:
        path: The file, in any store. One that exists is replaced, and keeps its permissions.
        records: The records, in order.
        compression_type: "auto" goes by the suffix. Or a codec's name, in Beam's or TensorFlow's
            spelling.
        compression_level: The codec's own level.
    """
    target = resolve(path)
    packer = packer_for(target, compression_type, compression_level)
    if isinstance(records, bytes | str):
        raise TypeError("records must be an iterable of bytes; put a single record in a list")
    with replacing(target) as stream:
        writer = RecordWriter(stream.writelines, packer)
        add = writer.add
        for record in records:
            add(record)
        writer.finish()
