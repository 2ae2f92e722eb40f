"""The records that benchmarks run on. Each workload is seeded."""

import itertools
import random
from collections.abc import Sequence
from pathlib import Path

from beam_tfrecord import write_records
from beam_tfrecord.protos import Example
from pipelines.write_handles import make_handles


def small(count: int = 20_000) -> list[bytes]:
    """Resource handles of about 130 bytes."""
    return list(make_handles(0, count))


def medium(count: int = 5_000) -> list[bytes]:
    """Examples of 40 single-valued features, a tenth of them missing: about 800 bytes."""
    rng = random.Random(1)
    words = [rng.randbytes(rng.randint(2, 6)).hex().encode() for _ in range(500)]
    records = []
    for _ in range(count):
        example = Example()
        for index in range(40):
            if rng.random() < 0.1:
                continue
            feature = example.features.feature[f"field_{index:02d}"]
            if index % 3 == 0:
                feature.int64_list.value.append(int(rng.paretovariate(0.3)) % 10**9)
            elif index % 3 == 1:
                feature.float_list.value.append(rng.gauss(0, 1))
            else:
                feature.bytes_list.value.append(rng.choice(words))
        records.append(example.SerializeToString(deterministic=True))
    return records


def noise(count: int, shortest: int, longest: int) -> list[bytes]:
    rng = random.Random(2)
    return [rng.randbytes(rng.randint(shortest, longest)) for _ in range(count)]


def large(count: int = 200) -> list[bytes]:
    """Random bytes, 60 to 160 KB each."""
    return noise(count, 60_000, 160_000)


def saved(path: Path, records: Sequence[bytes], count: int) -> str:
    """Writes `count` records to a file, going round `records`, and returns its path."""
    write_records(path, itertools.islice(itertools.cycle(records), count))
    return str(path)
