"""Kernels compile where nothing can be written, and when many workers start together."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.integration import first_use
from tests.integration.environments import call, copy_source


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_read_only_install_with_no_writable_cache(tmp_path):
    site = copy_source(tmp_path / "site", "beam_tfrecord")
    # Permissions do not stop root, so a file also stands wherever a cache folder would go.
    home = site / "home"
    for path in [home, *(init.with_name("__pycache__") for init in site.rglob("__init__.py"))]:
        path.touch()
    before = contents(site)
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    call("chmod", "-R", "a-w", site)
    try:
        used = call(sys.executable, first_use.__file__, PYTHONPATH=str(site), **places)
    finally:
        call("chmod", "-R", "u+w", site)
    assert used.startswith(str(site))
    assert contents(site) == before


def test_processes_that_start_together_leave_a_cache_that_works(tmp_path, installed):
    def start(_=None):
        return installed.run("python", first_use.__file__, NUMBA_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(3) as pool:
        assert all(used.startswith(str(installed.folder)) for used in pool.map(start, range(3)))
    assert any(tmp_path.rglob("*.nbc"))
    start()
