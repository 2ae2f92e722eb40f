"""DoFns that Beam sets up quickly. Setting steps up is most of the time of a small pipeline."""

from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam


class StatelessFn(beam.DoFn):
    """A DoFn with no state and no timers."""

    def __dir__(self) -> list[str]:
        # A dozen times for each step, Beam searches the signature of every method that `dir` lists
        # for those. With all that a DoFn inherits, that takes about 10 ms.
        return ["process"]


class _CallFn(StatelessFn):
    def __init__(self, function: Callable[..., Iterable[object]]) -> None:
        self._function = function

    def process(self, element: Any, *args: Any) -> Any:
        return self._function(element, *args)


def par_do(output_type: object, fn: StatelessFn, *args: object) -> beam.ParDo:
    return beam.ParDo(fn, *args).with_output_types(output_type)


def flat_map(output_type: object, function: Callable[..., Iterable], *args: object) -> beam.ParDo:
    """Does as `beam.FlatMap`. The type decides the coder, and annotations are not consulted."""
    return par_do(output_type, _CallFn(function), *args)
