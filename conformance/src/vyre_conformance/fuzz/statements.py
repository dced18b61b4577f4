"""Random statements whose result no order of lanes can change.

A lane writes only its own element of an output. Lanes meet at an element only through atomics
that commute, whose old value nothing reads, or in workgroup memory between two barriers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from vyre_conformance.build import INTEGERS, U32, mix, remainder_is, u32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.expressions import Expressions, digest
from vyre_core import BufferDecl, DataType, Expr, Node
from vyre_core.plugin import ATOMICS, SUMS

TRACE = Expr.var("trace")
_COMMUTING = (("add", "sub"), ("min",), ("max",), ("and",), ("or",), ("xor",))


@dataclass(frozen=True)
class Output:
    """A buffer, and an index that is different in each lane."""

    name: str
    dtype: DataType
    index: Expr


class Tally(NamedTuple):
    """A buffer that lanes change anywhere, with sums, or with atomics that commute."""

    name: str
    dtype: DataType
    atomics: tuple[str, ...]


@dataclass
class Memory:
    """What the statements may write. `lane` numbers the lanes of a workgroup."""

    trace: Output
    lane: Expr
    outputs: list[Output] = field(default_factory=list)
    atomic_outputs: list[Output] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    locals: list[BufferDecl] = field(default_factory=list)
    tiles: list[Tally] = field(default_factory=list)


class Place(NamedTuple):
    """Where a statement stands. `together` says that all lanes of a workgroup reach it."""

    depth: int
    together: bool = False
    in_loop: bool = False
    may_return: bool = False


def commuting_atomics(dice: Dice, dtype: DataType) -> tuple[str, ...]:
    """Atomics on this type that give one result in any order."""
    return dice.pick([("min",), ("max",)] if dtype.is_float else _COMMUTING)


class Statements:
    """Every value goes into the variable `trace`, so that none is dead code."""

    def __init__(self, dice: Dice, values: Expressions, memory: Memory, subgroups: bool) -> None:
        self._dice = dice
        self._values = values
        self._memory = memory
        self._subgroups = subgroups
        self._names = (f"v{number}" for number in count())
        self._assignable: list[tuple[str, DataType]] = []

    def body(self) -> list[Node]:
        """A whole program's statements."""
        body = [Node.let("trace", u32(1))]
        if self._subgroups or self._memory.tiles:
            body += self._statements(Place(2, together=True), self._dice.between(3, 5))
        body += self._statements(Place(3, may_return=True), self._dice.between(3, 6))
        body += [self._store(output) for output in self._memory.outputs]
        return [*body, self._save_trace()]

    def _statements(self, place: Place, number: int) -> list[Node]:
        memory, nests = self._memory, place.depth > 0
        kinds: dict[Callable[[Place], list[Node]], int] = {
            self._let: 5,
            self._assign: 3 * bool(self._assignable),
            self._update: 2,
            self._local: 2 * bool(memory.locals),
            self._tally: 2 * bool(memory.tallies),
            self._own_atomic: 3 * bool(memory.atomic_outputs),
            self._branch: 3 * nests,
            self._loop: 2 * nests,
            self._while: 1 * nests,
            self._jump: 4 * place.in_loop + place.may_return,
            self._exchange: 8 * (place.together and bool(memory.tiles)),
            self._shared_control: 4 * (place.together and nests),
        }
        return [node for _ in range(number) for node in self._dice.weighted(kinds)(place)]

    def _block(self, place: Place, counter: tuple[str, DataType] | None = None) -> list[Node]:
        leaves, assignable = len(self._values.leaves), len(self._assignable)
        if counter:
            self._values.leaves.append((Expr.var(counter[0]), counter[1]))
        nodes = self._statements(place._replace(depth=place.depth - 1), self._dice.between(1, 3))
        del self._values.leaves[leaves:], self._assignable[assignable:]
        return nodes

    def _value(self, dtype: DataType, place: Place) -> Expr:
        depth = self._dice.pick([1, 2, 2, 3, 3, 4, 6])
        return self._values.of(dtype, depth, self._subgroups and place.together)

    def _declared(self, name: str, dtype: DataType) -> Node:
        self._values.leaves.append((Expr.var(name), dtype))
        self._assignable.append((name, dtype))
        return _traced(name, dtype)

    def _bind(self, value: Expr, dtype: DataType) -> list[Node]:
        name = next(self._names)
        return [Node.let(name, value), self._declared(name, dtype)]

    def _save_trace(self) -> Node:
        return Node.store(self._memory.trace.name, self._memory.trace.index, TRACE)

    def _store(self, output: Output) -> Node:
        change = self._values.of(output.dtype, 3)
        combine = "add" if output.dtype.is_integer or output.dtype.is_float else "ne"
        if self._dice.chance(0.6):
            change = Expr(combine, (Expr.load(output.name, output.index), change))
        return Node.store(output.name, output.index, change)

    def _let(self, place: Place) -> list[Node]:
        dtype = self._dice.pick(self._values.types)
        return self._bind(self._value(dtype, place), dtype)

    def _assign(self, place: Place) -> list[Node]:
        name, dtype = self._dice.pick(self._assignable)
        return [Node.assign(name, self._value(dtype, place)), _traced(name, dtype)]

    def _update(self, place: Place) -> list[Node]:
        output = self._dice.pick(self._memory.outputs)
        return [
            self._store(output),
            *self._bind(Expr.load(output.name, output.index), output.dtype),
        ]

    def _local(self, place: Place) -> list[Node]:
        array = self._dice.pick(self._memory.locals)
        name, values = array.name, self._values
        store = Node.store(name, values.index(name), self._value(array.dtype, place))
        return [store, *self._bind(Expr.load(name, values.index(name)), array.dtype)]

    def _tally(self, place: Place) -> list[Node]:
        return [self._commuting(self._dice.pick(self._memory.tallies), place)]

    def _commuting(self, tally: Tally, place: Place) -> Node:
        index, value = self._values.index(tally.name), self._value(tally.dtype, place)
        if (op := self._dice.pick(tally.atomics)) in SUMS:
            fixed = Expr.u32(self._dice.between(0, 5))
            return Node(op, tally.name, (fixed if op == "total" else index, value))
        return Node.atomic(op, tally.name, index, value)

    def _own_atomic(self, place: Place) -> list[Node]:
        output = self._dice.pick(self._memory.atomic_outputs)
        name, dtype, index = output.name, output.dtype, output.index
        rows = [row for row in ATOMICS.values() if dtype in row.types]
        # Adding floats atomically may flush subnormals.
        row = self._dice.pick([r for r in rows if not (dtype.is_float and r.name == "atomic_add")])
        values = [self._value(dtype, place) for _ in range(row.values)]
        if row.values == 2:
            values[0] = Expr.select(self._values.condition(1), Expr.load(name, index), values[0])
        old = next(self._names)
        return [Node(row.name, name, (index, *values), result=old), self._declared(old, dtype)]

    def _branch(self, place: Place) -> list[Node]:
        condition, apart = self._values.condition(3), place._replace(together=False)
        then = self._block(apart)
        otherwise = self._block(apart) if self._dice.chance(0.5) else []
        return [Node.if_then_else(condition, then, otherwise)]

    def _loop(self, place: Place) -> list[Node]:
        dtype, counter = self._dice.pick([U32, *INTEGERS]), next(self._names)
        start = self._values.of(dtype, 1) if self._dice.chance(0.5) else self._values.literal(dtype)
        turns = Expr.bitand(self._values.of(dtype, 1), Expr.literal(3, dtype))
        if self._dice.chance(0.4):
            turns = Expr.literal(self._dice.between(1, 4), dtype)
        body = self._block(place._replace(together=False, in_loop=True), (counter, dtype))
        return [Node.loop(counter, start, Expr.add(start, turns), body)]

    def _while(self, place: Place) -> list[Node]:
        name = next(self._names)
        turn = Expr.var(name)
        unfinished = Expr.lt(turn, u32(self._dice.between(1, 4)))
        condition = Expr.and_(unfinished, self._values.condition(2))
        body = self._block(place._replace(together=False, in_loop=True), (name, U32))
        # The count comes first, where `continue` cannot skip it and the shrinker leaves it.
        advance = Node.assign(name, Expr.add(turn, u32(1)))
        return [Node.let(name, u32(0)), Node.while_(condition, [advance, *body])]

    def _jump(self, place: Place) -> list[Node]:
        condition = self._values.condition(2)
        if place.in_loop and not (place.may_return and self._dice.chance(0.15)):
            return [Node.if_then(condition, [self._dice.pick([Node.break_(), Node.continue_()])])]
        seldom = Expr.and_(condition, remainder_is(Expr.add(TRACE, self._memory.lane), 3, 0))
        return [Node.if_then(seldom, [self._save_trace(), Node.return_()])]

    def _exchange(self, place: Place) -> list[Node]:
        tile = self._dice.pick(self._memory.tiles)
        if tile.atomics and self._dice.chance(0.4):
            write = self._commuting(tile, place)
        else:
            index = Expr.bitxor(self._memory.lane, u32(self._dice.between(0, 63)))
            write = Node.store(tile.name, index, self._value(tile.dtype, place))
        read = self._bind(Expr.load(tile.name, self._values.index(tile.name)), tile.dtype)
        return [write, Node.barrier(), *read, Node.barrier()]

    def _shared_control(self, place: Place) -> list[Node]:
        """A loop or a branch that the lanes of each workgroup take together."""
        bit = Expr.bitand(Expr.workgroup_id_x(), u32(1))
        if self._dice.chance(0.4):
            then, otherwise = self._block(place), self._block(place)
            return [Node.if_then_else(Expr.eq(bit, u32(0)), then, otherwise)]
        counter = next(self._names)
        body = self._block(place, (counter, U32))
        return [Node.loop(counter, bit, u32(self._dice.between(1, 3)), body)]


def _traced(name: str, dtype: DataType) -> Node:
    return Node.assign("trace", mix(TRACE, digest(Expr.var(name), dtype)))
