"""The text of one function, with its values and blocks numbered."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from vyre_core import DataType


class Value(NamedTuple):
    """A register or a constant. It prints with its type, as an operand does."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_of(dtype: DataType) -> str:
    """The type of a value in a register."""
    if dtype.is_float:
        return "float" if dtype.bits == 32 else "double"
    return "i1" if dtype is DataType.BOOL else word_of(dtype)


def word_of(dtype: DataType) -> str:
    """The integer type that has an element's size."""
    return f"i{dtype.bits}"


class Function:
    """Instructions go to the end of the current `block`, which `is_in_vectors` if LLVM should
    vectorise its loop."""

    def __init__(self) -> None:
        self.block = "entry"
        self.is_in_vectors = False
        self.declarations: dict[str, None] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._numbers = count()

    def definition(self, head: str) -> str:
        """The whole function, under the line that defines it."""
        return "\n".join([f"{head} {{", "entry:", *self._variables, *self._lines, "}"])

    def do(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self._lines.append(f"  {instruction}")

    def value(self, type: str, instruction: str) -> Value:
        """Add an instruction, and return its result."""
        name = f"%t{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        return Value(type, name)

    def variable(self, type: str) -> Value:
        """The address of a new variable. LLVM moves it to registers."""
        name = f"%v{next(self._numbers)}"
        self._variables.append(f"  {name} = alloca {type}, align 16")
        return Value("ptr", name)

    def load(self, type: str, address: Value) -> Value:
        """The value at an address."""
        return self.value(type, f"load {type}, {address}")

    def binary(self, op: str, a: Value, b: Value | int) -> Value:
        """An instruction such as `add`, or a comparison such as `icmp eq`."""
        second = b if isinstance(b, int) else b.name
        return self.value("i1" if "cmp" in op else a.type, f"{op} {a}, {second}")

    def select(self, condition: Value, a: Value | int, b: Value) -> Value:
        """`a` if the condition holds, and otherwise `b`."""
        first = a if isinstance(a, int) else a.name
        return self.value(b.type, f"select {condition}, {b.type} {first}, {b}")

    def convert(self, op: str, a: Value, type: str) -> Value:
        """A conversion such as `zext`, unless the type is right already."""
        return a if a.type == type else self.value(type, f"{op} {a} to {type}")

    def intrinsic(self, name: str, *operands: Value) -> Value:
        """A call of one of LLVM's functions, whose result has the first operand's type."""
        type = operands[0].type
        callee = f"{type} @llvm.{name}.{ {'float': 'f32', 'double': 'f64'}.get(type, type) }"
        self.declarations[f"declare {callee}({', '.join(a.type for a in operands)})"] = None
        return self.value(type, f"call {callee}({', '.join(map(str, operands))})")

    def label(self, hint: str) -> str:
        """The name of a block that is yet to `start`."""
        return f"{hint}{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Begin a block. The one before it has ended with a jump."""
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str, then: str, hints: str = "") -> None:
        """End the block with a jump to `label`, and start the block `then`."""
        self.do(f"br label %{label}{hints}")
        self.start(then)

    def branch(self, condition: Value, yes: str, no: str, hints: str = "") -> None:
        """End the block with a choice, and start the block `yes`."""
        self.do(f"br {condition}, label %{yes}, label %{no}{hints}")
        self.start(yes)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """What is added inside runs only if the condition holds."""
        after = self.label("after")
        self.branch(condition, self.label("then"), after)
        yield
        self.jump(after, after)
