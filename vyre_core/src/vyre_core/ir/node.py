"""Statements, and the calls that build them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from vyre_core.errors import InvalidProgram, shown
from vyre_core.ir.arguments import is_count, listed, plain_name
from vyre_core.ir.expr import LOADS, Expr, per_axis, walk
from vyre_core.ir.operators import ATOMICS

STORES = frozenset({"store", "vector_store"})
SUMS = frozenset({"sum", "total"})
"""The statements that give an element a term of a sum."""
# These combine a value into an element that is the same in every lane. Only lowering makes the
# last two, from atomics.
TOTALS = frozenset({"total", "total_min", "total_max"})
ACCESSES = frozenset({"vector_load", *LOADS, *STORES, *ATOMICS, *SUMS, *TOTALS})
# The `mode` of a lowered statement, which docs/lowering.md explains.
UNCHECKED, CONTENDED, ALIGNED = "unchecked", "contended", "aligned"
ROLLED, INTERLEAVED, SCALAR, RARE = "rolled", "interleaved", "scalar", "rare"
INDEPENDENT, ONE_VECTOR = "independent", "one vector"

LOOPS = frozenset({"loop", "while"})
FAILURES = frozenset({"fail", "fail_index"})
MESSAGES = frozenset({"print", *FAILURES})
BARRIERS = frozenset({"barrier", "grid_barrier", "next_round"})


class Location(NamedTuple):
    """The source line that a statement came from."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    """One statement. Build it with the methods below; read it by `op`:

    | op                                     | name     | args               | blocks     |
    |----------------------------------------|----------|--------------------|------------|
    | let, assign                            | variable | value              |            |
    | store, sum, total                      | buffer   | indices, value     |            |
    | atomic_add, atomic_load and the others | buffer   | indices, values... |            |
    | call                                   | function | arguments          |            |
    | print, fail, fail_index                | template | values             |            |
    | if                                     |          | condition          | then, else |
    | loop                                   | counter  | start, stop        | body       |
    | while                                  |          | condition          | body       |
    | break, continue, return, barrier       |          |                    |            |

    `result` is a new variable: for a call's value, or for an atomic's old element if that is
    wanted. An access, or the `let` of a load, that is `checked` raises `OutOfBounds` for
    an index outside. `mode` and `width` are set only in lowered programs; see docs/lowering.md.
    """

    op: str
    name: str = ""
    args: tuple[Expr, ...] = ()
    blocks: tuple[tuple[Node, ...], ...] = ()
    result: str | None = None
    location: Location | None = None
    mode: str = ""
    width: int = 0
    checked: bool = False

    def __repr__(self) -> str:
        return f"<Node {self.op} {self.name}>" if self.name else f"<Node {self.op}>"

    def at(self, file: str, line: int) -> Node:
        """This statement with a source location, which errors quote and the hash ignores."""
        if not isinstance(file, str) or not is_count(line, 0, 1 << 32):
            raise InvalidProgram(
                f"{shown(file)}, line {shown(line)}, is not a source location.",
                "give the file as a string and the line as an integer, 0 or more.",
            )
        return replace(self, location=Location(plain_name(file), int(line)))

    @staticmethod
    def let(name: str, value: Expr) -> Node:
        """Declare a variable. It has the value's type and lives to the end of its block."""
        return Node("let", name, (value,))

    @staticmethod
    def assign(name: str, value: Expr) -> Node:
        """Give a variable a new value."""
        return Node("assign", name, (value,))

    @staticmethod
    def store(buffer: str, index: Expr | tuple[Expr, ...], value: Expr) -> Node:
        """Write one element, or nothing if an index lies outside its axis."""
        return Node("store", buffer, (*per_axis(index), value))

    @staticmethod
    def sum(buffer: str, index: Expr | tuple[Expr, ...], term: Expr) -> Node:
        """Add to an element when the launch ends. The program uses the buffer in no other way."""
        return Node("sum", buffer, (*per_axis(index), term))

    @staticmethod
    def atomic(
        op: str,
        buffer: str,
        index: Expr | tuple[Expr, ...],
        *values: Expr,
        result: str | None = None,
    ) -> Node:
        """An atomic access, such as `Node.atomic("add", "counts", i, one, result="old")`."""
        return Node(f"atomic_{plain_name(op)}", buffer, (*per_axis(index), *values), result=result)

    @staticmethod
    def if_then(condition: Expr, then: Iterable[Node]) -> Node:
        """Run `then` in the lanes where the condition holds."""
        return Node.if_then_else(condition, then, ())

    @staticmethod
    def if_then_else(condition: Expr, then: Iterable[Node], otherwise: Iterable[Node]) -> Node:
        """Run `then` in the lanes where the condition holds, and `otherwise` in the rest."""
        return Node("if", args=(condition,), blocks=(block(then), block(otherwise)))

    @staticmethod
    def loop(counter: str, start: Expr, stop: Expr, body: Iterable[Node]) -> Node:
        """Count from `start` up to, but not including, `stop`. Both are evaluated once."""
        return Node("loop", counter, (start, stop), (block(body),))

    @staticmethod
    def while_(condition: Expr, body: Iterable[Node]) -> Node:
        """Run the body for as long as the condition holds."""
        return Node("while", args=(condition,), blocks=(block(body),))

    @staticmethod
    def break_() -> Node:
        """Leave the innermost loop."""
        return Node("break")

    @staticmethod
    def continue_() -> Node:
        """Start the innermost loop's next iteration."""
        return Node("continue")

    @staticmethod
    def return_() -> Node:
        """End this lane."""
        return Node("return")

    @staticmethod
    def barrier() -> Node:
        """Wait for every lane of the workgroup, and see what they wrote."""
        return Node("barrier")


def block(nodes: Iterable[Node]) -> tuple[Node, ...]:
    """A list of statements, frozen."""
    return listed(nodes, "statements of a block", InvalidProgram)


def statements(body: Iterable[Node]) -> Iterator[Node]:
    """Every statement of `body` in the order written, each before those nested in it."""
    stack = list(body)[::-1]
    while stack:
        node = stack.pop()
        yield node
        for nested in reversed(node.blocks):
            stack.extend(reversed(nested))


def memory_accesses(body: Iterable[Node]) -> Iterator[Node | Expr]:
    """Every load, store, atomic and sum, in the order written."""
    for node in statements(body):
        yield from (expr for expr in walk(node.args) if expr.op in LOADS)
        if node.op in ACCESSES:
            yield node


def declared_names(node: Node) -> tuple[str, ...]:
    """The variables that a statement declares."""
    if node.op in ("let", "loop"):
        return (node.name,)
    if node.op == "vector_load":
        return tuple([f"{node.result}[{place}]" for place in range(node.width)])
    return () if node.result is None else (node.result,)


def indices(access: Node | Expr) -> tuple[Expr, ...]:
    """An access's index on each axis. Its other operands, values or a mask, come after them."""
    if access.op in ATOMICS:
        others = ATOMICS[access.op].values
    elif isinstance(access, Node) and access.op == "vector_store":
        others = access.width
    else:
        others = int(access.op != "load")
    return access.args[: max(len(access.args) - others, 0)]


def access_of(node: Node) -> Node | Expr:
    """The store, the atomic or the load of a `checked` statement."""
    return node.args[0] if node.op == "let" else node


def refusal(node: Node, message: str, fix: str) -> InvalidProgram:
    """The error for a statement, with its source line if it has one."""
    return InvalidProgram(f"{node.location}: {message}" if node.location else message, fix)
