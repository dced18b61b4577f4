"""Collects a kernel's statements, and checks the types of the values that meet in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from vyre_core.errors import InvalidProgram
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.limits import MAX_NODES, too_many_nodes
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang import mismatches, products, widths
from vyre_core.lang.captures import Captures
from vyre_core.lang.flow import Flow
from vyre_core.lang.helpers import LIBRARY
from vyre_core.lang.source import Site
from vyre_core.lang.values import (
    FLOAT,
    INT,
    Buffer,
    Kind,
    Range,
    Statement,
    Term,
    Type,
    is_scalar,
    rebuilt,
    whole_constant,
)

_Result = TypeVar("_Result")

# A variable, in every reading of a kernel: its place, its name, and how many came there before.
_VariableKey = tuple[Site, str, int]


def build(site: Site, index: DataType, read: Callable[[Builder], _Result]) -> _Result:
    """Give what `read` gives, once all that it has added to a builder has its final type.

    After `total = 0`, a later line may give `total` an f32. The lines between were then read with
    the wrong type, so the function is read again, with `total` an f32 from the start.
    """
    promoted: dict[_VariableKey, Type] = {}
    while True:
        before = dict(promoted)
        b = Builder(site, index, promoted)
        try:
            result = read(b)
        except InvalidProgram:
            if promoted == before:
                raise
        if promoted == before:
            b.settle()
            return result


class Builder:
    """The state that a kernel shares with all the helpers inlined into it.

    Every load and every side effect becomes a statement at the moment that it is evaluated. That
    keeps Python's order, and gives each access to memory its own source line.

    `inline` compiles the call of a helper or of a library function, once a body is being read.
    """

    inline: Callable[[Builder, Any, Sequence[Any], dict[str, Any]], Any]

    def __init__(self, site: Site, index: DataType, promoted: dict[_VariableKey, Type]) -> None:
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
        self.written: set[Term] = set()  # Those that a cast or an annotation gives their type.
        self._indices: list[Term] = []
        self._flow = Flow()
        self._promoted = promoted
        self._promotable: dict[Term, _VariableKey] = {}
        self._variables_made: Counter[tuple[Site, str]] = Counter()
        self._put_off: list[tuple[Term, Callable[[DataType], None], Site]] = []
        self._work = self._nodes = 0

    def refusal(self, message: str, fix: str) -> InvalidProgram:
        """The error for the piece of source that is being read."""
        return self.site.refusal(message, fix)

    def library(self, name: str, *args: Any) -> Any:
        """Call a function of `maths/`."""
        return self.inline(self, LIBRARY[name], args, {})

    def once_typed(self, term: Term, action: Callable[[DataType], None]) -> None:
        """Call `action` with the term's type, for the current piece of source, once it has one."""
        if term.type.known:
            action(term.type.known)
        else:
            self._put_off.append((term, action, self.site))

    def settle(self) -> None:
        """Give every plain number its width, and do what has waited for that."""
        widths.settle(self._flow, self.index)
        for term, action, site in self._put_off:
            with self.at(site):
                action(term.type.final)
        products.widen(self.block, self.written, self._indices)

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

    def emit(self, op: str, *args: Term, **fields: Any) -> Statement:
        """Add a statement to the current block."""
        self.count_nodes(1 + bool(args))
        statement = Statement(op, self.site, args, **fields)
        self.block.append(statement)
        self._flow.note(statement)
        return statement

    def bounds(self, items: Range | range) -> list[Term]:
        """The start, the stop and the step of a range that a loop runs over."""
        if whole_constant(items.step) == 0:
            raise self.refusal("The step of a range cannot be 0.", "use another step.")
        bounds = self.alike([items.start, items.stop, items.step])
        self.restrict(bounds[0].type, "integer", "range")
        return bounds

    @contextmanager
    def counting(self, name: str, bounds: Sequence[Term], body: list[Statement]) -> Iterator[Term]:
        """Add a loop over a range with this `body`, and give its counter while that is built."""
        counter = self.term("var", bounds[0].type, name=name)
        self.emit("range", *bounds, blocks=(body,), variable=counter)
        with self.looping(), self.into(body):
            yield counter

    def term(self, op: str, of: Type | DataType, *args: Term, **fields: Any) -> Term:
        """A term whose operands have been checked already."""
        if len(args) > 1:
            self.count_nodes(len(args) - 1 if op == "pick" else 1)
        term = Term(op, of if isinstance(of, Type) else Type(of), self.site, args, **fields)
        self._flow.note(term)
        return term

    def let(self, name: str, value: Term) -> Term:
        """A new variable that holds `value` as it is now."""
        variable = self.term("var", value.type, name=name)
        self.emit("set", value, variable=variable)
        return variable

    def variable(self, name: str, first: object, mutable: bool = False) -> Term:
        """A new variable that several statements may `assign`, the first of them from `first`."""
        variable = self.term("var", self.scalar(first).type, name=name, mutable=mutable)
        if variable.type.plain:
            self._variables_made[self.site, name] += 1
            key = self._promotable[variable] = (
                self.site,
                name,
                self._variables_made[self.site, name],
            )
            variable.type = self._promoted.get(key, variable.type)
        return variable

    def assign(self, variable: Term, value: object) -> None:
        """Set a variable. One that began as a plain number takes a type that holds the value."""
        given = self.scalar(value).type
        if variable in self._promotable and _rank(given) > _rank(variable.type):
            if given.final.bits < 32:
                raise self.refusal(*mismatches.too_narrow(variable.name, given.final))
            variable.type = self._promoted[self._promotable[variable]] = given
        self.emit("set", self.typed(value, variable.type), variable=variable)

    def frozen(self, value: Any, name: str = "t") -> Any:
        """`value` in a form that is cheap to use again, and that no assignment changes."""
        if isinstance(value, tuple):
            return rebuilt(value, [self.frozen(part, name) for part in value])
        if not isinstance(value, Term):
            return value
        source = value.args[0] if value.op in ("meet", "fit") else value
        return self.let(name, value) if source.args or source.mutable else value

    def scalar(self, value: object) -> Term:
        """`value` as a term. A Python number is a plain one."""
        if isinstance(value, Term):
            return value
        if not is_scalar(value):
            raise self.refusal(*mismatches.not_a_number(value))
        if isinstance(value, bool):
            return self.term("literal", DataType.BOOL, number=value)
        return self.term("literal", FLOAT if isinstance(value, float) else INT, number=value)

    def typed(self, value: object, wanted: Type | DataType) -> Term:
        """`value` where a type is asked for. Only a plain number adapts."""
        if isinstance(wanted, DataType):
            wanted = Type(wanted)
            if isinstance(value, int):  # Refused even if nothing goes on to use it.
                literal(self.term("literal", wanted, number=value))
        term = self._adapted(value, wanted, "fit")
        if term is None:
            raise self.refusal(*mismatches.given(self.scalar(value).type, wanted))
        return term

    def alike(self, values: Sequence[object]) -> list[Term]:
        """The values as terms of one type, which plain numbers take from the others."""
        types = [self.scalar(value).type for value in values if not isinstance(value, int)]
        common = max(types, key=_rank) if types else self.scalar(values[0]).type
        terms = []
        for value in values:
            if (term := self._adapted(value, common, "meet")) is None:
                raise self.refusal(*mismatches.meeting(self.scalar(value).type, common))
            terms.append(term)
        return terms

    def _adapted(self, value: object, wanted: Type, op: str) -> Term | None:
        is_float = isinstance(value, float) and wanted.final.is_float
        if is_float or (isinstance(value, int) and wanted != INT):
            return self.term("literal", wanted, number=value)
        term = self.scalar(value)
        if term.type == wanted:
            return term
        source, target = term.type.final, wanted.final
        if source.is_integer and target.is_float and (term.type.plain or wanted.plain):
            term, source = self.as_float(term), target
        if term.type == wanted:
            return term
        if term.type.known or source.is_float != target.is_float or target is DataType.BOOL:
            return None
        met = self.term(op, wanted, term)
        return replace(term, type=wanted) if term.op == "literal" else met

    def as_float(self, term: Term) -> Term:
        """A number as a plain float."""
        if term.op == "literal" and term.type.plain:
            return replace(term, type=FLOAT)
        if term.op in ("select", "pick") and term.type.plain:
            # A choice between literals needs no conversion when it runs.
            chooser, *arms = term.args
            return self.term(term.op, FLOAT, chooser, *map(self.as_float, arms))
        return self.term("cast", FLOAT, term)

    def integer(self, value: object, what: str) -> Term:
        """An index or a count, which may have any integer type."""
        term = self.scalar(value)
        self.restrict(term.type, "integer", what)
        if term.type.plain and abs(whole_constant(term) or 0) >= 1 << 31:
            return self.typed(term, DataType.I64)
        self._indices.append(term)
        if term.type.plain:
            self._flow.indices.append(term)
        return term

    def restrict(self, of: Type, kind: Kind, what: str) -> None:
        """Require a type to be of a kind."""
        dtype = of.final
        if dtype is DataType.BOOL or (kind != "number" and dtype.is_float != (kind == "float")):
            convert = "float(x)" if kind == "float" else "int(x)"
            raise self.refusal(f"{what} needs {kind}s, not {of}.", f"convert, as in {convert}.")


def literal(term: Term) -> Expr:
    """A literal in the IR, if it fits its type."""
    try:
        return Expr.literal(term.number, term.type.final)
    except InvalidProgram as error:
        fix = mismatches.literal_fix(term.number, term.type.final)
        raise term.site.refusal(error.message, fix) from None


def _rank(of: Type) -> int:
    """Of values that meet, the one of the highest rank gives its type to the others."""
    if of.known is DataType.BOOL:
        return -1
    return 2 * of.final.is_float + (of.known is not None)
