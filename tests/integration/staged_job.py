"""A script that runs a job graph staged for Dataflow, here: staged_job.py GRAPH [NAME=VALUE ...].

It unpickles the job's DoFns as a worker does, and the values stand for a template's parameters.
"""

import sys
from pathlib import Path

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

if __name__ == "__main__":
    graph = beam_runner_api_pb2.Pipeline.FromString(Path(sys.argv[1]).read_bytes())
    for environment in graph.components.environments.values():
        environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        environment.ClearField("dependencies")
    RuntimeValueProvider.set_runtime_options(dict(pair.split("=", 1) for pair in sys.argv[2:]))
    FnApiRunner().run_via_runner_api(graph, PipelineOptions([])).wait_until_finish()
