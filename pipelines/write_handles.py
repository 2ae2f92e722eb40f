"""Writes varied, synthetic resource handles as TFRecord shards.

python -m pipelines.write_handles --output out/handles --count 100000
"""

import argparse
import random
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import WriteToTFRecord
from beam_tfrecord.protos import DataType, ResourceHandleProto

HANDLES_PER_TASK = 50_000

_DEVICES = [
    f"/job:{job}/replica:0/task:{task}/device:{chip}"
    for job, chip in (("ps", "CPU:0"), ("worker", "GPU:0"), ("worker", "GPU:1"))
    for task in range(2)
]
_CONTAINERS = ["localhost", "localhost", "Anonymous", "embeddings"]
_VARIABLE = "N10tensorflow3VarE"
_TYPES = [_VARIABLE] * 8 + ["N10tensorflow14QueueInterfaceE", "N10tensorflow11TensorArrayE"]
_DTYPES = ["DT_FLOAT"] * 6 + ["DT_BFLOAT16", "DT_HALF", "DT_INT32", "DT_INT64", "DT_STRING"]
_PARTS = ["kernel", "bias", "gamma", "embedding", "adam_m", "adam_v"]
_SIZES = [1, 3, 8, 16, 32, 64, 64, 128, 256, 512]


def make_handles(start: int, stop: int) -> Iterator[bytes]:
    """Yields the handles with these numbers. About one in 10,000 reuses an earlier name."""
    rng = random.Random(start)
    # Joining serialized messages merges them, which is far quicker than building each one whole.
    bodies = [_make_body(rng).SerializeToString() for _ in range(min(stop - start, 2_000))]
    for number in range(start, stop):
        owner = rng.randrange(number) if number % 10_000 == 9_999 else number
        identity = ResourceHandleProto(
            device=_DEVICES[owner % len(_DEVICES)],
            container=_CONTAINERS[owner // 7 % len(_CONTAINERS)],
            name=f"model/encoder_0/layer_{owner // len(_PARTS)}/{_PARTS[owner % len(_PARTS)]}",
        )
        yield identity.SerializeToString() + rng.choice(bodies)


def _make_body(rng: random.Random) -> ResourceHandleProto:
    kind = rng.choice(_TYPES)
    handle = ResourceHandleProto(
        maybe_type_name=kind, hash_code=random.Random(kind).getrandbits(64)
    )
    if kind == _VARIABLE:
        shape = handle.dtypes_and_shapes.add(dtype=DataType.Value(rng.choice(_DTYPES))).shape
        shape.unknown_rank = rng.random() < 0.02
        for _ in range(0 if shape.unknown_rank else rng.choice([0, 1, 1, 2, 2, 2, 2, 3])):
            shape.dim.add(size=-1 if rng.random() < 0.02 else rng.choice(_SIZES))
    return handle


def run(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--output", required=True, help="the prefix of the shards")
    parser.add_argument("--count", type=int, default=100_000, help="how many handles")
    parser.add_argument("--suffix", default=".tfrecord", help="end it with .gz to compress")
    parser.add_argument("--shards", type=int, default=0, help="by default the runner decides")
    args, beam_flags = parser.parse_known_args(argv)

    starts = range(0, args.count, HANDLES_PER_TASK)
    with beam.Pipeline(options=PipelineOptions(beam_flags)) as pipeline:
        (
            pipeline
            | beam.Create([(start, min(start + HANDLES_PER_TASK, args.count)) for start in starts])
            | beam.FlatMapTuple(make_handles)
            | WriteToTFRecord(args.output, file_name_suffix=args.suffix, num_shards=args.shards)
        )


if __name__ == "__main__":
    run()
