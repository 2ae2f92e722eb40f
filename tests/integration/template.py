"""A classic template, which copies records between paths that are known only when it runs."""

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ReadFromTFRecord, WriteToTFRecord


class Paths(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser):
        parser.add_value_provider_argument("--input")
        parser.add_value_provider_argument("--output")


if __name__ == "__main__":
    paths = Paths()
    with beam.Pipeline(options=paths) as p:
        p | ReadFromTFRecord(paths.input) | WriteToTFRecord(paths.output, file_name_suffix=".gz")
