"""The layouts of an accumulator, and the kernel code that cuts a float into their digits.

An accumulator is a header and then some digits, each a u64. Digit p counts multiples of
2^(p * width) times the type's least subnormal. It has room for 2^32 terms, so nothing is carried
until the sum is rounded.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from vyre_core.ir.node import SUMS, Node
from vyre_core.ir.program import Program, changed
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.types import DataType
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.compiler import compile_kernel
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import f32, i32, i64, u32, u64

# A header's flags, for the terms that have no digits. A NaN sets the first two.
PLUS_INF, MINUS_INF, PLUS_ZERO, MINUS_ZERO = 1, 2, 4, 8
# A total's header also has its element's index.
PLACE_AT = 32

# All the digits of an f64 would take too much memory for a scatter. It keeps the highest few,
# digit p in word p % KEPT, with p + 1 as a tag above a signed count.
KEPT, TAG_AT = 8, 57

_LINE_WORDS = 16


class Layout(NamedTuple):
    """An accumulator for a `dtype`, with so many `digits` of `width` bits.

    If it `is_hashed`, it serves any element, and its last word is that one's index plus 1.
    If it `carries`, a term goes whole into one word, which passes any overflow on to the next.
    If it `is_private`, only one thread adds to it.
    """

    dtype: DataType
    is_total: bool
    width: int
    digits: int
    is_hashed: bool = False
    carries: bool = False
    is_private: bool = False

    @property
    def words(self) -> int:
        """Its size."""
        return 1 + self.digits + self.is_hashed

    @property
    def pitch(self) -> int:
        """The words from one total to the next, so that no two share a line of a cache."""
        return -(-self.words // _LINE_WORDS) * _LINE_WORDS

    @property
    def is_tagged(self) -> bool:
        """Whether it keeps only the highest digits."""
        return self.dtype is DataType.F64 and not self.is_total

    def span(self, dtype: DataType) -> int:
        """The most digits that one float has."""
        return (PRECISION[dtype] + 2 * self.width - 2) // self.width


PRECISION = {DataType.F32: 24, DataType.F64: 53}
LEAST_EXPONENT = {DataType.F32: -149, DataType.F64: -1074}


def layout(dtype: DataType, is_total: bool) -> Layout:
    """That of a sum or a total. A narrow integer, which has no atomics, is added in the header."""
    if dtype is DataType.F32:
        # A total's terms may be sums of many, and so larger than any f32.
        return Layout(dtype, is_total, 31, 10 if is_total else 9)
    if dtype is DataType.F64:
        return Layout(dtype, True, 31, 68) if is_total else Layout(dtype, False, 24, KEPT)
    return Layout(dtype, False, 0, 0)


def compiled(function: Callable[..., Any], subgroup: int = 1) -> Program:
    """The program of one of this package's kernels, whose lanes may work in subgroups."""
    workgroup = (subgroup, 1, 1) if subgroup > 1 else None
    program = compile_kernel(function, workgroup, DataType.U32, is_checked=False).program

    def on_node(node: Node) -> list[Node]:
        """What sums are made of cannot be a sum itself."""
        return [replace(node, op="atomic_add") if node.op in SUMS else node]

    return changed(program, body=rewrite(program.body, None, on_node))


@func
def flags_of(x: Any) -> u64:
    """The flags that stand for a term, or 0 if it has digits."""
    is_negative = vy.copysign(1, x) < 0
    if x == 0:
        return u64(MINUS_ZERO if is_negative else PLUS_ZERO)
    if vy.is_inf(x):
        return u64(MINUS_INF if is_negative else PLUS_INF)
    return u64(PLUS_INF | MINUS_INF if vy.is_nan(x) else 0)


@func
def parts(x: Any, least_exponent: int) -> tuple[u64, i32]:
    """A finite float's magnitude as `whole << shift` times 2 to the `least_exponent`."""
    if x.dtype == f32:
        bits, stored, least = u64(vy.bitcast(abs(x), u32)), 23, i32(-149)
    else:
        bits, stored, least = vy.bitcast(abs(x), u64), 52, i32(-1074)
    above = max(i32(bits >> stored) - 1, 0)
    shift = above + least - least_exponent
    return (bits - (u64(above) << stored)) >> max(-shift, 0), max(shift, 0)


@func
def digit(x: Any, whole: u64, up: i32, width: int) -> i64:
    """The low `width` bits of `whole << up`, with the sign of x. `up` may be negative."""
    moved = whole << up if up >= 0 else whole >> -up
    value = i64(moved & ((1 << width) - 1) if -64 < up < width else 0)
    return -value if x < 0 else value


@func
def widened(low: i32, high: i32, whole: u64, shift: i32, width: int) -> tuple[i32, i32]:
    """A range of digits, extended to those of `whole << shift`."""
    if whole == 0:
        return low, high
    first, last = shift + i32(vy.ctz(whole)), shift + 63 - i32(vy.clz(whole))
    return min(low, i32(u32(first) // width)), max(high, i32(u32(last) // width) + 1)


@func
def tag_of(word: u64) -> i32:
    """Which digit a tagged word holds, counting from 1."""
    return i32((word + (1 << TAG_AT - 1)) >> TAG_AT)
