"""The CPU time and the peak memory of one job at growing sizes, in a process of its own."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.cases import Side
from benchmarks.running import SPAWNING, prepare_process

_RESET_PEAK = "5"  # See clear_refs in proc(5).


class Watched(NamedTuple):
    seconds: float  # User and system time together.
    rise: int  # How many bytes the process's peak is above its size after the warm-up.
    output: object


def watch(side_for: Callable[[str], Side], warm_up: str, paths: Sequence[str]) -> list[Watched]:
    """Runs the job on each path. `warm_up` is a tiny input, which loads libraries and kernels."""
    with ProcessPoolExecutor(1, SPAWNING) as pool:
        return pool.submit(_watch_here, side_for, warm_up, paths).result()


def _watch_here(
    side_for: Callable[[str], Side], warm_up: str, paths: Sequence[str]
) -> list[Watched]:
    prepare_process()
    side_for(warm_up).timed()
    Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    before = _memory("VmRSS")
    runs = []
    for side in map(side_for, paths):
        first = side.timed()[0]  # Its result goes, or the peak would count both turns'.
        second, made = side.timed()
        runs.append((min(first, second), _memory("VmHWM") - before, side, made))
    # Checking takes memory too, so it comes after all the measuring.
    return [Watched(seconds, rise, side.output(made)) for seconds, rise, side, made in runs]


def _memory(name: str) -> int:
    (kibibytes,) = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10
