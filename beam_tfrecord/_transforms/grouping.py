"""Moves tickets through a runner's shuffle."""

import argparse
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord._transforms.batching import Parts, apply_to_each, joined
from beam_tfrecord._transforms.steps import flat_map
from beam_tfrecord._writing.tickets import Ticket

Keyed = tuple[int, Ticket]
Group = tuple[int, Iterable[Ticket]]

_Ticket = TypeVar("_Ticket", bound=Ticket)


class _TicketCoder(beam.coders.Coder):
    def encode(self, ticket: Ticket) -> bytes:
        return ticket.to_bytes()

    def decode(self, encoded: bytes) -> Ticket:
        return Ticket.from_bytes(encoded)

    def is_deterministic(self) -> bool:
        return True

    def to_type_hint(self) -> type:
        return Ticket


beam.coders.registry.register_coder(Ticket, _TicketCoder)


class _FlinkOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--finish_bundle_before_checkpointing", action="store_true", default=None
        )


def gathered(parts: Parts, label: str, *, even_if_none: bool = False) -> beam.PCollection:
    """Returns one group with all the tickets of each window. `tickets_in` opens it."""
    # Otherwise Flink holds back what a bundle emits during a checkpoint, but not the watermark, and
    # a GroupByKey then drops that output as late. Other runners ignore the option.
    parts[0].pipeline.options.view_as(_FlinkOptions).finish_bundle_before_checkpointing = True
    keyed = apply_to_each(parts, f"{label}Key", lambda: flat_map(Keyed, _with_key))
    if even_if_none:
        start = parts[0].pipeline | f"{label}Start" >> beam.Impulse()
        keyed += (start | f"{label}Blank" >> flat_map(Keyed, _blank),)
    return joined(keyed, f"{label}Join") | label >> beam.GroupByKey()


class LazyTickets(Generic[_Ticket]):
    """The tickets of one kind in a group. It can be iterated again, and holds none of them."""

    def __init__(self, group: Group, kind: type[_Ticket]) -> None:
        _, self._tickets = group
        self._kind = kind

    def __iter__(self) -> Iterator[_Ticket]:
        return (ticket for ticket in self._tickets if isinstance(ticket, self._kind))


def tickets_in(group: Group, kind: type[_Ticket]) -> list[_Ticket]:
    return list(LazyTickets(group, kind))


def _with_key(ticket: Ticket) -> list[Keyed]:
    return [(0, ticket)]


def _blank(_: bytes) -> list[Keyed]:
    return [(0, Ticket())]
