"""The operator table. Validation, the builder and the conformance suite all read it.

A backend adds only its own meaning for each row; docs/semantics.md states those meanings.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from vyre_core.ir.types import ALL_TYPES, FLOATS, INTEGERS, NUMBERS, DataType

Operand = Literal["T", "integer", "bool"]


@dataclass(frozen=True)
class Operator:
    """One row of the table.

    Every operand marked "T" has the same type, one of `types`. The result has that type too,
    unless `result` names another or is "target", the type that the expression itself states.
    A `collective` operator needs every lane of the subgroup to reach it.
    """

    name: str
    operands: tuple[Operand, ...]
    types: tuple[DataType, ...]
    result: DataType | Literal["T", "target"] = "T"
    collective: bool = False


@dataclass(frozen=True)
class Atomic:
    """An atomic statement: how many values follow its index, and the element types it takes."""

    name: str
    values: int
    types: tuple[DataType, ...]


_BOOL = DataType.BOOL
_ONE: tuple[Operand, ...] = ("T",)
_TWO: tuple[Operand, ...] = ("T", "T")
_COUNTED: tuple[Operand, ...] = ("T", "integer")

_OPERATORS = (
    Operator("add", _TWO, NUMBERS),
    Operator("sub", _TWO, NUMBERS),
    Operator("mul", _TWO, NUMBERS),
    Operator("div", _TWO, NUMBERS),
    Operator("neg", _ONE, NUMBERS),
    Operator("abs", _ONE, NUMBERS),
    Operator("min", _TWO, NUMBERS),
    Operator("max", _TWO, NUMBERS),
    Operator("rem", _TWO, INTEGERS),
    Operator("mulhi", _TWO, INTEGERS),
    Operator("shl", _COUNTED, INTEGERS),
    Operator("shr", _COUNTED, INTEGERS),
    Operator("rotl", _COUNTED, INTEGERS),
    Operator("rotr", _COUNTED, INTEGERS),
    Operator("bitand", _TWO, INTEGERS),
    Operator("bitor", _TWO, INTEGERS),
    Operator("bitxor", _TWO, INTEGERS),
    Operator("bitnot", _ONE, INTEGERS),
    Operator("reverse_bits", _ONE, INTEGERS),
    Operator("popcount", _ONE, INTEGERS),
    Operator("clz", _ONE, INTEGERS),
    Operator("ctz", _ONE, INTEGERS),
    Operator("sqrt", _ONE, FLOATS),
    Operator("fma", ("T", "T", "T"), FLOATS),
    Operator("copysign", _TWO, FLOATS),
    Operator("floor", _ONE, FLOATS),
    Operator("ceil", _ONE, FLOATS),
    Operator("trunc", _ONE, FLOATS),
    Operator("round", _ONE, FLOATS),
    Operator("is_nan", _ONE, FLOATS, _BOOL),
    Operator("is_inf", _ONE, FLOATS, _BOOL),
    Operator("is_finite", _ONE, FLOATS, _BOOL),
    Operator("eq", _TWO, ALL_TYPES, _BOOL),
    Operator("ne", _TWO, ALL_TYPES, _BOOL),
    Operator("lt", _TWO, NUMBERS, _BOOL),
    Operator("le", _TWO, NUMBERS, _BOOL),
    Operator("gt", _TWO, NUMBERS, _BOOL),
    Operator("ge", _TWO, NUMBERS, _BOOL),
    Operator("and_", _TWO, (_BOOL,)),
    Operator("or_", _TWO, (_BOOL,)),
    Operator("not_", _ONE, (_BOOL,)),
    Operator("select", ("bool", "T", "T"), ALL_TYPES),
    Operator("cast", _ONE, ALL_TYPES, "target"),
    Operator("bitcast", _ONE, NUMBERS, "target"),
    Operator("subgroup_ballot", _ONE, (_BOOL,), DataType.U64, collective=True),
    Operator("subgroup_shuffle", _COUNTED, ALL_TYPES, collective=True),
    Operator("subgroup_add", _ONE, INTEGERS, collective=True),
    Operator("subgroup_min", _ONE, INTEGERS, collective=True),
    Operator("subgroup_max", _ONE, INTEGERS, collective=True),
)

_COMPOUND = (Operator("floor_div", _TWO, INTEGERS), Operator("floor_mod", _TWO, INTEGERS))

_WORDS = (DataType.U32, DataType.I32, DataType.U64, DataType.I64)

_ATOMICS = (
    Atomic("atomic_load", 0, _WORDS + FLOATS),
    Atomic("atomic_store", 1, _WORDS + FLOATS),
    Atomic("atomic_exchange", 1, _WORDS + FLOATS),
    Atomic("atomic_add", 1, _WORDS + FLOATS),
    Atomic("atomic_min", 1, _WORDS + FLOATS),
    Atomic("atomic_max", 1, _WORDS + FLOATS),
    Atomic("atomic_sub", 1, _WORDS),
    Atomic("atomic_and", 1, _WORDS),
    Atomic("atomic_or", 1, _WORDS),
    Atomic("atomic_xor", 1, _WORDS),
    Atomic("atomic_compare_exchange", 2, _WORDS),
)

OPERATORS: Mapping[str, Operator] = MappingProxyType({row.name: row for row in _OPERATORS})
"""Each operator by its name, with its `operands`, the `types` that it takes and its `result`."""

ALL_OPERATORS: Mapping[str, Operator] = MappingProxyType(
    {row.name: row for row in _OPERATORS + _COMPOUND}
)
"""Those, and Python's `//` and `%`, which lowering writes with the others."""

COLLECTIVES = frozenset(row.name for row in _OPERATORS if row.collective)

ATOMICS: Mapping[str, Atomic] = MappingProxyType({row.name: row for row in _ATOMICS})
"""Each atomic by its name, with the `values` that follow its index and the `types` it takes."""

_PER_AXIS = ("gid", "lanes", "local_id", "workgroup_id", "workgroup_size", "num_workgroups")

LANE_VALUES = (
    *(f"{name}_{axis}" for name in _PER_AXIS for axis in "xyz"),
    "subgroup_lane",
    "subgroup_size",
    "round_index",
)
"""The names of what a lane knows about its place in a launch. All are u32."""

SECOND_AXIS = "index.shape[1]"
"""The scalar that parts `gid_z` into the first two places of a launch with four axes."""

HALF_CONVERSIONS = {
    "from_f16": (DataType.U16, DataType.F32),
    "to_f16": (DataType.F32, DataType.U16),
}
"""The types of the operand and of the result of two expressions that only lowering makes."""
