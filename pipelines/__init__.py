"""Example pipelines. They use only the public API, and are not installed with the package."""
