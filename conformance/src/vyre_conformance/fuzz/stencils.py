"""Random kernels on grids. Each lane writes only its own cell, and reads anywhere in the source."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from vyre_conformance.build import BOOL, I32, I64, U32, u32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.expressions import digest
from vyre_conformance.fuzz.spellings import EDGES, Spellings
from vyre_core import BufferDecl, DataType, Expr, Node, Program, ScalarDecl

KINDS = {"stencil": 8, "map": 4, "update": 4, "looped": 2, "push": 1, "chequered": 1}


class Layout(NamedTuple):
    """How a trial's arrays are laid out and launched over.

    A `flat` grid has one axis in its buffers. With `planes`, they have a further axis in front.
    With `transposed`, x runs along the first axis of the grid.
    """

    shape: tuple[int, ...]
    dtype: DataType
    flat: bool
    planes: int
    transposed: bool

    @property
    def buffer_shape(self) -> tuple[int, ...]:
        """The shape that a buffer has."""
        shape = (self.planes, *self.shape) if self.planes else self.shape
        return (reduce(int.__mul__, shape),) if self.flat else shape


class Stencil:
    """A `program` from "src" to "dst", with a flag "word", and the `lanes` to launch it with.

    Its scalars are the size of each axis, an offset of 1, and a number "k".
    """

    def __init__(self, dice: Dice, kind: str, layout: Layout) -> None:
        self._dice, self._layout = dice, layout
        self._say = say = Spellings(dice, dice.pick([I32, I32, I32, I32, U32, I64]))
        self._memory: list[BufferDecl] = []
        axes = len(layout.shape)
        self._letters = "xyz"[:axes] if layout.transposed else "xyz"[:axes][::-1]
        # The launch may leave out the border, or overhang the grid.
        inset = int(kind in ("stencil", "looped") and dice.chance(0.25))
        extra = 0 if inset or kind == "push" or not dice.chance(0.1) else dice.pick([1, 4, 7])
        counts = {
            letter: max(size - 2 * inset + extra, 0)
            for letter, size in zip(self._letters, layout.shape, strict=True)
        }
        self.lanes = tuple(counts[letter] for letter in "xyz"[:axes])
        gids = [Expr.cast(Expr(f"gid_{letter}"), say.dtype) for letter in self._letters]
        self._places = [say.named(say.plus(gid, inset)) for gid in gids]
        self._sizes = [self._size(axis, is_exact=not (inset or extra)) for axis in range(axes)]
        start, say.before = say.before, []
        body = self._body(kind)
        body = [*say.before, *body]
        if kind != "push" and (dice.chance(0.4) or (extra and layout.flat)):
            margin = dice.pick([0, 1, 1, 2]) if not (extra and layout.flat) else 0
            copy = self._each_plane(lambda k: [self._store(k, self._load("src", k, self._places))])
            otherwise = copy if not extra and kind != "chequered" and dice.chance(0.3) else []
            body = say.guarded(
                say.away_from_edges(self._places, self._sizes, margin), body, otherwise
            )
        self.program = self._program(kind, [*start, *body])

    def _size(self, axis: int, is_exact: bool) -> Expr:
        layout = self._layout
        ways = [Expr.scalar(f"size{axis}"), u32(layout.shape[axis])]
        ways += [Expr(f"lanes_{self._letters[axis]}")] if is_exact else []
        if not layout.flat:
            ways += [Expr.shape(name, axis + bool(layout.planes)) for name in ("src", "dst")]
        return Expr.cast(self._dice.pick(ways), self._say.dtype)

    def _index(self, plane: Expr, places: list[Expr]) -> tuple[Expr, ...]:
        layout, dtype = self._layout, self._say.dtype
        if not layout.flat:
            return (plane, *places) if layout.planes else (*places,)
        flat = Expr.cast(plane, dtype)
        for place, size in zip(places, self._sizes, strict=True):
            flat = Expr.add(Expr.mul(flat, size), place)
        return (flat,)

    def _load(self, buffer: str, plane: Expr, places: list[Expr]) -> Expr:
        return Expr.load(buffer, self._index(plane, places))

    def _store(self, plane: Expr, value: Expr, places: list[Expr] | None = None) -> Node:
        return Node.store("dst", self._index(plane, places or self._places), value)

    def _each_plane(self, body: Callable[[Expr], list[Node]]) -> list[Node]:
        if self._layout.planes and self._dice.chance(0.5):
            return [
                Node.loop(
                    "plane", Expr.i32(0), Expr.i32(self._layout.planes), body(Expr.var("plane"))
                )
            ]
        return [node for k in range(self._layout.planes or 1) for node in body(Expr.i32(k))]

    def _neighbour(self, edge: str) -> list[Expr]:
        dice, say, places = self._dice, self._say, []
        for place, size in zip(self._places, self._sizes, strict=True):
            moved = say.plus(place, dice.pick([0, 0, 0, 1, -1, 1, -1, 2, -3, 5]))
            if dice.chance(0.04):
                moved = Expr.add(moved, Expr.cast(Expr.scalar("one"), say.dtype))
            is_plain = moved is place and dice.chance(0.8)
            places.append(
                place
                if is_plain
                else say.index(edge if dice.chance(0.9) else dice.pick(EDGES), moved, size)
            )
        return places

    def _blend(self, values: list[Expr]) -> Expr:
        """A function of the values that depends on their order, and does not decay to zero."""
        dtype = self._layout.dtype
        noise = Expr.add(
            Expr.cast(self._places[-1], U32), Expr.mul(Expr.round_index(), Expr.scalar("k"))
        )
        if dtype is BOOL:
            return reduce(Expr.ne, values, Expr.eq(Expr.rem(noise, u32(3)), u32(0)))
        if dtype.is_float:
            weight = Expr.literal(0.4, dtype)
            return reduce(
                lambda a, b: Expr.mul(Expr.sub(b, a), weight),
                values,
                Expr.cast(Expr.rem(noise, u32(61)), dtype),
            )
        return reduce(
            lambda a, b: Expr.add(Expr.rotl(a, u32(3)), b), values, Expr.cast(noise, dtype)
        )

    def _sometimes(self, value: Expr) -> Expr:
        return Expr.eq(Expr.rem(digest(value, self._layout.dtype), u32(3)), u32(0))

    def _body(self, kind: str) -> list[Node]:
        dice, edge, own = self._dice, self._dice.pick(EDGES), self._places
        around = [self._neighbour(edge) for _ in range(dice.between(2, 5))]
        is_conditional, has_flag = dice.chance(0.15), dice.chance(0.2)

        def cell(k: Expr) -> list[Node]:
            here = self._load("src", k, own)
            match kind:
                case "looped":
                    return self._looped(k, edge)
                case "push":
                    moved = (self._say.plus(place, dice.pick([0, 1, -1])) for place in own)
                    wrapped = [*map(Expr.floor_mod, map(Expr.add, moved, self._sizes), self._sizes)]
                    return [self._store(k, self._blend([here]), wrapped)]
                case "chequered":
                    parity = Expr.bitand(reduce(Expr.add, own), self._say.number(1))
                    beside = [
                        self._load("dst", k, [*own[:-1], self._say.plus(own[-1], by)])
                        for by in (-1, 1)
                    ]
                    update = [self._store(k, self._blend([here, *beside]))]
                    is_inside = self._say.away_from_edges(own[-1:], self._sizes[-1:], 1)
                    return [
                        Node.if_then(
                            Expr.and_(Expr.eq(parity, self._say.number(0)), is_inside), update
                        )
                    ]
            others = {"map": [], "update": [self._load("dst", k, own)]}.get(kind)
            if others is None:
                others = [self._load("src", k, places) for places in around]
            store = self._store(k, self._blend([here, *others]))
            made = [Node.if_then(self._sometimes(here), [store]) if is_conditional else store]
            if kind == "update" and dice.chance(0.3):
                made.append(self._store(k, self._blend([self._load("dst", k, own)])))
            return made

        body = self._each_plane(cell)
        if has_flag:
            again = Expr.and_(
                self._sometimes(self._load("src", Expr.i32(0), own)),
                Expr.lt(Expr.round_index(), u32(2)),
            )
            body.append(Node.if_then(again, [Node.store("word", u32(0), u32(1))]))
        return body

    def _looped(self, plane: Expr, edge: str) -> list[Node]:
        """Offsets from a loop's counter, through a local array, and perhaps with a `continue`."""
        dice, say, dtype = self._dice, self._say, self._layout.dtype
        name = f"row{len(self._memory)}"
        self._memory.append(BufferDecl.local(name, (2, 3), dtype))
        outer, say.before = say.before, []
        axis, counter = dice.between(0, len(self._places) - 1), Expr.var("d")
        moved = say.plus(Expr.add(self._places[axis], counter), -1)
        places = [
            *self._places[:axis],
            say.index(edge, moved, self._sizes[axis]),
            *self._places[axis + 1 :],
        ]
        skips = [Expr.eq(counter, say.number(1)), Expr.ge(moved, self._sizes[axis])]
        skip = [Node.if_then(dice.pick(skips), [Node.continue_()])] if dice.chance(0.5) else []
        body = [
            *skip,
            *say.before,
            Node.store(name, (u32(1), counter), self._load("src", plane, places)),
        ]
        say.before = outer
        stop = (
            say.number(3)
            if dice.chance(0.8)
            else say.plus(Expr.cast(Expr.scalar("one"), say.dtype), 2)
        )
        kept = [Expr.load(name, (u32(1), u32(k))) for k in range(4)]
        loop = Node.loop("d", say.number(0), stop, body)
        if dice.chance(0.4):
            first, end = (say.plus(self._places[axis], by) for by in (-1, 2))
            start = Expr.max(first, say.number(0)) if dice.chance(0.5) else first
            stop = Expr.min(self._sizes[axis], end) if dice.chance(0.5) else end
            loop = Node.loop(
                "e", start, stop, [Node.let("d", Expr.sub(Expr.var("e"), first)), *body]
            )
        return [loop, self._store(plane, self._blend(kept))]

    def _program(self, kind: str, body: list[Node]) -> Program:
        layout, rank = self._layout, len(self._layout.buffer_shape)
        buffers = [
            BufferDecl.read("src", 0, layout.dtype).with_rank(rank),
            BufferDecl.read_write("dst", 1, layout.dtype).with_rank(rank),
            BufferDecl.output("word", 2, U32),
        ]
        sizes = [
            ScalarDecl(f"size{axis}", self._dice.pick([I32, I32, U32, I64]))
            for axis in range(len(layout.shape))
        ]
        scalars = [*sizes, ScalarDecl("one", I32), ScalarDecl("k", U32)]
        workgroup = self._dice.pick([(32, 8), (16, 4), (64,), (8, 4, 2)])
        return Program.wrapped([*buffers, *self._memory], workgroup, body, scalars, kind)
