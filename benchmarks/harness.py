"""What a benchmark is, and how it is timed."""

import gc
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

OFFLINE = ["--runner=DirectRunner", "--prism_location=/nonexistent/prism"]


@dataclass(frozen=True)
class Case:
    """One job done by us and by a peer. Each callable does all of it, on the same input.

    `ours_idle` and `peer_idle` do all but the job itself, such as running the same pipeline on no
    records, and their time is taken off.
    """

    job: str
    peer_name: str
    records: int
    ours: Callable[[], object]
    peer: Callable[[], object]
    goal: float = 1.0
    ours_idle: Callable[[], object] | None = None
    peer_idle: Callable[[], object] | None = None
    output: Path | None = None  # A folder to empty before each turn.


@dataclass(frozen=True)
class Result:
    job: str
    peer_name: str
    goal: float
    ours_ns: float
    peer_ns: float

    @property
    def ratio(self) -> float:
        return self.peer_ns / self.ours_ns


# A suite makes its inputs in a scratch folder. It yields each case once that case's input is ready.
Suite = Callable[[Path], Iterator[Case]]


def cpu_seconds(work: Callable[[], object] | None) -> float:
    """Returns the CPU time of all of this process's threads, and of the processes it waits for."""

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    if work is None:
        return 0.0
    gc.collect()
    start = now()
    work()
    return now() - start


def measure(case: Case, rounds: int) -> Result:
    """Warms our side up, then times the two sides in turn, and keeps the best time of each."""

    def turn(work: Callable[[], object] | None) -> float:
        if case.output:
            shutil.rmtree(case.output, ignore_errors=True)
            case.output.mkdir()
        return cpu_seconds(work)

    turn(case.ours)
    gc.freeze()  # Or each collection would walk the inputs and the peers' many modules.
    works = case.ours, case.ours_idle, case.peer, case.peer_idle
    times = [[turn(work) for work in works] for _ in range(rounds)]
    ours, ours_idle, peer, peer_idle = map(min, zip(*times, strict=True))
    gc.unfreeze()
    scale = 1e9 / case.records
    ours_ns, peer_ns = (ours - ours_idle) * scale, (peer - peer_idle) * scale
    return Result(case.job, case.peer_name, case.goal, ours_ns, peer_ns)


def run_pipeline(build: Callable[[beam.Pipeline], Any], *flags: str) -> None:
    """Runs on `FnApiRunner`, with one worker unless `flags` say otherwise."""
    with beam.Pipeline(options=PipelineOptions([*OFFLINE, *flags])) as pipeline:
        build(pipeline)


def drain(read: Callable[[], beam.PTransform], *flags: str) -> Callable[[], None]:
    """Returns work that runs a reading transform into a `FlatMap` that does nothing."""
    return lambda: run_pipeline(lambda p: p | read() | beam.FlatMap(lambda _: None), *flags)
