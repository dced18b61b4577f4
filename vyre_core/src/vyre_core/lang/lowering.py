"""Turns the compiler's statements into the IR's, once every type is settled."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vyre_core.ir.expr import Expr
from vyre_core.ir.node import ACCESSES, Location, Node
from vyre_core.ir.rewrite import located
from vyre_core.lang import edges, expansions
from vyre_core.lang.builder import literal
from vyre_core.lang.source import Site
from vyre_core.lang.values import Statement, Term, whole_constant
from vyre_core.lang.views import UNCHECKED

_COUNTS = ("lanes_", "num_workgroups_", "workgroup_size_", "subgroup_size")

# The statements that lead to one, from the outermost, each with the number of its block.
_Path = tuple[tuple[int, Statement], ...]


class Lowering:
    """A kernel's `body` in the IR, and the `sites` of the locations in it.

    A Python local lives as long as its function, but a `let` ends with its block. So each
    variable is declared in the innermost block that holds all its uses.

    Indices and the steps of ranges are checked if the kernel `is_checked`. `index_axes` has the
    number of axes of each `vy.index()`, with its site.
    """

    def __init__(self, block: Sequence[Statement], is_checked: bool = False) -> None:
        self._is_checked = is_checked
        self.index_axes: dict[int, Site] = {}
        self.sites: dict[Location, Site] = {}
        self._exprs: dict[Term, Expr] = {}
        self._copies: Counter[str] = Counter()
        self._homes: dict[Term, _Path] = {}
        self._uses: Counter[Term] = Counter()
        self._values: defaultdict[Term | None, list[Term]] = defaultdict(list)
        self._survey(block, ())
        self._declared_at: dict[Statement, list[Term]] = defaultdict(list)
        for variable, path in self._homes.items():
            self._declared_at[path[-1][1]].append(variable)
        self.body = self._block(block)

    def _survey(self, block: Sequence[Statement], outer: _Path) -> None:
        for statement in block:
            path = (*outer, (id(block), statement))
            if statement.op == "set":
                self._values[statement.variable].append(statement.args[0])
            for variable in _variables(statement):
                self._uses[variable] += 1
                first = self._homes.setdefault(variable, path)
                depth = sum(a[0] == b[0] for a, b in zip(first, path, strict=False))
                self._homes[variable] = first[:depth]
            for nested in statement.blocks:
                self._survey(nested, path)

    def _block(self, block: Sequence[Statement]) -> tuple[Node, ...]:
        nodes = []
        for statement in block:
            location = statement.site.location
            self.sites[location] = statement.site
            nodes += [replace(node, location=location) for node in self._statement(statement)]
        return tuple(nodes)

    def _statement(self, statement: Statement) -> Iterator[Node]:
        variable, declared = statement.variable, self._declared_at[statement]
        for other in declared:
            if other is not variable:
                yield Node.let(self._expr(other).name, Expr.literal(0, other.type.final))
        if statement.op == "range" and variable is not None:
            step = statement.args[2]
            if self._is_checked and self._may_be_zero(step):
                check = expansions.step_check(self._expr(step), step.type.final)
                yield from located([check], check.at(*statement.site.location))
            yield self._range(statement, variable)
            return
        op, terms = statement.op, statement.args
        args = tuple(map(self._expr, terms))
        if op == "check_position":
            check = edges.position_check(args[0], terms[0].type.final, terms[1].number)
            source = check.at(*statement.site.location)
            yield from located([check] if self._is_checked else [], source)
            return
        is_load = op == "set" and terms[0].op == "load" and terms[0].number != UNCHECKED
        checked = self._is_checked and statement.is_checked and (is_load or op in ACCESSES)
        node = Node(op, statement.name, args, checked=checked)
        if variable is None:
            yield replace(node, blocks=tuple(map(self._block, statement.blocks)))
        elif op in ACCESSES and self._uses[variable] == 1:
            yield node  # An atomic is cheaper if nothing reads its result.
        elif op == "set" and variable not in declared and not checked:
            yield Node.assign(self._expr(variable).name, args[0])
        else:
            name = self._expr(variable).name if variable in declared else self._fresh("old")
            yield replace(node, op="let", name=name) if op == "set" else replace(node, result=name)
            if variable not in declared:
                yield Node.assign(self._expr(variable).name, Expr.var(name))

    def _may_be_zero(self, term: Term) -> bool:
        """False if the source alone rules that out. A launch's plan may rule out more."""
        while term.op == "var" and len(self._values[term]) == 1 and not term.mutable:
            (term,) = self._values[term]
        if term.op == "cast" and term.type.final.bits >= 32:
            return not term.args[0].op.startswith(_COUNTS)
        if term.op == "shl":
            return whole_constant(term.args[0]) != 1
        return term.op != "literal" and not term.op.startswith(_COUNTS)

    def _range(self, statement: Statement, counter: Term) -> Node:
        start, stop, step = statement.args
        dtype, name = counter.type.final, self._expr(counter).name
        body, unsigned = self._block(statement.blocks[0]), dtype.unsigned
        if step.op == "literal" and step.number == 1:
            return Node.loop(name, self._expr(start), self._expr(stop), body)
        if all(term.op == "literal" for term in statement.args):
            # Only the values that the variable takes have to fit its type.
            length = max(0, -((start.number - stop.number) // step.number))
            self._expr(replace(stop, number=start.number + max(length - 1, 0) * step.number))
            count = Expr.literal(length, unsigned)
        else:
            by = step.number if step.op == "literal" else self._expr(step)
            count = expansions.range_length(self._expr(start), self._expr(stop), by, dtype)
        if step.op == "literal":
            stride = Expr("literal", bits=step.number % (1 << dtype.bits), _stated=dtype)
        else:
            stride = self._expr(step)
        place = self._fresh("iteration")
        offset = Expr.mul(expansions.converted(Expr.var(place), unsigned, dtype), stride)
        value = Node.let(name, Expr.add(self._expr(start), offset)).at(*statement.site.location)
        return Node.loop(place, Expr.literal(0, unsigned), count, (value, *body))

    def _fresh(self, name: str) -> str:
        self._copies[name] += 1
        return name if self._copies[name] == 1 else f"{name}.{self._copies[name]}"

    def _expr(self, term: Term) -> Expr:
        if term not in self._exprs:
            self._exprs[term] = self._lowered(term)
        return self._exprs[term]

    def _lowered(self, term: Term) -> Expr:
        args, dtype = tuple(map(self._expr, term.args)), term.type.final
        match term.op:
            case "var":
                return Expr.var(self._fresh(term.name))
            case "literal":
                return literal(term)
            case "shape":
                return Expr.shape(term.name, term.number)
            case "outer_round":
                return Expr.round_index(term.number)
            case "pick":
                return expansions.pick(args, [arg.type.final for arg in term.args])
            case "clamped" | "wrapped" | "is_inside":
                index, size = (arg.type.final for arg in term.args)
                return edges.at_edge(term.op, args[0], args[1], index, size)
            case "gid_x" | "gid_y" | "gid_z" if term.number:
                self.index_axes.setdefault(term.number, term.site)
            case "cast":
                return expansions.converted(args[0], term.args[0].type.final, dtype)
        return Expr(term.op, args, term.name, _stated=dtype)


def _variables(statement: Statement) -> list[Term]:
    """The variables that a statement reads or sets, in an order that is the same in every run."""
    seen: dict[Term, None] = {}
    stack = [*statement.args, *filter(None, [statement.variable])]
    while stack:
        term = stack.pop()
        if term not in seen:
            seen[term] = None
            stack += term.args
    return [term for term in seen if term.op == "var"]
