"""On a GPU, a tiled repeat is pairs of launches, from the arrays to copies of them and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from vyre_core.ir.node import statements
from vyre_core.ir.program import Program
from vyre_core.ir.terms import U32
from vyre_core.ir.types import DataType
from vyre_core.plan import words
from vyre_core.plan.builtins import fill_program
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import (
    MOST_ROUNDS,
    Dispatch,
    Loop,
    PlanStep,
    Scalar,
    Serial,
    View,
    in_rounds,
)
from vyre_core.schedule.costs import expected_rounds
from vyre_core.tiling import choice, settling
from vyre_core.tiling.blocks import in_blocks
from vyre_core.tiling.frame import Frame
from vyre_core.tiling.interior import Interior, interior_of
from vyre_core.tiling.rounds import Round, steps_of
from vyre_core.tiling.stencil import Stencil, Untiled
from vyre_core.tiling.streams import in_streams
from vyre_core.tiling.tile import Tile
from vyre_core.tiling.totals import accumulators, finishing, layouts

# A repeat must be this much quicker, and in all its runs take so long that compiling is no waste.
_LEAST_GAIN, _LEAST_SECONDS = 1.2, 2e-4
_ROUNDS_TO_SETTLE = 1000
_ALIGNMENT = 256

# Gives scratch memory of at least so many bytes, or None if memory is short.
Scratch = Callable[[int], View | None]


def in_pairs(
    loop: Loop, found: Round, device: DeviceInfo, runs: int, scratch: Scratch
) -> Iterator[PlanStep]:
    """Steps with the effects of a repeat that will run so often. Raises `Untiled` if none pay."""
    stencil, before = found.stencil, choice.untiled_seconds(found)
    needs = {"barriers", *(("f64", "atomics64") if layouts(stencil) else ())}
    if device.subgroup_size == 1 or not device.vector_bytes or needs - device.capabilities:
        raise Untiled(f"it needs a device with subgroups, vectors and {', '.join(sorted(needs))}")
    rounds = min(expected_rounds(loop), _ROUNDS_TO_SETTLE if loop.flag else MOST_ROUNDS)
    if before * rounds * runs < _LEAST_SECONDS:
        raise Untiled("it ends too soon to be worth compiling")
    interior = interior_of(stencil, found.shape)
    chosen = choice.choose(found, interior, device, rounds)
    if chosen is None:
        raise Untiled("no tile fits the device")
    if (gain := before / chosen.seconds) < _LEAST_GAIN:
        raise Untiled(f"the best tile is reckoned only {gain:.2f}x as fast")
    pair = _Pair(loop, found, chosen, _copies(found, chosen.tile, scratch), before, device)
    program = _program(stencil, interior, chosen.tile)
    return pair.tested(program) if loop.flag else pair.counted(program)


def _copies(found: Round, tile: Tile, scratch: Scratch) -> list[View]:
    """One of each written array, the state of a repeat with a flag, and the accumulators."""
    stencil = found.stencil
    views = {b.name: v for b, v in zip(stencil.declared.buffers, found.views, strict=True)}
    wanted = [*(views[name] for name in stencil.copied), View(0, 0, (settling.WORDS,), U32, 0)]
    summed = max((each.stop for each in accumulators(stencil, tile.depth)), default=0)
    wanted.append(View(0, 0, (summed,), DataType.U64, 0))
    sizes = (-(-view.nbytes // _ALIGNMENT) * _ALIGNMENT for view in wanted)
    *starts, size = accumulate(sizes, initial=0)
    if (memory := scratch(size)) is None:
        raise Untiled("there is no room for a second copy of its arrays")
    return [
        View(memory.slot, start, view.shape, view.dtype, memory.address + start)
        for view, start in zip(wanted, starts, strict=True)
    ]


@lru_cache(64)
def _program(stencil: Stencil, interior: Interior, tile: Tile) -> Program:
    return (in_streams if stencil.axes == 3 else in_blocks)(Frame(stencil, interior, tile))


class _Pair:
    """The two launches of a repeat, whose rounds took so many seconds `before`."""

    def __init__(
        self,
        loop: Loop,
        found: Round,
        chosen: choice.Choice,
        scratch: Sequence[View],
        before: float,
        device: DeviceInfo,
    ) -> None:
        self._loop, self._found, self._chosen, self._device = loop, found, chosen, device
        *self._copies, self._state, self._words = scratch
        stencil, tile = found.stencil, chosen.tile
        self._names = [buffer.name for buffer in stencil.declared.buffers]
        self._written = stencil.copied
        self._summed = accumulators(stencil, tile.depth)
        cells, core = (
            " x ".join(map(str, each[: stencil.axes])) for each in (tile.cells, tile.core)
        )
        self._label = f"up to {in_rounds(tile.depth)} in tiles of {cells} of [{steps_of(loop)}]"
        self._pairs = f"{loop.label}, tiled, with two launches as a round"
        kept = f"{core} of {chosen.planes} planes" if stencil.axes == 3 else core
        self._notes = f"each tile keeps {kept}", f"reckoned {before / chosen.seconds:.1f}x as fast"

    def _launch(self, program: Program, half: int, *scalars: Scalar) -> Dispatch:
        found, (tile, planes, _) = self._found, self._chosen
        views = dict(zip(self._names, found.views, strict=True))
        targets = [views[name] for name in self._written] if half else self._copies
        views |= dict(zip(self._written, self._copies, strict=True)) if half else {}
        views |= {found.stencil.flag: self._word(settling.RAISED)} if found.stencil.flag else {}
        across, down = tile.counts(found.shape)
        deep = -(-(*found.shape, 1, 1)[2] // planes)
        lanes = across * tile.subgroup, down * tile.subgroups, deep
        log = next((s.log for s in self._loop.body if isinstance(s, Dispatch) and s.log), None)
        given = *found.scalars, planes, *scalars, *(n for each in self._summed for n in each[2:])
        targets = [*targets, self._words] if self._summed else targets
        return Dispatch(
            program,
            (*views.values(), *targets),
            lanes,
            given,
            None,
            self._label,
            None,
            self._notes,
            log=log,
        )

    def counted(self, program: Program) -> Iterator[PlanStep]:
        loop, each = self._loop, 2 * self._chosen.tile.depth
        times, most = loop.limit or loop.times, -(-loop.times // each)
        pairs = self._word(settling.COUNT) if loop.limit else None
        if pairs:
            yield words.computing(pairs, words.parts, times, each, label=loop.label)
        if self._summed:
            # Other repeats share the memory, and one may have been cut short.
            lanes, fill = (self._words.length, 1, 1), fill_program(DataType.U64)
            yield Dispatch(fill, (self._words,), lanes, (0,), None, f"{loop.label}, clearing")
        views = dict(zip(self._names, self._found.views, strict=True))
        after = [*finishing(self._summed, views, self._words, self._device)]
        first, second = (self._launch(program, k, times, pairs or most, k) for k in (0, 1))
        body = first, *after, second, *after
        yield replace(loop, body=body, times=most, limit=pairs, rounds=None, label=self._pairs)
        if loop.rounds:
            yield words.computing(loop.rounds, words.same, times, label=loop.label)

    def tested(self, program: Program) -> Iterator[PlanStep]:
        loop, stencil = self._loop, self._found.stencil
        assert loop.flag is not None
        stores = statements(stencil.whole.body)
        value = next(node.args[-1].bits for node in stores if node.name == stencil.flag)
        first, second = (self._launch(program, k, *map(self._word, range(4))) for k in (0, 1))

        def count(phase: int) -> Dispatch:
            scalars = Serial(phase), loop.limit or loop.times, self._chosen.tile.depth, value
            label = f"{loop.label}, counting"
            return Dispatch(
                settling.counting(), (self._state,), words.ONE_LANE, scalars, None, label
            )

        # If no round runs, the flag stays as it is.
        yield words.computing(self._word(settling.FLAG), words.same, loop.flag, label=loop.label)
        yield count(settling.START)
        body = first, count(settling.AFTER_FIRST), second, count(settling.AFTER_SECOND)
        yield Loop(body, MOST_ROUNDS, self._word(settling.GOES_ON), None, self._pairs, loop.stop)
        yield from (count(settling.FIRST_AGAIN), first, count(settling.SECOND_AGAIN), second)
        for word, place in ((loop.flag, settling.FLAG), (loop.rounds, settling.ROUNDS)):
            if word:
                yield words.computing(word, words.same, self._word(place), label=loop.label)

    def _word(self, place: int) -> View:
        return self._state.part(place, 1)
