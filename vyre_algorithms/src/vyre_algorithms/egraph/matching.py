"""Counts a pattern's matches, and finds the nth of them without finding the others.

A cell is a shape at one row of its symbol. Its matches are the product, over the shape's parts, of
the matches in the child's class. Running totals of the cells then number all matches, so each can
have a lane, and a wave is a range of numbers. Repeated variables are compared afterwards.

A match is old if all its rows are, and has then been applied already. Only the new are numbered.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import vyre_core as vy
from vyre_algorithms.egraph.passes import NONE, kernel
from vyre_algorithms.egraph.relations import HIDDEN, NEW, OLD, Relations, bisect
from vyre_algorithms.egraph.rule_tables import (
    ARITY,
    FASTEST_ATOM,
    FIRST_ATOM,
    FIRST_CHECK,
    FIRST_CHILD,
    FIRST_REGISTER,
    FIRST_SUBATOM,
    HEIGHT,
    SHAPE,
    SYMBOL,
    Tables,
)

ANY = 3  # with NEW and OLD, the kinds of match


class Cells(NamedTuple):
    """Shape s has the cells from `starts[s]`. `totals` runs over all matches, and then the old."""

    starts: vy.Read[vy.u32]
    totals: vy.Read[vy.u64]

    @vy.func
    def before(self, cell: vy.u32, kind: vy.u8) -> vy.u64:
        """The running total of a kind of match. It wraps, so only differences mean anything."""
        every, old = self.totals[cell], self.totals[len(self.totals) // 2 + cell]
        return old if kind == OLD else every - old if kind == NEW else every

    @vy.func
    def between(self, low: vy.u32, high: vy.u32, kind: vy.u8) -> vy.u64:
        """The matches of a kind in some cells."""
        return self.before(high, kind) - self.before(low, kind)

    @vy.func
    def seek(self, low: vy.u32, high: vy.u32, kind: vy.u8, nth: vy.u64, last: vy.u32) -> vy.u32:
        """The cell that has the nth match from `low`. It is often the `last` one, or the next."""
        start = self.before(low, kind)
        if low <= last < high and self.before(last, kind) - start <= nth:
            if nth < self.before(last + 1, kind) - start:
                return last
            if nth < self.before(last + 2, kind) - start:
                return last + 1
        while high - low > 1:
            middle = low + (high - low) // 2
            is_past = self.before(middle, kind) - start > nth
            low, high = vy.select(is_past, low, middle), vy.select(is_past, middle, high)
        return low


@vy.func
def cells_in(
    tables: Tables, relations: Relations, cells: Cells, shape: vy.u32, eclass: vy.u32
) -> tuple[vy.u32, vy.u32]:
    """The range of a shape's cells whose rows are in a class."""
    symbol = tables.shapes[shape, SYMBOL]
    start, stop = relations.starts[symbol], relations.starts[symbol + 1]
    low = bisect(relations.classes, start, stop, eclass)
    reach = vy.u32(1)  # Most classes are small, so gallop to the end.
    while reach < stop - low and relations.classes[low + reach] == eclass:
        reach *= 2
    high = bisect(relations.classes, low + reach // 2, min(low + reach, stop), eclass + 1)
    return cells.starts[shape] + low - start, cells.starts[shape] + high - start


@kernel
def count_matches(
    tables: Tables,
    relations: Relations,
    cells: Cells,
    ages: vy.Read[vy.u8],
    counts: vy.Write[vy.u64],
    overflows: vy.Write[vy.u32],
    most: vy.f64,
    height: vy.u32,
) -> None:
    """Count all matches and the old ones, in the cells of the shapes of one height.

    It `overflows` if cells like this one could have over `most` in all.
    """
    cell = vy.index()
    shape = bisect(cells.starts, 0, len(cells.starts), cell + 1) - 1
    if tables.shapes[shape, HEIGHT] != height:
        return
    symbol, nth = tables.shapes[shape, SYMBOL], cell - cells.starts[shape]
    arity, age = tables.symbols[symbol, ARITY], ages[relations.starts[symbol] + nth]
    every, old = vy.u64(age != HIDDEN), vy.u64(age == OLD)
    roughly = vy.f64(every)
    for j in range(arity):
        part = tables.parts[tables.shapes[shape, FIRST_CHILD] + j]
        if part != NONE:
            child = relations.children[relations.child_starts[symbol] + nth * arity + j]
            low, high = cells_in(tables, relations, cells, part, child)
            every *= cells.between(low, high, ANY)
            old *= cells.between(low, high, OLD)
            roughly *= vy.f64(cells.between(low, high, ANY))
    counts[cell], counts[len(counts) // 2 + cell] = every, old
    if roughly * vy.f64(cells.starts[len(cells.starts) - 1]) > most:
        overflows[0] = 1


@kernel
def total_matches(cells: Cells, new_matches: vy.Write[vy.u64]) -> None:
    """Count each shape's new matches."""
    shape = vy.index()
    new_matches[shape] = cells.between(cells.starts[shape], cells.starts[shape + 1], NEW)


class Search(NamedTuple):
    """A lane's `registers`, and for each atom which match it wants of which cells.

    That is the `nths` of the `kinds`, from `lows` up to `highs`. It was last found in `lasts`.
    """

    registers: Any
    lows: Any
    highs: Any
    kinds: Any
    nths: Any
    lasts: Any


@vy.func
def find_match(
    tables: Tables,
    relations: Relations,
    cells: Cells,
    search: Search,
    rule: vy.u32,
    nth: vy.u64,
    is_next: vy.bool_,
) -> None:
    """Put a rule's nth new match in the registers. If it `is_next`, they hold the one before."""
    registers, lows, highs, kinds, nths, lasts = search
    first_atom, fastest = tables.rules[rule, FIRST_ATOM], tables.rules[rule, FASTEST_ATOM]
    if is_next and nths[fastest] + 1 < cells.between(lows[fastest], highs[fastest], kinds[fastest]):
        nths[fastest] += 1
        start, stop = fastest, fastest + 1
    else:
        top = tables.atoms[first_atom, SHAPE]
        lows[0], highs[0], kinds[0], nths[0] = cells.starts[top], cells.starts[top + 1], NEW, nth
        start, stop = vy.u32(0), tables.rules[rule + 1, FIRST_ATOM] - first_atom

    for atom in range(start, stop):
        shape, kind = tables.atoms[first_atom + atom, SHAPE], kinds[atom]
        cell = cells.seek(lows[atom], highs[atom], kind, nths[atom], lasts[atom])
        lasts[atom] = cell
        symbol, row = tables.shapes[shape, SYMBOL], cell - cells.starts[shape]
        arity = tables.symbols[symbol, ARITY]
        register = tables.atoms[first_atom + atom, FIRST_REGISTER]
        first_child = relations.child_starts[symbol] + row * arity
        if atom == 0:
            registers[0] = relations.classes[relations.starts[symbol] + row]
        for j in range(arity):
            registers[register + j] = relations.children[first_child + j]
        if tables.shapes[shape, HEIGHT] == 0:
            continue

        # What is left of the number says which match each subatom takes, as digits do.
        rest = nths[atom] - cells.between(lows[atom], cell, kind)
        ways = cells.between(cell, cell + 1, ANY)
        if kind == NEW and cells.between(cell, cell + 1, OLD) == 0:
            kind = vy.u8(ANY)
        sub = tables.atoms[first_atom + atom, FIRST_SUBATOM]
        for j in range(arity):
            part = tables.parts[tables.shapes[shape, FIRST_CHILD] + j]
            if part == NONE:
                continue
            low, high = cells_in(tables, relations, cells, part, registers[register + j])
            lows[sub], highs[sub], kinds[sub] = low, high, kind
            ways, _ = divide(ways, cells.between(low, high, ANY))
            if kind == NEW:  # Either this subatom is new, or it is old and a later one is new.
                with_new = cells.between(low, high, NEW) * ways
                if rest < with_new:
                    kind = vy.u8(ANY)
                else:
                    kinds[sub], rest = OLD, rest - with_new
            rest, nths[sub] = divide(rest, cells.between(low, high, kinds[sub]))
            sub += 1


@vy.func
def variables_agree(tables: Tables, registers: Any, rule: vy.u32) -> vy.bool_:
    """Whether each variable that a rule repeats stands for one class."""
    for check in range(tables.rules[rule, FIRST_CHECK], tables.rules[rule + 1, FIRST_CHECK]):
        if registers[tables.checks[check, 0]] != registers[tables.checks[check, 1]]:
            return False
    return True


@vy.func
def divide(a: vy.u64, b: vy.u64) -> tuple[vy.u64, vy.u64]:
    """`divmod`, which is slow in 64 bits, with the two cases of a last subatom first."""
    if a <= b:
        return vy.u64(a == b), vy.select(a == b, vy.u64(0), a)
    quotient = a // b
    return quotient, a - quotient * b
