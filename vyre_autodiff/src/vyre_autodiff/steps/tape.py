"""Steps without a repeat among them: forwards, saving what their adjoints need, and backwards."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

import vyre_core as vy
from vyre_autodiff.kernels.effects import Buffer
from vyre_autodiff.kernels.programs import Generated
from vyre_autodiff.kernels.setting import LAST
from vyre_autodiff.steps import moves
from vyre_autodiff.steps.blocks import Block
from vyre_autodiff.steps.context import Context
from vyre_autodiff.steps.operands import Differentiated, differentiated, key_of
from vyre_autodiff.steps.replays import own_param, replayed
from vyre_autodiff.steps.tree import Launch, Swap, Tree, When


@dataclass(eq=False)
class _Track:
    """A part of a tape, which has this shape in each slot."""

    shape: tuple[int, ...]
    dtype: vy.DataType


_Tracks = dict[_Track, vy.Array]
# Makes steps, once a tape has been allocated.
_Maker = Callable[[_Tracks], list[vy.Step]]
# The track that holds an array as it is now.
_Saved = dict[tuple[object, ...], tuple[Block | None, _Track]]


class Tape:
    """For steps within `depth` repeats. `lost` is overwritten after them, before their adjoints.

    If the tape `has_slots`, they are the body of the innermost, and it has one for each round.
    """

    def __init__(
        self, context: Context, trees: Sequence[Tree], lost: Set[Block], depth: int, has_slots: bool
    ) -> None:
        self._context, self._depth, self._has_slots = context, depth, has_slots
        self._tracks: list[_Track] = []
        self.stack_words = 0
        self._forward, self._backward = self._planned(trees, lost, {})

    @property
    def slot_bytes(self) -> int:
        """The size of one slot."""
        return sum(math.prod(each.shape) * each.dtype.itemsize for each in self._tracks)

    @property
    def most_slots(self) -> int:
        """A buffer has fewer than 2^32 elements."""
        return max(1, (1 << 31) // max((math.prod(each.shape) for each in self._tracks), default=1))

    def steps(self, slots: int = 1) -> tuple[list[vy.Step], list[vy.Step]]:
        """Those forwards and those backwards, on a new tape."""
        axes, empty = (slots,) if self._has_slots else (), self._context.backend.empty
        tracks = {each: empty((*axes, *each.shape), each.dtype) for each in self._tracks}
        return _made(self._forward, tracks), _made(self._backward, tracks)

    def _planned(
        self, trees: Sequence[Tree], lost: Set[Block], saved: _Saved
    ) -> tuple[list[_Maker], list[_Maker]]:
        context, forward, backward = self._context, list[_Maker](), list[_Maker]()
        last_writes = {block: k for k, tree in enumerate(trees) for block in context.writes([tree])}
        for place, tree in enumerate(trees):
            written = context.writes([tree])
            used = context.reads([tree]) | written
            gone = {block for block in used if block in lost or last_writes.get(block, -1) >= place}
            is_active = not written.isdisjoint(context.adjoints)
            if is_active and isinstance(tree, When):
                backward.append(self._when(tree, gone, saved, forward))
            else:
                if is_active and isinstance(tree, Launch):
                    backward.append(self._launch(tree, gone, saved, forward))
                elif is_active and isinstance(tree, Swap):
                    a, b = map(context.adjoint, tree.reads)
                    assert a is not None
                    assert b is not None
                    backward.append(_fixed([vy.swap(a, b)]))
                known = self._depth - self._has_slots
                forward.append(_fixed(replayed([tree], self._depth, known, self._has_slots)))
            for key in [key for key, (block, _) in saved.items() if block in written]:
                del saved[key]
        return forward, backward[::-1]

    def _track(self, array: vy.Array, saved: _Saved, forward: list[_Maker]) -> _Track:
        """The one that holds an array as it is now. If none does, it is saved."""
        if (key := key_of(array)) not in saved:
            self._tracks.append(track := _Track(array.shape, array.dtype))
            saved[key] = self._context.blocks.of(array), track
            save = moves.saving if self._has_slots else vy.copy
            forward.append(lambda tracks: [save(array, tracks[track])])
        return saved[key][1]

    def _restoring(self, track: vy.Array, array: vy.Array) -> vy.Step:
        return (
            moves.restoring(track, array, own_param(LAST))
            if self._has_slots
            else vy.copy(track, array)
        )

    def _when(self, when: When, lost: Set[Block], saved: _Saved, forward: list[_Maker]) -> _Maker:
        (flag,) = when.reads
        track, kept = self._track(flag, saved, forward), self._context.backend.zeros_like(flag)
        there, back = self._planned(when.body, lost, dict(saved))
        forward.append(lambda tracks: [vy.when(flag, _made(there, tracks))])
        return lambda tracks: [
            self._restoring(tracks[track], kept),
            vy.when(kept, _made(back, tracks)),
        ]

    def _launch(
        self, launch: Launch, lost: Set[Block], saved: _Saved, forward: list[_Maker]
    ) -> _Maker:
        found = differentiated(self._context, launch, lost, self._depth, self._has_slots)
        noting, survey, launches, settled, words, roomy = found.adjoint
        self.stack_words = max(self.stack_words, words)
        used = dict.fromkeys(b for each in (survey, *launches) if each for b in each.buffers)
        own: dict[Buffer, _Track] = {}
        for buffer in used:
            if buffer.role in ("saved", "work"):
                own[buffer] = self._track(found.arrays[buffer.number], saved, forward)
            elif buffer.role in ("noted", "row"):
                own[buffer] = _Track(buffer.shape[self._has_slots :], buffer.dtype)
                self._tracks.append(own[buffer])

        def bound(tracks: _Tracks) -> _Bound:
            return _Bound(
                self._context, launch, found, {b: tracks[each] for b, each in own.items()}
            )

        def backward(tracks: _Tracks) -> list[vy.Step]:
            given, steps = bound(tracks), list[vy.Step]()
            assert self._context.stack is not None
            chosen = roomy if roomy and self._context.stack.size >= words else found.adjoint
            for each in filter(None, (chosen.survey, *chosen.launches)):
                for buffer in each.buffers:
                    if buffer.role == "work":
                        steps.append(self._restoring(tracks[own[buffer]], given.array(buffer)))
                    elif each is chosen.survey and buffer.role in ("owner", "depth"):
                        steps.append(vy.fill(given.array(buffer), 0))
                steps.append(given.step(each))
            for buffer in (each for each in used if each.role == "pending" and each not in settled):
                steps.append(
                    moves.settling(given.array(buffer), given.array(buffer.as_role("adjoint")))
                )
            return steps

        forward.append(lambda tracks: [*map(bound(tracks).step, noting)])
        return backward


@dataclass
class _Bound:
    """What the programs that come of a launch are given."""

    context: Context
    launch: Launch
    found: Differentiated
    tracks: dict[Buffer, vy.Array]

    def array(self, buffer: Buffer) -> vy.Array:
        context = self.context
        if buffer.role in ("saved", "noted", "row"):
            return self.tracks[buffer]
        if buffer.role == "live":
            return self.found.arrays[buffer.number]
        if buffer.role in ("adjoint", "stack"):
            array = context.stack if buffer.role == "stack" else self.found.adjoints[buffer.number]
            assert array is not None
            return array
        dtype = self.found.arrays[buffer.number].dtype if buffer.role == "work" else buffer.dtype
        if (key := buffer._replace(dtype=dtype)) not in context.scratch:
            context.scratch[key] = context.backend.zeros(buffer.shape, dtype)
        return context.scratch[key]

    def step(self, made: Generated) -> vy.Step:
        given = {f"scalar{place}": value for place, value in enumerate(self.launch.scalars)}
        scalars = [given.get(each.name, own_param(each.name)) for each in made.program.scalars]
        arrays = [*map(self.array, made.buffers)]
        return vy.ResidentDispatchStep(made.program, arrays, scalars=scalars, lanes=made.lanes)


def _fixed(steps: list[vy.Step]) -> _Maker:
    return lambda tracks: steps


def _made(makers: Sequence[_Maker], tracks: _Tracks) -> list[vy.Step]:
    return [step for make in makers for step in make(tracks)]
