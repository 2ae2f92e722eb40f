"""Entry point for Beam's --setup_file. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
