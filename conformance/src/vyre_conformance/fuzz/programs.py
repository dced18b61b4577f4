"""One random program, with its data and its launch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import starmap

from vyre_conformance.build import I32, I64, U32, U64, program, u32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.expressions import Expressions, types_of
from vyre_conformance.fuzz.spellings import EDGES, Spellings
from vyre_conformance.fuzz.statements import Memory, Output, Statements, Tally, commuting_atomics
from vyre_conformance.fuzz.trial import Launch, Trial, View
from vyre_conformance.values import Values
from vyre_core import BufferDecl, DataType, Expr
from vyre_core.plugin import ATOMICS, LANE_VALUES, DeviceInfo

_WORKGROUPS = ((64,), (64,), (128,), (256,), (32,), (96,), (1,), (7,), (16, 4), (3, 5), (8, 4, 2))


def random_program(seed: int, device: DeviceInfo) -> Trial:
    """A race-free program that keeps to the device's capabilities and subgroup size."""
    return _Draft(Dice("program", seed), device).trial(f"random_program({seed})")


def atomic_types(device: DeviceInfo) -> list[DataType]:
    """The types that have atomics on a device."""
    widest = 64 if "atomics64" in device.capabilities else 32
    atomic = ATOMICS["atomic_load"].types
    return [dtype for dtype in types_of(device) if dtype in atomic and dtype.bits <= widest]


class _Draft:
    def __init__(self, dice: Dice, device: DeviceInfo) -> None:
        self._dice = dice
        self._device = device
        self._types = types_of(device)
        self._subgroups = dice.chance(0.25)
        whole = device.subgroup_size if self._subgroups else 1
        self._workgroup = dice.pick([size for size in _WORKGROUPS if math.prod(size) % whole == 0])
        ranges = {1: [(60, 400)], 2: [(9, 32), (3, 12)], 3: [(5, 16), (3, 8), (2, 4)]}
        self._lanes = tuple(dice.between(*bounds) for bounds in ranges[len(self._workgroup)])
        # Lanes are numbered over whole workgroups, since some programs run those.
        pairs = zip(self._lanes, self._workgroup, strict=True)
        padded = [-(-lanes // size) * size for lanes, size in pairs]
        self._lane = _numbered("gid", padded)
        self._count = math.prod(padded) if len(padded) > 1 else self._lanes[0]
        self._most = math.prod(padded)
        self._arrays: dict[str, Values] = {}
        self._views: list[View] = []

    def trial(self, name: str) -> Trial:
        dice, types = self._dice, self._types
        # A few types stand out in each program, so that its values meet each other.
        favoured = [dice.pick(types) for _ in range(3)]
        reads = {f"in{place}": dtype for place, dtype in enumerate([*favoured, U32])}
        scalars = {f"s{place}": dice.pick(favoured) for place in range(dice.between(0, 3))}
        values = Expressions(dice, [*types, *favoured * 4], [(self._lane, U32)])
        for buffer, dtype in reads.items():
            self._bind(buffer, dtype, self._count + dice.pick([0, 0, 0, 5, -3]), edge_share=0.15)
            values.leaves += [(Expr.load(buffer, self._lane), dtype)] * 5
            values.gathered.append((buffer, dtype))
        values.leaves += [(Expr.scalar(scalar), dtype) for scalar, dtype in scalars.items()]
        values.leaves += [(Expr(dice.pick(LANE_VALUES)), U32) for _ in range(2)]

        shape = self._lanes[::-1]
        if len(shape) > 1:
            values.leaves += self._neighbours(name, shape, favoured[0])
            reads["grid"] = favoured[0]
        memory = self._memory(favoured)
        body = Statements(dice, values, memory, self._subgroups).body()
        writes = {view.array: view.dtype for view in self._views if view.array not in reads}
        size = math.prod(self._workgroup)
        tiles = [BufferDecl.workgroup(tile.name, size, tile.dtype) for tile in memory.tiles]
        declared = [*memory.locals, *tiles]
        code = program(
            body, reads, writes, scalars, declared, self._workgroup, "random", {"grid": len(shape)}
        )
        numbers = tuple((dice.number(dtype),) for dtype in scalars.values())
        launch = Launch(code, tuple(self._views), self._lanes, scalars=numbers)
        return Trial(name, self._arrays, (launch,))

    def _neighbours(
        self, name: str, shape: tuple[int, ...], dtype: DataType
    ) -> list[tuple[Expr, DataType]]:
        """Loads around the lane's place in a buffer with the launch's axes."""
        dice, cells = Dice("neighbours", name), math.prod(shape)
        self._arrays["grid"] = dice.data(dtype, cells)
        self._views.append(View("grid", dtype, 0, cells, shape))
        say, letters = Spellings(dice, I32), "xyz"[: len(shape)][::-1]

        def index(axis: int, letter: str) -> Expr:
            moved = say.plus(Expr.cast(Expr(f"gid_{letter}"), I32), dice.between(-2, 2))
            edge = dice.pick([edge for edge in EDGES if edge not in ("corrected", "variable")])
            return say.index(edge, moved, Expr.cast(Expr.shape("grid", axis), I32))

        return [
            (Expr.load("grid", tuple(starmap(index, enumerate(letters)))), dtype) for _ in range(5)
        ]

    def _memory(self, favoured: Sequence[DataType]) -> Memory:
        dice, atomic = self._dice, atomic_types(self._device)
        self._bind("trace", U32, self._count)
        memory = Memory(Output("trace", U32, self._lane), _numbered("local_id", self._workgroup))
        for place in range(dice.between(1, 3)):
            memory.outputs.append(self._output(f"out{place}", dice.pick(favoured)))
        if dice.chance(0.25):
            memory.atomic_outputs.append(self._output("cells", dice.pick(atomic)))
        if dice.chance(0.3):
            dtype = dice.pick(atomic)
            self._bind("tally", dtype, dice.pick([1, 5, 64, 200]))
            memory.tallies.append(Tally("tally", dtype, commuting_atomics(dice, dtype)))
        if dice.chance(0.3) and "atomics64" in self._device.capabilities:
            floats = [dtype for dtype in self._types if dtype.is_float]
            dtype = dice.pick([*floats * 3, U32, I64, DataType.U8])
            self._bind("summed", dtype, dice.pick([1, 5, 64]))
            memory.tallies.append(Tally("summed", dtype, (dice.pick(["sum", "total"]),)))
        if dice.chance(0.4):
            memory.locals.append(BufferDecl.local("own", dice.between(1, 8), dice.pick(favoured)))
        if "barriers" in self._device.capabilities and dice.chance(0.3):
            for place, dtype in enumerate([dice.pick(favoured), dice.pick(atomic)]):
                atomics = commuting_atomics(dice, dtype) if dtype in atomic else ()
                memory.tiles.append(Tally(f"tile{place}", dtype, atomics))
        return memory

    def _output(self, name: str, dtype: DataType) -> Output:
        dice, lane, most = self._dice, self._lane, self._most
        self._bind(name, dtype, self._count + dice.pick([0, 0, 3, -5]))
        stride = dice.pick([stride for stride in (7, 11, 13, 17) if math.gcd(stride, most) == 1])
        permutations = [
            Expr.bitxor(lane, u32(dice.between(1, 40))),
            Expr.sub(Expr.cast(lane, I32), Expr.i32(3)),
            Expr.sub(Expr.i64(self._count - 1), Expr.cast(lane, I64)),
            Expr.add(Expr.cast(lane, U64), Expr.u64(2)),
            Expr.rem(Expr.mul(lane, u32(stride)), u32(most)),
        ]
        return Output(name, dtype, dice.pick(permutations) if dice.chance(0.4) else lane)

    def _bind(self, name: str, dtype: DataType, count: int, edge_share: float = 0) -> None:
        self._arrays[name] = self._dice.data(dtype, count, edge_share)
        self._views.append(View(name, dtype, 0, count))


def _numbered(value: str, sizes: Sequence[int]) -> Expr:
    """One number for a lane value's axes, x fastest."""
    number, stride = Expr(f"{value}_x"), 1
    for axis, size in zip("yz", sizes[:-1], strict=False):
        stride *= size
        number = Expr.add(number, Expr.mul(Expr(f"{value}_{axis}"), u32(stride)))
    return number
