"""Writing one file."""

import contextlib
import glob
import os
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beam_tfrecord.files.matching import Pattern, resolve
from beam_tfrecord.format import codecs, frames
from beam_tfrecord.format.chunks import Assembler, Packer


def packer_for(path: str, compression_type: str, compression_level: int | None) -> Packer:
    return Packer(codecs.named(compression_type) or codecs.by_suffix(path), compression_level)


def as_record(value: object) -> bytes:
    """Returns a bytes-like value as bytes, and says what to do about any other."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    kind = type(value).__name__
    if isinstance(value, str):
        advice = "encode it, or pass coder=beam.coders.StrUtf8Coder() to the transform"
    elif hasattr(value, "SerializeToString"):
        advice = f"serialize it, or pass coder=beam.coders.ProtoCoder({kind}) to the transform"
    elif isinstance(value, dict) or hasattr(value, "_asdict") or hasattr(value, "schema"):
        advice = "use WriteExamples, or pass a coder for it to the transform"
    else:
        advice = "pass a coder for it to the transform"
    raise TypeError(f"a record must be bytes, not {kind}: {advice}")


def in_blocks(records: Iterable[Any]) -> Iterator[list[bytes]]:
    """Groups records into lists of about a block."""
    block: list[bytes] = []
    room = frames.BLOCK_BYTES
    for record in records:
        if type(record) is not bytes:
            record = as_record(record)
        block.append(record)
        room -= len(record) + frames.OVERHEAD
        if room <= 0:
            yield block
            block, room = [], frames.BLOCK_BYTES
    if block:
        yield block


def create(path: str) -> Any:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def delete(paths: list[str]) -> None:
    """Deletes these very paths. Beam takes them for globs, but on S3 and the like."""
    if paths and FileSystems.get_scheme(paths[0]) in (None, "gs"):
        paths = [glob.escape(path) for path in paths]
    FileSystems.delete(paths)


def write_records(
    path: Pattern,
    records: Iterable[bytes],
    *,
    compression_type: str = "auto",
    compression_level: int | None = None,
) -> None:
    """Writes one file. It appears whole or not at all, and "auto" goes by its suffix."""
    target = resolve(path)
    packer = packer_for(target, compression_type, compression_level)
    if isinstance(records, bytes | str):
        raise TypeError("records must be an iterable of bytes; put a single record in a list")
    if FileSystems.get_scheme(target) is None:
        target = os.path.realpath(target)  # Write through a link, and leave it a link.
    temporary = FileSystems.join(FileSystems.split(target)[0], f".beam-temp-{uuid.uuid4().hex}")
    try:
        with create(temporary) as stream:
            assembler = Assembler(packer, stream.write)
            for block in in_blocks(records):
                assembler.add(packer.pack(block))
            assembler.finish()
        FileSystems.rename([temporary], [target])
    except BaseException:
        with contextlib.suppress(OSError):
            delete([temporary])
        raise
