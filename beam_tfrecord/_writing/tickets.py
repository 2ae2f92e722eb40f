"""The small values that pass between the steps of a write. The records stay in temporary files."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Ticket:
    """The base of them all. A field is a number, text, or a tuple of those."""

    def to_bytes(self) -> bytes:
        return json.dumps([type(self).__name__, *vars(self).values()]).encode()

    @staticmethod
    def from_bytes(data: bytes) -> "Ticket":
        name, *fields = json.loads(data)
        kinds: list[type[Ticket]] = [Ticket, *Ticket.__subclasses__()]
        kind = next(kind for kind in kinds if kind.__name__ == name)
        return kind(*(tuple(field) if isinstance(field, list) else field for field in fields))


@dataclass(frozen=True, order=True)
class StagedFile(Ticket):
    """A finished file under a temporary name. Files sort into the order of their shards."""

    split: int
    position: tuple[int, ...]
    path: str
    records: int
    size: int
    checksum: int  # The XXH3 hash of all its bytes, by which it is known once it has moved.


@dataclass(frozen=True)
class Move(Ticket):
    """A file that a commit has put in place."""

    source: str
    target: str


@dataclass(frozen=True, order=True)
class Segment(Ticket):
    """A file of chunks that are yet to be dealt to shards: see `segments`."""

    split: int
    position: tuple[int, ...]
    path: str
    records: int
    inflated_size: int
    plain_size: int  # Of the chunks that are not compressed.
    table_offset: int
    chunks: int


@dataclass(frozen=True, order=True)
class Piece(Ticket):
    """The records `first` up to `stop` of a segment, which go to one shard."""

    order: int
    path: str
    table_offset: int
    chunks: int
    first: int
    stop: int


@dataclass(frozen=True)
class Run(Ticket):
    """A file of records in order of their bins: see `shuffle.runs`."""

    split: int
    path: str
    weight: int
    bins: str  # A table with a row for each bin, in base64.


@dataclass(frozen=True)
class Slice(Ticket):
    """Some neighbouring bins of a run."""

    path: str
    records: int
    hashes_offset: int
    frames_offset: int
    size: int
    lowest_key: int
    highest_key: int
