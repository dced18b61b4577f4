"""A program: declarations, a workgroup size and a body, validated and immutable."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from typing import Any, ClassVar, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from vyre_core.errors import InvalidProgram
from vyre_core.ir import limits
from vyre_core.ir.arguments import listed, plain_name, triple
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.divergence import check_barriers
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import (
    BARRIERS,
    FAILURES,
    LOOPS,
    MESSAGES,
    STORES,
    SUMS,
    TOTALS,
    Node,
    block,
    statements,
)
from vyre_core.ir.operators import ATOMICS, COLLECTIVES, LANE_VALUES
from vyre_core.ir.printer import definition
from vyre_core.ir.rewrite import expressions
from vyre_core.ir.sums import check_sums
from vyre_core.ir.table import flatten
from vyre_core.ir.terms import sizes
from vyre_core.ir.types import DataType, Triple
from vyre_core.ir.validate import TypeChecker, check_declarations, memory_bytes

P = ParamSpec("P")
T = TypeVar("T")

_NOT_IN_FUNCTIONS = {"return", "barrier", "outer_round", *MESSAGES, *COLLECTIVES, *LANE_VALUES}
_WRITES = {"next_round", *STORES, *ATOMICS, *SUMS, *TOTALS} - {"atomic_load"}


class Lowered(NamedTuple):
    """What a program that a pass has made may assume of its launch.

    No `unaliased` buffer shares a byte with another where one of the two is written. Each pair in
    `same_shapes` names a buffer and an earlier one of its shape. No axis of a buffer or of the
    launch as given is longer than `longest`, and nor is any of the scalars named in `sizes`. A
    thread runs a `tile` of lanes. With `is_normal`, the body was made from the normal form. One
    that `is_tiled` in time has no return either, and runs several rounds of a repeat. It
    writes workgroup memory before it reads that.
    """

    unaliased: tuple[str, ...] = ()
    same_shapes: tuple[tuple[str, str], ...] = ()
    longest: int = (1 << 32) - 1
    sizes: tuple[str, ...] = ()
    tile: Triple = (1, 1, 1)
    is_normal: bool = False
    is_tiled: bool = False


class Storage(Protocol):
    """How programs are stored. `formats/` lies above the IR, and so installs itself."""

    def dumps(self, program: Program, /) -> str:
        """See `Program.to_json`."""

    def loads(self, text: str | bytes, /) -> Program:
        """See `Program.from_json`."""

    def reduce(self, program: Program, /) -> tuple[Any, ...]:
        """How to pickle a program."""


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """What every lane of a launch runs. Build one with `Program.wrapped`, and print it to read it.

    Programs with the same content are equal, wherever their source lines are. `functions` are
    the library functions that it calls, such as `vy.exp`: programs without buffers, whose scalars
    are their parameters and whose last statement is a `let` of their result.
    """

    buffers: tuple[BufferDecl, ...]
    workgroup: Triple
    body: tuple[Node, ...]
    scalars: tuple[ScalarDecl, ...] = ()
    name: str = "program"
    functions: tuple[Program, ...] = ()
    lowered: Lowered | None = None

    _storage: ClassVar[Storage]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", plain_name(self.name))
        for field in ("buffers", "body", "scalars", "functions"):
            object.__setattr__(self, field, listed(getattr(self, field), field, InvalidProgram))
        signatures = _signatures(self.functions)
        is_lowered = self.lowered is not None
        if not is_lowered:
            check_declarations(self.buffers, self.scalars)
            if self.size > limits.MAX_NODES:
                raise limits.too_many_nodes()
        workgroup = triple(self.workgroup, "The workgroup size", 1, InvalidProgram)
        body = TypeChecker(self.buffers, self.scalars, signatures, is_lowered).block(self.body)
        object.__setattr__(self, "workgroup", workgroup)
        object.__setattr__(self, "body", body)
        # Typing has made equal expressions one, which the count is to reflect.
        vars(self).pop("size", None)
        ops = set() if is_lowered else {node.op for node in statements(body)}
        if "barrier" in ops:
            check_barriers(body, workgroup)
        if not SUMS.isdisjoint(ops):
            check_sums(body)

    @staticmethod
    def wrapped(
        buffers: Iterable[BufferDecl],
        workgroup: int | tuple[int, ...] | list[int],
        body: Iterable[Node],
        scalars: Iterable[ScalarDecl] = (),
        name: str = "program",
    ) -> Program:
        """Validate a program, or raise `InvalidProgram`.

        For example:

            i = Expr.gid_x()
            double = Program.wrapped(
                [BufferDecl.read_write("x", 0, DataType.U32)],
                (128, 1, 1),
                [Node.store("x", i, Expr.mul(Expr.load("x", i), Expr.u32(2)))],
            )
        """
        return Program(
            listed(buffers, "buffers", InvalidProgram),
            triple(workgroup, "The workgroup size", 1, InvalidProgram),
            block(body),
            listed(scalars, "scalars", InvalidProgram),
            name,
        )

    def to_json(self) -> str:
        """The program as versioned JSON, which `from_json` reads in this and any later release.

        It names each statement's source file, but no folders.
        """
        return self._storage.dumps(self)

    @staticmethod
    def from_json(text: str | bytes) -> Program:
        """Read a program. Damaged JSON is `InvalidInput`; a broken rule is `InvalidProgram`."""
        return Program._storage.loads(text)

    @cached_property
    def digest(self) -> str:
        """A hash of the content, the same in every process. Source locations are left out."""
        table = flatten(self.body, locations=False)
        functions = [function.digest for function in self.functions]
        assumed = None if self.lowered == Lowered() else self.lowered
        content = (self.name, self.workgroup, self.buffers, self.scalars, table, functions, assumed)
        return hashlib.sha256(ascii(content).encode()).hexdigest()

    @cached_property
    def _located_digest(self) -> str:
        """Tells apart, within one process, equal programs that come from different lines."""
        return f"{self.digest}@{hash(tuple([node.location for node in statements(self.body)]))}"

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Program {self.name!r} {self.digest[:12]}>"

    def __str__(self) -> str:
        return definition(self.name, (*self.buffers, *self.scalars), self.workgroup, self.body)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._storage.reduce(self)

    @cached_property
    def bound_buffers(self) -> tuple[BufferDecl, ...]:
        """The buffers that take a resource, in the order that a step gives them."""
        bound = (buffer for buffer in self.buffers if buffer.is_bound)
        return tuple(sorted(bound, key=lambda buffer: buffer.binding or 0))

    @cached_property
    def buffers_by_name(self) -> Mapping[str, BufferDecl]:
        """Every buffer's declaration."""
        return {buffer.name: buffer for buffer in self.buffers}

    @property
    def _assumed(self) -> Lowered:
        return self.lowered or Lowered()

    @property
    def _next_binding(self) -> int:
        return max((buffer.binding or 0 for buffer in self.bound_buffers), default=-1) + 1

    def _sizes(self, name: str) -> tuple[Expr, ...]:
        """The size of each axis of a buffer, spelled alike for buffers that have one shape."""
        return sizes(self.buffers_by_name[dict(self._assumed.same_shapes).get(name, name)])

    @cached_property
    def written(self) -> frozenset[str]:
        """The names of the buffers that some statement can change."""
        names = frozenset(node.name for node in statements(self.body) if node.op in _WRITES)
        return names.intersection(self.buffers_by_name)

    @cached_property
    def ops(self) -> frozenset[str]:
        """The `op` of every statement and expression in the body."""
        ops = frozenset(node.op for node in statements(self.body))
        return ops | {expr.op for expr in expressions(self.body)}

    @cached_property
    def can_fail(self) -> bool:
        """Whether the body has a checked access or a failure."""
        return any(node.checked or node.op in FAILURES for node in statements(self.body))

    @cached_property
    def _uses_subgroups(self) -> bool:
        """Whether the body has a subgroup operation."""
        return not COLLECTIVES.isdisjoint(self.ops)

    @cached_property
    def runs_whole_workgroups(self) -> bool:
        """Whether lanes work together, so that a launch rounds up to whole workgroups."""
        return self._uses_subgroups or not BARRIERS.isdisjoint(self.ops)

    @property
    def has_loops(self) -> bool:
        """Whether the body has a loop."""
        return not LOOPS.isdisjoint(self.ops)

    @cached_property
    def size(self) -> int:
        """The number of nodes, as the limit counts them. A call counts as its function's."""
        own = limits.count(self.body) if self.lowered is not None else limits.measure(self.body)
        sizes = {function.name: function.size for function in self.functions}
        calls = (node.name for node in statements(self.body) if node.op == "call")
        return own + sum(sizes.get(plain_name(name), 0) for name in calls)

    @cached_property
    def workgroup_bytes(self) -> int:
        """The size of the workgroup memory."""
        return memory_bytes(self.buffers, "workgroup")

    @cached_property
    def capabilities(self) -> frozenset[str]:
        """The optional capabilities that a backend needs to run this program."""
        types = {expr.dtype for expr in expressions(self.body)}
        types |= {item.dtype for item in self.buffers} | {item.dtype for item in self.scalars}
        wide = {buffer.name for buffer in self.buffers if buffer.dtype.bits == 64}
        needs = {
            "barriers": "barrier" in self.ops or self.workgroup_bytes > 0,
            "f64": DataType.F64 in types,
            "atomics64": any(
                node.name in wide and (node.op in ATOMICS or _needs_wide_atomics(node))
                for node in statements(self.body)
            ),
            "exact_floats": any(dtype.is_float for dtype in types),
        }
        own = frozenset(name for name, needed in needs.items() if needed)
        return own.union(*(function.capabilities for function in self.functions))


def _signatures(functions: tuple[Program, ...]) -> dict[str, list[DataType]]:
    """The types of each function's parameters, and last that of its result."""
    signatures: dict[str, list[DataType]] = {}
    for function in functions:
        if (
            not isinstance(function, Program)
            or function.name in signatures
            or len(signatures) == limits.MAX_FUNCTIONS
            or function.buffers
            or function.functions
            or function.ops & _NOT_IN_FUNCTIONS
            or [node.op for node in function.body[-1:]] != ["let"]
        ):
            raise InvalidProgram(
                "A function of the program is malformed.",
                f"give at most {limits.MAX_FUNCTIONS}, with names of their own, that compute only "
                "from their scalars and end with a let of their result.",
            )
        result = function.body[-1].args[0].dtype
        signatures[function.name] = [*(scalar.dtype for scalar in function.scalars), result]
    return signatures


def changed(program: Program, **parts: Any) -> Program:
    """What a pass makes of a program. Its expressions are typed already, and no limit binds it."""
    made = object.__new__(Program)
    vars(made).update({field.name: getattr(program, field.name) for field in fields(Program)})
    vars(made).update({"lowered": program._assumed, **parts})
    return made


def per_program(
    function: Callable[Concatenate[Program, P], T],
) -> Callable[Concatenate[Program, P], T]:
    """Remember a function's results on the program itself.

    An equal program from other source lines has its own, and they go when the program does.
    """

    @wraps(function)
    def remembered(program: Program, /, *args: P.args, **named: P.kwargs) -> T:
        key, derived = (function, *args, *named.items()), program._derived
        if key not in derived:
            derived[key] = function(program, *args, **named)
        result: T = derived[key]
        return result

    return remembered


def _needs_wide_atomics(node: Node) -> bool:
    """Of the sums with 64 bits, only a total of floats can be made with narrower atomics."""
    return node.op == "sum" or (node.op == "total" and not node.args[-1].dtype.is_float)
