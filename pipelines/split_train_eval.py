"""Routes records to train and eval files. A record goes to the same side on every run.

python -m pipelines.split_train_eval --input 'data/*.tfrecord' --output out/split
"""

import argparse
from collections.abc import Sequence
from functools import partial

import apache_beam as beam
from apache_beam.io import fileio
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ReadFromTFRecord, TFRecordSink, crc32c


def side_of(record: bytes, eval_percent: float) -> str:
    return "eval" if crc32c(record) < 2**32 * eval_percent / 100 else "train"


def run(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True, help="a file, glob, folder or shard set")
    parser.add_argument("--output", required=True, help="a folder that holds no earlier split")
    parser.add_argument("--eval_percent", type=float, default=10)
    args, beam_flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(beam_flags)) as pipeline:
        (
            pipeline
            | ReadFromTFRecord(args.input)
            | fileio.WriteToFiles(
                args.output,
                destination=partial(side_of, eval_percent=args.eval_percent),
                sink=TFRecordSink(compression_type="gzip"),
                file_naming=fileio.destination_prefix_naming(".tfrecord.gz"),
            )
        )


if __name__ == "__main__":
    run()
