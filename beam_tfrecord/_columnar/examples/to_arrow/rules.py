"""What a schema asks of each node of the tape."""

import functools
from typing import NamedTuple

import pyarrow as pa

from beam_tfrecord._columnar.examples.arrow_types import INTEGERS, TEXTS
from beam_tfrecord._columnar.examples.kinds import BYTES, FLOAT, INT64, UNSET
from beam_tfrecord._columnar.examples.mapping import Leaf, Tree
from beam_tfrecord._columnar.examples.memory import record_type
from beam_tfrecord._columnar.examples.to_arrow.tape import ANY_COUNT, NOTHING, STEPS

_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


class Rule(NamedTuple):
    kind: int = NOTHING
    length: int = ANY_COUNT  # The number of values in each cell.
    required: bool = False
    other_kinds: int = 0  # A bit for each kind that may stand in for `kind`.
    text: bool = False  # Whether each value must be UTF-8.
    narrow: bool = False  # Whether each value must lie from `low` to `high`.
    low: int = 0
    high: int = 0
    doubles: bool = False  # Whether floats need room to become float64.


RULE = record_type(**dict.fromkeys(Rule._fields, "i8"))  # The same, for kernels.
UNUSED = Rule()

# No record can hold more items than this, and sums of such lengths cannot overflow.
_LENGTHS = Rule(INT64, narrow=True, high=2**31 - 1)


def rules_of(tree: Tree, exact_kinds: bool) -> list[Rule]:
    """Returns the rules for the two nodes of each of the tree's keys."""
    rules: list[Rule] = []
    for leaf in tree.leaves:
        values = _values_rule(leaf, exact_kinds)
        for rule in [values, *[_LENGTHS] * (leaf.rank - 1)]:
            rules += _both_nodes(rule, leaf.is_list, leaf.nullable, leaf.steps_nullable)
    for _ in tree.structs:
        rules += _both_nodes(Rule(INT64), tree.is_list, True, True)
    return rules


@functools.lru_cache(1024)
def _both_nodes(
    rule: Rule, is_list: bool, nullable: bool, steps_nullable: bool
) -> tuple[Rule, ...]:
    if is_list:
        return Rule(STEPS, required=not nullable), rule._replace(required=not steps_nullable)
    return rule._replace(required=not nullable), UNUSED


def _values_rule(leaf: Leaf, exact_kinds: bool) -> Rule:
    if leaf.kind == UNSET and not leaf.dimensions:
        return UNUSED
    other_kinds = 0
    if leaf.kind == FLOAT and not exact_kinds:
        other_kinds |= 1 << INT64
    if leaf.tensor_shape is not None and (leaf.kind == FLOAT or leaf.value_type.id in INTEGERS):
        other_kinds |= 1 << BYTES
    length = ANY_COUNT if leaf.rank else leaf.item_size
    is_text = leaf.value_type.id in TEXTS or pa.types.is_decimal(leaf.value_type)
    limits = _limits(leaf.value_type) if leaf.kind == INT64 else None
    if limits is None:
        doubles = pa.types.is_float64(leaf.value_type)
        return Rule(leaf.kind, length, False, other_kinds, is_text, doubles=doubles)
    return Rule(INT64, length, False, other_kinds, False, True, *limits)


def _limits(datatype: pa.DataType) -> tuple[int, int] | None:
    """Returns the least and the greatest value of a type that cannot hold every int64."""
    if pa.types.is_boolean(datatype):
        return 0, 1
    if pa.types.is_time(datatype):
        return 0, _DAY[datatype.unit] - 1
    if pa.types.is_unsigned_integer(datatype):
        return 0, min(2**datatype.bit_width - 1, 2**63 - 1)
    half = 2 ** (datatype.bit_width - 1)
    return (-half, half - 1) if datatype.bit_width < 64 else None
