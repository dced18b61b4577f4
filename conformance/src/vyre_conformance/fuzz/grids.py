"""Random sequences on grids of up to three axes, in the spellings that people use."""

from __future__ import annotations

import math

import numpy as np

from vyre_conformance.build import F32, U8, U32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.expressions import types_of
from vyre_conformance.fuzz.stencils import KINDS, Layout, Stencil
from vyre_conformance.fuzz.trial import Action, Launch, Repeat, Trial, View
from vyre_core.plugin import DeviceInfo

_CALLS = 2

# The longest rows have an interior even where a thread takes 16 lanes, and 32 threads go together.
_WIDTHS = (1, 3, 4, 8, 16, 18, 19, 32, 33, 48, 64, 130, 256, 400, 403, 512, 1600)
_HEIGHTS = (1, 2, 3, 5, 8, 9, 16, 18, 35)
# A GPU gives a thread several rows, and splits off the interior, only for millions of lanes.
_LARGE = ((1032, 2048), (1027, 2052), (1029, 2050), (19, 110, 1024), (18, 114, 1028))


def random_grids(seed: int, device: DeviceInfo, most_cells: int = 30_000) -> Trial:
    """A race-free sequence of stencils and maps on arrays of one shape. It is called twice."""
    dice = Dice("grids", seed)
    axes = dice.pick([1, 2, 2, 2, 2, 3, 3])
    shape = (most_cells + 1,) * axes
    while math.prod(shape) > most_cells:
        shape = (*(dice.pick(_HEIGHTS) for _ in range(axes - 1)), dice.pick(_WIDTHS))
    draft = _Draft(dice, device, shape)
    return draft.trial(f"random_grids({seed})", draft.sequence(), _CALLS)


def large_grid(seed: int, device: DeviceInfo) -> Trial:
    """One such step, on two million elements."""
    dice = Dice("large grid", seed)
    draft = _Draft(dice, device, dice.pick(_LARGE))
    return draft.trial(f"large_grid({seed})", [draft.launch(1)], 1)


class _Draft:
    def __init__(self, dice: Dice, device: DeviceInfo, shape: tuple[int, ...]) -> None:
        self._dice = dice
        types, axes = types_of(device), len(shape)
        dtype = dice.pick([*types, *(t for t in (F32, F32, U32, U32, U8) if t in types)])
        flat, transposed = axes > 1 and dice.chance(0.2), dice.chance(0.12)
        planes = dice.between(1, 3) if axes < 3 and dice.chance(0.2) else 0
        self._layout = layout = Layout(shape, dtype, flat, planes, transposed)
        length, first = math.prod(layout.buffer_shape), dice.pick([0] * 9 + [1, 4])
        # Spare elements on both sides show a write past the end of a view.
        self._arrays = {name: dice.data(dtype, length + 8, edge_share=0.02) for name in "abc"}
        self._grids = [View(name, dtype, first, length, layout.buffer_shape) for name in "abc"]
        self._arrays["words"] = np.array([0, 0, max(shape[-1] - 3, 1)], np.uint32)
        self._flag, self._rounds, self._limit = (View("words", U32, place, 1) for place in range(3))
        self._last = self._grids[0]
        # Where maps abound, long runs of steps fuse.
        self._kinds = KINDS if dice.chance(0.65) else {"map": 3, "update": 3, "stencil": 1}

    def trial(self, name: str, steps: list[Action], calls: int) -> Trial:
        return Trial(name, self._arrays, tuple(steps), (), calls)

    def sequence(self) -> list[Action]:
        dice, steps = self._dice, list[Action]()
        for _ in range(dice.between(1, 3)):
            if dice.chance(0.35):
                body = tuple(self.launch(_CALLS) for _ in range(dice.between(1, 2)))
                flag, rounds = (
                    word if dice.chance(0.25) else None for word in (self._flag, self._rounds)
                )
                steps.append(Repeat(body, dice.between(1, 4), flag, rounds))
            else:
                steps.append(self.launch(_CALLS))
        return steps

    def launch(self, calls: int) -> Launch:
        dice, kind = self._dice, self._dice.weighted(self._kinds)
        src = self._last if dice.chance(0.7) else dice.pick(self._grids)
        in_place = kind in ("map", "update") and dice.chance(0.3)
        self._last = dst = (
            src if in_place else dice.pick([grid for grid in self._grids if grid != src])
        )
        stencil = Stencil(dice, kind, self._layout)
        numbers = tuple(dice.between(0, 99) for _ in range(calls))
        scalars = (*((size,) * calls for size in (*self._layout.shape, 1)), numbers)
        limit = (
            self._limit
            if kind != "push" and "lanes_x" not in stencil.program.ops and dice.chance(0.05)
            else None
        )
        return Launch(stencil.program, (src, dst, self._flag), stencil.lanes, None, scalars, limit)
