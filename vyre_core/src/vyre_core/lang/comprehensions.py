"""Comprehensions and generator expressions, and `sum`, `math.prod`, `any` and `all`."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from vyre_core.ir.types import DataType
from vyre_core.lang import compounds, operations, tables
from vyre_core.lang.builder import Builder
from vyre_core.lang.scope import Scope
from vyre_core.lang.values import Range, Statement, Term, described, mapped

# A reduction over a longer constant range is a loop.
_LONGEST_UNROLLED = 64


class Evaluator(Protocol):
    """The expressions of the function that holds a comprehension."""

    def value(self, node: ast.expr) -> Any:
        """Evaluate an expression."""

    def condition(self, node: ast.expr) -> Term | bool:
        """Evaluate it for its truth."""


@dataclass(frozen=True)
class Reduction:
    """How a result takes in one more item. It ends early once it equals `decisive`, if given."""

    start: Any
    step: Callable[[Builder, Any, Any], Any]
    decisive: bool | None = None

    def over(self, b: Builder, items: Sequence[Any], result: Any) -> Any:
        """The result, for items that have been evaluated."""
        for item in items:
            result = self.unless_decided(b, result, partial(self.step, b, result, item))
        return result

    def unless_decided(self, b: Builder, result: Any, then: Callable[[], Any]) -> Any:
        """The next result, for which `then` is evaluated only where Python would."""
        if self.decisive is None:
            return b.frozen(then())
        arms = (lambda: True, then) if self.decisive else (then, lambda: False)
        return b.frozen(operations.choose(b, operations.truth(b, result), *arms))


def _arithmetic(op: ast.operator, b: Builder, result: Any, item: Any) -> Any:
    """Bools and narrow integers are counted as Python's ints, so that the result does not wrap."""
    if isinstance(item, Term) and (item.type.known is DataType.BOOL or item.type.final.bits < 32):
        item = operations.to_int(b, item)
    return compounds.binary(b, op, result, item)


def _truth(b: Builder, result: Any, item: Any) -> Term | bool:
    return operations.truth(b, item)


_REDUCTIONS = {
    id(sum): Reduction(0, partial(_arithmetic, ast.Add())),
    id(math.prod): Reduction(1, partial(_arithmetic, ast.Mult())),
    id(any): Reduction(False, _truth, decisive=True),
    id(all): Reduction(True, _truth, decisive=False),
}


def reduction_for(callee: object) -> Reduction | None:
    """What a function does, if it is one of the four."""
    return _REDUCTIONS.get(id(callee))


class Comprehension:
    """One comprehension or generator expression."""

    def __init__(
        self, b: Builder, scope: Scope, evaluator: Evaluator, node: ast.ListComp | ast.GeneratorExp
    ) -> None:
        self._b, self._scope, self._evaluator, self._node = b, scope, evaluator, node
        self._names: dict[str, Any] = {}

    def items(self) -> tuple[Any, ...]:
        """All the items, whose number must be a constant."""
        found: list[Any] = []
        self._clause(0, Reduction(None, lambda b, _, item: found.append(item)), None)
        return tuple(found)

    def reduced(self, reduction: Reduction, start: Any) -> Any:
        """The result of a reduction, for which lanes may each take their own items."""
        return self._clause(0, reduction, start)

    def _clause(self, depth: int, reduction: Reduction, result: Any) -> Any:
        b, clauses = self._b, self._node.generators
        if depth == len(clauses):
            return reduction.step(b, result, self._value(self._node.elt))
        source = self._value(clauses[depth].iter)
        items = tables.items(b, source)
        is_long = items is None or len(items) > _LONGEST_UNROLLED
        if isinstance(source, Range | range) and is_long and result is not None:
            return self._looped(depth, reduction, result, source)
        for item in b.frozen(tables.required_items(b, source)):
            b.count_work()
            self._bind(clauses[depth].target, item)
            then = partial(self._filtered, depth, 0, reduction, result)
            result = reduction.unless_decided(b, result, then)
        return result

    def _looped(self, depth: int, reduction: Reduction, start: Any, source: Range | range) -> Any:
        b, target = self._b, self._node.generators[depth].target
        result = mapped(partial(b.variable, "reduced", mutable=True), start)
        mapped(b.assign, result, start)
        with b.counting(ast.unparse(target), b.bounds(source), []) as counter:
            if reduction.decisive is not None:
                is_decided = result if reduction.decisive else operations.negation(b, result)
                b.emit("if", b.scalar(is_decided), blocks=([Statement("break", b.site)], []))
            self._bind(target, counter)
            value = self._filtered(depth, 0, reduction, result)
            mapped(b.assign, result, b.frozen(value) if isinstance(value, tuple) else value)
        return b.frozen(result)

    def _filtered(self, depth: int, place: int, reduction: Reduction, result: Any) -> Any:
        tests = self._node.generators[depth].ifs
        if place == len(tests):
            return self._clause(depth + 1, reduction, result)
        with self._scope.shadowed(self._names):
            holds = self._evaluator.condition(tests[place])
        if result is None and isinstance(holds, Term):
            raise self._b.refusal(
                "The number of these items depends on a condition that lanes compute.",
                "write `x if condition else y` for each item. A generator expression in sum, "
                "math.prod, any or all may have any condition.",
            )
        then = partial(self._filtered, depth, place + 1, reduction, result)
        return operations.choose(self._b, holds, then, lambda: result)

    def _value(self, node: ast.expr) -> Any:
        with self._scope.shadowed(self._names):
            return self._evaluator.value(node)

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = value
            return
        parts = tables.items(self._b, value) or ()
        if not isinstance(target, ast.Tuple | ast.List) or len(parts) != len(target.elts):
            raise self._b.refusal(
                f"`{ast.unparse(target)}` cannot be assigned from {described(value)}.",
                "give a name for each value.",
            )
        for pair in zip(target.elts, parts, strict=True):
            self._bind(*pair)
