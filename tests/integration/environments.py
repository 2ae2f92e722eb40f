"""Builds the package, and makes clean Python environments to try it in."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import apache_beam

ROOT = Path(__file__).parents[2]
SAME_BEAM = f"apache-beam=={apache_beam.__version__}"

_NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "out")


def call(*command, cwd=None, **variables):
    """Runs a command that cannot import from the checkout, and returns what it printed."""
    environment = {**os.environ, "PYTHONPATH": "", **variables}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def copy_source(target, part=""):
    """Copies the checkout, or one folder of it, without what has been built there."""
    shutil.copytree(ROOT / part, target / part, ignore=_NOT_SOURCE, dirs_exist_ok=True)
    return target


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def holding(cls, folder, *requirements, python=sys.executable):
        call("uv", "venv", "--python", python, folder)
        environment = cls(folder)
        environment.install(*requirements)
        return environment

    def install(self, *requirements):
        call("uv", "pip", "install", "--python", self.folder, *requirements, cwd=self.folder)

    def run(self, program, *arguments, cwd=None, **variables):
        return call(self.folder / "bin" / program, *arguments, cwd=cwd or self.folder, **variables)

    def versions(self):
        lines = call("uv", "pip", "list", "--format=freeze", "--python", self.folder).splitlines()
        return dict(line.split("==") for line in lines)
