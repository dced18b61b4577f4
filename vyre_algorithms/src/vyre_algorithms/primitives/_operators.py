"""The operators that combine elements, and the terms that elements can contribute."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

import vyre_core as vy
from vyre_core.plugin import shown

Op = Literal["add", "min", "max"]

OPERATORS = {"add": vy.add, "min": vy.min, "max": vy.max}


def check_op(op: object) -> None:
    """Require the name of an operator."""
    if not isinstance(op, str) or op not in OPERATORS:
        raise vy.InvalidInput(f"op is {shown(op)}.", 'use "add", "min" or "max".')


def result_type(op: Op, dtype: vy.DataType) -> vy.DataType:
    """The type of a result that has no `out`. As in NumPy, integers are summed in 64 bits."""
    if op != "add" or dtype.is_float:
        return dtype
    return vy.DataType.I64 if dtype.is_signed else vy.DataType.U64


def check_result_type(out: vy.Array, op: Op, dtype: vy.DataType) -> None:
    """Require that `out` has the values' type or, for a sum, a wider one of their kind."""
    is_wider = out.dtype.is_float == dtype.is_float and np.can_cast(dtype.numpy, out.dtype.numpy)
    if out.dtype is not dtype and not (op == "add" and is_wider):
        wider = ", or of a wider type of that kind" if op == "add" else ""
        raise vy.InvalidResource(f"out holds {out.dtype}.", f"give an array of {dtype}{wider}.")


def identity_of(op: Op, dtype: vy.DataType) -> Any:
    """The result of combining no elements."""
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.bounds
    return dtype({"add": 0, "min": greatest, "max": least}[op])


@vy.func
def itself(element: Any) -> Any:
    """The term of a plain reduction."""
    return element


@vy.func
def one_if_set(flag: Any) -> vy.u32:
    """The term that counts flags of any type."""
    return vy.u32(bool(flag))


@vy.func
def bits_set(word: vy.u32) -> vy.u32:
    """The term that counts the members of a bitset."""
    return vy.popcount(word)
