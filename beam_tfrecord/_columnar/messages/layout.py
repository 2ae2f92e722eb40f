"""The columns that a message type has, as a tree that follows its fields."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

import pyarrow as pa
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message

from beam_tfrecord._columnar.messages.grammar import fields_of, is_map, is_repeated
from beam_tfrecord._columnar.messages.times import TimeUnit, time_type

MAX_COLUMNS = 50_000  # At all depths. Types that refer to one another can unfold into billions.
MAX_LEVELS = 100

NUMBER_TYPES = {
    Field.CPPTYPE_BOOL: pa.bool_(),
    Field.CPPTYPE_DOUBLE: pa.float64(),
    Field.CPPTYPE_ENUM: pa.int32(),
    Field.CPPTYPE_FLOAT: pa.float32(),
    Field.CPPTYPE_INT32: pa.int32(),
    Field.CPPTYPE_INT64: pa.int64(),
    Field.CPPTYPE_UINT32: pa.uint32(),
    Field.CPPTYPE_UINT64: pa.uint64(),
}


class Form(Enum):
    """How a column holds one value of its field."""

    NUMBER = auto()
    BYTES = auto()  # Or text.
    STRUCT = auto()
    WRAPPER = auto()  # An Int32Value or the like, as the value that it wraps.
    TIME = auto()
    SERIALIZED = auto()  # A message inside one of its own type, which no struct could describe.


class Column(NamedTuple):
    field: Field
    form: Form
    datatype: pa.DataType
    value_type: pa.DataType  # Of one value. For a map, of one entry.
    members: tuple["Column", ...]  # The columns of a STRUCT, WRAPPER or TIME, by field number.
    is_repeated: bool
    is_map: bool
    is_nullable: bool

    @property
    def arrow_field(self) -> pa.Field:
        return pa.field(self.field.name, self.datatype, self.is_nullable)


def columns_of(message_type: type[Message], time_unit: TimeUnit = "ns") -> tuple[Column, ...]:
    """Returns the columns of a generated class, having checked both arguments as a user's."""
    if time_unit not in ("ns", "us", None):
        raise ValueError(f"time_unit must be 'ns', 'us' or None; got {time_unit!r}")
    return _columns(descriptor_of(message_type), (), time_unit, count())


def descriptor_of(message_type: type[Message]) -> Descriptor:
    """Returns the descriptor of what a user gave as a message class."""
    is_class = isinstance(message_type, type)
    if not (is_class and issubclass(message_type, Message) and message_type.DESCRIPTOR):
        is_name = is_class or isinstance(message_type, str)  # An instance would show its contents.
        given = repr(message_type) if is_name else f"an instance of {type(message_type).__name__}"
        raise TypeError(f"message_type must be a generated message class; got {given}")
    return message_type.DESCRIPTOR  # type: ignore[return-value]


def is_wrapper(message: Descriptor) -> bool:
    return message.file.name == "google/protobuf/wrappers.proto"


def struct_of(columns: tuple[Column, ...]) -> pa.StructType:
    return pa.struct([column.arrow_field for column in columns])


def _columns(
    message: Descriptor, around: tuple[str, ...], unit: TimeUnit, counter: Iterator[int]
) -> tuple[Column, ...]:
    """`around` names the types that enclose `message`. `counter` numbers all of the columns."""
    is_entry = message.GetOptions().map_entry  # Its missing key or value is the default, not null.
    around = (*around, message.full_name)
    columns = []
    for field in fields_of(message):
        if next(counter) == MAX_COLUMNS or len(around) > MAX_LEVELS:
            raise ValueError(
                f"{around[0]} unfolds into over {MAX_COLUMNS:,} columns or {MAX_LEVELS} levels; "
                "read it with ReadFromTFRecord and a ProtoCoder"
            )
        form, value_type, members = _value(field, around, unit, counter)
        is_nullable = field.has_presence and not is_entry
        types = _type_of(field, value_type), value_type
        columns.append(
            Column(field, form, *types, members, is_repeated(field), is_map(field), is_nullable)
        )
    return tuple(columns)


def _type_of(field: Field, value_type: pa.DataType) -> pa.DataType:
    if is_map(field):
        return pa.map_(value_type.field("key"), value_type.field("value"))
    if is_repeated(field):
        return pa.list_(pa.field("item", value_type, nullable=False))
    return value_type


def _value(
    field: Field, around: tuple[str, ...], unit: TimeUnit, counter: Iterator[int]
) -> tuple[Form, pa.DataType, tuple[Column, ...]]:
    message = field.message_type
    if field.cpp_type in NUMBER_TYPES:
        return Form.NUMBER, NUMBER_TYPES[field.cpp_type], ()
    if message is None:
        return Form.BYTES, pa.string() if field.type == Field.TYPE_STRING else pa.binary(), ()
    if message.full_name in around:
        return Form.SERIALIZED, pa.binary(), ()
    members = _columns(message, around, unit, counter)
    if time := time_type(message, unit):
        return Form.TIME, time.arrow_type, members
    if is_wrapper(message):
        return Form.WRAPPER, members[0].value_type, members
    return Form.STRUCT, struct_of(members), members
