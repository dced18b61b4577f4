"""Makes the conditions in a tile's loop cheap. A tile at an edge has several in every cell.

Those that never change are worked out before the loop, as the bits of a few masks. And a short
branch becomes a choice between values, so that the arithmetic of all the cells can overlap.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vyre_core.analysis.uniformity import sources
from vyre_core.analysis.windows import operands
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import RARE, Node, declared_names, statements
from vyre_core.ir.operators import COLLECTIVES
from vyre_core.ir.rewrite import expressions, located, with_parts, with_values
from vyre_core.ir.terms import BOOL, all_of, apply, number, variable, with_operands
from vyre_core.tiling.frame import Frame

# A branch with more operations than these stays one.
_MOST_OPERATIONS = 32
# Every test of a mask includes its top bit, which is 0. ptxas (13.0 to 13.5) would turn tests of
# single bits into one move to several predicates, and can then branch on the wrong one.
_MASK_BITS, _TOP = 31, 1 << 31


def with_cheap_conditions(frame: Frame, loop: Node) -> list[Node]:
    """The statements that make the masks, and then the loop."""
    made = _Conditions(frame, loop)
    body = tuple(made.block(loop.blocks[0]))
    return [*made.masks(), replace(loop, blocks=(body,))]


def _lanes_meet(node: Node) -> bool:
    """Whether it holds a barrier or a subgroup operation, so that its condition must stay as it is.

    A compiler must see that all lanes get there, and cannot see that their masks agree.
    """
    within = [inner for block in node.blocks for inner in block]
    has_barrier = any(inner.op == "barrier" for inner in statements(within))
    return has_barrier or any(expr.op in COLLECTIVES for expr in expressions(within))


class _Conditions:
    def __init__(self, frame: Frame, loop: Node) -> None:
        self._frame, nodes = frame, list(statements([loop]))
        self._assigned = {node.name for node in nodes if node.op == "assign"}
        self._changing = self._assigned | {name for n in nodes for name in declared_names(n)}
        self._counter = loop.name
        # What stands for a variable that is left out, or that has left its branch.
        self._values: dict[Expr, Expr] = {}
        self._known: dict[Expr, Expr] = {}
        self._bits: dict[Expr, tuple[Expr, int]] = {}

    def masks(self) -> Iterator[Node]:
        """Make them. The tests of a row or of a column clear all of its cells' bits at once."""
        bits: dict[Expr, Counter[Expr]] = defaultdict(Counter)
        for condition, (mask, bit) in self._bits.items():
            bits[mask].update(dict.fromkeys(operands("and_", condition), bit))
        for mask, by_test in bits.items():
            # A compiler cannot see that the count of rounds lacks the top bit.
            yield Node.let(mask.name, apply("bitor", self._frame.count, _TOP - 1))
            for own in dict.fromkeys(by_test.values()):
                holds = all_of(test for test, its in by_test.items() if its == own)
                cleared = apply("bitand", mask, ~own)
                yield Node.assign(mask.name, apply("select", holds, mask, cleared))

    def _is_fixed(self, expr: Expr, but_for: str | None = None) -> bool:
        found = sources(expr)
        return found is not None and not any(
            e.op == "var" and e.name in self._changing and e.name != but_for for e in found
        )

    def _bit(self, fixed: Expr, counted: Expr) -> Expr:
        """Tests a fixed condition, and one on the loop's counter that many cells share."""
        if fixed not in self._bits:
            if not (place := len(self._bits) % _MASK_BITS):
                self._mask = variable(self._frame.name())
            self._bits[fixed] = self._mask, 1 << place
        mask, value = self._bits[fixed]
        return apply(
            "ne", apply("bitand", apply("select", counted, mask, number(0)), value | _TOP), 0
        )

    def _cheap(self, expr: Expr) -> Expr:
        if expr not in self._known:
            parts = list(operands("and_", expr)) if expr.dtype is BOOL else []
            if expr.args and (fixed := [part for part in parts if self._is_fixed(part)]):
                left = [part for part in parts if part not in fixed]
                counted = [part for part in left if self._is_fixed(part, self._counter)]
                rest = (self._cheap(part) for part in left if part not in counted)
                bit = self._bit(all_of(fixed), all_of(map(self._cheap, counted)))
                self._known[expr] = all_of([bit, *rest])
            else:
                self._known[expr] = with_operands(expr, tuple(map(self._cheap, expr.args)))
        return self._known[expr]

    def _is_short(self, branch: Node) -> bool:
        """Whether a branch only computes, and so little that every lane may as well."""
        body = [node for block in branch.blocks for node in block]
        found = list(expressions(body))
        work = sum(bool(e.args) and e.op != "bitcast" and not self._is_fixed(e) for e in found)
        return (
            all(n.op in ("let", "assign", "if") and n.mode != RARE for n in statements([branch]))
            and all(sources(each) is not None for each in found)
            and work <= _MOST_OPERATIONS
        )

    def block(self, nodes: Sequence[Node], tests: Sequence[Expr] = ()) -> Iterator[Node]:
        """The statements. If there are `tests`, they have left a branch that those had led to."""
        own, outer = set[str](), dict(self._values)
        for node in nodes:
            args = with_values(node.args, self._values)
            if node.op == "if" and (tests or self._is_short(node)):
                yield from located(self._flattened(node, args[0], tests), node)
                continue
            name = variable(node.name, args[0].dtype) if node.op in ("let", "assign") else None
            if name and node.name not in self._assigned and self._is_fixed(args[0], self._counter):
                self._values[name] = args[0]
                continue
            if name and tests:
                if node.op == "let":
                    own.add(node.name)
                    self._values[name] = variable(self._new_name(), name.dtype)
                name = self._values.get(name, name)
                if node.name not in own:
                    args = (apply("select", all_of(tests), args[0], name),)
                node = replace(node, name=name.name)
            blocks = tuple([tuple(self.block(block)) for block in node.blocks])
            yield with_parts(
                node, args if _lanes_meet(node) else tuple(map(self._cheap, args)), blocks
            )
        self._values = outer

    def _flattened(self, branch: Node, condition: Expr, tests: Sequence[Expr]) -> Iterator[Node]:
        parts = []
        for part in operands("and_", condition):
            is_steady = self._is_fixed(part, self._counter)
            parts.append(part if is_steady else variable(self._new_name(), BOOL))
            if not is_steady:
                yield Node.let(parts[-1].name, self._cheap(part))
        then, otherwise = branch.blocks
        yield from self.block(then, [*tests, *parts])
        yield from self.block(otherwise, [*tests, apply("not_", all_of(parts))])

    def _new_name(self) -> str:
        self._changing.add(name := self._frame.name())
        return name
