"""Our read and write beside Beam's built-in connector on Prism, which the DirectRunner uses.

The worker runs in this process, so its CPU time counts. That of the Prism process does not.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import apache_beam as beam
from apache_beam.io import tfrecordio
from apache_beam.runners.worker.worker_pool_main import (
    BeamFnExternalWorkerPoolServicer as WorkerPool,
)

import beam_tfrecord
from benchmarks import workloads
from benchmarks.harness import Case, drain, run_pipeline

BINARY = Path(sys.executable).with_name("prism")  # `make bench` builds it if Go is installed.
FLAGS = (
    "--runner=PrismRunner",
    f"--prism_location={BINARY}",
    "--experiments=disable_prism_server_singleton",  # Or all suites would share one location.
)
PEER = "Beam's built-in"


def cases(folder: Path) -> Iterator[Case]:
    if not BINARY.exists():
        return
    small, medium = workloads.small(), workloads.medium()
    # For "localhost", gRPC picks a port on ::1. Prism calls 127.0.0.1, where it may be taken.
    with mock.patch.object(WorkerPool, "start", partial(WorkerPool.start, host="127.0.0.1")):
        yield _read("small", small, 2_000_000, folder)
        yield _read("medium", medium, 500_000, folder)
        yield _write("small", small, 2_000_000, folder, shards=0)
        yield _write("medium, num_shards=4", medium, 200_000, folder, shards=4)


def _read(name: str, records: list[bytes], count: int, folder: Path) -> Case:
    full = workloads.saved(folder / f"prism-{name}", records, count)
    idle = workloads.saved(folder / "prism-idle", records, 1)

    def work(connector: Any, is_idle: bool) -> Callable[[], None]:
        return drain(lambda: connector.ReadFromTFRecord(idle if is_idle else full), *FLAGS)

    return _case(f"Read {name}", count, work)


def _write(name: str, records: list[bytes], count: int, folder: Path, shards: int) -> Case:
    def work(connector: Any, is_idle: bool) -> Callable[[], None]:
        def build(pipeline: beam.Pipeline) -> None:
            prefix = str(folder / f"prism-{connector.__name__}-{shards}")
            values = pipeline | beam.Impulse() | beam.FlatMap(_repeat, records, count)
            if is_idle:  # The records are still made, so that only writing them counts.
                values | "Drop" >> beam.FlatMap(lambda _: None)
                values = pipeline | beam.Create(records[:1])
            values | connector.WriteToTFRecord(prefix, num_shards=shards)

        return lambda: run_pipeline(build, *FLAGS)

    return _case(f"Write {name}", count, work)


def _repeat(_: bytes, records: list[bytes], count: int) -> list[bytes]:
    return records * (count // len(records))


def _case(job: str, count: int, work: Callable[[Any, bool], Callable[[], None]]) -> Case:
    return Case(
        f"{job}, on Prism",
        PEER,
        count,
        ours=work(beam_tfrecord, False),
        peer=work(tfrecordio, False),
        ours_idle=work(beam_tfrecord, True),
        peer_idle=work(tfrecordio, True),
    )
