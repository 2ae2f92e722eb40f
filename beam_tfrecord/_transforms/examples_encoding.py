"""Turns a collection of tables and rows into batches of serialized Examples.

With a schema that is one step. Without one, the workers must agree on each column's type:

    rows -> Encode -+-> batches of records
                    +-> findings -> MergeFindings -> the schema, or an error
                    |                                    |
                    +-> undecided rows -> Hold -> EncodeUndecided -> more batches

Rows are undecided if all that their worker has seen of a column is ``[]`` or NaN. Most writes have
none. In a stream, all of this happens for each window.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsIter, TaggedOutput
from apache_beam.transforms.error_handling import ErrorHandler
from apache_beam.transforms.window import BoundedWindow, GlobalWindow, GlobalWindows
from apache_beam.typehints import typehints

from beam_tfrecord._columnar.examples.encoder import ExampleEncoder, Output, Refusal, Undecided
from beam_tfrecord._columnar.examples.from_arrow.findings import Findings
from beam_tfrecord._storage.stores import store_for
from beam_tfrecord._transforms.batching import Parts, at_end_of, joined
from beam_tfrecord._transforms.steps import StatelessFn, flat_map
from beam_tfrecord._writing.staging import fresh_path

_BATCHES, _FINDINGS, _UNDECIDED, _REFUSED = "batches", "findings", "undecided", "refused"
_MOST_OPEN_WINDOWS = 32
_MOST_HELD_BYTES = 1 << 16  # More undecided rows than this wait in a file, if there is a folder.

_Keyed = tuple[int, bytes]  # Findings, which all have the key 0.
_Parked = tuple[int, tuple[str, bytes]]  # A key; and the path of some rows, or else the rows.


class Encoded(NamedTuple):
    parts_of_each: tuple[Parts, ...]  # For each input, its collections of lists of records.
    schema: beam.PCollection | None  # Nothing may be committed until it has been computed.


class EncodeExamples(beam.PTransform):
    """Takes a collection, or a tuple of them that must share one schema, and gives an `Encoded`.

    Its schema is the tight one under which all the records read back as they were.

    Args:
        schema: The types that the user has stated, if any.
        sequences: Whether to write SequenceExamples.
        error_handler: Gets ``(row, reason)`` for each row that cannot be written.
        folder: Gives a worker the path of a temporary folder, which the caller will delete.
            Without one, undecided rows wait in the runner's shuffle.
        wants_schema: Whether the caller reads the schema. If not, there is none when the user has
            stated it. An empty input never has one.
    """

    def __init__(
        self,
        schema: pa.Schema | None = None,
        sequences: bool = False,
        error_handler: ErrorHandler | None = None,
        *,
        folder: Callable[[], str] | None = None,
        wants_schema: bool = True,
    ) -> None:
        super().__init__()
        self._schema = schema
        self._sequences = sequences
        self._handler = error_handler
        self._folder = folder
        self._has_findings = wants_schema or schema is None

    def expand(self, rows: Any) -> Any:  # Beam would take `Encoded` for the type of an element.
        inputs = rows if isinstance(rows, tuple) else (rows,)
        labels = [str(index or "") for index in range(len(inputs))]
        outputs = list(map(self._encode, inputs, labels))
        if self._handler:
            self._handler.add_error_pcollection(joined([o[_REFUSED] for o in outputs], "Refused"))
        schema = None
        if self._has_findings:
            schema = self._agree(joined([tagged[_FINDINGS] for tagged in outputs], "Findings"))
        parts: list[Parts] = [(tagged[_BATCHES],) for tagged in outputs]
        if self._schema is None:
            for index, label in enumerate(labels):
                parts[index] += (self._finish(outputs[index][_UNDECIDED], schema, label),)
        return Encoded(tuple(parts), schema)

    def _encode(self, rows: beam.PCollection, label: str) -> dict[str, beam.PCollection]:
        """Returns the outputs by tag. There are only those that can have an element."""
        windows = rows.windowing.windowfn
        if self._has_findings and windows.is_merging():
            raise ValueError(
                "to write Examples from session windows, set triggering_frequency or pass a schema"
            )
        # Asking for each element's window is slow, so that is done only where they can differ.
        fn_class = _EncodeFn if isinstance(windows, GlobalWindows) else _EncodeByWindowFn
        fn = fn_class(self._schema, self._sequences, self._has_findings, self._handler is not None)
        encode = beam.ParDo(fn).with_output_types(list[bytes])
        types: dict[str, object] = {}
        if self._has_findings:
            types[_FINDINGS] = _Keyed
        if self._schema is None:
            types[_UNDECIDED] = bytes
        if self._handler:
            types[_REFUSED] = tuple[Any, str]
        if not types:
            return {_BATCHES: rows | f"Encode{label}" >> encode}
        outputs = rows | f"Encode{label}" >> encode.with_outputs(*types, main=_BATCHES)
        for tag, element_type in types.items():
            outputs[tag].element_type = typehints.normalize(element_type)
        return {tag: outputs[tag] for tag in (_BATCHES, *types)}

    def _agree(self, findings: beam.PCollection) -> beam.PCollection:
        merge = beam.CombinePerKey(_merge_findings, self._sequences).with_output_types(_Keyed)
        merged = findings | "MergeFindings" >> merge
        tighten = flat_map(pa.Schema, _tight_schema, self._schema, self._sequences)
        return merged | "Schema" >> tighten

    def _finish(
        self, undecided: beam.PCollection, schema: beam.PCollection, label: str
    ) -> beam.PCollection:
        encode = flat_map(list[bytes], _encode_undecided, AsIter(schema), self._sequences)
        # The DirectRunner hangs in a stream if an empty bundle reaches a step with a side input.
        # None gets through a GroupByKey, which also shares the work out.
        return (
            undecided
            | f"Park{label}" >> flat_map(_Parked, _park, self._folder)
            | f"Hold{label}" >> beam.GroupByKey()
            | f"EncodeUndecided{label}" >> encode
        )


def _merge_findings(parts: Iterable[bytes], sequences: bool) -> bytes:
    return Findings.merged(parts, sequences).to_bytes()


def _tight_schema(keyed: _Keyed, stated: Any, sequences: bool) -> list[pa.Schema]:
    merged = Findings.merged([keyed[1]], sequences)
    if stated is not None:
        merged.schema = stated
    return [merged.tight_schema()]


def _park(rows: bytes, folder: Any) -> list[_Parked]:
    """A runner may keep all that it shuffles in memory."""
    key = zlib.crc32(rows)
    if folder is None or len(rows) <= _MOST_HELD_BYTES:
        return [(key, ("", rows))]
    # The file outlives its reader, which may be retried.
    path = fresh_path(folder())
    store_for(path).write(path, rows)
    return [(key, (path, b""))]


def _encode_undecided(group: Any, schemas: Any, sequences: bool) -> Iterator[list[bytes]]:
    *_, schema = schemas  # Late data gives a window further panes.
    for path, rows in group[1]:
        undecided = Undecided.from_bytes(store_for(path).read(path) if path else rows)
        yield from undecided.encode(schema, sequences)


class _EncodeBaseFn(StatelessFn):
    def __init__(
        self, schema: pa.Schema | None, sequences: bool, has_findings: bool, has_handler: bool
    ) -> None:
        self._schema = schema
        self._sequences = sequences
        self._has_findings = has_findings
        self._has_handler = has_handler

    def _new_encoder(self) -> ExampleEncoder:
        return ExampleEncoder(self._schema, self._sequences)

    def _tagged(self, outputs: Iterable[Output], window: BoundedWindow) -> Iterator[object]:
        for output in outputs:
            if isinstance(output, Undecided):
                yield TaggedOutput(_UNDECIDED, at_end_of(window, output.to_bytes()))
            elif not isinstance(output, Refusal):
                yield at_end_of(window, output)
            elif self._has_handler:
                yield TaggedOutput(_REFUSED, at_end_of(window, (output.row, str(output.error))))
            else:
                raise output.error

    def _closed(self, encoder: ExampleEncoder, window: BoundedWindow) -> Iterator[object]:
        yield from self._tagged(encoder.flush(), window)
        if self._has_findings and not encoder.findings.is_empty():
            yield TaggedOutput(_FINDINGS, at_end_of(window, (0, encoder.findings.to_bytes())))


class _EncodeFn(_EncodeBaseFn):
    def start_bundle(self) -> None:
        self._encoder = self._new_encoder()

    def process(self, element: Any) -> Any:
        outputs = self._encoder.add(element)
        return outputs and self._tagged(outputs, GlobalWindow())

    def finish_bundle(self) -> Any:
        return self._closed(self._encoder, GlobalWindow())


class _EncodeByWindowFn(_EncodeBaseFn):
    def start_bundle(self) -> None:
        self._encoders: dict[BoundedWindow, ExampleEncoder] = {}

    def process(self, element: Any, window: BoundedWindow = beam.DoFn.WindowParam) -> Any:
        if window not in self._encoders:
            if len(self._encoders) == _MOST_OPEN_WINDOWS:
                oldest = next(iter(self._encoders))
                yield from self._closed(self._encoders.pop(oldest), oldest)
            self._encoders[window] = self._new_encoder()
        yield from self._tagged(self._encoders[window].add(element) or (), window)

    def finish_bundle(self) -> Any:
        for window, encoder in self._encoders.items():
            yield from self._closed(encoder, window)
