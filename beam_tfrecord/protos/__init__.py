"""Messages that are wire-compatible with TensorFlow's.

They have a proto package of their own, because a second copy of ``tensorflow.*`` in protobuf's
default pool would break ``import tensorflow``, and classes from a private pool do not pickle.
"""

from beam_tfrecord.protos.event_pb2 import Event
from beam_tfrecord.protos.example_pb2 import Example, SequenceExample
from beam_tfrecord.protos.tensor_pb2 import (
    DataType,
    ResourceHandleProto,
    TensorProto,
    TensorShapeProto,
)

__all__ = [
    "DataType",
    "Event",
    "Example",
    "ResourceHandleProto",
    "SequenceExample",
    "TensorProto",
    "TensorShapeProto",
]
