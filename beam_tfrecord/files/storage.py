"""Beam's file operations, on exact paths and with the same meaning on every store."""

import glob
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems


def create(path: str) -> Any:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def rename(moves: dict[str, str]) -> None:
    """Moves each file onto its target, which it replaces in one step."""
    sources = list(moves)
    if sources:
        if FileSystems.get_scheme(sources[0]) is None:  # A template may name folders.
            for folder in {os.path.dirname(target) or "." for target in moves.values()}:
                os.makedirs(folder, exist_ok=True)
        size = FileSystems.get_chunk_size(sources[0])
        groups = [sources[at : at + size] for at in range(0, len(sources), size)]
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(FileSystems.rename, groups, ([moves[s] for s in g] for g in groups)))


def delete(paths: list[str]) -> None:
    if paths and FileSystems.get_scheme(paths[0]) in (None, "gs"):  # These take paths for globs.
        paths = [glob.escape(path) for path in paths]
    FileSystems.delete(paths)


def delete_folder(path: str) -> None:
    if not FileSystems.get_filesystem(path).has_dirs():
        FileSystems.delete([path + "/"])
    elif FileSystems.exists(path):
        delete([path])
