"""The last step of a read: from blocks to values, and from faults to errors or to `Damage`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput

from beam_tfrecord._reading.block import Block, Mode
from beam_tfrecord._reading.counts import Tally, count_fault
from beam_tfrecord._reading.decoding import decode_block
from beam_tfrecord._reading.tasks import Task
from beam_tfrecord._storage.store import File
from beam_tfrecord._transforms.splitting import NAMESPACE
from beam_tfrecord._transforms.steps import StatelessFn
from beam_tfrecord.errors import Fault

DAMAGE = "damage"  # The tag of the output that goes to an error handler.

MakeDecoder = Callable[..., Callable[..., Any]]


def report(path: str, fault: Fault, mode: Mode) -> TaggedOutput:
    """Raises in strict mode, and otherwise returns the output that takes a fault to the handler."""
    if mode is Mode.STRICT:
        raise fault.error(path)
    Metrics.counter(NAMESPACE, "damaged_spans").inc()
    Metrics.counter(NAMESPACE, "damaged_bytes").inc(fault.length)
    return TaggedOutput(DAMAGE, fault.damage(path))


def check_count(grouped: tuple[bytes, Iterable[tuple[int, int, int]]], mode: Mode) -> Iterator[Any]:
    """Adds up each `RANGE_TALLY` of a file that was split, and reports a wrong total."""
    whole, ranges = grouped
    (file,) = Task.from_bytes(whole).files
    length, records, faults = map(sum, zip(*ranges, strict=True))
    reads = length // file.size  # An input collection may name a file more than once.
    if fault := count_fault(file, Tally(records // reads, faults // reads)):
        yield report(file.path, fault, mode)


class DecodeFn(StatelessFn):
    """See `Reader.decode`."""

    def __init__(
        self,
        make_decoder: MakeDecoder,
        mode: Mode,
        *,
        with_filename: bool,
        flatten: bool,
        with_file: bool,
    ) -> None:
        self._make_decoder = make_decoder
        self._mode = mode
        self._with_filename = with_filename
        self._flatten = flatten
        self._with_file = with_file
        self._decoder: Callable[..., Any] | None = None
        self._records = Metrics.counter(NAMESPACE, "records_read")

    def process(self, element: Any) -> Any:
        # No generator: a Python frame for each record would cost as much as reading it.
        blocks, learnt = element
        if self._decoder is None:
            self._decoder = self._make_decoder(learnt) if learnt else self._make_decoder()
        return itertools.chain.from_iterable(itertools.starmap(self._outputs, blocks))

    def _outputs(self, file: File, block: Block) -> Iterable[Any]:
        assert self._decoder
        decoder = partial(self._decoder, file=file) if self._with_file else self._decoder
        decoded = decode_block(block, decoder)
        self._records.inc(decoded.records)
        values = decoded.values[0] if self._flatten and decoded.values else decoded.values
        if self._with_filename:
            values = zip(itertools.repeat(file.path), values)
        faults = [*decoded.rejected, block.fault] if block.fault else decoded.rejected
        if not faults:
            return values
        return itertools.chain(values, [report(file.path, fault, self._mode) for fault in faults])
