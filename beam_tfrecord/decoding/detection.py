"""Tells the type of a file's messages from a sample of them.

That a record parses proves nothing. A type is named only if every field of every record, at any
depth, is one of its own, and if some record also has content that is peculiar to it.
"""

import re
from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError, Message

from beam_tfrecord.decoding.conformance import MALFORMED, MISMATCHED, UNKNOWN, Examiner
from beam_tfrecord.format.records import Records
from beam_tfrecord.protos import (
    DataType,
    Event,
    Example,
    ResourceHandleProto,
    SequenceExample,
    TensorProto,
)

FOREIGN = MALFORMED | MISMATCHED | UNKNOWN  # The evidence that a record is of another type.

_DEVICE = re.compile(r"(/(job|replica|task|device|cpu|gpu):[\w:*-]+)+", re.IGNORECASE)
_PLAUSIBLE_TIMES = 1e9, 1e10  # The years 2001 to 2286.


def detect_type(records: Records) -> type[Message] | None:
    """Returns the class of the records, if it is one of `protos` beyond reasonable doubt.

    ResourceHandleProto also stands for handles in DT_RESOURCE tensors.
    """
    tensors = Examiner(TensorProto.DESCRIPTOR)(records) & FOREIGN == 0
    tensors[tensors] = [_holds_handles(record) for record in records[tensors].to_list()]
    if tensors.any():
        bare = records[~tensors]
        return ResourceHandleProto if _conform(bare, ResourceHandleProto) else None
    payloads = records.to_list()
    for message_type, is_typical in _SIGNS:
        try:
            if _conform(records, message_type):
                messages = [message_type.FromString(payload) for payload in payloads]
                if any(map(is_typical, messages)):
                    return message_type
        except DecodeError:
            continue
    return None


def _conform(records: Records, message_type: type[Message]) -> bool:
    return not (Examiner(message_type.DESCRIPTOR)(records) & FOREIGN).any()


def _holds_handles(record: bytes) -> bool:
    try:
        tensor = TensorProto.FromString(record)
    except DecodeError:
        return False
    has_content = bool(tensor.tensor_content or tensor.resource_handle_val)
    return tensor.dtype == DataType.DT_RESOURCE and has_content


def _has_typed_feature(example: Example) -> bool:
    features = example.features.feature
    return any(name and features[name].WhichOneof("kind") for name in features)


def _has_feature_list(example: SequenceExample) -> bool:
    return any(example.feature_lists.feature_list)


def _is_logged_event(event: Event) -> bool:
    earliest, latest = _PLAUSIBLE_TIMES
    has_tag = any(value.tag and value.WhichOneof("value") for value in event.summary.value)
    is_summary = has_tag and (earliest < event.wall_time < latest or event.step > 0)
    return is_summary or event.file_version.startswith("brain.Event:")


def _is_placed_handle(handle: ResourceHandleProto) -> bool:
    is_typed = handle.hash_code >= 2**32 and bool(handle.maybe_type_name)
    return bool(handle.name) and (is_typed or bool(_DEVICE.fullmatch(handle.device)))


_SIGNS: list[tuple[type[Message], Callable[[Any], bool]]] = [
    (Example, _has_typed_feature),
    (SequenceExample, _has_feature_list),
    (Event, _is_logged_event),
    (ResourceHandleProto, _is_placed_handle),
]
