"""Checks steps against a device and binds them to its memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from vyre_core.analysis.accesses import stride_scalars
from vyre_core.errors import BackendError, InvalidProgram, InvalidResource, Unsupported
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.types import DataType, Triple, word_type
from vyre_core.plan.builtins import copy_program, fill_program
from vyre_core.plan.plan import SCALAR_BYTES, CallScalar, Dispatch, Loop, PlanStep, Scalar, View
from vyre_core.runtime.driver import MemoryDriver
from vyre_core.runtime.geometry import check_program, launch_lanes
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.native import NativeStep
from vyre_core.runtime.resolve import Region, Resolver
from vyre_core.runtime.steps import (
    Copy,
    Fill,
    LabelledStep,
    Param,
    Repeat,
    ResidentDispatchStep,
    Step,
)

# A buffer has fewer than 2^32 elements, but fill and copy take arrays of any size.
_MAX_PIECE = 1 << 31


class ParamPlace(NamedTuple):
    """Where one use of a parameter goes in the call's scalars."""

    name: str
    offset: int
    dtype: DataType


class Binder:
    """Turns the steps of one call into those of a plan."""

    def __init__(self, resolver: Resolver, driver: MemoryDriver) -> None:
        self._resolver = resolver
        self._driver = driver
        self._device = driver.device
        self.params: list[ParamPlace] = []
        self.scalar_bytes = 0

    def bind(self, steps: Sequence[Step], prefix: str = "", first: int = 0) -> tuple[PlanStep, ...]:
        """The plan's steps. Those with nothing to do are checked, and then left out."""
        bound: list[PlanStep] = []
        for place, step in enumerate(steps, first):
            path = f"{prefix}{place}"
            if isinstance(step, Repeat):
                body = self.bind(step.steps, f"{path}.")
                label, parts = f"step {path} (repeat)", self._repeat(step, body, path)
            elif isinstance(step, ResidentDispatchStep):
                label = f"step {path} ({step.program.name})"
                label = step.label if isinstance(step, LabelledStep) else label
                parts = self._dispatch(step, label)
            elif isinstance(step, Fill):
                label = f"step {path} (fill)"
                parts = self._fill(step, label)
            else:
                assert isinstance(step, Copy)
                label = f"step {path} (copy)"
                parts = self._copy(step, label)
            try:
                bound.extend(parts)
            except BackendError as error:
                raise type(error)(f"In {label}: {error.message}", error.fix) from None
        return tuple(bound)

    def _scalar(self, value: object, dtype: DataType, is_fixed: bool = False) -> Scalar:
        offset = self.scalar_bytes
        self.scalar_bytes += SCALAR_BYTES
        if isinstance(value, Param):
            self.params.append(ParamPlace(value.name, offset, dtype))
        elif is_fixed:
            return dtype.to_bits(value)
        return CallScalar(offset)

    def _dispatch(self, step: ResidentDispatchStep, label: str) -> Iterator[Dispatch]:
        native = step.launch if isinstance(step, NativeStep) else None
        if isinstance(step, NativeStep) and step.driver is not self._driver:
            raise Unsupported(
                "This hand-written kernel was loaded on another backend.",
                "run it on that one, or write it as a @vy.kernel, which runs everywhere.",
            )
        grid, workgroup, lanes = step._sizes
        program = step.program
        if workgroup is not None and workgroup != program.workgroup:
            program = _with_workgroup(program, workgroup)
        _check_count(program, len(step.resources))
        check_program(program, self._device)
        shapes = step._shapes or [None] * len(step.resources)
        views = tuple(
            self._view(program, *each)
            for each in zip(program.bound_buffers, step.resources, shapes, strict=True)
        )
        # Whether two lanes meet depends on the strides, so the plan is made for their values.
        strides = stride_scalars(step.program)
        scalars = tuple(
            self._scalar(step.scalars[place], scalar.dtype, place in strides)
            for place, scalar in enumerate(program.scalars)
        )
        limit = self._resolver.word(step.limit, "The limit", written=False)
        lanes = launch_lanes(program, views, grid, lanes, self._device)
        if 0 in lanes:
            return
        if limit is not None and any(
            buffer.name in program.written and view.overlaps(limit)
            for buffer, view in zip(program.bound_buffers, views, strict=True)
        ):
            # Late workgroups must not see what early ones do to the limit.
            snapshot = self._scratch(4, DataType.U32)
            yield from self._elementwise(copy_program(DataType.U32), (limit, snapshot), (), label)
            limit = snapshot
        yield Dispatch(program, views, lanes, scalars, limit, label, native)

    def _view(
        self, program: Program, buffer: BufferDecl, resource: object, given: tuple[int, ...] | None
    ) -> View:
        what, writable = f"Buffer {buffer.name!r}", buffer.kind != "read"
        shape = shape_for(buffer, resource, given)
        count = buffer.count if shape is None else math.prod(shape)
        written = buffer.name in program.written
        view = self._resolver.elements(resource, what, buffer.dtype, count, writable, written)
        return view if shape is None else view._replace(shape=shape)

    def _scratch(self, nbytes: int, dtype: DataType) -> View:
        return self._resolver.view(self._resolver.scratch(nbytes), dtype)

    def _repeat(self, step: Repeat, body: tuple[PlanStep, ...], path: str) -> Iterator[PlanStep]:
        flag = self._resolver.word(step.while_set, "while_set", written=True)
        rounds = self._resolver.word(step.rounds, "rounds", written=True)
        if step.times and (body or flag or rounds):
            label = f"step {path} (repeat)"
            yield Loop(body, int(step.times), flag, rounds, label, must_settle=not step.may_run_out)
        elif rounds:
            zero = self._scratch(4, DataType.U32)
            yield from self._elementwise(
                copy_program(DataType.U32), (zero, rounds), (), f"step {path}"
            )

    def _fill(self, step: Fill, label: str) -> Iterator[Dispatch]:
        word = step._dtype.unsigned
        target = self._resolver.view(self._resolver.region(step.array, written=True), word)
        value = self._scalar(step.value, step._dtype)
        yield from self._elementwise(fill_program(word), (target,), (value,), label)

    def _copy(self, step: Copy, label: str) -> Iterator[Dispatch]:
        src = self._resolver.region(step.src)
        dst = self._resolver.region(step.dst, written=True)
        if src.nbytes != dst.nbytes or len({src.dtype, dst.dtype} - {None}) > 1:
            raise InvalidResource(
                f"Cannot copy {_described(src)} to {_described(dst)}.",
                "slice them to one size, and use .view() if the bits are to be reinterpreted.",
            )
        typed = src.dtype or dst.dtype
        word = typed.unsigned if typed else word_type(src.nbytes)
        route = [self._resolver.view(src, word), self._resolver.view(dst, word)]
        if route[0].overlaps(route[1]):
            route.insert(1, self._scratch(src.nbytes, word))
        for leg in pairwise(route):
            yield from self._elementwise(copy_program(word), leg, (), label)

    def _elementwise(
        self, program: Program, views: Sequence[View], scalars: tuple[Scalar, ...], label: str
    ) -> Iterator[Dispatch]:
        total = views[0].length
        piece = min(_MAX_PIECE, self._device.limits.max_grid[0] * program.workgroup[0])
        for first in range(0, total, piece):
            length, skip = min(piece, total - first), first * views[0].dtype.itemsize
            pieces = tuple(
                View(v.slot, v.byte_offset + skip, (length,), v.dtype, v.address + skip)
                for v in views
            )
            yield Dispatch(program, pieces, (length, 1, 1), scalars, None, label)


def shape_for(
    buffer: BufferDecl, resource: object, given: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    """The shape of a buffer with several axes: the one that the step gives, or its array's."""
    if buffer.rank == 1 or given:
        return given
    shape: tuple[int, ...] = ()
    if isinstance(resource, Array):
        shape = resource.shape
    elif not isinstance(resource, ResidentHandle):
        shape = Borrowed(resource).host.shape
    if len(shape) != buffer.rank or max(shape) >= 1 << 32:
        raise InvalidResource(
            f"Buffer {buffer.name!r} has {buffer.rank} axes, but its resource has shape {shape}.",
            "reshape the array, with fewer than 2^32 along an axis, or put each shape after the "
            "step's scalars.",
        )
    return shape


@per_program
def _with_workgroup(program: Program, workgroup: Triple) -> Program:
    return replace(program, workgroup=workgroup)


def _check_count(program: Program, given: int) -> None:
    buffers = program.bound_buffers
    needed = len(buffers)
    if given == needed:
        return
    if given < needed:
        missing = buffers[given]
        fault = f"slot {given} (binding {missing.binding}, {missing.name!r}) has none"
    else:
        fault = f"slot {needed} has no buffer to go to"
    order = ", ".join(repr(buffer.name) for buffer in buffers)
    raise InvalidProgram(
        f"The program takes {needed} resources but was given {given}: {fault}.",
        f"give one resource for each of [{order}], in that order.",
    )


def _described(region: Region) -> str:
    return f"{region.nbytes:,} bytes" + (f" of {region.dtype}" if region.dtype else "")
