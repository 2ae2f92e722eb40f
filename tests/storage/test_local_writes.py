import os
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tfrecord._storage import local_store
from beam_tfrecord._storage.local_store import LocalStore


@pytest.mark.parametrize("most", [0, 3, 5, 99])
def test_parts_are_written_whole_if_the_system_stops_short(most, tmp_path):
    def writev(descriptor, parts):
        assert len(parts) <= 1024
        return os.write(descriptor, b"".join(parts)[:most])

    with (
        mock.patch("os.writev", writev),
        mock.patch.object(local_store, "_ROUND_BYTES", 7),
        LocalStore().create(f"{tmp_path}/f") as stream,
    ):
        stream.write(b"<")
        stream.writelines([b"abc", b"", memoryview(b"defg")])
        stream.writelines([b">"] * 2000)
    assert (tmp_path / "f").read_bytes() == b"<abcdefg" + b">" * 2000


@given(calls=st.lists(st.lists(st.binary(max_size=40), max_size=4), max_size=8))
def test_calls_end_at_round_offsets_and_keep_no_buffer_of_the_callers(tmp_path_factory, calls):
    path, expected = tmp_path_factory.getbasetemp() / "rounded", b""
    with (
        mock.patch.object(local_store, "_ROUND_BYTES", 16),
        LocalStore().create(str(path)) as stream,
    ):
        for parts in calls:
            buffers = list(map(bytearray, parts))
            stream.writelines(buffers)
            for buffer in buffers:
                buffer.clear()
            expected += b"".join(parts)
            assert (stream.tell(), path.stat().st_size) == (len(expected), len(expected) & -16)
    assert path.read_bytes() == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is full")
def test_a_failure_to_write_the_last_bytes_is_raised_on_closing():
    with pytest.raises(OSError, match="No space"), LocalStore().create("/dev/full") as stream:
        stream.write(b"held back")
