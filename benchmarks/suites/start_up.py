"""Wall time of a new process on 20 records, over that of ``python -c "import apache_beam"``.

Cold means that Numba's cache is empty, as it is on a new worker.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from beam_tfrecord.protos import Event
from benchmarks import command_line, digests, sides, workloads
from benchmarks.cases import Observation, Probe
from benchmarks.rows import Bound

_TURNS = 2
_ONE_TURN_SECONDS = 3  # A process that takes longer is timed once.
_PORTABLE_CODE = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+sse4.2"}

# Each program prints the seconds that it took once Beam was imported, and then its output.
_WORKER = """
import json, sys, time
import apache_beam
start = time.perf_counter()
{}
print(json.dumps([time.perf_counter() - start, output]))
"""
_IMPORT = """
from beam_tfrecord import ReadFromTFRecord, WriteToTFRecord
output = ReadFromTFRecord.__name__
"""
_WRITE_AND_READ = """
from beam_tfrecord import read_records, write_records
write_records(sys.argv[1], [b"record"] * 10)
output = [record.decode() for record in read_records(sys.argv[1])]
"""
_FIRST_BLOCK = """
from beam_tfrecord import ReadExamples, decode_examples, read_records
table = decode_examples(list(read_records(sys.argv[1])))
output = {name: len(table) - table[name].null_count for name in table.column_names}
"""


class _Run(NamedTuple):
    seconds: float
    output: object


class _Goals(NamedTuple):
    warm: float
    cold: float


def cases(folder: Path) -> Iterator[Probe]:
    medium, out = workloads.medium_examples(20), folder / "out"
    path = workloads.saved(folder / "twenty", medium.records)
    event = Event(step=1, summary={"value": [{"tag": "loss", "simple_value": 0.5}]})
    logs = workloads.saved(folder / "events.out.tfevents.1", [event.SerializeToString()] * 20)
    beam_seconds = min(_timed(["-c", "import apache_beam"], str, {}).seconds for _ in range(3))

    def probe(
        job: str, run: Callable[[dict[str, str]], _Run], expected: object, goal: float, cold: bool
    ) -> Probe:
        def observe() -> Observation:
            if not cold:
                run({})  # This fills the cache.
            best = _best(run, folder if cold else None)
            detail = f"{best.seconds:.2f} s, over {beam_seconds:.2f} s to import Beam"
            return Observation(
                [Bound(job, detail, best.seconds / beam_seconds, goal)], [best.output]
            )

        return Probe(job, [expected], observe)

    def command(
        name: str, words: list[str], parse: Callable[[str], object], expected: object, goals: _Goals
    ) -> Iterator[Probe]:
        def run(variables: dict[str, str]) -> _Run:
            sides.emptied(out)
            return _timed([*command_line.COMMAND, *words], parse, variables)

        yield probe(f"{name}, warm", run, expected, goals.warm, cold=False)
        yield probe(f"{name}, cold", run, expected, goals.cold, cold=True)

    quick, with_beam = _Goals(0.6, 1.5), _Goals(2, 3)
    presence = command_line.presence_of(medium.rows)
    for words, parse, expected in (
        (["count", "--json", path], command_line.records_in, 20),
        (["verify", "--json", path], command_line.records_in, 20),
        (["head", "-n", "20", path], command_line.digest_lines, medium.digest),
        (["inspect", "--json", path], command_line.presence_in, presence),
        (["index", path], str, command_line.index_of(medium.records)),
        (["scalars", "--csv", "-", logs], lambda text: text.count(",0.5"), 20),
    ):
        yield from command(f"`{words[0]}`", words, parse, expected, quick)
    yield from command(
        "`convert` to Parquet",
        ["convert", path, f"{out}/part.parquet"],
        lambda _: command_line.digest_parquet(out),
        medium.digest,
        with_beam,
    )
    yield from command(
        "`convert` to gzip",
        ["convert", path, f"{out}/part.tfrecord.gz"],
        lambda _: digests.of_folder(out),
        digests.of_records(medium.records),
        with_beam,
    )

    run = partial(_after_beam, _IMPORT, path)
    yield probe("Import of the transforms, after Beam's", run, "ReadFromTFRecord", 0.2, cold=False)
    run = partial(_after_beam, _WRITE_AND_READ, str(folder / "ten"))
    yield probe("A cold worker's first write and read", run, ["record"] * 10, 1.5, cold=True)
    for size, examples in (("20 records", medium), ("1 MB", workloads.medium_examples(1250))):
        run = partial(
            _after_beam, _FIRST_BLOCK, workloads.saved(folder / "block", examples.records)
        )
        job = f"A cold worker's first Examples block, of {size}"
        expected = command_line.presence_of(examples.rows)
        yield probe(job, run, expected, 1.5, cold=True)

    def with_shipped_cache(_: dict[str, str]) -> _Run:
        return run(_PORTABLE_CODE | {"NUMBA_CACHE_DIR": str(folder / "shipped")})

    job = "A new worker's first Examples block, of 1 MB, with a cache in its image"
    yield probe(job, with_shipped_cache, expected, 1.5, cold=False)


def _timed(words: Sequence[str], parse: Callable[[str], object], variables: dict[str, str]) -> _Run:
    start = time.perf_counter()
    printed = command_line.python(*words, variables=variables)
    return _Run(time.perf_counter() - start, parse(printed))


def _after_beam(program: str, path: str, variables: dict[str, str]) -> _Run:
    printed = command_line.python("-c", _WORKER.format(program), path, variables=variables)
    return _Run(*json.loads(printed))


def _best(run: Callable[[dict[str, str]], _Run], cold_folder: Path | None) -> _Run:
    """With a folder, each turn gets an empty kernel cache in it."""
    runs = []
    for _ in range(_TURNS):
        runs.append(
            run({"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=cold_folder)} if cold_folder else {})
        )
        if runs[-1].seconds > _ONE_TURN_SECONDS:
            break
    return min(runs, key=lambda done: done.seconds)
