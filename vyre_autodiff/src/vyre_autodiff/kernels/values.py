"""The values of a lane, as a graph without variables or branches.

Every operator of the IR has a result for any operands. So both arms of a branch can be computed,
and a variable that they assign becomes a `select`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from vyre_core import DataType, Program

BOOL, U32, I32, U64, I64 = (DataType(name) for name in ("bool", "u32", "i32", "u64", "i64"))
_COMPARISONS = {op: getattr(operator, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")}
_TESTS = {"is_nan", "is_inf", "is_finite", "and_", "or_", "not_", *_COMPARISONS}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul")},
    "min": min,
    "max": max,
}
FLAT = frozenset({"floor", "ceil", "trunc", "round", "bitcast"})
"""The operators whose float result passes no derivative on."""


@dataclass(eq=False)
class Region:
    """The body of a kernel or of a loop: its effects, in order."""

    depth: int = 0
    effects: list[Any] = field(default_factory=list)
    loop: Any = None


@dataclass(eq=False)
class Value:
    """An operator on `args`, or a leaf.

    Besides the IR's own, `op` is "place", a lane's on the axis `name`; "call"; or "root", which an
    effect defines. A "load" is of memory as the launch finds it. `serial` orders values and
    effects. A value lies in the outermost `region` that has its operands, between `low` and `high`
    if it is an integer, and `is_varied` if it may have a derivative. `size` counts it as a tree.
    """

    op: str
    dtype: DataType
    args: tuple[Value, ...]
    name: str
    bits: int
    serial: int
    region: Region
    low: int = 0
    high: int = 0
    is_uniform: bool = True
    is_varied: bool = False
    size: int = 1

    @property
    def constant(self) -> int | None:
        """The value of a literal that is not a float."""
        return self.low if self.op == "literal" and not self.dtype.is_float else None


Index = tuple[Value, ...]


def operands_first(roots: Iterable[Value], known: Container[Value] = ()) -> Iterator[Value]:
    """Every value under `roots` that is not `known`, once."""
    seen: set[Value] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        value, is_expanded = stack.pop()
        if is_expanded:
            yield value
        elif value not in seen and value not in known:
            seen.add(value)
            stack += [(value, True), *((arg, False) for arg in reversed(value.args))]


def bounds(dtype: DataType) -> tuple[int, int]:
    """Those of an integer type or of `bool`."""
    return dtype.bounds if dtype.is_integer else (0, 1)


class Graph:
    """Makes values. Equal ones are one object, and integers and conditions are folded."""

    def __init__(self) -> None:
        self.top, self.serials = Region(), count()
        self.functions: dict[str, Program] = {}
        self._made: dict[tuple[Any, ...], Value] = {}
        self.true, self.false = self.number(1, BOOL), self.number(0, BOOL)

    def _value(self, op: str, dtype: DataType, args: Index, name: str = "", bits: int = 0) -> Value:
        if (made := self._made.get(key := (op, dtype, args, name, bits))) is None:
            region = max((arg.region for arg in args), key=lambda r: r.depth, default=self.top)
            made = self._made[key] = Value(*key, next(self.serials), region, *bounds(dtype))
            made.size = min(1 + sum(arg.size for arg in args), 1 << 30)
            made.is_uniform = all(arg.is_uniform for arg in args)
            made.is_varied = dtype.is_float and op not in FLAT and any(a.is_varied for a in args)
        return made

    def leaf(
        self, op: str, dtype: DataType, name: str = "", index: Index = (), is_varied: bool = False
    ) -> Value:
        """A "scalar", a "load" or the "round_index"."""
        made = self._value(op, dtype, index, name)
        made.is_varied |= is_varied
        return made

    def root(self, dtype: DataType, region: Region, is_varied: bool = False) -> Value:
        """A new value for an effect to define."""
        made = self._value("root", dtype, (), bits=next(self.serials))
        made.region, made.is_uniform, made.is_varied = region, False, is_varied and dtype.is_float
        return made

    def counter(self, trips: int, region: Region) -> Value:
        """A root that counts from 0 to below `trips`."""
        return self._within(self.root(I32, region), 0, trips - 1)

    def place(self, axis: int, lanes: int) -> Value:
        """A lane's place along an axis of so many."""
        dtype = I32 if lanes < 1 << 31 else I64
        if lanes == 1:
            return self.number(0, dtype)
        made = self._value("place", dtype, (), "xyz"[axis], lanes)
        made.low, made.high, made.is_uniform = 0, lanes - 1, False
        return made

    def literal(self, bits: int, dtype: DataType) -> Value:
        """A constant, by its bits."""
        made = self._value("literal", dtype, (), bits=bits)
        made.low = made.high = 0 if dtype.is_float else int(dtype.from_bits(bits))
        return made

    def number(self, value: float, dtype: DataType) -> Value:
        """A constant. An integer wraps."""
        bits = dtype.to_bits(value) if dtype.is_float else int(value) % (1 << dtype.bits)
        return self.literal(bits, dtype)

    def call(self, function: Program, args: Index) -> Value:
        """The result of a library function."""
        self.functions[function.name] = function
        return self._value("call", function.body[-1].args[0].dtype, args, function.name)

    def cast(self, value: Value, dtype: DataType, op: str = "cast") -> Value:
        """A conversion, or with `op` a "bitcast"."""
        if value.dtype is dtype:
            return value
        if op != "cast" or value.dtype.is_float or not dtype.is_integer:
            return self._value(op, dtype, (value,))
        if value.constant is not None:
            return self.number(value.constant, dtype)
        if value.op == "cast" and (inner := value.args[0]).dtype.is_integer:
            is_whole = value.dtype.is_integer and _fits(inner.low, inner.high, value.dtype)
            if is_whole or (value.dtype.is_integer and value.dtype.bits >= dtype.bits):
                return self.cast(inner, dtype)
        return self._within(self._value(op, dtype, (value,)), value.low, value.high)

    def apply(self, op: str, *given: Value | float) -> Value:
        """An operator. A Python number takes the type of the last value among the operands."""
        common = next(arg for arg in reversed(given) if isinstance(arg, Value)).dtype
        args = tuple([a if isinstance(a, Value) else self.number(a, common) for a in given])
        dtype = BOOL if op in _TESTS else args[op == "select"].dtype
        if op == "select":
            return self._selected(*args)
        if op in ("and_", "or_", "not_"):
            return self._logical(op, args) or self._value(op, dtype, args)
        if len(args) != 2 or not args[0].dtype.is_integer:
            return self._value(op, dtype, args)
        if op in _COMPARISONS:
            return self._compared(op, *args) or self._value(op, dtype, args)
        return self._integer(op, *args)

    def all_of(self, conditions: Iterable[Value]) -> Value:
        """Whether every one holds."""
        made = self.true
        for condition in conditions:
            made = self.apply("and_", made, condition)
        return made

    def is_inside(self, index: Index, shape: Iterable[int]) -> Value:
        """Whether each index lies on its axis."""
        tests = []
        for at, size in zip(index, shape, strict=True):
            tests.append(self.apply("ge", at, 0))
            tests += [self.apply("lt", at, size)] if size <= at.high else []
        return self.all_of(tests)

    def rebuilt(self, root: Value, done: dict[Value, Value]) -> Value:
        """The value with those in `done` replaced. That gains all the parts."""
        for value in operands_first([root], done):
            done[value] = self.with_operands(value, tuple([done[arg] for arg in value.args]))
        return done[root]

    def with_operands(self, value: Value, args: Index) -> Value:
        """The same operation on other operands."""
        if args == value.args:
            return value
        if value.op in ("cast", "bitcast"):
            return self.cast(args[0], value.dtype, value.op)
        if value.op in ("load", "call"):
            return self.leaf(value.op, value.dtype, value.name, args, value.is_varied)
        return self.apply(value.op, *args)

    def _within(self, value: Value, low: int, high: int) -> Value:
        if _fits(low, high, value.dtype):
            value.low, value.high = low, high
        return value

    def _selected(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if condition.op == "literal" or then is otherwise:
            return otherwise if condition is self.false else then
        if then is self.true or otherwise is self.false:
            return self.apply(
                *(("or_", otherwise) if then is self.true else ("and_", then)), condition
            )
        made = self._value("select", then.dtype, (condition, then, otherwise))
        return self._within(made, min(then.low, otherwise.low), max(then.high, otherwise.high))

    def _logical(self, op: str, args: Index) -> Value | None:
        if op == "not_":
            if args[0].op == "literal":
                return self.number(not args[0].bits, BOOL)
            return args[0].args[0] if args[0].op == "not_" else None
        neutral = self.true if op == "and_" else self.false
        for one, other in (args, args[::-1]):
            if one is neutral or one is other:
                return other
            if one.op == "literal":
                return one
        return None

    def _compared(self, op: str, a: Value, b: Value) -> Value | None:
        (base, offset), (other, its) = plus_constant(a), plus_constant(b)
        if op in ("eq", "ne"):
            if base is other:
                return self.number(
                    ((offset - its) % (1 << a.dtype.bits) == 0) == (op == "eq"), BOOL
                )
            return self.number(op == "ne", BOOL) if a.high < b.low or b.high < a.low else None
        ends = {_COMPARISONS[op](a.low, b.high), _COMPARISONS[op](a.high, b.low)}
        return self.number(ends.pop(), BOOL) if len(ends) == 1 else None

    def _integer(self, op: str, a: Value, b: Value) -> Value:
        dtype, known = a.dtype, b.constant
        if op in ("add", "mul") and a.constant is not None and known is None:
            return self._integer(op, b, a)
        if op in _ARITHMETIC and a.constant is not None and known is not None:
            return self.number(_ARITHMETIC[op](a.constant, known), dtype)
        if op in ("add", "sub") and known is not None:
            base, offset = plus_constant(a)
            offset = _nearest_zero(offset + (known if op == "add" else -known), dtype)
            if not offset:
                return base
            op, a, b = "add" if offset > 0 else "sub", base, self.number(abs(offset), dtype)
        if op == "mul" and known in (0, 1):
            return a if known else b
        if op in ("min", "max") and (a.high <= b.low or b.high <= a.low):
            return a if (a.high <= b.low) == (op == "min") else b
        if op in _ARITHMETIC:
            ends = [_ARITHMETIC[op](p, q) for p in (a.low, a.high) for q in (b.low, b.high)]
            return self._within(self._value(op, dtype, (a, b)), min(ends), max(ends))
        if known is not None and known > 0 and (op.startswith("floor") or a.low >= 0):
            if op in ("div", "floor_div"):
                low, high = a.low // known, a.high // known
                made = self.number(low, dtype) if low == high else self._value(op, dtype, (a, b))
                return self._within(made, low, high)
            if op in ("rem", "floor_mod"):
                return self._wrapped(op, a, known)
        return self._value(op, dtype, (a, b))

    def _wrapped(self, op: str, a: Value, size: int) -> Value:
        if a.low // size == a.high // size:
            return self.apply("sub", a, a.low // size * size)
        base, offset = plus_constant(a)
        # Only the neighbours that are spelled as such make a stencil: not `(i + n - 1) % n`.
        near = (offset + size // 2) % size - size // 2
        is_exact = a.dtype.is_signed and _fits(
            base.low + min(offset, near), base.high + max(offset, near), a.dtype
        )
        if op == "floor_mod" and near != offset and is_exact:
            return self._wrapped(op, self.apply("add", base, near), size)
        if op == base.op == "floor_mod" and base.args[1].constant == size:
            inner = base.args[0]
            ends = min(inner.low, 0) + offset, max(inner.high, size) + offset
            if _fits(*ends, a.dtype):
                return self._wrapped(op, self.apply("add", inner, offset), size)
        return self._within(self._value(op, a.dtype, (a, self.number(size, a.dtype))), 0, size - 1)


def plus_constant(value: Value) -> tuple[Value, int]:
    """An integer as another one plus a constant, which may be 0."""
    if value.op in ("add", "sub") and (known := value.args[1].constant) is not None:
        return value.args[0], known if value.op == "add" else -known
    return value, 0


def _fits(low: int, high: int, dtype: DataType) -> bool:
    least, most = bounds(dtype)
    return least <= low and high <= most


def _nearest_zero(value: int, dtype: DataType) -> int:
    half = 1 << dtype.bits - 1
    return (value + half) % (2 * half) - half
