"""Where an index falls on its axis, and which way a guard goes, away from the edges.

Near an edge an index may be clamped, wrapped or guarded. Everywhere else it is the lane's place
plus an offset. Each answer here comes with the conditions under which it holds: its needs, which
are polynomials that must not be negative.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from vyre_core.analysis.polynomials import Interval, Polynomial
from vyre_core.analysis.uniformity import sources, varies_by_lane
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import expressions
from vyre_core.ir.terms import COMPARISONS, I32, I64, apply, cast, constant

Needs: TypeAlias = tuple[Polynomial, ...]

REMAINDERS = ("floor_mod", "rem", "bitand")

# A need's value stays within this, so that i64 holds every part of it.
_FAR = 1 << 48
_MOST_TERMS, _MOST_FACTORS, _MOST_NEEDS = 12, 36, 24

_EXTENTS = ("shape", "buffer_len", "lanes_x", "lanes_y", "lanes_z")


class Position(NamedTuple):
    """Where `needs` hold, an integer expression has the low bits of `value`.

    `edge` says what it does elsewhere: it is "clamped", "wrapped" or "chosen" by a condition.
    """

    value: Polynomial
    needs: Needs = ()
    edge: str = ""


class Axis(NamedTuple):
    """An axis along which lanes or iterations lie: their `place`, which is within `interval`.

    A constant up to `middle` is taken to lie near the start of the axis, and a greater one near
    its end. Unless the axis `has_edges`, an index that is clamped or wrapped on it is an atom.
    """

    place: Expr
    interval: Interval
    middle: int = _FAR
    has_edges: bool = True


class Positions:
    """Answers for the expressions of a body whose variables have been propagated.

    Needs are linear along the first of `axes`. `extents` are the values besides shapes and lane
    counts that are known to be sizes, of at most `longest`. `is_fixed` says which variables keep
    one value along the axes. `periods` are the divisors around which indices wrap.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        longest: int,
        periods: frozenset[Expr],
        extents: frozenset[Expr] = frozenset(),
        is_fixed: Callable[[Expr], bool] = lambda variable: False,
    ) -> None:
        self.along = axes[0].place
        self._axes = {axis.place: axis for axis in axes}
        self._with_edges = {axis.place for axis in axes if axis.has_edges}
        self._longest = longest
        self._periods = periods
        self._extents = extents
        self._is_fixed = is_fixed
        self._known: dict[Expr, Position | None] = {}

    def range_of(self, atom: Expr) -> Interval:
        """The least and the greatest value of an atom."""
        if atom in self._axes:
            return self._axes[atom].interval
        return (0, self._longest) if self._is_extent(atom) else atom.dtype.bounds

    def _is_extent(self, atom: Expr) -> bool:
        return atom.op in _EXTENTS or atom in self._extents

    def of(self, expr: Expr) -> Position | None:
        """An integer expression's position, or None if it is unknown."""
        if expr not in self._known:
            for part in walk([expr], self._known):
                found = self._position(part) if self._is_regular(part) else None
                self._known[part] = found if found and _is_small(found) else None
        return self._known[expr]

    def exact(self, expr: Expr) -> Position | None:
        """The same, with the needs under which the expression has just that value."""
        found = self.linear(expr)
        if found is None:
            return None
        low, high = expr.dtype.bounds
        return self._needing(found, found.value - low, -found.value + high)

    def inside(self, index: Expr, size: Expr) -> Needs | None:
        """The needs under which an index is its position's value, and lies in `range(size)`."""
        found, length = self.linear(index), self.exact(size)
        if found is None or length is None:
            return None
        wanted = [found.value, length.value - found.value - 1]
        if length.value.interval(self.range_of)[1] > (high := index.dtype.bounds[1]):
            wanted.append(-found.value + high)
        found = self._needing(found, *wanted)
        return found and found.needs

    def decide(self, condition: Expr, want: bool | None = None) -> tuple[bool, Needs] | None:
        """Whether a condition holds away from the edges, with the needs. `want` is a hint."""
        op, args = condition.op, condition.args
        if op == "literal":
            return bool(condition.bits), ()
        if op == "likely":
            return self.decide(args[0], True)
        if op == "not_":
            found = self.decide(args[0], None if want is None else not want)
            return found and (not found[0], found[1])
        if op in ("and_", "or_"):
            neutral = op == "and_"
            first = self.decide(args[0], want if want is neutral else None)
            second = self.decide(args[1], want if want is neutral else None)
            if first and second and first[0] is second[0] is neutral:
                return neutral, tuple(dict.fromkeys(first[1] + second[1]))
            return next((each for each in (first, second) if each and each[0] is not neutral), None)
        return self._compared(op, args[0], args[1], want) if op in COMPARISONS else None

    def meanings(self, comparison: Expr) -> list[tuple[bool, Needs]]:
        """Each value that a comparison can be shown to have, with the needs."""
        return self._meanings(comparison.op, *comparison.args)[1]

    def wrap(self, expr: Expr) -> tuple[Position, Polynomial] | None:
        """For a remainder that wraps an index: what is wrapped, near `range(period)`, and that."""
        dividend, divisor = expr.args
        given, period = self.exact(dividend), self.exact(divisor)
        if given is None or period is None or divisor not in self._periods:
            return None
        axis = self._only_axis(given.value)
        if axis is None or self._varies(divisor):
            return None
        needs, size = given.needs + period.needs, period.value + (expr.op == "bitand")
        if expr.op == "bitand":
            needs += _holding(apply("eq", apply("bitand", divisor, apply("add", divisor, 1)), 0))
        if size.terms:
            shorter = given.value - size
            value = shorter if len(shorter.terms) < len(given.value.terms) else given.value
        elif size.constant > max(axis.middle, 1):
            value = given.value - size * (2 * given.value.constant > size.constant)
        else:
            return None
        found = self._needing(Position(value, needs, "wrapped"), size - 1)
        return found and (found, size)

    def _is_regular(self, expr: Expr) -> bool:
        found = sources(expr) if expr.dtype.is_integer else None
        return found is not None and all(
            source in self._axes
            or (self._is_fixed(source) if source.op == "var" else not self._is_hidden(source))
            for source in found
        )

    def _is_hidden(self, source: Expr) -> bool:
        """Whether a lane value varies along an axis in a way that is not followed here."""
        return self.along.op != "var" and varies_by_lane(source) and source.op[:3] != "gid"

    def _varies(self, expr: Expr) -> bool:
        return not self._with_edges.isdisjoint(sources(expr) or ())

    def _position(self, expr: Expr) -> Position | None:
        if (value := constant(expr)) is not None:
            return Position(Polynomial(value))
        if expr.args and (found := self._computed(expr) or self._at_an_edge(expr)):
            return found._replace(value=found.value.wrapped(expr.dtype.bits))
        is_atom = not expr.args or self.along not in (sources(expr) or ())
        return Position(Polynomial.of(expr)) if is_atom else None

    def _computed(self, expr: Expr) -> Position | None:
        op, args = expr.op, expr.args
        if op == "cast" and args[0].dtype.is_integer:
            return (self.exact if expr.dtype.bits > args[0].dtype.bits else self.of)(args[0])
        if op not in ("add", "sub", "mul", "neg", "shl"):
            return None
        first, second = self.of(args[0]), self.of(args[-1])
        if first is None or second is None:
            return None
        if op == "shl":
            count = constant(args[1])
            value = None if count is None else first.value * (1 << count % expr.dtype.bits)
        elif op == "mul":
            value = first.value * second.value
        else:
            value = {"add": first.value + second.value, "sub": first.value - second.value}.get(
                op, -first.value
            )
        needs = tuple(dict.fromkeys(first.needs + second.needs))
        return None if value is None else Position(value, needs, first.edge or second.edge)

    def _at_an_edge(self, expr: Expr) -> Position | None:
        op, args = expr.op, expr.args
        if not self._varies(expr):
            return None
        if op in REMAINDERS and (wrap := self.wrap(expr)):
            found, size = wrap
            return self._needing(found, found.value, size - found.value - 1)
        if op == "abs" and (given := self.exact(args[0])):
            return self._needing(given._replace(edge="chosen"), given.value)
        if op not in ("min", "max", "select"):
            return None
        first, second = (self._plainness(arm) for arm in args[-2:])
        want = None if first == second else first > second
        if op == "select":
            decided = self.decide(args[0], want)
        else:
            decided = self._compared("le" if op == "min" else "ge", args[0], args[1], want)
        arm = decided and self.of(args[-2] if decided[0] else args[-1])
        if decided is None or arm is None:
            return None
        edge = arm.edge or ("chosen" if op == "select" else "clamped")
        return Position(arm.value, tuple(dict.fromkeys(arm.needs + decided[1])), edge)

    def _plainness(self, arm: Expr) -> tuple[bool, int, int]:
        """Greater for the arm of a choice that is more like a lane's place plus an offset."""
        found = self.of(arm)
        if found is None or not self._varies(arm):
            return False, 0, 0
        rises = any(found.value.coefficient(place) > 0 for place in self._axes)
        return True, int(rises) - len(found.value.terms), -(abs(found.value.constant) // 32)

    def linear(self, expr: Expr) -> Position | None:
        """A position that is linear along the first axis, and small enough to compute with."""
        found = self.of(expr)
        if found is None or self.along in found.value.without(self.along).atoms():
            return None
        if expr.op == "literal" or self._is_near(found.value):
            return found
        # What does not follow an axis is computed as the program would, and becomes one atom.
        rest = found.value.without(*self._axes)
        rest -= rest.constant if abs(rest.constant) < 1 << 31 else 0
        atom, needs = rest.expression(I32), found.needs
        if expr.dtype.bits == 64:
            needs += _holding(apply("eq", cast(atom, I64), rest.expression(I64)))
        value = found.value - rest + (Polynomial.of(atom) if rest.terms else constant(atom) or 0)
        return Position(value, needs, found.edge) if self._is_near(value) else None

    def _is_near(self, value: Polynomial) -> bool:
        parts = [Polynomial(value.constant), *(Polynomial(0, [t]) for t in value.terms.items())]
        return all(abs(end) <= _FAR for part in parts for end in part.interval(self.range_of))

    def _needing(self, found: Position, *more: Polynomial) -> Position | None:
        """The position with more needs, but for those that always hold. None if one never does."""
        needs = []
        for need in (*found.needs, *more):
            low, high = need.interval(self.range_of)
            if high < 0:
                return None
            needs += [need] if low < 0 else []
        return found._replace(needs=tuple(dict.fromkeys(needs)))

    def _meanings(
        self, op: str, left: Expr, right: Expr
    ) -> tuple[Polynomial, list[tuple[bool, Needs]]]:
        """The difference of the two, and the comparison's value where that is low or high."""
        first, second = self.exact(left), self.exact(right)
        if first is None or second is None:
            return Polynomial(), []
        gap, both = first.value - second.value, Position(Polynomial(), first.needs + second.needs)
        below = (op in ("lt", "le", "ne"), -gap - (op not in ("le", "gt")))
        above = (op in ("gt", "ge", "ne"), gap - (op not in ("ge", "lt")))
        sides = [(holds, self._needing(both, need)) for holds, need in (below, above)]
        return gap, [(holds, side.needs) for holds, side in sides if side]

    def _compared(
        self, op: str, left: Expr, right: Expr, want: bool | None
    ) -> tuple[bool, Needs] | None:
        gap, meanings = self._meanings(op, left, right)
        if op not in ("eq", "ne") and len(meanings) == 1:
            return meanings[0]
        wanted = [meaning for meaning in meanings if meaning[0] is want]
        if len(wanted) == 1:
            return wanted[0]
        axis = self._only_axis(gap)
        if axis is None or len(meanings) < 2:
            return meanings[0] if len(meanings) == 1 and axis else None
        rises = gap.coefficient(axis.place) > 0
        offset = (gap if rises else -gap).without(axis.place)
        bounds = [
            atom for monomial, factor in offset.terms.items() if factor < 0 for atom in monomial
        ]
        if not offset.terms:
            is_at_start = -offset.constant <= axis.middle
        elif not bounds or any(map(self._is_extent, bounds)) or offset.constant or wanted:
            is_at_start = not bounds
        else:
            return None  # A scalar by itself may be an edge, or any place.
        return meanings[rises is is_at_start]

    def _only_axis(self, value: Polynomial) -> Axis | None:
        found = [axis for place, axis in self._axes.items() if value.coefficient(place)]
        return found[0] if len(found) == 1 else None


def _is_small(found: Position) -> bool:
    value = found.value
    return (
        len(value.terms) <= _MOST_TERMS
        and len(value.atoms()) <= _MOST_FACTORS
        and len(found.needs) <= _MOST_NEEDS
    )


def _holding(condition: Expr) -> Needs:
    """Any condition as a need."""
    flag = cast(condition, I32)
    return (Polynomial(flag.bits - 1) if flag.op == "literal" else Polynomial.of(flag) - 1,)


def periods(body: Sequence[Node]) -> frozenset[Expr]:
    """The divisors that wrap a neighbour's index. One that only tiles, as in `i % n`, is none."""
    remainders = (expr for expr in expressions(body) if expr.op in REMAINDERS)
    return frozenset(expr.args[1] for expr in remainders if expr.args[0].op in ("add", "sub"))


def middle(program: Program, length: int) -> int:
    """An `Axis.middle` that parts the program's constants as half the length would.

    It is the same for many lengths, so that they share their code.
    """
    constants = _thresholds(program)
    after = bisect_right(constants, length // 2)
    return (constants[after - 1] + constants[after]) // 2 if after < len(constants) else _FAR


@per_program
def _thresholds(program: Program) -> list[int]:
    choices = {"min", "max", *COMPARISONS, *REMAINDERS}
    operands = (
        arg for expr in expressions(program.body) if expr.op in choices for arg in expr.args
    )
    return sorted({0, *(value for arg in operands if (value := constant(arg) or 0) > 2)})
