"""What a read reports when its input is bad."""

from typing import NamedTuple


class DataLossError(ValueError):
    """The bytes at `offset` of the file at `path` are not the record that they should be."""

    def __init__(self, path: str, offset: int, reason: str) -> None:
        super().__init__(path, offset, reason)
        self.path = path
        self.offset = offset
        self.reason = reason

    def __str__(self) -> str:
        path = self.path if self.path.isprintable() else repr(self.path)
        return f"{path}, offset {self.offset}: {self.reason}"


class TruncatedError(DataLossError):
    """The file ends in the middle of a record or of a compressed stream."""


class Damage(NamedTuple):
    """A span of a file that gave no record. Error handlers receive these."""

    path: str
    offset: int
    length: int
    reason: str


class Fault(NamedTuple):
    """Damage as the layers that know no file name see it."""

    offset: int
    length: int
    reason: str
    truncated: bool = False

    def error(self, path: str) -> DataLossError:
        return (TruncatedError if self.truncated else DataLossError)(path, self.offset, self.reason)

    def damage(self, path: str) -> Damage:
        return Damage(path, self.offset, self.length, self.reason)
