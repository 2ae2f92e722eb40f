"""The first step of a read: from patterns to tasks."""

import itertools
import logging
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import Metrics

from beam_tfrecord._reading.matching import Matches, take_listed
from beam_tfrecord._reading.tasks import Task
from beam_tfrecord._storage.beam_stores import listed_file
from beam_tfrecord._storage.paths import Pattern, Patterns, split_folder
from beam_tfrecord._storage.store import File
from beam_tfrecord._transforms.splitting import NAMESPACE, NumberedTask
from beam_tfrecord._transforms.steps import StatelessFn

_MOST_LINEAGE_FILES = 100


class FindFilesFn(StatelessFn):
    """Yields the tasks of `patterns`, or if that is None, those of each element.

    With `plan`, it cuts them into ranges too, which saves a step where there is only one file.
    """

    def __init__(
        self,
        patterns: list[Pattern] | None,
        find: Callable[[Patterns], Matches],
        deal: Callable[[list[File]], Iterable[Task]],
        *,
        check_shards: bool,
        plan: Callable[[NumberedTask], Iterable[NumberedTask]] | None,
    ) -> None:
        self._patterns = patterns
        self._find = find
        self._deal = deal
        self._check_shards = check_shards
        self._plan = plan

    def process(self, element: Any) -> Any:
        patterns = element if self._patterns is None else self._patterns
        if isinstance(patterns, FileMetadata):
            found = take_listed(listed_file(patterns))
        else:
            found = self._find(patterns)
        if found.passed_over:
            Metrics.counter(NAMESPACE, "files_passed_over").inc(len(found.passed_over))
        if not (files := found.checked(self._check_shards)):
            logging.getLogger(__name__).warning("No data files match %r.", patterns)
            return ()
        _report_lineage(files)
        # Each element of an input collection starts its numbers somewhere else.
        first = zlib.crc32(ascii(files[0].path).encode()) if self._patterns is None else 0
        tasks = enumerate(self._deal(files), first)
        return itertools.chain.from_iterable(map(self._plan, tasks)) if self._plan else tasks


def _report_lineage(files: list[File]) -> None:
    paths = {file.path for file in files}
    if len(paths) > _MOST_LINEAGE_FILES:
        paths = {split_folder(path)[0] or "./" for path in paths}
    for path in sorted(paths)[:_MOST_LINEAGE_FILES]:
        FileSystems.report_source_lineage(path)
