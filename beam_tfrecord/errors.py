"""What a read reports when its input is bad."""

from typing import NamedTuple


class DataLossError(ValueError):
    """The bytes at `offset` of the file at `path` are not the record that they should be."""

    # Beam adds its step's name to the first argument, so that must be the message.
    def __init__(self, message: str, path: str = "", offset: int = 0) -> None:
        super().__init__(message, path, offset)
        self.path = path
        self.offset = offset

    def __str__(self) -> str:
        return self.args[0]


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
        shown = path if path.isprintable() else repr(path)
        kind = TruncatedError if self.truncated else DataLossError
        return kind(f"{shown}, offset {self.offset}: {self.reason}", path, self.offset)

    def damage(self, path: str) -> Damage:
        return Damage(path, self.offset, self.length, self.reason)
