"""Beam's portable job service, with a pool that starts each worker as a process of its own.

As Beam ships it, the service uses one worker and never retries. Here a job may ask for more workers
with `--direct_num_workers`, and for a retry with `--direct_runner_bundle_repeat=1`: each bundle
then has a first attempt, which may fail, and whose output is thrown away.
"""

import contextlib

from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.portability.local_job_service import BeamJob, LocalJobServicer
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from tests.integration.stores import HOST


class _RetryingRunner(FnApiRunner):
    def _run_bundle_multiple_times_for_testing(self, *args):
        with contextlib.suppress(RuntimeError):
            super()._run_bundle_multiple_times_for_testing(*args)


class _Job(BeamJob):
    def _invoke_runner(self):
        self.set_state(beam_job_api_pb2.JobState.RUNNING)
        options = self.pipeline_options()
        asked = options.view_as(DirectOptions)
        runner = _RetryingRunner(
            provision_info=self._provision_info,
            bundle_repeat=int(asked.direct_runner_bundle_repeat),
        )
        runner._num_workers = int(asked.direct_num_workers)
        return runner.run_via_runner_api(self._pipeline_proto, options)


@contextlib.contextmanager
def job_service():
    """Yields the flags that send a pipeline to the service, to run on two workers."""
    pool_address, pool = BeamFnExternalWorkerPoolServicer.start(use_process=True, host=HOST)
    service = LocalJobServicer(beam_job_type=_Job)
    try:
        yield [
            "--runner=PortableRunner",
            f"--job_endpoint={HOST}:{service.start_grpc_server()}",
            "--environment_type=EXTERNAL",
            f"--environment_config={pool_address}",
            "--direct_num_workers=2",
        ]
    finally:
        service.stop()
        pool.stop(grace=None)
