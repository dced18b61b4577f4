"""Runs a job's contents on a backend."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from numpy.typing import NDArray

from vyre_core.formats.contents import Contents
from vyre_core.formats.manifest import (
    DispatchEntry,
    FillEntry,
    RepeatEntry,
    StepEntry,
    SwapEntry,
    View,
    WhenEntry,
)
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.runtime.backend import Backend
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.moves import copy, fill, swap
from vyre_core.runtime.repeats import repeat, when
from vyre_core.runtime.steps import ResidentDispatchStep, Step


def replay(contents: Contents, backend: Backend) -> list[NDArray[Any]]:
    """Upload the memories, make the call and free them again."""
    with ExitStack() as cleanup:
        handles = []
        for data in contents.memories:
            handle = backend.allocate_resident(len(data))
            cleanup.callback(backend.free_resident, handle)
            backend.upload_resident(handle, data)
            handles.append(handle)
        decoder = _Decoder(contents.programs, handles)
        reads = [decoder.array(view) for view in contents.manifest.reads]
        results = backend.run(decoder.steps(contents.manifest.steps), reads)
        if not reads:
            # Nothing has waited, so a failure would go unseen.
            backend.synchronize()
        return results


class _Decoder:
    def __init__(self, programs: Sequence[Program], handles: Sequence[ResidentHandle]) -> None:
        self._programs = programs
        self._handles = handles

    def array(self, view: View) -> Array:
        return Array(self._handles[view.memory], view.type, tuple(view.shape), view.offset)

    def steps(self, entries: Sequence[StepEntry]) -> list[Step]:
        return [self._step(entry) for entry in entries]

    def _step(self, entry: StepEntry) -> Step:
        if isinstance(entry, DispatchEntry):
            return self._dispatch(entry)
        if isinstance(entry, RepeatEntry):
            flag, rounds = self._optional(entry.while_set), self._optional(entry.rounds)
            steps = self.steps(entry.steps)
            times = self.array(entry.times) if isinstance(entry.times, View) else entry.times
            return repeat(steps, times, flag, rounds, may_run_out=not entry.must_settle)
        if isinstance(entry, WhenEntry):
            return when(self.array(entry.flag), self.steps(entry.steps))
        if isinstance(entry, SwapEntry):
            return swap(self.array(entry.a), self.array(entry.b))
        if isinstance(entry, FillEntry):
            return fill(self.array(entry.array), self._scalar(entry.value, entry.array.type))
        return copy(self.array(entry.src), self.array(entry.dst))

    def _dispatch(self, entry: DispatchEntry) -> Step:
        program = self._programs[entry.program]
        scalars = zip(entry.scalars, program.scalars, strict=True)
        return ResidentDispatchStep(
            program,
            [self.array(view) for view in entry.resources],
            grid_override=entry.grid,
            workgroup_override=entry.workgroup,
            scalars=[self._scalar(value, scalar.dtype) for value, scalar in scalars],
            lanes=entry.lanes,
            limit=self._optional(entry.limit),
        )

    def _scalar(self, value: str | View, dtype: DataType) -> Any:
        return self.array(value) if isinstance(value, View) else dtype.from_bits(int(value, 16))

    def _optional(self, view: View | None) -> Array | None:
        return None if view is None else self.array(view)
