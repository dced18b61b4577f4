"""A plan's steps as kernel launches and loops that the GPU runs by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from vyre_core.plugin import Binding, Dispatch, Loop, specialise
from vyre_cuda.context import Context
from vyre_cuda.dialect import PRELUDE
from vyre_cuda.kernels import Indirect, KernelLaunch, Kernels

# A turn of a WHILE node costs as much as several small kernels, so a turn holds this many.
_TURN_LAUNCHES = 64

LOOP_SOURCE = (
    PRELUDE
    + """
extern "C" __device__ void cudaGraphSetConditional(u64 condition, u32 value);

extern "C" __global__ void vyre_loop_start(u64 condition, u32* done, u32* flag) {
  *done = 0;
  if (flag) *flag = 0;
  cudaGraphSetConditional(condition, 1);
}

extern "C" __global__ void vyre_loop_turn(u64 condition, u32* done, u32* flag, u32* rounds,
                                          const volatile u32* cancel, u32 stride, u32 times) {
  const u32 cancelled = *cancel;
  const u32 total = *done += stride;
  const bool again = total < times && (!flag || *flag) && !cancelled;
  if (again && flag) *flag = 0;
  if (!again && rounds) *rounds = total;
  cudaGraphSetConditional(condition, again);
}
"""
)


@dataclass(frozen=True)
class WhileLoop:
    """`start`, then `body` and `turn` until `turn` ends it. Both take the condition first."""

    start: KernelLaunch
    body: list[Operation]
    turn: KernelLaunch


Operation: TypeAlias = KernelLaunch | WhileLoop


def pointer(binding: Binding | None) -> int:
    """A binding's device address, or null."""
    return 0 if binding is None else int(binding.memory.ptr) + binding.byte_offset


class Scheduler:
    """Lowers one plan. It owns the loops' counters, so it must live as long as the result."""

    def __init__(self, context: Context, kernels: Kernels, scalars_address: int) -> None:
        self._context = context
        self._kernels = kernels
        self._scalars_address = scalars_address
        self._counters: list[object] = []

    def lower(
        self, steps: Sequence[Dispatch | Loop], round_index: int = 0, counter: int = 0
    ) -> list[Operation]:
        """The operations for steps whose round is `round_index` plus the u32 at `counter`."""
        operations: list[Operation] = []
        for step in steps:
            if isinstance(step, Loop):
                operations += self._loop(step)
            else:
                operations.append(self._dispatch(step, round_index, counter))
        return operations

    def _dispatch(self, step: Dispatch, round_index: int, counter: int) -> KernelLaunch:
        step, variant = specialise(step)
        function, source = self._kernels.for_program(step.program, variant)
        offsets = step.scalar_offsets
        arguments: list[int | Indirect] = [
            *(value for binding in step.bindings for value in (pointer(binding), binding.length)),
            *(Indirect(self._scalars_address + offset) for offset in offsets),
            *step.lanes,
            round_index,
            pointer(step.limit),
            counter,
        ]
        scalars = slice(min(offsets), max(offsets) + 8) if offsets else None
        return KernelLaunch(function, source.groups(step.lanes), source.threads, arguments, scalars)

    def _loop(self, loop: Loop) -> list[Operation]:
        stride = _stride(loop)
        if _is_unrolled(loop, stride):
            return self._rounds(loop, range(loop.times), 0)
        looped = loop.times - loop.times % stride
        memory = self._context.allocate(4)
        self._counters.append(memory)
        flag, cancel = pointer(loop.flag), self._context.cancel.ctypes.data
        turn = [memory.ptr, flag, pointer(loop.rounds), cancel, stride, looped]
        device_loop = WhileLoop(
            self._control("vyre_loop_start", [memory.ptr, flag]),
            self._rounds(loop, range(stride), memory.ptr),
            self._control("vyre_loop_turn", turn),
        )
        return [device_loop, *self._rounds(loop, range(looped, loop.times), 0)]

    def _rounds(self, loop: Loop, rounds: range, counter: int) -> list[Operation]:
        return [operation for k in rounds for operation in self.lower(loop.body, k, counter)]

    def _control(self, name: str, arguments: list[int]) -> KernelLaunch:
        function = self._kernels.for_source(LOOP_SOURCE, name)
        return KernelLaunch(function, (1, 1, 1), (1, 1, 1), [0, *arguments])


def _stride(loop: Loop) -> int:
    """The rounds in one turn. Where the rounds are tested or counted, that is each by itself."""
    if loop.flag or loop.rounds:
        return 1
    return max(1, _TURN_LAUNCHES // max(1, _size(loop.body)))


def _is_unrolled(loop: Loop, stride: int) -> bool:
    return loop.times <= stride and not (loop.flag or loop.rounds)


def _size(steps: Sequence[Dispatch | Loop]) -> int:
    """The launches that steps unroll to. A WHILE node fills a turn, so none is ever copied."""
    size = 0
    for step in steps:
        if isinstance(step, Dispatch):
            size += 1
        elif step.flag or step.rounds:
            size += _TURN_LAUNCHES
        else:
            size += min(step.times * _size(step.body), _TURN_LAUNCHES)
    return size


def count_launches(steps: Sequence[Dispatch | Loop]) -> int:
    """The launches in one run. Only the GPU knows when a flag ends a loop: that counts a round."""
    return sum(
        1
        if isinstance(step, Dispatch)
        else count_launches(step.body) * (1 if step.flag else step.times)
        for step in steps
    )
