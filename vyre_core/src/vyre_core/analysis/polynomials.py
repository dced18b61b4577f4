"""Whole-number polynomials in expressions, which is what an index is once it cannot wrap around."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import TypeAlias

from vyre_core.ir.expr import Expr
from vyre_core.ir.terms import apply, cast, number, signed
from vyre_core.ir.types import DataType

# A product of atoms. An atom is any expression, and stands for the number that it evaluates to.
Monomial: TypeAlias = tuple[Expr, ...]
Interval: TypeAlias = tuple[int, int]


class Polynomial:
    """`constant`, plus each monomial of `terms` times its coefficient, which is never 0."""

    __slots__ = ("constant", "symbols", "terms")

    def __init__(self, constant: int = 0, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        total: dict[Monomial, int] = {(): constant}
        for monomial, factor in terms:
            total[monomial] = total.get(monomial, 0) + factor
        self.constant = total.pop(())
        self.terms = {monomial: factor for monomial, factor in total.items() if factor}
        # Equal for polynomials that differ only by a constant.
        self.symbols = frozenset(self.terms.items())

    @staticmethod
    def of(atom: Expr) -> Polynomial:
        """An atom by itself."""
        return Polynomial(0, [((atom,), 1)])

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Polynomial) and self.symbols == other.symbols
        return is_alike and self.constant == other.constant  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.constant, self.symbols))

    def __add__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial(self.constant + other, self.terms.items())
        return Polynomial(
            self.constant + other.constant, [*self.terms.items(), *other.terms.items()]
        )

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        theirs = [((), other)] if isinstance(other, int) else other._all_terms()
        products = (
            (tuple(sorted(first + second, key=_order)), one * another)
            for first, one in self._all_terms()
            for second, another in theirs
        )
        return Polynomial(0, products)

    def _all_terms(self) -> list[tuple[Monomial, int]]:
        return [((), self.constant), *self.terms.items()]

    def coefficient(self, atom: Expr) -> int:
        """The factor of the atom where it stands alone."""
        return self.terms.get((atom,), 0)

    def without(self, *atoms: Expr) -> Polynomial:
        """The rest, once the terms that are just one of these atoms are taken out."""
        alone = {(atom,) for atom in atoms}
        return Polynomial(self.constant, (t for t in self.terms.items() if t[0] not in alone))

    def atoms(self) -> list[Expr]:
        """Each atom, as often as it appears."""
        return [atom for monomial in self.terms for atom in monomial]

    def wrapped(self, bits: int) -> Polynomial:
        """One with the same low bits, and factors as near to 0 as they can be."""
        return Polynomial(0, ((m, signed(factor, bits)) for m, factor in self._all_terms()))

    def interval(self, range_of: Callable[[Expr], Interval]) -> Interval:
        """Bounds on the value, from those of the atoms."""
        low = high = self.constant
        for monomial, factor in self.terms.items():
            ends = [factor]
            for atom in monomial:
                ends = [end * bound for end in (min(ends), max(ends)) for bound in range_of(atom)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def at(self, values: Mapping[Expr, int]) -> int | None:
        """The value, if that of every atom is given."""
        if not all(atom in values for atom in self.atoms()):
            return None
        return sum(factor * math.prod(values[a] for a in m) for m, factor in self._all_terms())

    def expression(self, dtype: DataType, atoms: Mapping[Expr, Expr] | None = None) -> Expr:
        """The value in a type, wrapped if it does not fit. `atoms` replaces some of them."""
        total = number(0, dtype)
        for monomial, factor in sorted(self.terms.items(), key=lambda term: term[1] < 0):
            factors = [cast((atoms or {}).get(atom, atom), dtype) for atom in monomial]
            product = reduce(lambda a, b: apply("mul", a, b), factors, number(abs(factor), dtype))
            total = apply("add" if factor > 0 else "sub", total, product)
        return apply("add", total, self.constant)


def _order(atom: Expr) -> tuple[str, str, int, int]:
    """An order that is the same in every process, so that generated code is."""
    return atom.op, atom.name, atom.bits, atom.size
