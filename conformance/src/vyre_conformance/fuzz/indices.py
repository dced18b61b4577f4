"""Random arithmetic on small integers, under guards and in loops, as indices are computed.

The ranges of such values can be worked out, so core drops many of the checks on them.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from vyre_conformance.build import GID, I8, I32, I64, INTEGERS, U8, U32, mix, own, program, put, u32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.trial import Action, Launch, Repeat, Trial, View
from vyre_core import DataType, Expr, Node
from vyre_core.plugin import DeviceInfo

_CALLS = 2
_ONE = {"neg": 2, "abs": 2, "popcount": 1, "clz": 1, "ctz": 1, "bitnot": 1}
_TWO = {"add": 10, "sub": 10, "mul": 4, "min": 4, "max": 4}
_TWO |= dict.fromkeys(("div", "floor_div", "rem", "floor_mod", "shl", "shr"), 2)
_TWO |= dict.fromkeys(("bitand", "bitor", "bitxor"), 2)
_SIZES = ("lanes_x", "num_workgroups_x", "workgroup_size_x", "subgroup_size")
_PLACES = ("local_id_x", "workgroup_id_x", "subgroup_lane")


def random_indices(seed: int, device: DeviceInfo) -> Trial:
    """Steps that each update a lane's own element, so that they fuse. It is called twice."""
    dice = Dice("indices", seed)
    lanes = dice.pick([1, 64, dice.between(2, 40), dice.between(100, 300), dice.between(600, 3000)])
    arrays = {"a": dice.data(U8, lanes), "x": dice.data(U32, lanes)}
    arrays["limit"] = dice.data(U32, 1) % (lanes + 2)
    views = View("a", U8, 0, lanes), View("x", U32, 0, lanes)

    def launch() -> Launch:
        body = _Body(dice, lanes).whole()
        size = dice.pick([32, 64, 256])
        code = program(body, {"a": U8}, {"x": U32}, {"k": I8}, workgroup=size, name="indices")
        numbers = tuple(dice.between(-9, 9) for _ in range(_CALLS))
        limit = View("limit", U32, 0, 1) if dice.chance(0.08) else None
        return Launch(code, views, (lanes,), None, (numbers,), limit)

    def steps(depth: int) -> tuple[Action, ...]:
        return tuple(
            Repeat(steps(depth + 1), dice.pick([1, 2, 3, 4] if depth else [1, 2, 5, 9, 20]))
            if depth < 2 and dice.chance(0.15 if depth else 0.4)
            else launch()
            for _ in range(dice.between(1, 2))
        )

    return Trial(f"random_indices({seed})", arrays, steps(0), (), _CALLS)


class _Body:
    """Most values have one type. Each goes into the lane's element, so that none is dead code."""

    def __init__(self, dice: Dice, lanes: int) -> None:
        self._dice, self._lanes = dice, lanes
        self._dtype = dice.pick([I32, I32, I32, I32, U32, U32, I64, *INTEGERS])
        self._names = (f"v{number}" for number in count())
        self._readable: list[Expr] = []
        self._assignable: list[Expr] = []

    def whole(self) -> list[Node]:
        start = self._let(0, False, Expr.cast(GID, self._dtype))
        if self._dice.chance(0.7):
            self._assignable.clear()
        body = self._block(3, False, self._dice.between(3, 6))
        return [Node.let("trace", own("x")), *start, *body, put("x", Expr.var("trace"))]

    def _number(self, low: int, high: int, dtype: DataType | None = None) -> Expr:
        return self._literal(self._dice.between(low, high), dtype or self._dtype)

    def _literal(self, value: int, dtype: DataType) -> Expr:
        least, most = dtype.bounds
        return Expr.literal((value - least) % (most - least + 1) + least, dtype)

    def _constant(self) -> Expr:
        dice = self._dice
        near = dice.weighted({0: 14, self._lanes: 3, self._lanes // 2: 2, self._dtype.bounds[1]: 1})
        return self._literal(near + dice.between(-3, 8), self._dtype)

    def _leaf(self) -> Expr:
        dice = self._dice
        if dice.chance(0.65):
            return dice.pick(self._readable[-3:] if dice.chance(0.6) else self._readable)
        varying = [GID, Expr.round_index(), Expr.round_index(), own("a"), Expr.scalar("k")]
        fixed = [Expr(dice.pick(_SIZES)), Expr(dice.pick(_PLACES)), Expr.buffer_len("a")]
        return Expr.cast(dice.pick([*varying, *fixed]), self._dtype)

    def _value(self, depth: int) -> Expr:
        dice = self._dice
        if depth <= 0 or dice.chance(0.2):
            return self._leaf()
        first = self._value(depth - 1)
        match dice.weighted({"two": 12, "one": 2, "select": 2, "cast": 2}):
            case "one":
                return Expr(dice.weighted(_ONE), (first,))
            case "select":
                return Expr.select(self._condition(depth - 1), first, self._value(depth - 1))
            case "cast":
                return Expr.cast(Expr.cast(first, dice.pick(INTEGERS)), self._dtype)
        args = first, self._constant() if dice.chance(0.65) else self._value(depth - 1)
        return Expr(dice.weighted(_TWO), args[::-1] if dice.chance(0.15) else args)

    def _condition(self, depth: int) -> Expr:
        dice = self._dice
        if depth > 0 and dice.chance(0.35):
            both = self._condition(depth - 1), self._condition(depth - 1)
            joined = Expr(dice.pick(["and_", "or_"]), both)
            return Expr.not_(joined) if dice.chance(0.3) else joined
        args = self._value(dice.pick([0, 0, 1])), self._constant()
        if dice.chance(0.3):
            args = args[0], self._value(1)
        if dice.chance(0.15):
            other = dice.pick(INTEGERS)
            args = Expr.cast(args[0], other), Expr.cast(args[1], other)
        op = dice.pick(["lt", "le", "gt", "ge", "lt", "ge", "eq", "ne"])
        return Expr(op, args[::-1] if dice.chance(0.3) else args)

    def _block(self, depth: int, in_loop: bool, number: int, *counters: Expr) -> list[Node]:
        readable, assignable = len(self._readable), len(self._assignable)
        self._readable += counters
        nodes: list[Node] = []
        for _ in range(number):
            kinds: dict[Callable[[int, bool], list[Node]], int] = {
                self._let: 6,
                self._assign: (2 + 3 * in_loop) * bool(self._assignable),
                self._branch: 4 * (depth > 0),
                self._loop: 1 * (depth > 0),
                self._while: 1 * (depth > 0),
                self._jump: 1 + 2 * in_loop,
            }
            nodes += self._dice.weighted(kinds)(depth - 1, in_loop)
        del self._readable[readable:], self._assignable[assignable:]
        return nodes

    def _traced(self, node: Node) -> list[Node]:
        value = mix(Expr.var("trace"), Expr.cast(Expr.var(node.name), U32))
        return [node, Node.assign("trace", value)]

    def _let(self, depth: int, in_loop: bool, value: Expr | None = None) -> list[Node]:
        node = Node.let(next(self._names), value or self._value(self._dice.between(0, 2)))
        self._readable.append(Expr.var(node.name))
        self._assignable.append(Expr.var(node.name))
        return self._traced(node)

    def _assign(self, depth: int, in_loop: bool) -> list[Node]:
        variable = self._dice.pick(self._assignable)
        stepped = Expr(self._dice.weighted(_TWO), (variable, self._number(1, 4)))
        value = stepped if self._dice.chance(0.5) else self._value(1)
        return self._traced(Node.assign(variable.name, value))

    def _branch(self, depth: int, in_loop: bool) -> list[Node]:
        condition = self._condition(2)
        arms = [self._block(depth, in_loop, self._dice.between(k, 2)) for k in (1, 0)]
        return [Node.if_then_else(condition, *arms)]

    def _loop(self, depth: int, in_loop: bool) -> list[Node]:
        counter = Expr.var(next(self._names))
        start = self._value(1) if self._dice.chance(0.5) else self._number(0, 3)
        turns = Expr.bitand(self._leaf(), self._number(3, 3))
        stop = Expr.add(start, turns if self._dice.chance(0.5) else self._number(0, 4))
        body = self._block(depth, True, self._dice.between(1, 3), counter)
        return [Node.loop(counter.name, start, stop, body)]

    def _while(self, depth: int, in_loop: bool) -> list[Node]:
        turn = Expr.var(next(self._names))
        condition = Expr.lt(turn, u32(self._dice.between(1, 5)))
        if self._dice.chance(0.5):
            condition = Expr.and_(condition, self._condition(0))
        body = self._block(depth, True, self._dice.between(1, 3), Expr.cast(turn, self._dtype))
        # The count comes first, where `continue` cannot skip it and the shrinker leaves it.
        advance = Node.assign(turn.name, Expr.add(turn, u32(1)))
        return [Node.let(turn.name, u32(0)), Node.while_(condition, [advance, *body])]

    def _jump(self, depth: int, in_loop: bool) -> list[Node]:
        jumps = [[put("x", Expr.var("trace")), Node.return_()]]
        jumps += [[Node.break_()], [Node.continue_()]] * 2 * in_loop
        return [Node.if_then(self._condition(1), self._dice.pick(jumps))]
