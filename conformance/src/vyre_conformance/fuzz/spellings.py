"""The ways in which people write a neighbour's index, and a guard against an edge."""

from __future__ import annotations

from functools import reduce
from itertools import count

from vyre_conformance.fuzz.dice import Dice
from vyre_core import DataType, Expr, Node

EDGES = (
    "plain",
    "clamped",
    "modulo",
    "shifted modulo",
    "remainder",
    "masked",
    "chosen",
    "corrected",
    "mirrored",
    "variable",
)


class Spellings:
    """Writes indices of one type. The statements that they need collect in `before`."""

    def __init__(self, dice: Dice, dtype: DataType) -> None:
        self._dice = dice
        self._names = (f"at{number}" for number in count())
        self.dtype = dtype
        self.before: list[Node] = []

    def number(self, value: int) -> Expr:
        """A constant, wrapped if the type is unsigned."""
        return Expr.literal(
            value if self.dtype.is_signed else value % 2**self.dtype.bits, self.dtype
        )

    def plus(self, place: Expr, offset: int) -> Expr:
        """The sum, in one of its spellings."""
        if not offset and self._dice.chance(0.7):
            return place
        if self._dice.chance(0.2):
            return Expr.add(self.number(offset), place)
        return (
            Expr.sub(place, self.number(-offset))
            if offset < 0
            else Expr.add(place, self.number(offset))
        )

    def named(self, value: Expr) -> Expr:
        """The value, through a variable."""
        name = next(self._names)
        self.before.append(Node.let(name, value))
        return Expr.var(name)

    def index(self, edge: str, moved: Expr, size: Expr) -> Expr:
        """An index that is `moved` inside an axis of that size, and treats the `edge` somehow."""
        zero, last = self.number(0), self.plus(size, -1)
        is_low, is_high = Expr.lt(moved, zero), Expr.ge(moved, size)
        match edge:
            case "clamped":
                inner = Expr.max(moved, zero) if self._dice.chance(0.8) else moved
                return Expr.min(last, inner) if self._dice.chance(0.8) else inner
            case "modulo":
                return Expr.floor_mod(moved, size)
            case "shifted modulo":
                return Expr.floor_mod(Expr.add(moved, size), size)
            case "remainder":
                return Expr.rem(Expr.add(moved, size) if self._dice.chance(0.7) else moved, size)
            case "masked":
                return Expr.bitand(moved, last)
            case "chosen":
                return Expr.select(is_low, last, Expr.select(Expr.eq(moved, size), zero, moved))
            case "corrected":
                index = self.named(moved)
                for test, mend in ((is_low, Expr.add), (is_high, Expr.sub)):
                    self.before.append(
                        Node.if_then(test, [Node.assign(index.name, mend(index, size))])
                    )
                return index
            case "mirrored":
                return Expr.select(is_high, Expr.sub(Expr.add(last, last), moved), Expr.abs(moved))
            case "variable":
                return self.named(moved)
        return moved

    def away_from_edges(self, places: list[Expr], sizes: list[Expr], margin: int) -> Expr:
        """Whether each place is at least `margin` inside its axis."""
        tests = []
        for place, size in zip(places, sizes, strict=True):
            low = [Expr.ge(place, self.number(margin)), Expr.lt(self.number(margin - 1), place)]
            high = [
                Expr.lt(place, self.plus(size, -margin)),
                Expr.gt(size, self.plus(place, margin)),
            ]
            if margin == 1:
                low.append(Expr.ne(place, self.number(0)))
                high.append(Expr.not_(Expr.eq(place, self.plus(size, -1))))
            tests += [self._dice.pick(low if margin else low[:1]), self._dice.pick(high)]
        return reduce(Expr.and_, tests)

    def guarded(self, holds: Expr, body: list[Node], otherwise: list[Node]) -> list[Node]:
        """The body where the condition holds, by a branch or by an early return."""
        if self._dice.chance(0.5):
            return [Node.if_then_else(holds, body, otherwise)]
        return [Node.if_then(Expr.not_(holds), [*otherwise, Node.return_()]), *body]
