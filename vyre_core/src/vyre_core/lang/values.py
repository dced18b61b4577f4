"""What the compiler holds while it reads a function.

An expression evaluates to a `Term` if lanes compute it, and otherwise to a Python object that is
known already: a number, a type, a helper, a `Buffer`, or a tuple of any of these. Vectors, complex
numbers and records are kinds of tuple, so the IR sees only their parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal

from vyre_core.ir.elements import Element
from vyre_core.ir.types import DataType
from vyre_core.lang.source import Site

Kind = Literal["number", "integer", "float"]


@dataclass(frozen=True)
class Type:
    """A value's type: one that is `known`, or else a `plain` int or float.

    A plain number's type is not known until the whole kernel has been read: see widths.py.
    """

    known: DataType | None = None
    plain: type[int] | type[float] | None = None

    @property
    def final(self) -> DataType:
        """The type, or the default for a plain number that has no width yet."""
        return self.known or (DataType.F64 if self.plain is float else DataType.I32)

    def __str__(self) -> str:
        return str(self.known or ("a float" if self.plain is float else "an int"))


INT, FLOAT = Type(plain=int), Type(plain=float)


@dataclass(eq=False)
class Term:
    """An expression without side effects.

    `op` is one of the IR's, or one that lowering.py expands. A variable is one "var" term,
    shared by all its uses; `mutable` says that it may be set again after it has been read. A
    literal has a `name` if a local holds it.

    Two more ops give a plain number a known type, until widths.py makes casts of them: "meet"
    beside an operand of that type, and "fit" where that type is asked for, as by a store.
    """

    op: str
    type: Type
    site: Site
    args: tuple[Term, ...] = ()
    name: str = ""
    number: Any = None
    mutable: bool = False


@dataclass(eq=False)
class Statement:
    """A statement of the IR, or "set" (a let or an assign), "range", or "leave" (see jumps.py)."""

    op: str
    site: Site
    args: tuple[Term, ...] = ()
    blocks: tuple[list[Statement], ...] = ()
    name: str = ""
    variable: Term | None = None
    region: Region | None = None
    is_checked: bool = True


@dataclass(eq=False)
class Region:
    """Statements that can be left early: a helper's body, an unrolled loop, or one iteration."""

    body: list[Statement] = field(default_factory=list)
    is_left: bool = False


@dataclass(frozen=True)
class Buffer:
    """A buffer, workgroup memory or a local array. Its `shape` counts whole elements."""

    name: str
    element: Element
    shape: tuple[Term, ...]
    writable: bool

    @property
    def dtype(self) -> Any:
        """The type of an element, as it is annotated."""
        return self.element if self.element.shape else self.element.dtype


class Vector(tuple[Any, ...]):
    """A vector of terms that have one type, or a matrix, whose items are its rows."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each of its one or two axes."""
        return (len(self), len(self[0])) if isinstance(self[0], Vector) else (len(self),)


class Complex(tuple[Any, ...]):
    """The real and the imaginary part of a complex number."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Range:
    """What `range(...)` gives."""

    start: Any
    stop: Any
    step: Any = 1


@dataclass(frozen=True, eq=False)
class Row:
    """A part of a NumPy table that lanes have chosen. As a tuple, `+` would join two of them."""

    items: tuple[Any, ...]


def is_record(value: object) -> bool:
    """Whether this is a named tuple. In a kernel, a dataclass becomes one too."""
    return isinstance(value, tuple) and hasattr(value, "_fields")


def kind_of(value: tuple[Any, ...]) -> type[Any]:
    """The class that says what a tuple's items mean."""
    return type(value) if isinstance(value, Vector | Complex) or is_record(value) else tuple


def rebuilt(value: tuple[Any, ...], parts: Iterable[Any]) -> Any:
    """A tuple of the same kind, with other items."""
    return tuple.__new__(kind_of(value), parts)


def are_alike(first: Any, second: Any) -> bool:
    """Whether two values are tuples of one kind and length."""
    if not (isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second)):
        return False
    kinds = {kind_of(first), kind_of(second)}
    return len(kinds) == 1 or not kinds & {Vector, Complex}


def leaves(value: Any) -> Iterator[Any]:
    """All that a tuple holds, at any depth and in order."""
    if isinstance(value, tuple):
        for part in value:
            yield from leaves(part)
    else:
        yield value


def mapped(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """A value like `first`, with the function of each leaf and of those beside it in `others`."""
    if not isinstance(first, tuple):
        return function(first, *others)
    return rebuilt(first, [mapped(function, *each) for each in zip(first, *others, strict=True)])


def is_number(value: object) -> bool:
    """Whether this is a Python number, which takes the type of what it meets."""
    return isinstance(value, int | float)


def is_scalar(value: object) -> bool:
    """Whether this is one value that a lane can hold."""
    return isinstance(value, Term | int | float)


def is_static(value: object) -> bool:
    """Whether Python itself can work with this value."""
    if isinstance(value, tuple):
        return all(map(is_static, value))
    return not isinstance(value, Term | Buffer | Range | Row)


def whole_constant(value: object) -> int | None:
    """The integer that a value is known to be, with or without a type."""
    if isinstance(value, Term) and value.op == "literal" and not value.type.final.is_float:
        value = value.number
    return value if isinstance(value, int) else None


def written_constant(value: object) -> int | None:
    """The same, unless it came through a local: the rules on constants do not bind a variable."""
    return None if isinstance(value, Term) and value.name else whole_constant(value)


def same(first: object, second: object) -> bool:
    """Whether two values are certainly one."""
    if isinstance(first, tuple) and isinstance(second, tuple):
        return are_alike(first, second) and all(map(same, first, second))
    return first is second or (isinstance(first, Buffer) and first == second)


def described(value: object) -> str:
    """A value in a message."""
    if isinstance(value, Term):
        return f"a value of type {value.type}" if value.type.known else str(value.type)
    if isinstance(value, Vector):
        kind = "matrix" if value.shape[1:] else "vector"
        return f"a {kind} of {' x '.join(map(str, value.shape))}"
    if isinstance(value, Complex):
        return "a complex number"
    if is_record(value):
        return f"a {type(value).__name__}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, Buffer):
        return f"the buffer {value.name!r}"
    if isinstance(value, Range):
        return "a range"
    if isinstance(value, Row):
        return f"a row of {len(value.items)}"
    if isinstance(value, ModuleType):
        return value.__name__
    if value is None or isinstance(value, DataType | Element):
        return repr(value)
    return f"a Python {type(value).__name__}"
