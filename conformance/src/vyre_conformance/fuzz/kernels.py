"""The fixed pool of small programs that random sequences launch.

A buffer's name says how the lanes use it, and so what it may overlap:

| Name      | Use                                       |
|-----------|-------------------------------------------|
| a, b      | read at the lane's own index              |
| x, y      | read and written at the lane's own index  |
| far       | read anywhere                             |
| scattered | written anywhere, without a race          |
| given     | one u32 that is read                      |
| word      | one u32 that is written, without a race   |
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from vyre_conformance.build import BOOL, GID, I32, INTEGERS, U32, own, program, put, u32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.expressions import Expressions, Typed, digest
from vyre_conformance.fuzz.statements import commuting_atomics
from vyre_conformance.fuzz.usage import names_in
from vyre_core import BufferDecl, DataType, Expr, Node, Program

OWN_BUFFERS = ("a", "b", "x", "y")
VARIANTS = 2
_READ = ("a", "b", "far", "given")
_WRITTEN = ("x", "y", "scattered", "word")


@cache
def kernel(kind: str, source: DataType, target: DataType, variant: int) -> Program:
    """A program of one of `KINDS`. Only "convert" and "tally" take two different types."""
    return _Kernel(kind, source, target, variant).build()


class _Kernel:
    def __init__(self, kind: str, source: DataType, target: DataType, variant: int) -> None:
        self.name = f"{kind}_{source}_{target}_{variant}"
        self.kind, self.source, self.target, self.variant = kind, source, target, variant
        self.dice = Dice(self.name)
        self.workgroup: tuple[int, ...] = (self.dice.pick([64, 128, 256]),)
        self.memory: list[BufferDecl] = []

    def build(self) -> Program:
        body = KINDS[self.kind](self)
        reads = {name: U32 if name == "given" else self.source for name in _READ}
        writes = {name: U32 if name == "word" else self.target for name in _WRITTEN}
        scalars = {"k": self.source, "stop": U32, "size": U32}
        # A first build with everything declared shows what the body uses.
        used = names_in(program(body, reads, writes, scalars, self.memory, self.workgroup))
        reads, writes, scalars = (
            {name: dtype for name, dtype in group.items() if name in used}
            for group in (reads, writes, scalars)
        )
        return program(body, reads, writes, scalars, self.memory, self.workgroup, self.name)

    def stir(self, value: Expr, *others: Expr) -> Expr:
        """A random function of the value, which hundreds of rounds do not wear down."""
        dtype = self.source
        leaves: list[Typed] = [(leaf, dtype) for leaf in (value, value, *others)]
        noise = Expressions(self.dice, [dtype, U32, I32, BOOL], [*leaves, (GID, U32)]).of(dtype, 2)
        if dtype is BOOL:
            noise = Expr.ne(noise, Expr.lt(Expr.rem(GID, u32(7)), u32(3)))
        elif dtype.is_float:
            noise = Expr.add(self._tamed(noise), Expr.cast(Expr.rem(GID, u32(61)), dtype))
        else:
            noise = Expr.add(Expr.shr(noise, u32(1)), Expr.cast(GID, dtype))
        for other in (*others, noise):
            value = self._blend(value, other)
        return value

    def _blend(self, first: Expr, second: Expr) -> Expr:
        dtype = self.source
        if dtype is BOOL:
            return Expr.ne(first, second)
        if dtype.is_float:
            kept = Expr.mul(first if self.variant else self._tamed(first), Expr.literal(0.7, dtype))
            return Expr.sub(kept, Expr.mul(self._tamed(second), Expr.literal(0.3, dtype)))
        return Expr.add(Expr.rotl(first, u32(3)), second)

    def _tamed(self, value: Expr) -> Expr:
        ordinary = Expr.lt(Expr.abs(value), Expr.literal(1e6, self.source))
        return Expr.select(ordinary, value, Expr.literal(1.25, self.source))

    def sometimes(self, value: Expr) -> Expr:
        """A condition on the value that holds in about a third of the lanes."""
        return Expr.eq(Expr.rem(Expr.add(digest(value, self.source), GID), u32(3)), u32(0))

    def typed(self, word: Expr) -> Expr:
        """A u32 as a value of the kernel's type."""
        return Expr.cast(Expr.bitand(word, u32(1)) if self.source is BOOL else word, self.source)


def _map(k: _Kernel) -> list[Node]:
    if not k.variant:
        return [put("x", k.stir(own("a")))]
    # The kernel language indexes like this.
    index = Expr.var("i")
    value = k.stir(Expr.load("a", index), Expr.scalar("k"))
    return [Node.let("i", Expr.cast(GID, I32)), Node.store("x", index, value)]


def _update(k: _Kernel) -> list[Node]:
    other = k.typed(Expr.round_index()) if k.variant else Expr.scalar("k")
    return [put("x", k.stir(own("x"), other))]


def _zip(k: _Kernel) -> list[Node]:
    return [put("x", k.stir(own("a"), own("x" if k.variant else "b")))]


def _pair(k: _Kernel) -> list[Node]:
    """Loads that follow stores, which must see them if the two buffers are one."""
    first = put("x", k.stir(own("y" if k.variant else "a")))
    return [first, put("y", k.stir(own("a"), own("x"), own("y")))]


def _convert(k: _Kernel) -> list[Node]:
    return [put("x", Expr.cast(own("a"), k.target))]


def _expose(k: _Kernel) -> list[Node]:
    """Stores what a register may hold in another form: NaNs, and bits beyond a narrow type."""
    a = own("a")
    if k.source.is_float:
        spoilt = Expr.neg(Expr.sqrt(a)) if k.variant else Expr.copysign(Expr.div(a, a), own("x"))
        return [put("x", Expr.select(k.sometimes(a), spoilt, a))]
    return [put("x", a if k.source is BOOL or k.variant else Expr.sub(Expr.mul(a, a), a))]


def _conditional(k: _Kernel) -> list[Node]:
    otherwise = [put("y", k.stir(own("y")))] if k.variant else []
    return [Node.if_then_else(k.sometimes(own("a")), [put("x", k.stir(own("a")))], otherwise)]


def _early_return(k: _Kernel) -> list[Node]:
    if not k.variant:
        leave = Node.if_then(Expr.ge(GID, Expr.scalar("size")), [Node.return_()])
        return [leave, put("x", k.stir(own("a")))]
    leave = Node.if_then(k.sometimes(own("x")), [Node.return_()])
    return [Node.loop("turn", u32(0), u32(2), [put("x", k.stir(own("x"), own("a"))), leave])]


def _local(k: _Kernel) -> list[Node]:
    """Reads a local array before it writes it, so the array must start as zeros each time."""
    k.memory.append(BufferDecl.local("kept", 3, k.source))
    slot = Expr.rem(digest(own("a"), k.source), u32(3 + k.variant))
    keep = Node.store("kept", slot, k.stir(own("a"), Expr.load("kept", slot)))
    return [keep, put("x", k.stir(own("a"), Expr.load("kept", u32(1))))]


def _place(k: _Kernel) -> list[Node]:
    k.workgroup = (k.dice.pick([7, 32, 96, 256]),)
    sizes = [Expr.lanes_x(), Expr.num_workgroups_x(), Expr.buffer_len("a")]
    places = [Expr.local_id_x(), Expr.workgroup_id_x(), Expr.workgroup_size_x()]
    words = sizes if k.variant else [*places, Expr.subgroup_lane()]
    return [put("x", k.stir(own("a"), *map(k.typed, words)))]


def _stencil(k: _Kernel) -> list[Node]:
    dtype = I32 if k.variant else U32
    index = Expr.cast(GID, I32) if k.variant else GID
    left = Expr.sub(index, Expr.literal(1, dtype))
    right = Expr.add(index, Expr.literal(k.dice.between(1, 2), dtype))
    around = [Expr.load("far", place) for place in (left, index, right)]
    return [Node.store("x", index, k.stir(*around))]


def _gather(k: _Kernel) -> list[Node]:
    length = Expr.buffer_len("far")
    index = Expr.rem(Expr.add(digest(own("a"), k.source), GID), Expr.add(length, u32(2)))
    mirrored = Expr.sub(Expr.sub(length, u32(1)), GID)
    return [put("x", k.stir(Expr.load("far", mirrored if k.variant else index)))]


def _scatter(k: _Kernel) -> list[Node]:
    index = Expr.add(GID, u32(1)) if k.variant else Expr.bitxor(GID, u32(37))
    return [Node.store("scattered", index, k.stir(own("a")))]


def _broadcast(k: _Kernel) -> list[Node]:
    shared = Expr.load("far", u32(1)) if k.variant else k.typed(Expr.load("given", u32(0)))
    return [put("x", k.stir(own("x"), shared))]


def _flag(k: _Kernel) -> list[Node]:
    """Sets the word in the rounds before `stop`, or a round longer if some lane asks."""
    watched = own("x" if k.variant else "a")
    stop = Expr.add(Expr.scalar("stop"), Expr.cast(k.sometimes(watched), U32))
    again = Expr.lt(Expr.add(Expr.round_index(), u32(1)), stop)
    flag = Node.if_then(again, [Node.store("word", u32(0), u32(1))])
    return [put("x", k.stir(watched)), flag] if k.variant else [flag]


def _count(k: _Kernel) -> list[Node]:
    if k.variant:
        word = Expr.add(Expr.mul(Expr.load("word", u32(0)), u32(5)), digest(own("a"), k.source))
        advance = Node.store("word", u32(0), Expr.rem(word, Expr.scalar("size")))
        return [Node.if_then(Expr.eq(GID, u32(0)), [advance])]
    return [Node.if_then(k.sometimes(own("a")), [Node.atomic("add", "word", u32(0), u32(1))])]


def _tally(k: _Kernel) -> list[Node]:
    word = Expr.add(digest(own("a"), k.source), GID)
    atomic = k.dice.pick(commuting_atomics(k.dice, k.target)) if k.variant else "add"
    index = Expr.rem(word, u32(k.dice.pick([5, 64])))
    return [Node.atomic(atomic, "scattered", index, Expr.cast(word, k.target))]


def _barrier(k: _Kernel) -> list[Node]:
    k.memory.append(BufferDecl.workgroup("tile", k.workgroup[0], k.source))
    lane = Expr.local_id_x()
    share = Node.store("tile", lane, k.stir(own("a"), Expr.load("tile", lane)))
    neighbour = Expr.load("tile", Expr.add(lane, u32(33 if k.variant else 1)))
    return [share, Node.barrier(), put("x", k.stir(own("a"), neighbour))]


def _subgroup(k: _Kernel) -> list[Node]:
    shuffled = Expr.subgroup_shuffle(own("a"), Expr.add(Expr.subgroup_lane(), u32(3)))
    summed = k.variant and k.source in INTEGERS
    return [put("x", k.stir(own("a"), Expr.subgroup_add(own("a")) if summed else shuffled))]


def _plane(k: _Kernel) -> list[Node]:
    k.workgroup = (16, 4)
    if k.variant:
        # It looks lane-wise, but several lanes have each `gid_x`.
        return [Node.if_then(Expr.eq(Expr.gid_y(), u32(1)), [put("x", k.stir(own("a")))])]
    index = Expr.add(Expr.mul(Expr.gid_y(), Expr.lanes_x()), GID)
    return [Node.store("scattered", index, k.stir(Expr.load("far", index)))]


_LANEWISE = (
    _map,
    _update,
    _zip,
    _pair,
    _convert,
    _expose,
    _conditional,
    _early_return,
    _local,
    _place,
)
_ACROSS = (_stencil, _gather, _scatter, _broadcast, _flag, _count, _tally, _barrier, _subgroup)
KINDS: dict[str, Callable[[_Kernel], list[Node]]] = {
    body.__name__[1:]: body for body in (*_LANEWISE, *_ACROSS, _plane)
}
