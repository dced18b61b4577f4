"""Gives a launch's sums their scratch memory, and the launches that finish them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vyre_core.errors import OutOfMemory
from vyre_core.ir.node import SUMS, indices
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.sums import by_buffer
from vyre_core.ir.types import DataType
from vyre_core.lower.private import private_copies, without_checks
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, PlanStep, View, dispatches, with_dispatches
from vyre_core.sums.digits import Layout, layout
from vyre_core.sums.finish import finish_scatter, finish_total, fold

# Atomics on one word wait for each other. So a scatter into few cells has copies of them, up to
# so many cells in all, while each copy still gets some terms.
_SPREAD_CELLS, _TERMS_A_CELL = 1 << 16, 16
_MOST_COPIES, _MOST_COPIES_ON_A_CPU = 256, 16
# A total has copies too: one for so many lanes, and on a GPU a few for all but small launches.
_LANES_A_TOTAL, _FEW_COPIES, _FEW_LANES = 1 << 21, 8, 1 << 14
_CELL_WORDS = 10
# With so many cells, an atomic waits less for others than for memory.
_CARRYING_CELLS = 1 << 16

# Far from any other memory of a plan.
_SCRATCH_ADDRESS = 1 << 200


class Accumulators(NamedTuple):
    """Those of one `buffer`.

    Word w of a scatter's cell is at `start + (copy * words + w) * cells + cell`, and that of a
    total at `start + (cell * copies + copy) * pitch + w`. A scatter of few terms has far fewer
    cells than elements, which it finds by hashing.
    """

    buffer: str
    layout: Layout
    start: int
    cells: int
    copies: int

    @property
    def stop(self) -> int:
        """The word after the last."""
        words = self.layout.pitch if self.layout.is_total else self.layout.words
        return self.start + self.copies * words * self.cells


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
    most = _MOST_COPIES_ON_A_CPU if device.cpu_cores else _MOST_COPIES
    lanes = math.prod(step.lanes)
    may_hash = "atomics64" in device.capabilities
    most_words = 1 << (32 if may_hash else 31)
    scatters = [(n, of) for n, (of, _) in summed(step.program).items() if not of.is_total]
    threads = private_copies(step, device, sum(of.words * views[n].length for n, of in scatters))
    for name, (given, places) in summed(step.program).items():
        of = given
        cells = places if of.is_total else views[name].length
        if of.is_total:
            few = 0 if device.cpu_cores else min(_FEW_COPIES, lanes // _FEW_LANES)
            room = spare * _CELL_WORDS // (cells * of.pitch)
            copies = min(most, room, max(few, lanes // _LANES_A_TOTAL))
        elif may_hash and 2 * (slots := 2 << (step.most_terms - 1).bit_length()) <= cells:
            of, cells, copies = of._replace(is_hashed=True), slots, 1
        elif threads:
            of, copies = of._replace(is_private=True), threads
        else:
            copies = min(most, min(spare, lanes // _TERMS_A_CELL) // max(cells, 1))
        if may_hash and of.dtype is DataType.F32 and not of.is_total and copies <= 1:
            of = of._replace(carries=cells >= _CARRYING_CELLS)
        start = made[-1].stop if made else 0
        copies = copies if of.is_private else 1 << max(copies.bit_length() - 1, 0)
        made.append(Accumulators(name, of, start, cells, copies))
        if made[-1].stop >= most_words:
            raise OutOfMemory(
                f"In {step.label}: the sums into {name!r} take over {most_words >> 27} GiB.",
                "add into slices of the array, in a step for each.",
            )
    return made


def finishing(step: Dispatch, device: DeviceInfo) -> Iterator[Dispatch]:
    """The launches that must follow one, if it has sums."""
    if step.scratch is None:
        return
    views = {b.name: view for b, view in zip(step.program.bound_buffers, step.views, strict=True)}
    for found in accumulators(step, device):
        name, of, start, cells, copies = found
        label, flat = f"the sum into {name!r}", views[name]._replace(shape=(views[name].length,))
        arrays = flat, step.scratch
        if of.is_total:
            yield finishing_totals(found, arrays, cells, device, label)
            continue
        if copies > 1:
            lanes = (of.words * cells, 1, 1)
            yield Dispatch(fold(of), (step.scratch,), lanes, (start, cells, copies), None, label)
        if cells:
            yield Dispatch(finish_scatter(of), arrays, (cells, 1, 1), (start, cells), None, label)


def finishing_totals(
    found: Accumulators, arrays: tuple[View, View], subgroups: int, device: DeviceInfo, label: str
) -> Dispatch:
    """The launch in which so many subgroups round totals. `arrays` are theirs and the scratch."""
    size = together(device)
    # A driver of seven methods gets f64 only where the user has asked for it.
    estimates = bool(device.vector_bytes) and "f64" in device.capabilities
    program = finish_total(found.layout, size, found.copies, estimates)
    program = _unchecked(program) if device.vector_bytes else program
    lanes, sizes = (subgroups * size, 1, 1), (found.start, found.cells)
    return Dispatch(program, arrays, lanes, sizes, None, label)


@per_program
def _unchecked(program: Program) -> Program:
    return changed(program, body=without_checks(program.body, program.buffers[1].name))


def together(device: DeviceInfo) -> int:
    """How many lanes work on a total together."""
    return 1 if device.cpu_cores else device.subgroup_size


def with_scratch(
    steps: Sequence[PlanStep], device: DeviceInfo, slot: int
) -> tuple[tuple[PlanStep, ...], int]:
    """The steps, with the memory in a slot for their sums, and how many bytes that needs."""
    summing = (step for step in dispatches(steps) if summed(step.program))
    words = max((accumulators(step, device)[-1].stop for step in summing), default=0)
    scratch = View(slot, 0, (words,), DataType.U64, _SCRATCH_ADDRESS)

    def given(step: Dispatch) -> Dispatch:
        return replace(step, scratch=scratch) if summed(step.program) else step

    return with_dispatches(steps, given), scratch.nbytes
