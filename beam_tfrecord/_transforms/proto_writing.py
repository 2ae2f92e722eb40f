"""The transform that writes tables, rows and messages as protocol buffers."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from google.protobuf.message import Message

from beam_tfrecord._columnar.messages.layout import descriptor_of
from beam_tfrecord._columnar.messages.row_encoder import RowEncoder
from beam_tfrecord._columnar.messages.table_encoder import encode_table
from beam_tfrecord._storage.paths import Pattern
from beam_tfrecord._transforms.batching import BatchRecords, Parts
from beam_tfrecord._transforms.schema_rows import field_name
from beam_tfrecord._transforms.steps import StatelessFn
from beam_tfrecord._transforms.writer import Writer

_BATCHES = "batches"
_TABLES = pa.Table, pa.RecordBatch


class WriteProtos(Writer):
    """Writes each row as a message of a generated class, and outputs the files' paths.

    This is the mirror of `ReadProtos`. An element is a `pyarrow.Table` or `RecordBatch`, or one
    row: a message, a dict, a `Row` or a NamedTuple. A field that is left out or null stays unset. A
    name that is no field, or a value that its field cannot hold, fails the job before any file is
    committed.

    Args:
        file_path_prefix: The start of each shard's path, as a string, a `Path` or a
            `ValueProvider`.
        message_type: The generated class of the messages.
        file_name_suffix: The end of each shard's path.
        num_shards: How many even shards to write. With 0, each bundle writes its own, or a
            shuffled write chooses their number by size.
        shard_name_template: What goes between prefix and suffix, as in Beam. With "", there is
            one file.
        compression_type: "auto" goes by the suffix. Or a codec's name, in Beam's or TensorFlow's
            spelling.
        triggering_frequency: For a stream, the seconds of records in each set of shards.
        max_records_per_shard: The number of records at which a shard is full.
        max_bytes_per_shard: The file size at which a shard is full.
        compression_level: The codec's own level.
        shuffle_seed: A number, to shuffle all the records across the shards. The files then
            depend only on the records, the seed and these options. A stream cannot be shuffled.
    """

    def __init__(
        self,
        file_path_prefix: Pattern,
        message_type: type[Message],
        file_name_suffix: Pattern = "",
        num_shards: int = 0,
        shard_name_template: str | None = None,
        compression_type: str = "auto",
        triggering_frequency: float | None = None,
        *,
        max_records_per_shard: int | None = None,
        max_bytes_per_shard: int | None = None,
        compression_level: int | None = None,
        shuffle_seed: int | None = None,
    ) -> None:
        self._type_name = descriptor_of(message_type).full_name
        self._message_type = message_type
        super().__init__(
            file_path_prefix,
            file_name_suffix,
            num_shards,
            shard_name_template,
            compression_type,
            triggering_frequency,
            max_records_per_shard=max_records_per_shard,
            max_bytes_per_shard=max_bytes_per_shard,
            compression_level=compression_level,
            shuffle_seed=shuffle_seed,
        )

    def display_data(self) -> dict[str, str | int]:
        return {**super().display_data(), "message_type": self._type_name}

    def encode(self, values: beam.PCollection) -> tuple[Parts, None]:
        encode = beam.ParDo(_EncodeFn(self._message_type)).with_output_types(bytes)
        outputs = values | "Encode" >> encode.with_outputs(_BATCHES, main="records")
        outputs[_BATCHES].element_type = Any
        return (
            outputs["records"] | BatchRecords(beam.coders.BytesCoder()),
            outputs[_BATCHES],
        ), None


class _EncodeFn(StatelessFn):
    """Encodes each element as it arrives, so its owner may then change it."""

    def __init__(self, message_type: type[Message]) -> None:
        self._message_type = message_type

    def setup(self) -> None:
        self._encode_row = RowEncoder(self._message_type, field_name)

    def process(self, element: Any) -> Iterable[Any]:
        if isinstance(element, _TABLES):
            batches = encode_table(element, descriptor_of(self._message_type))
            return (TaggedOutput(_BATCHES, batch) for batch in batches)
        return (self._encode_row(element),)
