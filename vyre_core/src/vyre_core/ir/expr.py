"""Expressions, and the calls that build them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

from vyre_core.errors import InvalidProgram, shown
from vyre_core.ir.arguments import is_count
from vyre_core.ir.operators import ALL_OPERATORS, LANE_VALUES, Operator
from vyre_core.ir.types import DataType, DataTypeLike, Number, value_type

LOADS = frozenset({"load", "masked_load"})

_LARGEST_SIZE = 1 << 30


class _Builders(type):
    """Tells type checkers about the builders that the operator table adds to `Expr`."""

    if TYPE_CHECKING:

        def __getattr__(cls, name: str) -> Callable[..., Expr]: ...


@dataclass(frozen=True, slots=True, eq=False, repr=False, weakref_slot=True)
class Expr(metaclass=_Builders):
    """A value that a lane computes. It has no side effects, and may be shared freely.

    Each operator is `Expr.<name>(operands...)`, each lane value `Expr.<name>()`, and each
    literal `Expr.<type>(value)`:

        Expr.add(Expr.load("input", Expr.gid_x()), Expr.u32(7))

    `op` is an operator, a lane value, or one of "literal" (with `bits`), "var", "scalar",
    "load" and "buffer_len" (with `name`), "shape" (with `name`, and the axis as `bits`), and
    "outer_round" (with the levels as `bits`).
    Inside a `Program` every expression has its `dtype`, and its `size` as a tree.
    """

    op: str
    args: tuple[Expr, ...] = ()
    name: str = ""
    bits: int = 0
    _stated: DataType | None = None
    size: int = 0

    def __repr__(self) -> str:
        # Operands are left out: shared ones would make the text exponentially long.
        detail = self.value if self.op == "literal" else self.name
        return f"<Expr {self.op} {detail}>" if detail != "" else f"<Expr {self.op}>"

    @property
    def dtype(self) -> DataType:
        """The type of the result."""
        if self._stated is None:
            raise InvalidProgram(
                f"{self!r} has no type until it is part of a program.",
                "take the expression from the body of a Program.",
            )
        return self._stated

    @property
    def value(self) -> Any:
        """A literal's value, as a NumPy scalar."""
        return self.dtype.from_bits(self.bits)

    @staticmethod
    def literal(value: Number, dtype: DataTypeLike) -> Expr:
        """A constant. It must fit the type; a float is rounded to nearest."""
        dtype = value_type(dtype)
        try:
            return Expr("literal", bits=dtype.to_bits(value), _stated=dtype)
        except ValueError as error:
            raise InvalidProgram(
                f"Bad {dtype} literal: {error}.", "change the value, or use a type that holds it."
            ) from None

    @staticmethod
    def var(name: str) -> Expr:
        """The variable that a `let`, a loop or an atomic has named."""
        return Expr("var", name=name)

    @staticmethod
    def scalar(name: str) -> Expr:
        """The scalar argument that a `ScalarDecl` has named."""
        return Expr("scalar", name=name)

    @staticmethod
    def load(buffer: str, index: Expr | tuple[Expr, ...]) -> Expr:
        """One element of a buffer, or 0 if an index lies outside its axis."""
        return Expr("load", per_axis(index), buffer)

    @staticmethod
    def buffer_len(buffer: str) -> Expr:
        """The number of elements in a buffer, as u32."""
        return Expr("buffer_len", name=buffer)

    @staticmethod
    def shape(buffer: str, axis: int) -> Expr:
        """The size of one of a buffer's axes, as u32."""
        return Expr("shape", name=buffer, bits=axis)

    @staticmethod
    def round_index(levels: int = 0) -> Expr:
        """The round of the innermost repeat, or of the one so many `levels` further out, as u32."""
        if not is_count(levels, 0, 1 << 32):
            raise InvalidProgram(
                f"round_index was given {shown(levels)}.",
                "give 0 for the innermost repeat, 1 for the one around it, and so on.",
            )
        return Expr("outer_round", bits=int(levels)) if levels else Expr("round_index")


def per_axis(index: Expr | tuple[Expr, ...]) -> tuple[Expr, ...]:
    """An access's indices, given as a tuple or, for one axis, alone."""
    return index if isinstance(index, tuple) else (index,)


_typed: dict[tuple[Any, ...], weakref.ref[Expr]] = {}


def typed(
    op: str, dtype: DataType, args: tuple[Expr, ...] = (), name: str = "", bits: int = 0
) -> Expr:
    """The one object for an expression of typed operands, so that `is` compares expressions."""
    key = (op, args, name, bits, dtype)
    known = _typed.get(key)
    expr = known() if known else None
    if expr is None:
        expr = Expr(*key, min(1 + sum([arg.size for arg in args]), _LARGEST_SIZE))
        # This callback runs no Python, in which a Ctrl-C would be lost.
        _typed[key] = weakref.ref(expr, partial(_typed.pop, key))
    return expr


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> Iterator[Expr]:
    """Every expression under `roots` once, operands first and from left to right.

    It leaves out those that are `known`, with their operands.
    """
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(tuple(roots))]
    while stack:
        expr, expanded = stack.pop()
        if expanded:
            yield expr
        elif expr not in seen and expr not in known:
            seen.add(expr)
            stack.append((expr, True))
            stack.extend((arg, False) for arg in reversed(expr.args))


def _operator_builder(operator: Operator) -> Callable[..., Expr]:
    converts = operator.result == "target"
    wanted = [*operator.operands, "type"] if converts else operator.operands
    usage = f"Expr.{operator.name}({', '.join(wanted)})"

    def build(*args: Any) -> Expr:
        if len(args) != len(wanted):
            raise InvalidProgram(
                f"{operator.name} takes {len(wanted)} arguments, not {len(args)}.",
                f"call it as {usage}.",
            )
        if converts:
            return Expr(operator.name, args[:-1], _stated=value_type(args[-1]))
        return Expr(operator.name, args)

    names = ["a", "dtype"] if converts else ["a", "b", "c"][: len(wanted)]
    doc = f"{usage}, where T is one of {', '.join(map(str, operator.types))}."
    return _described(build, names, doc)


def _lane_value_builder(name: str) -> Callable[..., Expr]:
    def build(*args: object) -> Expr:
        if args:
            raise InvalidProgram(f"{name} takes no arguments.", f"call it as Expr.{name}().")
        return Expr(name)

    return _described(build, [], f"What `vy.{name}()` gives in a kernel, as a u32.")


def _literal_builder(dtype: DataType) -> Callable[..., Expr]:
    return _described(lambda value: Expr.literal(value, dtype), ["value"], f"A {dtype} constant.")


def _described(build: Callable[..., Expr], names: list[str], doc: str) -> Callable[..., Expr]:
    """The builder, with what `help` shows of it."""
    signature = Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    vars(build)["__signature__"], build.__doc__ = signature, doc
    return build


def _add_builders() -> None:
    builders = {name: _operator_builder(row) for name, row in ALL_OPERATORS.items()}
    builders |= {name: _lane_value_builder(name) for name in LANE_VALUES if name != "round_index"}
    builders |= {dtype.value: _literal_builder(dtype) for dtype in DataType}
    for name, builder in builders.items():
        builder.__name__ = name
        setattr(Expr, name, staticmethod(builder))


_add_builders()
