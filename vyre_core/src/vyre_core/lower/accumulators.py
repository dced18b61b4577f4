"""Gives a launch's sums their scratch memory, and the launches that finish them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vyre_core.errors import OutOfMemory
from vyre_core.ir.node import SUMS, indices
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.sums import by_buffer
from vyre_core.ir.types import DataType
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, View, dispatches
from vyre_core.sums.digits import Layout, layout
from vyre_core.sums.finish import finish, fold

# Atomics on one word wait for each other. So a scatter into few cells has copies of them, up to
# so many cells in all, while each copy still gets some terms.
_SPREAD_CELLS, _TERMS_A_CELL = 1 << 16, 16
_MOST_COPIES, _MOST_COPIES_ON_A_CPU = 256, 16

# Far from any other memory of a plan.
_SCRATCH_ADDRESS = 1 << 200


class Accumulators(NamedTuple):
    """Those of one `buffer`. Word w of a cell is at `start + (copy * words + w) * cells + cell`."""

    buffer: str
    layout: Layout
    start: int
    cells: int
    copies: int

    @property
    def stop(self) -> int:
        """The word after the last."""
        return self.start + self.copies * self.layout.words * self.cells


@per_program
def summed(program: Program) -> dict[str, tuple[Layout, int]]:
    """The buffers that need accumulators, and how many distinct indices each has."""
    found = {}
    for name, uses in by_buffer(program.body).items() if SUMS & program.ops else ():
        dtype, op = program.buffers_by_name[name].dtype, uses[0].op
        if op == "sum" or (op == "total" and dtype.is_float):
            found[name] = layout(dtype, op == "total"), len(set(map(indices, uses)))
    return found


def accumulators(step: Dispatch, device: DeviceInfo) -> list[Accumulators]:
    """Those of a launch that has not been lowered. Every launch leaves the scratch as zeros."""
    made: list[Accumulators] = []
    views = {b.name: view for b, view in zip(step.program.bound_buffers, step.views, strict=True)}
    spare = _SPREAD_CELLS // max(len(summed(step.program)), 1)
    for name, (of, places) in summed(step.program).items():
        cells, copies = places if of.is_total else views[name].length, 1
        if not of.is_total and cells:
            most = _MOST_COPIES_ON_A_CPU if device.cpu_cores else _MOST_COPIES
            copies = min(most, spare // cells, math.prod(step.lanes) // (cells * _TERMS_A_CELL))
        start = made[-1].stop if made else 0
        made.append(Accumulators(name, of, start, cells, 1 << max(copies.bit_length() - 1, 0)))
        if made[-1].stop >= 1 << 32:
            raise OutOfMemory(
                f"In {step.label}: the sums into {name!r} need over 32 GiB of scratch memory.",
                "add into slices of the array, in a step for each.",
            )
    return made


def finishing(step: Dispatch, device: DeviceInfo) -> Iterator[Dispatch]:
    """The launches that must follow one, if it has sums."""
    if step.scratch is None:
        return
    views = {b.name: view for b, view in zip(step.program.bound_buffers, step.views, strict=True)}
    for name, of, start, cells, copies in accumulators(step, device):
        label, flat = f"the sum into {name!r}", views[name]._replace(shape=(views[name].length,))
        if copies > 1:
            lanes = (of.words * cells, 1, 1)
            yield Dispatch(fold(of), (step.scratch,), lanes, (start, cells, copies), None, label)
        if cells:
            arrays = flat, step.scratch
            yield Dispatch(finish(of), arrays, (cells, 1, 1), (start, cells), None, label)


def with_scratch(
    steps: Sequence[PlanStep], device: DeviceInfo, slot: int
) -> tuple[tuple[PlanStep, ...], int]:
    """The steps, with the memory in a slot for their sums, and how many bytes that needs."""
    summing = (step for step in dispatches(steps) if summed(step.program))
    words = max((accumulators(step, device)[-1].stop for step in summing), default=0)
    scratch = View(slot, 0, (words,), DataType.U64, _SCRATCH_ADDRESS)

    def given(step: PlanStep) -> PlanStep:
        if isinstance(step, Loop):
            return replace(step, body=tuple(map(given, step.body)))
        return replace(step, scratch=scratch) if summed(step.program) else step

    return tuple(map(given, steps)), scratch.nbytes
