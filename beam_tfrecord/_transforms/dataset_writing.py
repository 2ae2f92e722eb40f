"""The transform that writes a training set: shuffled, split and described."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.error_handling import ErrorHandler

from beam_tfrecord._columnar.examples.mapping import flat_features
from beam_tfrecord._dataset.folder_destination import FolderDestination
from beam_tfrecord._dataset.folder_metadata import check_split_name
from beam_tfrecord._format import codecs
from beam_tfrecord._storage.paths import Pattern, is_pattern, resolve
from beam_tfrecord._transforms.arguments import check_count, check_seed
from beam_tfrecord._transforms.batching import Parts, apply_to_each
from beam_tfrecord._transforms.bounded_writing import stage_shards
from beam_tfrecord._transforms.committing import commit_staged
from beam_tfrecord._transforms.examples_encoding import EncodeExamples
from beam_tfrecord._transforms.sink import Sink, claim_outputs, identity_of
from beam_tfrecord._transforms.steps import flat_map
from beam_tfrecord._transforms.writer import in_one_window
from beam_tfrecord._writing.batcher import Placed
from beam_tfrecord._writing.commit import Targets
from beam_tfrecord._writing.shard_writer import ShardFormat
from beam_tfrecord._writing.single_file import packer_for
from beam_tfrecord._writing.split_assignment import Splitter
from beam_tfrecord._writing.tickets import StagedFile

_ONLY_SPLIT = "train"


class WriteDataset(beam.PTransform):
    """Writes rows as a folder of shuffled ``tf.Example`` shards with their description.

    It takes whatever `WriteExamples` takes, or a dict with such a collection for each split, and
    outputs the files' paths. `ReadExamples`, `Dataset` and TensorFlow Datasets open the folder. A
    rerun replaces the whole dataset that the folder holds.

    Args:
        folder: The dataset's folder, as a string, a `Path` or a `ValueProvider`.
        splits: The fraction of the rows for each split, such as ``{"train": 0.9, "test": 0.1}``.
            By default there is one split, "train". Leave it out with a dict of collections.
        split_by: The column, or the columns, whose value decides a row's split, so that equal
            values are never in two. By default it is the whole row.
        shuffle_seed: A number, to shuffle all the records across the shards. The files then
            depend only on the records, the seed and these options. With None, nothing is shuffled.
        schema: The types of the columns. By default they follow from the values.
        num_shards: How many even shards each split has, if it has that many rows. With 0, shards
            hold about 100 to 200 MB.
        compression_type: A codec's name. TensorFlow Datasets reads only uncompressed shards.
    """

    def __init__(
        self,
        folder: Pattern,
        splits: Mapping[str, float] | None = None,
        *,
        split_by: str | Sequence[str] | None = None,
        shuffle_seed: int | None = 0,
        schema: pa.Schema | None = None,
        num_shards: int = 0,
        compression_type: str = "uncompressed",
    ) -> None:
        super().__init__()
        if not is_pattern(folder) or folder == "":
            raise TypeError(f"folder must be a path or a ValueProvider; got {folder!r}")
        if splits is not None and not isinstance(splits, Mapping):
            raise TypeError(f"splits must map each name to a fraction; got {splits!r}")
        keys = _key_columns(split_by)
        if keys and splits is None:
            raise ValueError("split_by needs splits, the fraction of the keys for each split")
        for name in splits or ():
            check_split_name(name)
        if schema is not None:
            _check_keys(keys, schema)
        codecs.named(compression_type)
        self._splitter = None if splits is None else Splitter(splits, keys)
        self._schema = schema
        self._handler: ErrorHandler | None = None
        self._sink = _FolderSink(
            prefix=folder,
            shards=check_count("num_shards", num_shards, least=0) or 0,
            compression_type=compression_type,
            shuffle_seed=check_seed(shuffle_seed),
            key_columns=keys,
            is_divided=splits is not None,
        )

    def with_error_handler(self, handler: ErrorHandler) -> Self:
        """Sends each row that cannot be written to `handler`, with the reason, and goes on."""
        self._handler = handler
        return self

    def display_data(self) -> dict[str, str]:
        return {
            "folder": str(self._sink.prefix),
            "split_by": ", ".join(self._sink.key_columns),
            "shuffle_seed": str(self._sink.shuffle_seed),
        }

    def expand(self, rows: Any) -> beam.PCollection:
        inputs = self._inputs(rows)
        names = self._splitter.names if self._splitter else list(inputs)
        sink = replace(self._sink, split_names=tuple(names), splits=len(names))
        collections = tuple(in_one_window(inputs[name], f"OneWindow-{name}") for name in inputs)
        claim_outputs(collections[0].pipeline, sink)
        encoded = collections | EncodeExamples(
            self._schema, error_handler=self._handler, folder=sink.temp_folder
        )
        placed: Parts = ()
        for number, parts in enumerate(encoded.parts_of_each):
            placed += self._placed(parts, number)
        return commit_staged(stage_shards(placed, sink), sink, encoded.schema)

    def _inputs(self, rows: Any) -> dict[str, beam.PCollection]:
        if isinstance(rows, Mapping) and self._splitter:
            raise ValueError("a dict of collections names the splits, so leave splits out")
        inputs = dict(rows) if isinstance(rows, Mapping) else {_ONLY_SPLIT: rows}
        for name, collection in inputs.items():
            check_split_name(name)
            if not isinstance(collection, beam.PCollection):
                raise TypeError("WriteDataset takes a collection of rows, or a dict of them")
            if not collection.is_bounded:
                raise ValueError("WriteDataset needs all the rows, and this collection is a stream")
        return inputs

    def _placed(self, parts: Parts, number: int) -> Parts:
        splitter = self._splitter
        return apply_to_each(
            parts, f"Split{number}-", lambda: flat_map(Placed, _place, splitter, number)
        )


def _place(batch: Any, splitter: Splitter | None, number: int) -> Iterator[Placed]:
    for split, records in splitter.divide(batch) if splitter else [(number, batch)]:
        yield Placed(records, split=split)


def _key_columns(split_by: str | Sequence[str] | None) -> tuple[str, ...]:
    if split_by is None:
        return ()
    keys = tuple(split_by) if isinstance(split_by, list | tuple) else (split_by,)
    if not keys or not all(isinstance(key, str) for key in keys):
        raise TypeError(f"split_by must be a column's name or a list of them; got {split_by!r}")
    return keys


def _check_keys(keys: Sequence[str], schema: pa.Schema) -> None:
    names = [feature.name for feature in flat_features(schema)]
    for key in keys:
        if key not in names:
            inner = [name for name in names if name.startswith(f"{key}/")]
            advice = f": name its parts, such as {inner[0]!r}" if inner else ""
            raise ValueError(f"split_by names {key!r}, but there is no such feature{advice}")


@dataclass(frozen=True)
class _FolderSink(Sink):
    """Its `prefix` is the folder."""

    split_names: tuple[str, ...] = ()
    key_columns: tuple[str, ...] = ()
    is_divided: bool = False  # Whether fractions make the splits, and not the inputs.

    @property
    def cuts_shards(self) -> bool:
        return True

    def destination(self) -> FolderDestination:
        codec = codecs.named(self.compression_type) or codecs.PLAIN
        folder = resolve(self.prefix).removesuffix("/") + "/"
        return FolderDestination(folder, self.split_names, "".join(codec.suffixes[:1]))

    def temp_folder(self) -> str:
        return self.destination().temp_folder

    def shard_format(self) -> ShardFormat:
        return ShardFormat(self.temp_folder(), packer_for("", self.compression_type, None))

    def outputs(self) -> list[str]:
        if not self.has_known_paths:
            return [str(self.prefix)]
        destination = self.destination()
        return [identity_of(destination.names(split)) for split in ("*", *self.split_names)]

    def waves(self, staged: Sequence[StagedFile], check: Sequence[pa.Schema]) -> list[Targets]:
        shards = defaultdict(list)
        for file in sorted(staged):
            shards[self.split_names[file.split]].append(file)
        if staged:  # With no rows there is no schema.
            _check_keys(self.key_columns, check[0])
        for name in self.split_names:
            if name not in shards:
                raise ValueError(f"the split {name!r} is empty: {self._why_empty(staged)}")
        return self.destination().waves(shards, check[0])

    def _why_empty(self, staged: Sequence[StagedFile]) -> str:
        if not (count := sum(file.records for file in staged)):
            return "there are no rows to write"
        if not self.is_divided:
            return "its collection has no rows"
        keys = (
            f"values of {' and '.join(map(repr, self.key_columns))}" if self.key_columns else "rows"
        )
        return (
            f"none of the {count:,} rows fell in it. There are too few distinct {keys} for its "
            "fraction"
        )
