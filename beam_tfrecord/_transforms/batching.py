"""Gathers a collection's elements into batches of records, each within one window."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import apache_beam as beam
from apache_beam.transforms.window import BoundedWindow, GlobalWindow
from apache_beam.utils.windowed_value import WindowedValue

from beam_tfrecord._transforms.arguments import encoder_of
from beam_tfrecord._transforms.steps import StatelessFn
from beam_tfrecord._writing.batcher import Batcher

_MOST_OPEN_WINDOWS = 32

# Collections of batches. They are joined as late as can be: a runner may hold all that it flattens.
Parts: TypeAlias = tuple[beam.PCollection, ...]


def apply_to_each(parts: Parts, label: str, make_step: Callable[[], beam.PTransform]) -> Parts:
    return tuple(part | f"{label}{index or ''}" >> make_step() for index, part in enumerate(parts))


def joined(parts: Sequence[beam.PCollection], label: str) -> beam.PCollection:
    return parts[0] if len(parts) == 1 else tuple(parts) | label >> beam.Flatten()


def at_end_of(window: BoundedWindow, value: object) -> WindowedValue:
    """Stamps a value with a window's last instant, at which it is never late."""
    return WindowedValue(value, window.max_timestamp(), [window])


class BatchRecords(beam.PTransform):
    def __init__(self, coder: beam.coders.Coder) -> None:
        super().__init__()
        self._coder = coder

    def expand(self, values: beam.PCollection) -> beam.PCollection:
        # Asking for each element's window is slow, and a bounded write has only one.
        fn = _BatchFn if values.is_bounded else _BatchByWindowFn
        return values | beam.ParDo(fn(self._coder)).with_output_types(list[bytes])


class _BatchFn(StatelessFn, Batcher):
    def __init__(self, coder: beam.coders.Coder) -> None:
        self._coder = coder

    def start_bundle(self) -> None:
        Batcher.__init__(self, encoder_of(self._coder))

    process = Batcher.add  # One call for each record, not two.

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return (at_end_of(GlobalWindow(), batch) for batch in self.flush())


class _BatchByWindowFn(StatelessFn):
    def __init__(self, coder: beam.coders.Coder) -> None:
        self._coder = coder

    def start_bundle(self) -> None:
        self._batchers: dict[BoundedWindow, Batcher] = {}

    def process(self, value: Any, window: BoundedWindow = beam.DoFn.WindowParam) -> Any:
        if window not in self._batchers:
            if len(self._batchers) == _MOST_OPEN_WINDOWS:
                yield from self._flush(next(iter(self._batchers)))
            self._batchers[window] = Batcher(encoder_of(self._coder))
        yield from self._batchers[window].add(value) or ()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return (batch for window in list(self._batchers) for batch in self._flush(window))

    def _flush(self, window: BoundedWindow) -> list[WindowedValue]:
        return [at_end_of(window, batch) for batch in self._batchers.pop(window).flush()]
