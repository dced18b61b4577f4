"""Collects a kernel's statements, and infers the types of its values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vyre_core.errors import InvalidProgram
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.limits import MAX_NODES, too_many_nodes
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang.captures import Captures
from vyre_core.lang.source import Site
from vyre_core.lang.values import Buffer, Kind, Statement, Term, Type, described, is_scalar


class Builder:
    """The state that a kernel shares with all the helpers inlined into it.

    Every load and every side effect becomes a statement at the moment that it is evaluated. That
    keeps Python's order, and gives each access to memory its own source line.
    """

    def __init__(self, site: Site, index: DataType) -> None:
        self.site = site
        self.index = index
        self.block: list[Statement] = []
        self.buffers: list[BufferDecl] = []
        self.shared: dict[object, Buffer] = {}
        self.functions: dict[str, Program] = {}
        # Each tuple that has been captured, and what it became, by the identity of either.
        self.tables: dict[int, tuple[object, tuple[Any, ...]]] = {}
        self.captures = Captures(site.definition)
        self.loops = 0
        self._checks: list[tuple[Type, Callable[[DataType], bool], Site, str, str]] = []
        self._work = self._nodes = 0

    def refusal(self, message: str, fix: str) -> InvalidProgram:
        """The error for the piece of source that is being read."""
        return self.site.refusal(message, fix)

    def refuse_if(self, of: Type, wrong: Callable[[DataType], bool], text: str, fix: str) -> None:
        """Refuse the current piece of source if a type, once it is settled, is wrong for it."""
        self._checks.append((of, wrong, self.site, text, fix))

    def check_types(self) -> None:
        """Raise what `refuse_if` has put off."""
        for of, wrong, site, text, fix in self._checks:
            if wrong(of.final):
                raise site.refusal(text.format(of.final), fix)

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        """Attribute what is built, or refused, to `site`."""
        outer, self.site = self.site, site
        try:
            yield
        finally:
            self.site = outer

    @contextmanager
    def into(self, block: list[Statement]) -> Iterator[None]:
        """Send statements to another block."""
        outer, self.block = self.block, block
        yield
        self.block = outer

    @contextmanager
    def looping(self) -> Iterator[None]:
        """Note that a lane may reach what is built more than once."""
        self.loops += 1
        yield
        self.loops -= 1

    def count_work(self) -> None:
        """Stop early when inlining or unrolling grows without bound."""
        self._work += 1
        self.count_nodes(0)

    def count_nodes(self, nodes: int) -> None:
        """Note nodes that the program is sure to have, so that one past the limit stops early."""
        self._nodes += nodes
        if self._nodes > MAX_NODES or self._work > MAX_NODES:
            error = too_many_nodes()
            raise self.refusal(error.message, error.fix)

    def emit(self, op: str, *args: Term, **fields: Any) -> None:
        """Add a statement to the current block."""
        self.count_nodes(1 + bool(args))
        self.block.append(Statement(op, self.site, args, **fields))

    def term(self, op: str, of: Type | DataType, *args: Term, **fields: Any) -> Term:
        """A term whose operands have been checked already."""
        if len(args) > 1:
            self.count_nodes(len(args) - 1 if op == "pick" else 1)
        return Term(op, of if isinstance(of, Type) else Type(of), self.site, args, **fields)

    def let(self, name: str, value: Term) -> Term:
        """A new variable that holds `value` as it is now."""
        variable = self.term("var", value.type, name=name)
        self.emit("set", value, variable=variable)
        return variable

    def frozen(self, value: Any, name: str = "t") -> Any:
        """`value` in a form that is cheap to use again, and that no assignment changes."""
        if isinstance(value, tuple):
            return tuple([self.frozen(part, name) for part in value])
        if isinstance(value, Term) and (value.args or value.mutable):
            return self.let(name, value)
        return value

    def scalar(self, value: object) -> Term:
        """`value` as a term. A Python number gets an open type."""
        if isinstance(value, Term):
            return value
        if not is_scalar(value):
            raise self.refusal(
                f"A number is needed here, not {described(value)}.",
                "index a buffer or a tuple to get a number, and pass arrays as parameters.",
            )
        if isinstance(value, bool):
            return self.term("literal", DataType.BOOL, number=value)
        kind: Kind = "float" if isinstance(value, float) else "number"
        return self.term("literal", Type(kind=kind), number=value)

    def typed(self, value: object, wanted: Type | DataType) -> Term:
        """`value` as a term of the wanted type. Only literals adapt."""
        if isinstance(wanted, DataType):
            wanted = Type(wanted)
            if isinstance(value, int):  # Refused even if nothing goes on to use it.
                literal(self.term("literal", wanted, number=value))
        if isinstance(value, int) and wanted.known is not None:
            return self.term("literal", wanted, number=value)
        term = self.scalar(value)
        self.join(wanted, term.type)
        return term

    def alike(self, values: Sequence[object]) -> list[Term]:
        """The values as terms of one type."""
        lead = next((value for value in values if isinstance(value, Term)), values[0])
        common = self.scalar(lead).type
        return [self.typed(value, common) for value in values]

    def integer(self, value: object, what: str) -> Term:
        """An index or a count, which may have any integer type."""
        if isinstance(value, int) and abs(value) >= 1 << 31:
            return self.typed(value, DataType.I64)
        term = self.scalar(value)
        self.restrict(term.type, "integer", what)
        return term

    def restrict(self, of: Type, kind: Kind, what: str) -> None:
        """Require a type to be of a kind, now or when it is settled."""
        root = of.root
        if root.dtype is None and root.kind == "number":
            root.kind = kind
        elif not _is_of_kind(root.final, kind):
            cast = "vy.f32(x)" if kind == "float" else "vy.i32(x)"
            raise self.refusal(f"{what} needs {kind}s, not {root}.", f"convert, as in {cast}.")

    def join(self, first: Type, second: Type) -> None:
        """Make two types one, or refuse."""
        kept, other = (first.root, second.root) if first.known else (second.root, first.root)
        if kept is other or (kept.dtype is not None and kept.dtype is other.dtype):
            return
        if kept.dtype is None and kept.kind == "number":
            kept.kind = other.kind
        if other.dtype is not None or not _is_of_kind(kept.final, other.kind):
            target = (
                kept.final if other.dtype is not None or other.kind != "float" else DataType.F32
            )
            raise self.refusal(
                f"The types differ: {first} meets {second}, and nothing is promoted.",
                f"convert one side, as in {target!r}(x).",
            )
        if other.of_local and kept.final.bits < 32:
            raise self.refusal(
                f"A local that was given only literals meets {kept}, and would wrap early.",
                f"widen the other value, as in vy.i32(x), or declare `name: {kept.dtype!r} = 0`.",
            )
        kept.of_local |= other.of_local
        other.joined = kept


def literal(term: Term) -> Expr:
    """A literal in the IR, if it fits its type."""
    try:
        return Expr.literal(term.number, term.type.final)
    except InvalidProgram as error:
        wider = DataType.F64 if term.type.final.is_float else DataType.I64
        fix = f"change the value, or state a type that holds it, as in {wider!r}(x)."
        raise term.site.refusal(error.message, fix) from None


def _is_of_kind(dtype: DataType, kind: Kind) -> bool:
    kinds = {"number": dtype is not DataType.BOOL, "integer": dtype.is_integer}
    return kinds.get(kind, dtype.is_float)
