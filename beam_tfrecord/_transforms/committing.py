"""The last steps of a bounded write, in any format: the commit, and then the clean-up."""

from collections.abc import Iterable, Iterator

import apache_beam as beam
from apache_beam.pvalue import AsIter

from beam_tfrecord._transforms.batching import Parts
from beam_tfrecord._transforms.grouping import Group, Keyed, gathered, tickets_in
from beam_tfrecord._transforms.sink import Sink, report_written
from beam_tfrecord._transforms.steps import flat_map
from beam_tfrecord._writing.commit import commit, release
from beam_tfrecord._writing.tickets import Move, StagedFile


def commit_staged(
    staged: Parts, sink: Sink, check: beam.PCollection | None = None
) -> beam.PCollection:
    """Takes collections of `StagedFile`s, with the type hint `Ticket`, and returns the paths.

    Nothing is committed until `check` has been computed without failing.
    """
    checked = () if check is None else AsIter(check)
    files = gathered(staged, "GatherFiles", even_if_none=True)
    moves = files | "Commit" >> flat_map(Keyed, _commit, sink, checked)
    # Flink streams through a GroupByKey, and after a failure repeats the steps on both sides of
    # it. It keeps a result only where two branches part that meet again, so here are two.
    committed = AsIter(moves | "Committed" >> flat_map(int, _nothing))
    return (
        moves
        | "AwaitCommit" >> beam.GroupByKey()
        | "Release" >> flat_map(str, _release, sink, committed)
    )


def _nothing(_: Keyed) -> list[int]:
    return []


def _commit(group: Group, sink: Sink, check: Iterable) -> Iterator[Keyed]:
    waves = sink.waves(tickets_in(group, StagedFile), list(check))
    moves = commit(sink.destination(), sink.temp_folder(), waves)
    report_written(sink, {staged: path for wave in waves for staged, path in wave.items()})
    return ((0, move) for move in moves)


def _release(group: Group, sink: Sink, committed: Iterable) -> list[str]:
    moves = tickets_in(group, Move)
    release(sink.destination(), sink.temp_folder(), moves[0])
    return sorted(move.target for move in moves)
