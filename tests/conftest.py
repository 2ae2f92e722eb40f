"""Settings for the whole suite: it is seeded, checks kernels' bounds and reaches loopback only."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
# Numba's cache does not tell checked kernels from unchecked ones, nor notice a changed callee.
os.environ.setdefault("NUMBA_CACHE_DIR", tempfile.mkdtemp(prefix="beam-tfrecord-kernels-"))
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=20_000
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow
