"""Reads Examples and SequenceExamples as tables, or as Beam schema rows."""

import pickle
from collections.abc import Iterable
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from beam_tfrecord._dataset.table_plans import (
    Findings,
    Surveyor,
    TableDecoder,
    TablePlan,
    TableRequest,
    fail_if_too_wide,
    merge_findings,
)
from beam_tfrecord._reading.block import Mode
from beam_tfrecord._reading.decoding import decode_blocks, fail
from beam_tfrecord._reading.matching import match
from beam_tfrecord._storage.paths import Patterns
from beam_tfrecord._transforms.reader import Reader
from beam_tfrecord._transforms.schema_rows import TablesToRows, row_type
from beam_tfrecord._transforms.steps import StatelessFn, flat_map, par_do

_FILES_GLANCED_AT = 10  # For each pattern. A few files show whether it names a dataset folder.


class ReadExamples(Reader):
    """Reads files of ``tf.Example`` into Arrow tables, which all have the same schema.

    A record that is malformed or does not fit the schema fails the job with a `DataLossError`,
    unless you call `with_error_handler`. Each ``key=value`` folder below the one that you name is a
    column.

    Args:
        file_pattern: A path, glob, folder or shard set such as ``train@128``, as a string, a
            `Path` or a `ValueProvider`; or a list of them. With None, the input collection holds
            the patterns, or the `FileMetadata` of the files.
        schema: The features to read, and their types. A dataset folder states its own. Otherwise
            the files are read twice, first to infer one: each feature is then a list of int64,
            float32 or bytes, or with `as_rows` has its tight type.
        columns: The names of the only columns to read.
        as_rows: Whether to output Beam schema rows, and not tables. With no schema, the files are
            read to infer one while the pipeline is being built.
        compression_type: "auto" goes by each file's content. Or a codec's name, in Beam's or
            TensorFlow's spelling.
        validate: Whether to look for the files now, and to fail if a wildcard matches none.
        split: The split to read, such as "train", if the pattern is a dataset folder.
        check_shards: Whether to fail if a shard set is incomplete, is there twice, or is being
            replaced.
        with_filename: Whether each output is a pair of the file's path and the value.
        desired_bundle_size: The bytes in each first range of a file. By default it suits the store.
        splittable: Whether several workers may read one file.
    """

    _sequences = False

    def __init__(
        self,
        file_pattern: "Patterns | None" = None,
        schema: pa.Schema | None = None,
        *,
        columns: Iterable[str] | None = None,
        as_rows: bool = False,
        compression_type: str = "auto",
        validate: bool = True,
        split: str | None = None,
        check_shards: bool = True,
        with_filename: bool = False,
        desired_bundle_size: int | None = None,
        splittable: bool = True,
    ) -> None:
        self._request = TableRequest(schema, columns, sequences=self._sequences, tight=as_rows)
        self._as_rows = as_rows
        self._compression_type = compression_type
        super().__init__(
            file_pattern,
            compression_type,
            validate,
            split=split,
            check_shards=check_shards,
            with_filename=with_filename,
            desired_bundle_size=desired_bundle_size,
            splittable=splittable,
        )
        self._find_files = partial(match, self._patterns, split=split, check_shards=check_shards)
        self._plan = self._request.given
        if self._plan is None and validate and self._knows_patterns:
            self._plan = self._request.known_plan(self._find_files(limit=_FILES_GLANCED_AT))
        if as_rows and self._plan:
            row_type(self._plan.schema)  # A schema that rows cannot have fails now.
        elif as_rows and not self._knows_patterns:
            raise ValueError(
                "as_rows=True needs the schema while the pipeline is being built, but the files "
                "are named only when it runs: pass schema=, which infer_schema(..., tight=True) "
                "can find"
            )

    @property
    def schema(self) -> pa.Schema | None:
        """The schema that the records are read with, or None if the pipeline is to infer it."""
        plan = self._early_plan()
        return plan.schema if plan else None

    def display_data(self) -> dict[str, str | bool]:
        schema = f"{len(self._plan.schema)} columns" if self._plan else "inferred"
        return {**super().display_data(), "schema": schema, "as_rows": self._as_rows}

    def expand(self, source: Any) -> beam.PCollection:
        plan = self._early_plan()
        tasks = self.files(source)
        decode = partial(self.decode, flatten=True, with_file=True)
        if plan is None:
            survey = _SurveyBlocks(self._request, self._mode)
            tasks = self.informed(tasks, self.blocks(tasks, "ReadForSchema") | survey)
            return decode(self.blocks(tasks), partial(_inferred_decoder, self._request), pa.Table)
        tables = decode(self.blocks(tasks), plan.decoder, pa.Table)
        if self._as_rows:
            return tables | TablesToRows(plan.schema, with_filename=self._with_filename)
        return tables

    def _early_plan(self) -> TablePlan | None:
        """Rows need a plan now. It is not inferred sooner, since an error handler may yet come."""
        if self._plan is None and self._as_rows:
            files, is_strict = self._find_files(), self._mode is Mode.STRICT
            self._plan = self._request.plan(files, self._compression_type, strict=is_strict)
        return self._plan


class ReadSequenceExamples(ReadExamples):
    """Reads files of ``tf.SequenceExample``, as `ReadExamples` reads those of ``tf.Example``.

    Each context feature is a column. The feature lists are the fields of one more, a struct named
    ``feature_lists``.

    Args:
        file_pattern: A path, glob, folder or shard set such as ``train@128``, as a string, a
            `Path` or a `ValueProvider`; or a list of them. With None, the input collection holds
            the patterns, or the `FileMetadata` of the files.
        schema: The features to read, and their types. A dataset folder states its own. Otherwise
            the files are read twice, first to infer one: each feature is then a list of int64,
            float32 or bytes, or with `as_rows` has its tight type.
        columns: The names of the only columns to read.
        as_rows: Whether to output Beam schema rows, and not tables. With no schema, the files are
            read to infer one while the pipeline is being built.
        compression_type: "auto" goes by each file's content. Or a codec's name, in Beam's or
            TensorFlow's spelling.
        validate: Whether to look for the files now, and to fail if a wildcard matches none.
        split: The split to read, such as "train", if the pattern is a dataset folder.
        check_shards: Whether to fail if a shard set is incomplete, is there twice, or is being
            replaced.
        with_filename: Whether each output is a pair of the file's path and the value.
        desired_bundle_size: The bytes in each first range of a file. By default it suits the store.
        splittable: Whether several workers may read one file.
    """

    _sequences = True


def _inferred_decoder(request: TableRequest, pickled: bytes = b"") -> TableDecoder:
    findings = pickle.loads(pickled) if pickled else merge_findings([])
    return request.plan_from(findings).decoder()


def _pickled(keyed: tuple[int, Findings]) -> list[bytes]:
    return [pickle.dumps(keyed[1])]


class _SurveyBlocks(beam.PTransform):
    """Gives the one `Findings` of all the blocks, pickled, or none if they have no records."""

    def __init__(self, request: TableRequest, mode: Mode) -> None:
        super().__init__("Survey")
        self._request = request
        self._mode = mode

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        survey = par_do(tuple[int, Findings], _SurveyFn(self._request, self._mode))
        parts = blocks | "Blocks" >> survey
        if not parts.windowing.is_default():  # Every window gets the same schema.
            parts = parts | beam.WindowInto(GlobalWindows())
        merged = parts | "Merge" >> beam.CombinePerKey(merge_findings)
        return merged | "Pickle" >> flat_map(bytes, _pickled)


class _SurveyFn(StatelessFn):
    """Unless it is strict, it leaves bad records for the next pass to report."""

    def __init__(self, request: TableRequest, mode: Mode) -> None:
        self._request = request
        self._on_damage = fail if mode is Mode.STRICT else fail_if_too_wide

    def setup(self) -> None:
        self._surveyor = Surveyor(self._request)

    def process(self, element: Any) -> Any:
        blocks, _ = element
        for file, block in blocks:
            surveyor = partial(self._surveyor, file=file)
            for findings in decode_blocks(file.path, [block], surveyor, self._on_damage):
                yield 0, findings
