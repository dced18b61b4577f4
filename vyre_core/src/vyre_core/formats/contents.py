"""What a job holds, and the check that its parts fit together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vyre_core.errors import shown
from vyre_core.formats.manifest import (
    DispatchEntry,
    FillEntry,
    Manifest,
    RepeatEntry,
    StepEntry,
    SwapEntry,
    View,
    WhenEntry,
    damaged,
)
from vyre_core.ir.arguments import array_shape
from vyre_core.ir.limits import MAX_REPEAT_NESTING
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """A manifest and what it refers to. `expected` has the bytes of each read, or is empty.

    What depends on a device, or is an ordinary mistake in a call, is left to `backend.run`.
    """

    manifest: Manifest
    programs: tuple[Program, ...]
    memories: tuple[bytes, ...]
    expected: tuple[bytes, ...] = ()

    def check(self) -> None:
        """Refuse a reference to anything that is not there."""
        self._check_steps(self.manifest.steps, 0)
        self._check_views(*self.manifest.reads)

    def _check_steps(self, steps: Sequence[StepEntry], nesting: int) -> None:
        if nesting > MAX_REPEAT_NESTING:
            raise damaged(f"its repeats are nested more than {MAX_REPEAT_NESTING} deep")
        for step in steps:
            if isinstance(step, DispatchEntry):
                self._check_dispatch(step)
            elif isinstance(step, RepeatEntry):
                self._check_views(step.while_set, step.rounds)
                self._check_views(step.times if isinstance(step.times, View) else None)
                self._check_steps(step.steps, nesting + 1)
            elif isinstance(step, WhenEntry):
                self._check_views(step.flag)
                self._check_steps(step.steps, nesting + 1)
            elif isinstance(step, SwapEntry):
                self._check_views(step.a, step.b)
            elif isinstance(step, FillEntry):
                self._check_views(step.array)
                self._check_scalar(step.value, step.array.type)
            else:
                self._check_views(step.src, step.dst)

    def _check_dispatch(self, step: DispatchEntry) -> None:
        if step.program >= len(self.programs):
            raise damaged(f"a step runs program {step.program} of {len(self.programs)}")
        program = self.programs[step.program]
        takes = len(program.bound_buffers), len(program.scalars)
        if (len(step.resources), len(step.scalars)) != takes:
            raise damaged(
                f"program {step.program} takes {takes[0]} resources and {takes[1]} scalars, "
                f"but a step gives {len(step.resources)} and {len(step.scalars)}"
            )
        self._check_views(*step.resources, step.limit)
        for value, scalar in zip(step.scalars, program.scalars, strict=True):
            self._check_scalar(value, scalar.dtype)

    def _check_scalar(self, value: str | View, dtype: DataType) -> None:
        if isinstance(value, View):
            self._check_views(value)
        elif int(value, 16) >> (1 if dtype.numpy.kind == "b" else dtype.bits):
            raise damaged(f"the bits {value} do not fit {dtype}")

    def _check_views(self, *views: View | None) -> None:
        for view in filter(None, views):
            if view.memory >= len(self.memories):
                raise damaged(f"an array lies in memory {view.memory} of {len(self.memories)}")
            size = len(self.memories[view.memory])
            if view.offset + view.nbytes > size or view.offset % view.type.unsigned.itemsize:
                raise damaged(
                    f"{view.type}{shown(view.shape)} at byte {view.offset:,} does not lie aligned "
                    f"inside memory {view.memory}, of {size:,} bytes"
                )
            array_shape(view.shape)
