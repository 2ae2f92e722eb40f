"""Options for running a pipeline on this machine."""

from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions

_LOCAL = (
    "--runner=DirectRunner",
    "--prism_location=/nonexistent/prism",  # Without Prism, the DirectRunner downloads nothing.
    "--direct_running_mode=multi_processing",
    "--direct_num_workers=0",  # One for each core.
)


def local_options(flags: Sequence[str] = ()) -> PipelineOptions:
    """Returns Beam's `flags` as options. Unless they name a runner, it is local, on all cores."""
    names_runner = any(flag.split("=")[0] == "--runner" for flag in flags)
    return PipelineOptions([*flags] if names_runner else [*_LOCAL, *flags])
