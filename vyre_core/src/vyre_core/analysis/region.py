"""A set of lanes, given by needs that hold throughout it, and what a body comes to there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from vyre_core.analysis.polynomials import Monomial, Polynomial
from vyre_core.analysis.positions import Needs, Positions
from vyre_core.ir.expr import Expr
from vyre_core.ir.terms import COMPARISONS, FALSE, I32, I64, TRUE, all_of, apply

# Each need is tested as the program runs.
_MOST_NEEDS = 48


class Region:
    """The lanes in which all that has been assumed holds."""

    def __init__(self, positions: Positions) -> None:
        self.positions = positions
        self._needs: dict[frozenset[tuple[Monomial, int]], Polynomial] = {}

    def __iter__(self) -> Iterator[Polynomial]:
        """The needs, but for those that follow from another."""
        kept = list(self._needs.values())
        for need in tuple(kept):
            if any(other is not need and self._is_sure(need - other) for other in kept):
                kept.remove(need)
        return iter(kept)

    def assume(self, needs: Needs | None) -> bool:
        """Narrow the region, unless the needs are unknown or too many. Says whether it did."""
        if needs is None:
            return False
        new = [need for need in needs if not self._holds(need)]
        if len(self._needs.keys() | {need.symbols for need in new}) > _MOST_NEEDS:
            return False
        for need in sorted(new, key=lambda need: -need.constant):
            self._needs[need.symbols] = need
        return True

    def implies(self, needs: Needs | None) -> bool:
        """Whether the needs hold throughout the region."""
        return needs is not None and all(map(self._holds, needs))

    def inside(self, index: Sequence[Expr], sizes: Sequence[Expr]) -> Needs | None:
        """The needs under which an element lies inside its buffer."""
        needs: Needs = ()
        for found in map(self.positions.inside, index, sizes):
            if found is None:
                return None
            needs += found
        return needs

    def simplified(self, expr: Expr) -> Expr:
        """What an expression comes to here, once its operands have been simplified."""
        if expr.op in COMPARISONS and expr.args[0].dtype.is_integer:
            for holds, needs in self.positions.meanings(expr):
                if self.implies(needs):
                    return TRUE if holds else FALSE
        elif expr.op in ("min", "max", "abs", "floor_mod", "rem", "bitand"):
            found = self.positions.of(expr) if expr.dtype.is_integer else None
            if found and found.edge and self.implies(found.needs):
                return found.value.expression(expr.dtype)
        return expr

    def test(self, needs: Iterable[Polynomial], atoms: Mapping[Expr, Expr] | None = None) -> Expr:
        """The condition that the needs hold. `atoms` replaces some of theirs."""
        return all_of(self._tested(need, atoms) for need in needs)

    def _tested(self, need: Polynomial, atoms: Mapping[Expr, Expr] | None) -> Expr:
        added = Polynomial(max(need.constant, 0), (t for t in need.terms.items() if t[1] > 0))
        sides = (added, added - need)
        low, high = I32.bounds
        ends = [end for side in sides for end in side.interval(self.positions.range_of)]
        dtype = I32 if low <= min(ends) and max(ends) <= high else I64
        return apply("ge", *(side.expression(dtype, atoms) for side in sides))

    def _holds(self, need: Polynomial) -> bool:
        known = self._needs.get(need.symbols)
        return known.constant <= need.constant if known else self._is_sure(need)

    def _is_sure(self, need: Polynomial) -> bool:
        return need.interval(self.positions.range_of)[0] >= 0
