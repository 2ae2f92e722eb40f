"""TensorBoard's scalars, beside TensorBoard's own loader."""

import collections
import random
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam

from beam_tfrecord import ReadScalars, read_scalars
from beam_tfrecord.protos import Event
from benchmarks import workloads
from benchmarks.harness import Case, drain, run_pipeline

EVENTS = 200_000


def saved_events(folder: Path, count: int, tensors: bool = False) -> str:
    """Writes one run of ten tags, as PyTorch does or with `tensors` as TensorFlow 2 does."""
    rng = random.Random(3)
    records = []
    for index in range(min(count, 20_000)):
        event = Event(wall_time=1.7e9 + index, step=index // 10)
        value = event.summary.value.add(tag=f"train/metric_{index % 10}")
        if tensors:
            value.metadata.plugin_data.plugin_name = "scalars"
            value.tensor.dtype = "DT_FLOAT"  # type: ignore[assignment]
            value.tensor.tensor_shape.SetInParent()
            value.tensor.tensor_content = struct.pack("<f", rng.random())
        else:
            value.simple_value = rng.random()
        records.append(event.SerializeToString())
    return workloads.saved(folder / "events.out.tfevents.1", records, count)


def load_events(path: str) -> Iterator[Any]:
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

    return EventFileLoader(path).Load()


def cases(folder: Path) -> Iterator[Case]:
    empty = saved_events(folder / "no-events", 0)
    _load_all(empty)  # This imports TensorFlow.
    for kind in ("simple values", "tensors"):
        path = saved_events(folder / kind, EVENTS, tensors=kind == "tensors")
        yield Case(
            f"`read_scalars`, {kind}",
            "TensorBoard's `EventFileLoader`",
            EVENTS,
            partial(read_scalars, path),
            partial(_load_all, path),
            goal=20,
        )
    yield Case(
        "`ReadScalars`, tensors",
        "`EventFileLoader` in a `Map`",
        EVENTS,
        drain(partial(ReadScalars, path)),
        partial(_load_in_beam, path),
        ours_idle=drain(partial(ReadScalars, empty)),
        peer_idle=partial(_load_in_beam, empty),
    )


def _load_all(path: str) -> None:
    collections.deque(load_events(path), maxlen=0)


def _load_in_beam(path: str) -> None:
    run_pipeline(lambda p: p | beam.Create([path]) | beam.Map(_load_all))
