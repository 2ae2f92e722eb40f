"""The runners, stores and builds under test. One that is missing fails the tests that need it."""

import contextlib
import os
import shutil
import sys
import uuid
from pathlib import Path

import grpc._server
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.utils.subprocess_server import SubprocessServer

from tests.integration import stores
from tests.integration.environments import ROOT, SAME_BEAM, Environment, call, copy_source


@pytest.fixture(scope="session", autouse=True)
def settings():
    """Keeps Beam's servers to 127.0.0.1, and lets workers find this Python and these tests."""
    listen = grpc._server._Server.add_insecure_port

    def listen_on_loopback(server, address):
        # For "localhost", gRPC picks a port on ::1. Prism calls 127.0.0.1, where it may be taken.
        return listen(server, f"{stores.HOST}:{address.rpartition(':')[2]}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grpc._server._Server, "add_insecure_port", listen_on_loopback)
        patch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(ROOT))
        yield patch


@contextlib.contextmanager
def _serving(store, settings, tmp_path_factory):
    with store(tmp_path_factory.mktemp(store.__name__)) as (relay, variables):
        for name, value in variables.items():
            settings.setenv(name, value)
        yield relay


@pytest.fixture(scope="session")
def gs(settings, tmp_path_factory):
    with _serving(stores.gcs, settings, tmp_path_factory) as relay:
        yield relay


@pytest.fixture(scope="session")
def s3(settings, tmp_path_factory):
    with _serving(stores.s3, settings, tmp_path_factory) as relay:
        FileSystems.set_options(PipelineOptions([]))  # Beam's S3 client needs some.
        yield relay


@pytest.fixture
def relay(request, store):
    relay = request.getfixturevalue(store)
    relay.reset()
    return relay


@pytest.fixture
def folder(request, store, tmp_path):
    """An empty folder in the test's `store`: "disk", "gs" or "s3"."""
    if store == "disk":
        return str(tmp_path)
    request.getfixturevalue("relay")
    return f"{store}://{stores.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def fn_api():
    return []


@pytest.fixture(scope="session")
def prism():
    """Named outright, because the DirectRunner turns to another runner if Prism fails."""
    binary = Path(sys.executable).with_name("prism")
    assert binary.exists(), "`make test-integration` installs Prism"
    # Beam would otherwise keep the first location that it is given for every later pipeline.
    own_server = "--experiments=disable_prism_server_singleton"
    yield ["--runner=PrismRunner", f"--prism_location={binary}", own_server]
    # Beam takes a second to stop each at exit, and xdist does not wait that long.
    for server in SubprocessServer._cache._cache.values():
        process, _ = server.obj
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def portable(settings):
    from tests.integration.portable import job_service

    with job_service() as flags:
        yield flags


@pytest.fixture
def flags(request, runner):
    """The flags for the test's `runner`: "fn_api", "prism" or "portable"."""
    return request.getfixturevalue(runner)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A copy of the source, with an sdist and a wheel built in its `dist`."""
    folder = copy_source(tmp_path_factory.mktemp("checkout"))
    call(sys.executable, "-m", "build", "--installer=uv", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheel(checkout):
    (path,) = checkout.glob("dist/*.whl")
    return path


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """An environment that holds the wheel and only what it requires."""
    return Environment.holding(tmp_path_factory.mktemp("installed"), wheel, SAME_BEAM)


@pytest.fixture
def scratch(tmp_path):
    """A place for an environment, which is too large to leave behind."""
    yield tmp_path / "environment"
    shutil.rmtree(tmp_path / "environment")
