"""Random sequences, shaped to tempt an optimiser into fusing what it must not."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from vyre_conformance.build import U8, U32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.expressions import types_of
from vyre_conformance.fuzz.kernels import OWN_BUFFERS, VARIANTS, kernel
from vyre_conformance.fuzz.programs import atomic_types
from vyre_conformance.fuzz.trial import Action, Copy, Fill, Launch, Repeat, Swap, Trial, View, When
from vyre_conformance.values import Values
from vyre_core import BufferDecl, DataType, Program, ScalarDecl
from vyre_core.plugin import DeviceInfo

CALLS = 2
_MOST_ROUNDS = 300
_LANEWISE = {
    "map": 6,
    "update": 6,
    "zip": 4,
    "pair": 3,
    "convert": 3,
    "expose": 3,
    "conditional": 3,
    "early_return": 3,
    "local": 1,
    "place": 2,
}
_ACROSS = {
    "stencil": 7,
    "gather": 3,
    "scatter": 1,
    "broadcast": 3,
    "flag": 1,
    "count": 2,
    "tally": 2,
    "barrier": 2,
    "subgroup": 2,
    "plane": 2,
}


def random_sequence(seed: int, device: DeviceInfo) -> Trial:
    """A race-free sequence that keeps to the device's capabilities. It is called twice."""
    return _Draft(Dice("sequence", seed), device).trial(f"random_sequence({seed})")


class _Draft:
    def __init__(self, dice: Dice, device: DeviceInfo) -> None:
        self._dice = dice
        self._device = device
        self._lanes = self._lane_count()
        # How often anything is out of the ordinary. Where nothing is, long runs of steps fuse.
        self._oddness = dice.pick([0, 0.04, 0.12, 0.3])
        types = types_of(device)
        common = [dtype for dtype in types if dtype.bits == 32]
        self._types = [dice.pick([*types, *common]) for _ in range(dice.pick([1, 1, 2, 2, 3]))]
        self._arrays: dict[str, Values] = {}
        self._data: list[View] = []
        for dtype in self._types * (3 if len(self._types) == 1 else 2):
            self._new_data(dtype)
        self._words = [self._new_word()]
        self._arrays["words"] = np.array([dice.between(0, self._lanes) for _ in range(3)], "u4")
        self._words += [View("words", U32, first, 1) for first in range(3)]
        self._last = self._data[0]

    def trial(self, name: str) -> Trial:
        steps = self._steps(self._dice.between(2, 7), depth=0, rounds=1)
        ranges = tuple(self._range() for _ in range(self._dice.between(0, 4)))
        return Trial(name, self._arrays, steps, ranges, CALLS)

    def _odd(self) -> bool:
        return self._dice.chance(self._oddness)

    def _lane_count(self) -> int:
        dice = self._dice
        if dice.chance(0.04):
            return 20_000 + dice.between(0, 3)
        round_count = dice.pick([1, 32, 64, 256, 1024, 2048])
        return dice.pick([round_count, dice.between(1, 300), dice.between(1, 3000)])

    def _new_data(self, dtype: DataType) -> View:
        dice, name = self._dice, f"d{len(self._data)}"
        length = self._lane_count() if self._odd() else self._lanes
        # Spare elements leave room for slices, and show a write past the end of a view.
        spare = dice.pick([0, 8, 19])
        self._arrays[name] = dice.data(dtype, length + spare, edge_share=0.05)
        self._data.append(View(name, dtype, dice.between(0, spare) if self._odd() else 0, length))
        return self._data[-1]

    def _new_word(self, value: int | None = None) -> View:
        name = f"w{len(self._arrays)}"
        value = self._dice.between(0, self._lanes + 2) if value is None else value
        self._arrays[name] = np.array([value], "u4")
        return View(name, U32, 0, 1)

    def _view(self, dtype: DataType, follows: bool = False) -> View:
        """Some data as `dtype`. With `follows`, most often what the last step wrote."""
        dice = self._dice
        fitting = [view for view in self._data if view.dtype is dtype]
        view = dice.pick(self._data if self._odd() or not fitting else fitting)
        alike = self._last.dtype is dtype or self._last.dtype.bits == dtype.bits
        if follows and alike and dice.chance(0.6):
            view = self._last
        room = self._arrays[view.array].nbytes // dtype.itemsize
        first, length = view.span.start // dtype.itemsize, view.length
        if self._odd():
            first = dice.pick([0, 1, 2, 3, 4, 5, room // 2])
        if self._odd():
            length = dice.pick([room, max(length - 1, 0), dice.between(0, room)])
        first = min(first, room)
        return View(view.array, dtype, first, min(length, room - first))

    def _range(self) -> View:
        name = self._dice.pick(list(self._arrays))
        size = self._arrays[name].nbytes
        first = self._dice.between(0, size)
        return View(name, U8, first, self._dice.between(0, min(size - first, 99)))

    def _steps(self, number: int, depth: int, rounds: int) -> tuple[Action, ...]:
        """Steps inside `depth` repeats, which run them `rounds` times in all."""
        dice = self._dice
        across = dice.pick([0, 0.15, 0.5])
        steps: list[Action] = []
        for _ in range(number):
            if depth < 3 and dice.chance(0.22 if depth == 0 else 0.15):
                steps.append(self._repeat(depth, rounds))
            elif depth < 3 and dice.chance(0.04):
                body = self._steps(dice.between(1, 2), depth + 1, rounds)
                steps.append(When(body, dice.pick(self._words)))
            elif dice.chance(0.15 if depth else 0.02):
                steps.append(self._swap())
            elif dice.chance(0.12):
                steps.append(self._fill() if dice.chance(0.5) else self._copy())
            else:
                kinds = _ACROSS if dice.chance(across) else _LANEWISE
                steps.append(self._launch(dice.weighted(kinds)))
        return tuple(steps)

    def _repeat(self, depth: int, rounds: int) -> Repeat:
        dice = self._dice
        counts = {0: 2, 1: 3, 2: 6, 3: 6, 4: 3, 5: 3, 9: 3, 70: 2, 300: 1}
        times = dice.weighted({n: w for n, w in counts.items() if n * rounds <= _MOST_ROUNDS})
        body = list(self._steps(dice.between(1, 3), depth + 1, rounds * max(times, 1)))
        flag = dice.pick(self._words) if times and dice.chance(0.35) else None
        if flag and dice.chance(0.9):
            body.insert(dice.between(0, len(body)), self._launch("flag", flag, times))
        # A new word, since what the counter holds while the rounds run is not specified.
        counter = self._new_word() if dice.chance(0.6 if flag else 0.2) else None
        if counter:
            self._words.append(counter)
        count = self._new_word(times) if dice.chance(0.2) else times
        return Repeat(tuple(body), count, flag, counter)

    def _fill(self) -> Fill:
        dice = self._dice
        if dice.chance(0.5):
            counts = tuple(dice.between(0, self._lanes + 1) for _ in range(CALLS))
            return Fill(dice.pick(self._words), counts)
        self._last = view = self._view(dice.pick(self._types))
        return Fill(view, tuple(dice.number(view.dtype) for _ in range(CALLS)))

    def _copy(self) -> Copy:
        dice = self._dice
        if dice.chance(0.15):
            return Copy(dice.pick(self._words), dice.pick(self._words))
        dtype = dice.pick(self._types)
        src, dst = self._view(dtype, follows=True), self._view(dtype)
        length = min(src.length, dst.length)
        self._last = dst
        return Copy(src._replace(length=length), dst._replace(length=length))

    def _swap(self) -> Swap | Copy:
        """The two ends of a copy, unless they overlap."""
        copy = self._copy()
        return copy if copy.src.overlaps(copy.dst) else Swap(copy.src, copy.dst)

    def _launch(self, kind: str, word: View | None = None, times: int = 3) -> Launch:
        dice, code = self._dice, self._program(kind)
        views = self._race_free_views(code, word)
        for buffer, view in zip(code.bound_buffers, views, strict=True):
            if buffer.name in ("x", "scattered"):
                self._last = view
        scalars = tuple(self._given(scalar, times) for scalar in code.scalars)
        limit = dice.pick(self._words) if dice.chance(self._oddness / 2) else None
        if kind == "plane":
            rows = dice.between(2, 9)
            return Launch(code, views, (-(-self._lanes // rows), rows), None, scalars, limit)
        lanes = self._lanes
        if self._odd():
            lanes = dice.pick([0, 1, lanes - 1, lanes + 1, lanes + 70, self._lane_count()])
        if not self._odd():
            return Launch(code, views, (lanes,), None, scalars, limit)
        grid = dice.pick([None, (-(-lanes // code.workgroup[0]),)])
        return Launch(code, views, None, grid, scalars, limit)

    def _program(self, kind: str) -> Program:
        dice = self._dice
        if kind == "barrier" and "barriers" not in self._device.capabilities:
            kind = "stencil"
        source = target = dice.pick(self._types)
        if kind == "convert":
            return kernel(kind, source, dice.pick(self._types), 0)
        if kind == "tally":
            target = dice.pick([t for t in atomic_types(self._device) if t.is_integer])
        return kernel(kind, source, target, dice.between(0, VARIANTS - 1))

    def _given(self, scalar: ScalarDecl, times: int) -> tuple[float, ...] | View:
        """A scalar's value in each call, or an element of the data."""
        if scalar.name not in ("stop", "size") and self._dice.chance(0.1):
            view = self._view(scalar.dtype, follows=True)
            if view.length:
                return view._replace(length=1)
        return tuple(self._scalar(scalar, times) for _ in range(CALLS))

    def _scalar(self, scalar: ScalarDecl, times: int) -> float:
        if scalar.name == "stop":
            return self._dice.between(0, times + 2)
        if scalar.name == "size":
            return self._dice.between(self._lanes // 2, self._lanes + 2)
        return self._dice.number(scalar.dtype)

    def _race_free_views(self, code: Program, word: View | None) -> tuple[View, ...]:
        while True:
            for _ in range(20):
                views = tuple(self._operand(buffer, word) for buffer in code.bound_buffers)
                if not _may_race(code, views):
                    return views
            self._new_data(code.bound_buffers[-1].dtype)

    def _operand(self, buffer: BufferDecl, word: View | None) -> View:
        if buffer.name in ("word", "given"):
            return word or self._dice.pick(self._words)
        return self._view(buffer.dtype, follows=buffer.kind == "read")


def _may_race(code: Program, views: Sequence[View]) -> bool:
    """Written bytes may be bound twice only if each lane has the same ones in both buffers."""
    bound = zip((buffer.name for buffer in code.bound_buffers), views, strict=True)
    for (name, view), (other_name, other) in combinations(bound, 2):
        if view.overlaps(other) and {name, other_name} & code.written:
            in_step = (view.first, view.dtype.bits) == (other.first, other.dtype.bits)
            if not (in_step and name in OWN_BUFFERS and other_name in OWN_BUFFERS):
                return True
    return False
