"""The operators that combine elements, and the terms that elements can contribute."""

from __future__ import annotations

import math
import reprlib
from typing import Any, Literal

import vyre_core as vy

Op = Literal["add", "min", "max"]

OPERATORS = {"add": vy.add, "min": vy.min, "max": vy.max}


def check_op(op: object) -> None:
    """Require the name of an operator."""
    if not isinstance(op, str) or op not in OPERATORS:
        raise vy.InvalidInput(f"op is {reprlib.repr(op)}.", 'use "add", "min" or "max".')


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
