"""Cuts the records of a write's segments into even shards, without reading them."""

import math
from collections.abc import Iterator, Sequence

from beam_tfrecord._format.codecs import PLAIN
from beam_tfrecord._storage.stores import store_for
from beam_tfrecord._writing.segments import piece_of
from beam_tfrecord._writing.shard_writer import ShardFormat
from beam_tfrecord._writing.staging import check_file_size
from beam_tfrecord._writing.tickets import Piece, Segment

USUAL_MOST_BYTES = 200_000_000  # So with two shards or more, each has over half of this.
_CAP_SHARE = 0.9  # Shards have equal counts, not equal sizes, so they aim below a cap on size.


def choose_shard_count(segments: Sequence[Segment], format: ShardFormat) -> int:
    """Goes by the caps if there are any, and by sizes before compression."""
    records = sum(segment.records for segment in segments)
    size = sum(segment.inflated_size for segment in segments)
    if not (format.max_records or format.max_bytes):
        return math.ceil(size / USUAL_MOST_BYTES)
    by_records = math.ceil(records / format.max_records) if format.max_records else 1
    by_size = math.ceil(size / (_CAP_SHARE * format.max_bytes)) if format.max_bytes else 1
    return max(by_records, by_size)


def plan_shards(
    segments: Sequence[Segment], count: int, format: ShardFormat
) -> Iterator[tuple[int, Piece]]:
    """Yields each shard's number with each of its pieces.

    Ten records in three shards go four, three and three. With fewer records than shards, the last
    shards get no piece.
    """
    size = sum(segment.table_offset for segment in segments)
    if format.packer.codec is not PLAIN:  # What is still plain may shrink to almost nothing.
        size -= sum(segment.plain_size for segment in segments)
    check_file_size(store_for(format.folder), format.folder, size // count)

    share, longer_shards = divmod(sum(segment.records for segment in segments), count)
    shard, room = -1, 0
    for order, segment in enumerate(sorted(segments)):
        first = 0
        while first < segment.records:
            if room == 0:
                shard += 1
                room = share + (shard < longer_shards)
            stop = min(first + room, segment.records)
            yield shard, piece_of(segment, first, stop, order)
            first, room = stop, room - (stop - first)
