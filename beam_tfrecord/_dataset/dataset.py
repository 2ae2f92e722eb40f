"""Files of records as one sequence, for a notebook or a training loop."""

import array
import hashlib
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from beam_tfrecord._dataset.catalog import Catalog, out_of_range
from beam_tfrecord._dataset.file_index import ProcessLock
from beam_tfrecord._format.records import Records
from beam_tfrecord._reading.matching import match
from beam_tfrecord._storage.paths import Patterns, listed, text_of
from beam_tfrecord._storage.store import File
from beam_tfrecord.errors import Damage

if TYPE_CHECKING:  # Arrow and the decoders load only when there is a table to make.
    import pyarrow as pa

    from beam_tfrecord._dataset.table_plans import TablePlan

_MOST_PATTERNS_SHOWN = 3


class Dataset:
    """The records of some files, by number, in order, or as shuffled batches of columns.

    It needs no pipeline and no index file, opens nothing until it is used, and writes nothing.
    Every read checks both of a record's checksums, and damage raises `DataLossError`. The files
    are listed once. If one changes after that, reading it raises `OSError` or gives the records
    that it had.

    It is a map-style dataset for PyTorch, a data source for Grain, and an Arrow stream for
    ``pa.table``, DuckDB and Polars. Threads and forked processes can share it, and it pickles.

    Args:
        file_pattern: A path, glob, folder or shard set such as ``train@128``, or a list of them.
        split: The split to read, of a dataset folder.
        schema: The columns and their types. Without it, they are those that a dataset folder
            states, or else are inferred by reading every record once.
        check_shards: False reads a shard set that is incomplete, or there twice.
    """

    def __init__(
        self,
        file_pattern: Patterns,
        *,
        split: str | None = None,
        schema: "pa.Schema | None" = None,
        check_shards: bool = True,
    ) -> None:
        if not isinstance(split, str | None):
            raise TypeError(f"split must be the name of one split; got {split!r}")
        if schema is not None:
            from beam_tfrecord._dataset.table_plans import TableRequest

            TableRequest(schema, sequences=_has_feature_lists(schema))  # It validates.
        self._patterns = [text_of(pattern) for pattern in listed(file_pattern)]
        self._split = split
        self._schema = schema
        self._check_shards = check_shards
        self._plans: dict[tuple[str, ...] | None, TablePlan] = {}  # By the columns asked for.
        self._listing_digest: bytes | None = None
        self._catalog: Catalog | None = None
        self._lock = ProcessLock()

    def __len__(self) -> int:
        """Counts the records. Of a dataset folder, it reads only the metadata."""
        return self._opened().count

    def __getitem__(self, index: SupportsIndex) -> bytes:
        """Reads one record. A negative index counts from the end."""
        number, catalog = operator.index(index), self._catalog or self._opened()
        if catalog.maps and (record := catalog.maps.record(number)):
            return record
        return catalog.record(number)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[bytes]:
        """Reads many records, sooner than one by one. PyTorch's `DataLoader` calls it."""
        return self._opened().records(self._numbers(indices))

    def __iter__(self) -> Iterator[bytes]:
        """Yields the records in order, as `read_records` does."""
        return itertools.chain.from_iterable(self._sound_records())

    @property
    def schema(self) -> "pa.Schema":
        """The schema of the batches. Inferring it reads every record, once."""
        return self._plan(None).schema

    def batches(
        self,
        batch_size: int,
        *,
        shuffle_seed: int | None = None,
        shard: tuple[int, int] = (0, 1),
        columns: Iterable[str] | None = None,
    ) -> "Iterator[pa.RecordBatch]":
        """Decodes one pass over the Examples.

        Args:
            batch_size: The number of rows in each batch but the last.
            shuffle_seed: An int gives a full shuffle, which depends only on it and on the number
                of records. None keeps the files' order.
            shard: ``(rank, ranks)``. With one seed, the ranks together get every record once, and
                their parts differ by at most one record.
            columns: The names of the only columns to decode.
        """
        from beam_tfrecord._columnar.examples.schema import checked_columns
        from beam_tfrecord._dataset import table_streams

        if (batch_size := _integer("batch_size", batch_size)) < 1:
            raise ValueError(f"batch_size must be at least 1; got {batch_size}")
        seed = None if shuffle_seed is None else _integer("shuffle_seed", shuffle_seed)
        rank, ranks = _rank_and_ranks(shard)
        plan, catalog = self._plan(checked_columns(columns)), self._opened()
        if seed is None and ranks == 1:  # This needs no count, and so no index.
            tables = table_streams.tables_in_order(catalog.blocks(), plan)
        else:
            start, stop = (catalog.count * edge // ranks for edge in (rank, rank + 1))
            if seed is None:
                tables = table_streams.tables_in_order(catalog.blocks_between(start, stop), plan)
            else:
                part = range(start, stop)
                tables = table_streams.shuffled_tables(catalog, part, seed, plan, batch_size)
        return table_streams.in_batches(tables, batch_size)

    def verify(self) -> list[Damage]:
        """Reads every byte, and returns the damaged spans. With no split named, it covers all."""
        from beam_tfrecord._dataset.verifying import find_damage

        return find_damage(self._files(all_splits=self._split is None))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams all the rows in order. Each call starts anew."""
        import pyarrow as pa

        from beam_tfrecord._dataset.table_streams import tables_in_order

        plan = self._plan(None)
        tables = tables_in_order(self._opened().blocks(), plan)
        batches = (batch for table in tables for batch in table.to_batches())
        reader = pa.RecordBatchReader.from_batches(plan.schema, batches)
        return reader.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        # Only the arguments: Grain refuses a checkpoint if this text has changed since.
        shown = [repr(pattern) for pattern in self._patterns[:_MOST_PATTERNS_SHOWN]]
        if more := len(self._patterns) - len(shown):
            shown.append(f"and {more:,} more")
        arguments = [shown[0] if len(shown) == 1 else f"[{', '.join(shown)}]"]
        if self._split is not None:
            arguments.append(f"split={self._split!r}")
        if self._schema is not None:
            arguments.append(f"schema=<{len(self._schema)} columns>")
        if not self._check_shards:
            arguments.append("check_shards=False")
        return f"Dataset({', '.join(arguments)})"

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the listing and the indexes. The digest holds the copy to the same files."""
        return {**vars(self), "_catalog": None, "_lock": ProcessLock(), "_plans": {**self._plans}}

    def _files(self, all_splits: bool = False) -> list[File]:
        return match(
            self._patterns,
            split=self._split,
            all_splits=all_splits,
            check_shards=self._check_shards,
        )

    def _opened(self) -> Catalog:
        with self._lock:
            if self._catalog is None:
                files = self._files()
                digest = hashlib.sha256(ascii(files).encode()).digest()
                if self._listing_digest not in (None, digest):
                    raise OSError(f"the files of {self!r} have changed since it was opened")
                self._listing_digest, self._catalog = digest, Catalog(files)
            return self._catalog

    def _numbers(self, indices: Iterable[SupportsIndex]) -> np.ndarray:
        count, asked = len(self), list(indices)
        try:  # Unlike NumPy, an array refuses a float, and does not round it.
            numbers = np.frombuffer(array.array("q", asked), np.int64)  # type: ignore[type-var]
        except OverflowError:
            raise out_of_range(max(map(operator.index, asked), key=abs), count) from None
        lowest, highest = (numbers.min(), numbers.max()) if asked else (0, -1)
        if lowest < -count or highest >= count:
            raise out_of_range(lowest if lowest < -count else highest, count)
        return numbers % count if lowest < 0 else numbers

    def _sound_records(self) -> Iterator[Records]:
        for file, block in self._opened().blocks():
            yield block.records
            if block.fault:
                raise block.fault.error(file.path)

    def _plan(self, columns: tuple[str, ...] | None) -> "TablePlan":
        from beam_tfrecord._dataset.table_plans import TableRequest, declares_sequences

        if columns in self._plans:
            return self._plans[columns]
        schema = self._plans[None].schema if None in self._plans else self._schema
        files = self._opened().files if schema is None else []
        sequences = declares_sequences(files) if schema is None else _has_feature_lists(schema)
        plan = self._plans[columns] = TableRequest(schema, columns, sequences=sequences).plan(files)
        return plan


def _has_feature_lists(schema: "pa.Schema") -> bool:
    from beam_tfrecord._columnar.examples.schema import fields_of

    return any(is_list for _, is_list in fields_of(schema, sequences=True))


def _integer(name: str, value: object) -> int:
    # ``shuffle_seed=False`` would otherwise shuffle.
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be an int; got {value!r}")
    return operator.index(value)


def _rank_and_ranks(shard: tuple[int, int]) -> tuple[int, int]:
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard must be a pair, (rank, ranks); got {shard!r}")
    rank, ranks = (_integer("each part of shard", part) for part in shard)
    if not 0 <= rank < ranks:
        raise ValueError(f"shard must be (rank, ranks), with 0 <= rank < ranks; got {shard!r}")
    return rank, ranks
