"""An index at the edges of its axis, written with the IR's operators once its type is known."""

from __future__ import annotations

from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.types import DataType
from vyre_core.lang.expansions import converted


def at_edge(op: str, index: Expr, size: Expr, of_index: DataType, of_size: DataType) -> Expr:
    """The index "clamped" or "wrapped", or whether it "is_inside"."""
    common = DataType.I32 if of_size is DataType.I32 and _fits_i32(of_index) else DataType.I64
    at, length = converted(index, of_index, common), converted(size, of_size, common)
    zero, one = Expr.literal(0, common), Expr.literal(1, common)
    if op == "is_inside":
        return Expr.and_(Expr.ge(at, zero), Expr.lt(at, length))
    if op == "wrapped":
        return Expr.floor_mod(at, length)
    return Expr.max(Expr.min(at, Expr.sub(length, one)), zero)


def _fits_i32(dtype: DataType) -> bool:
    return dtype.bits < 32 or dtype is DataType.I32


def position_check(index: Expr, dtype: DataType, length: int) -> Node:
    """Fails where Python would refuse an index into a tuple, which may count from the end."""
    common = DataType.I64 if dtype.is_signed else DataType.U64
    at = converted(index, dtype, common)
    outside = Expr.ge(at, Expr.literal(length, common))
    if dtype.is_signed:
        outside = Expr.or_(Expr.lt(at, Expr.literal(-length, common)), outside)
    failure = Node("fail_index", f"Index {{}} is outside a tuple of {length}.", (index,))
    return Node.if_then(outside, [failure])
