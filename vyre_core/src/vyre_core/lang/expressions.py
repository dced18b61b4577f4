"""Evaluates Python's expressions, in Python's order."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.types import DataType
from vyre_core.lang import (
    advice,
    array_functions,
    calls,
    components,
    compounds,
    equivalents,
    intrinsics,
    memory,
    messages,
    operations,
    tables,
    vectors,
)
from vyre_core.lang.builder import Builder
from vyre_core.lang.comprehensions import Comprehension, Reduction, reduction_for
from vyre_core.lang.helpers import Helper, LibraryFunction
from vyre_core.lang.memory import Place
from vyre_core.lang.scope import Scope
from vyre_core.lang.source import Site
from vyre_core.lang.values import (
    Buffer,
    Complex,
    Row,
    Term,
    Vector,
    described,
    is_static,
    whole_constant,
)

Inliner = Callable[[Builder, Helper | LibraryFunction, Sequence[Any], dict[str, Any]], Any]


class Expressions:
    """The expressions of one function. `inline` compiles the call of a helper."""

    def __init__(self, b: Builder, scope: Scope, inline: Inliner) -> None:
        self._b = b
        self._scope = scope
        self._inline = b.inline = inline
        self._definition, _, self._caller = b.site

    def site(self, node: ast.expr | ast.stmt | ast.arg) -> Site:
        """Where a node of this function is."""
        return Site(self._definition, node, self._caller)

    def value(self, node: ast.expr) -> Any:
        """Evaluate an expression."""
        # As `with b.at(...)`, which would take a third of the time to define a large kernel.
        b, outer = self._b, self._b.site
        b.site = Site(self._definition, node, self._caller)
        try:
            return self._value(node)
        finally:
            b.site = outer

    def place(self, node: ast.expr, axes: int) -> Any:
        """Evaluate an expression where a bare `vy.index()` has so many axes."""
        match node:
            case ast.Call(ast.Name() | ast.Attribute(ast.Name()) as callee, [], []):
                if self.value(callee) is intrinsics.index:
                    with self._b.at(self.site(node)):
                        return calls.place(self._b, axes)
        return self.value(node)

    def unpacked(self, node: ast.expr, length: int) -> Any:
        """Evaluate what is assigned to so many targets."""
        return (
            self._consumed(node) if isinstance(node, ast.GeneratorExp) else self.place(node, length)
        )

    def _consumed(self, node: ast.expr) -> Any:
        """Evaluate an expression all of whose items are taken at once."""
        if not isinstance(node, ast.GeneratorExp):
            return self.value(node)
        with self._b.at(self.site(node)):
            return Comprehension(self._b, self._scope, self, node).items()

    def element(self, buffer: Buffer, node: ast.expr) -> tuple[Term, ...]:
        """Evaluate the index of one of a buffer's elements."""
        index = self.place(node, len(buffer.shape))
        memory.refuse_negative(self._b, buffer, index, node)
        return memory.element(self._b, buffer, index)

    def condition(self, node: ast.expr) -> Term | bool:
        """Evaluate an expression for its truth, so that `and` and `or` may mix types."""
        with self._b.at(self.site(node)):
            if isinstance(node, ast.BoolOp):
                return operations.truth(self._b, self._short_circuit(node, self.condition))
            return operations.truth(self._b, self._value(node))

    def binary(self, op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
        """Apply a binary operator, which on floats may be a function of the library."""
        if isinstance(op, ast.Eq | ast.NotEq):
            return self._comparison(op, left, right)
        return compounds.binary(self._b, op, left, right)

    def located(self, node: ast.expr) -> Any:
        """Evaluate an expression, but give the `Place` of what lies in a buffer, unloaded."""
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return self.value(node)
        with self._b.at(self.site(node)):
            return self.inside(self.located(node.value), node)

    def inside(self, owner: Any, node: ast.Attribute | ast.Subscript) -> Any:
        """The same, given what the node takes an attribute or an item of."""
        b = self._b
        if isinstance(node, ast.Attribute):
            return components.named(b, owner, node.attr) or self._attribute(
                self._loaded(owner), node.attr
            )
        if isinstance(owner, Buffer):
            return Place(owner, self.element(owner, node.slice))
        index = self.value(node.slice)
        return components.indexed(b, owner, index) or self._subscript(self._loaded(owner), index)

    def _loaded(self, value: Any) -> Any:
        return memory.load(self._b, value) if isinstance(value, Place) else value

    def _value(self, node: ast.expr) -> Any:
        b = self._b
        match node:
            case ast.Constant(value):
                return operations.captured(b, value) if isinstance(value, complex) else value
            case ast.Name(name):
                return self._scope.read(name)
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(self._values(parts))
            case ast.ListComp():
                return Comprehension(b, self._scope, self, node).items()
            case ast.GeneratorExp():
                raise b.refusal(
                    "A generator expression must be used up where it stands, as sum(...) does.",
                    "write it in square brackets, as a list.",
                )
            case ast.Attribute(owner) | ast.Subscript(owner):
                return self._loaded(self.inside(self.located(owner), node))
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.value(part) for part in (lower, upper, step)))
            case ast.UnaryOp(ast.Not(), operand):
                return operations.negation(b, self.condition(operand))
            case ast.UnaryOp(op, operand):
                return compounds.unary(b, op, self.value(operand))
            case ast.BinOp(left, op, right):
                return self.binary(op, self.value(left), self.value(right))
            case ast.BoolOp():
                return self._short_circuit(node, self.value)
            case ast.Compare():
                return self._compare(node, 0, self.value(node.left))
            case ast.IfExp(test, then, other):
                arms = partial(self.value, then), partial(self.value, other)
                return operations.choose(b, self.condition(test), *arms)
            case ast.Call():
                return self._call(node)
            case ast.JoinedStr(parts):
                return messages.joined([messages.shown(b, self.value(part)) for part in parts])
            case ast.FormattedValue():
                return self._field(node)
        raise b.refusal(
            f"This kind of expression ({type(node).__name__}) is not in the kernel language.",
            "use numbers, tuples, loops and plain assignments; vy.local(type, n) makes an array.",
        )

    def _values(self, nodes: Sequence[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                with self._b.at(self.site(node)):
                    values += tables.required_items(self._b, self._consumed(node.value))
            else:
                values.append(self.value(node))
        return values

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Buffer) and name in ("shape", "dtype"):
            return getattr(owner, name)
        if isinstance(owner, Term) and owner.type.known and name == "dtype":
            return owner.type.known
        if (found := compounds.attribute(self._b, owner, name)) is not NotImplemented:
            return found
        if method := array_functions.method(self._b, owner, name):
            return method
        is_missing = isinstance(owner, ModuleType) and not hasattr(owner, name)
        if is_missing or not is_static(owner) or isinstance(owner, Complex):
            raise self._b.refusal(
                f"There is no attribute {name!r} on {described(owner)} in a kernel.",
                advice.for_attribute(owner, name),
            )
        return operations.fold(self._b, self._b.captures.attribute, owner, name)

    def _field(self, node: ast.FormattedValue) -> messages.Text:
        value = self.value(node.value)
        if node.conversion != -1 and isinstance(value, str):
            value = {"r": repr, "s": str, "a": ascii}[chr(node.conversion)](value)
        spec = self.value(node.format_spec) if node.format_spec else messages.Text()
        if spec.values:
            raise self._b.refusal("A format must be a constant.", "write it out, as in {x:.3f}.")
        return messages.shown(self._b, value, spec.template)

    def _subscript(self, owner: Any, index: Any) -> Any:
        b = self._b
        if tables.is_table(owner):
            return tables.item(b, owner, index)
        if type(owner) is dict and is_static(index):
            return operations.fold(b, operator.getitem, owner, index)
        fix = "pass an array as a parameter, or make constants a tuple."
        if isinstance(owner, Term) and owner.name == "index":
            fix = "write `i, j = vy.index()`; or `i = vy.index()`, and launch with shape=len(a)."
        raise b.refusal(f"Only buffers and tables can be indexed, not {described(owner)}.", fix)

    def _short_circuit(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any]) -> Any:
        result = evaluate(node.values[0])
        for operand in node.values[1:]:
            result = self._and_or(node.op, result, partial(evaluate, operand))
        return result

    def _and_or(self, op: ast.boolop, left: Any, right: Callable[[], Any]) -> Any:
        holds = operations.truth(self._b, left)
        if isinstance(left, Term) and holds is left:
            # Where a condition is itself the result, its value is known.
            left = self._b.scalar(isinstance(op, ast.Or))
        if isinstance(op, ast.And):
            return operations.choose(self._b, holds, right, lambda: left)
        return operations.choose(self._b, holds, lambda: left, right)

    def _compare(self, node: ast.Compare, place: int, left: Any) -> Any:
        op, operands = node.ops[place], [node.left, *node.comparators][place:]
        if isinstance(op, ast.In | ast.NotIn) and isinstance(operands[1], ast.Set):
            right = tuple(self._values(operands[1].elts))
        else:
            right = self.value(operands[1])
        if isinstance(op, ast.Lt | ast.GtE) and self._is_zero(operands[1], right):
            operations.refuse_unsigned(self._b, left)
        if isinstance(op, ast.Gt | ast.LtE) and self._is_zero(operands[0], left):
            operations.refuse_unsigned(self._b, right)
        holds = self._comparison(op, left, right)
        if len(operands) == 2:
            return holds
        return self._and_or(ast.And(), holds, partial(self._compare, node, place + 1, right))

    def _comparison(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        b = self._b
        is_compound = isinstance(left, Vector | Complex) or isinstance(right, Vector | Complex)
        if is_static((left, right)) and not (is_compound or isinstance(left, DataType)):
            return operations.binary(b, op, left, right)
        if isinstance(op, ast.In | ast.NotIn):
            holds = tables.contains(b, right, left)
        elif isinstance(op, ast.Eq | ast.NotEq) and (is_compound or isinstance(left, tuple)):
            holds = tables.equal(b, left, right)
        else:
            return compounds.binary(b, op, left, right)
        return holds if isinstance(op, ast.In | ast.Eq) else operations.negation(b, holds)

    def _is_zero(self, node: ast.expr, value: object) -> bool:
        """Whether the source says 0. A general helper may well be passed 0 as a lower bound."""
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        return whole_constant(value) == 0 and not any(map(self._scope.is_local, names))

    def _call(self, node: ast.Call) -> Any:
        b = self._b
        callee = self.value(node.func)
        if reduction := reduction_for(callee):
            return self._reduced(callee, reduction, node)
        if len(node.args) == 1 and isinstance(node.args[0], ast.GeneratorExp):
            is_eager = any(callee is known for known in (tuple, list, min, max))
            args = [self._consumed(node.args[0]) if is_eager else self.value(node.args[0])]
        else:
            args = self._values(node.args)
        keywords = {keyword.arg or "**": self.value(keyword.value) for keyword in node.keywords}
        if not keywords and (operation := equivalents.operator_for(callee, args)):
            op, *sides = operation
            if isinstance(op, ast.cmpop) and any(isinstance(x, Vector | Row) for x in sides):
                return vectors.elementwise(b, partial(self.binary, op), sides)
            return self.binary(op, *sides)
        result = compounds.call(b, callee, args, keywords, partial(self._on_numbers, callee))
        if result is not NotImplemented:
            return result
        if (result := array_functions.call(b, callee, args, keywords)) is not NotImplemented:
            return result
        callee, args = self._translated(callee, args)
        if (callee is max or callee is intrinsics.max) and len(args) == len(node.args) == 2:
            for place in (0, 1):
                if self._is_zero(node.args[place], args[place]):
                    operations.refuse_unsigned(b, args[1 - place])
        is_atomic = isinstance(callee, intrinsics.Intrinsic) and callee.__name__ in ATOMICS
        if is_atomic and len(args) == len(node.args) > 1:
            memory.refuse_negative(b, args[0], args[1], node.args[1])
        return self._called(callee, args, keywords)

    def _reduced(self, callee: Any, reduction: Reduction, node: ast.Call) -> Any:
        b, sources = self._b, [*node.args, *(keyword.value for keyword in node.keywords)]
        most = 2 if reduction.decisive is None else 1
        if not node.args or len(sources) > most or {each.arg for each in node.keywords} - {"start"}:
            raise b.refusal(
                f"{callee.__name__} cannot be called like this.",
                f"give it one sequence, as in {callee.__name__}((a, b, c)).",
            )
        if isinstance(sources[0], ast.GeneratorExp):
            start = self.value(sources[1]) if sources[1:] else reduction.start
            return Comprehension(b, self._scope, self, sources[0]).reduced(reduction, start)
        items = tables.required_items(b, self.value(sources[0]))
        start = self.value(sources[1]) if sources[1:] else reduction.start
        is_complex = any(isinstance(each, Complex) for each in (*items, start))
        if callee is sum and is_static((items, start)) and not is_complex:
            return operations.fold(b, sum, items, start)  # Python may round only once.
        return reduction.over(b, items, start)

    def _translated(self, callee: Any, args: list[Any]) -> tuple[Any, list[Any]]:
        """The call of Vyre's own function that one of `math` or NumPy stands for."""
        if not is_static(tuple(args)) and (function := equivalents.function_for(callee)):
            return function, equivalents.arguments_for(self._b, function, args)
        return callee, args

    def _on_numbers(self, callee: Any, *args: Any) -> Any:
        return self._called(*self._translated(callee, list(args)), {})

    def _called(self, callee: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(callee, Helper | LibraryFunction):
            return self._inline(self._b, callee, args, keywords)
        return calls.call(self._b, callee, args, keywords)
