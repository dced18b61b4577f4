"""Checks steps against a device and binds them to its memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from vyre_core.analysis.accesses import stride_scalars
from vyre_core.errors import BackendError, InvalidProgram, InvalidResource, Unsupported
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.node import SUMS
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.types import DataType, Triple
from vyre_core.plan import words
from vyre_core.plan.builtins import is_swap
from vyre_core.plan.plan import (
    MOST_ROUNDS,
    SPARE_WORDS,
    Dispatch,
    Loop,
    PlanStep,
    View,
    dispatches,
    uses,
)
from vyre_core.runtime.byte_bools import for_resources
from vyre_core.runtime.driver import MemoryDriver
from vyre_core.runtime.geometry import check_program, launch_lanes
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.moves import Copy, Fill, Swap
from vyre_core.runtime.native import NativeStep
from vyre_core.runtime.operands import Operands
from vyre_core.runtime.outer_rounds import OuterRounds
from vyre_core.runtime.repeats import Repeat, When
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import LabelledStep, Param, ResidentDispatchStep, Step
from vyre_core.schedule.additions import most_terms


class Binder:
    """Turns the steps of one call into those of a plan."""

    def __init__(self, resolver: Resolver, driver: MemoryDriver) -> None:
        self._resolver = resolver
        self._driver = driver
        self._device = driver.device
        self.operands = Operands(resolver, driver.device)
        self._rounds = OuterRounds(partial(self.operands.scratch, 1))

    def bind(self, steps: Sequence[Step], prefix: str = "", first: int = 0) -> tuple[PlanStep, ...]:
        """The plan's steps. Those with nothing to do are checked, and then left out."""
        bound: list[PlanStep] = []
        for place, step in enumerate(steps, first):
            path = f"{prefix}{place}"
            parts: Iterator[PlanStep]
            if isinstance(step, ResidentDispatchStep):
                label = f"step {path} ({step.program.name})"
                label = step.label if isinstance(step, LabelledStep) else label
                parts = self._dispatch(step, label)
            elif isinstance(step, Repeat):
                label = f"step {path} (repeat)"
                body = self._rounds.body(partial(self.bind, step.steps, f"{path}."), label)
                parts = self._repeat(step, body, label)
            elif isinstance(step, When):
                label = f"step {path} (when)"
                parts = self._when(step, self.bind(step.steps, f"{path}."), label)
            elif isinstance(step, Fill):
                parts = self.operands.fill(step, label := f"step {path} (fill)")
            elif isinstance(step, Copy):
                parts = self.operands.copy(step, label := f"step {path} (copy)")
            else:
                assert isinstance(step, Swap)
                parts = self.operands.swap(step, label := f"step {path} (swap)")
            try:
                bound.extend(parts)
            except BackendError as error:
                raise type(error)(f"In {label}: {error.message}", error.fix) from None
        return tuple(bound)

    def _dispatch(self, step: ResidentDispatchStep, label: str) -> Iterator[Dispatch]:
        native = step.launch if isinstance(step, NativeStep) else None
        if isinstance(step, NativeStep) and step.driver is not self._driver:
            raise Unsupported(
                "This hand-written kernel was loaded on another backend.",
                "run it on that one, or write it as a @vy.kernel, which runs everywhere.",
            )
        if native and any(isinstance(value, Array) for value in step.scalars):
            raise Unsupported(
                "A hand-written kernel cannot take an array for a scalar.",
                "pass a number, or have the kernel take a pointer.",
            )
        grid, workgroup, lanes = step._sizes
        program = step.program
        if workgroup is not None and workgroup != program.workgroup:
            program = _with_workgroup(program, workgroup)
        _check_count(program, len(step.resources))
        program = for_resources(program, step.resources)
        check_program(program, self._device)
        shapes = step._shapes or [None] * len(step.resources)
        views = tuple(
            self._view(program, *each)
            for each in zip(program.bound_buffers, step.resources, shapes, strict=True)
        )
        # Whether two lanes meet depends on the strides, so the plan is made for their values.
        strides = stride_scalars(step.program)
        scalars = tuple(
            self.operands.scalar(step.scalars[place], scalar.name, scalar.dtype, place in strides)
            for place, scalar in enumerate(program.scalars)
        )
        limit = self._resolver.word(step.limit, "The limit", written=False)
        lanes = launch_lanes(program, views, grid, lanes, self._device)
        if 0 not in lanes:
            launch = Dispatch(program, views, lanes, scalars, limit, label, native)
            # Once its checks are written out, the lengths of its loops no longer show.
            if not SUMS.isdisjoint(program.ops):
                launch = replace(launch, most_terms=most_terms(launch))
            launch = self._rounds.given(launch)
            yield from self._as_it_starts(launch) if limit or launch.device_scalars else [launch]

    def _as_it_starts(self, step: Dispatch) -> list[Dispatch]:
        """Late workgroups must not see what early ones do to a launch's limit or its scalars."""
        written, made = _written([step]), list[Dispatch]()

        def unchanging(element: View) -> View:
            return self.operands.unchanging(element, written, made, step.label)

        scalars = tuple([unchanging(s) if isinstance(s, View) else s for s in step.scalars])
        step = replace(step, scalars=scalars, limit=step.limit and unchanging(step.limit))
        return [*made, step]

    def _view(
        self, program: Program, buffer: BufferDecl, resource: object, given: tuple[int, ...] | None
    ) -> View:
        what, writable = f"Buffer {buffer.name!r}", buffer.kind != "read"
        shape = shape_for(buffer, resource, given)
        count = buffer.count if shape is None else math.prod(shape)
        written = buffer.name in program.written
        dtype = buffer.encoding or buffer.dtype
        view = self._resolver.elements(resource, what, dtype, count, writable, written)
        return view if shape is None else view._replace(shape=shape)

    def _repeat(self, step: Repeat, body: tuple[PlanStep, ...], label: str) -> Iterator[PlanStep]:
        flag = self._resolver.word(step.while_set, "while_set", written=True)
        rounds = self._resolver.word(step.rounds, "rounds", written=True)
        loop = Loop(body, MOST_ROUNDS, flag, rounds, label, must_settle=not step.may_run_out)
        is_open = isinstance(step.times, Param | Array)
        times = (
            self.operands.scalar(step.times, "times", DataType.U32, is_nonzero=flag is not None)
            if isinstance(step.times, Param | Array)
            else int(step.times)
        )
        if times == 0 or not (body or flag):
            yield from [words.computing(rounds, words.same, times, label=label)] if rounds else ()
            return
        loop = replace(loop, has_count=times != MOST_ROUNDS)
        if is_open or (flag and (self._device.cpu_cores or any(map(is_swap, dispatches(body))))):
            loop = replace(loop, spare=self.operands.scratch(SPARE_WORDS))
        if isinstance(times, int):
            yield replace(loop, times=times)
        elif isinstance(times, View):
            yield from self._limited(loop, times)
        else:
            limit = self.operands.scratch(1)
            yield words.computing(limit, words.same, times, label=label)
            yield replace(loop, limit=limit)

    def _when(self, step: When, body: tuple[PlanStep, ...], label: str) -> Iterator[PlanStep]:
        flag = self._resolver.word(step.flag, "The flag", written=False)
        if flag and body:
            yield from self._limited(Loop(body, 1, None, None, label, is_when=True), flag)

    def _limited(self, loop: Loop, limit: View) -> list[PlanStep]:
        before: list[Dispatch] = []
        limit = self.operands.unchanging(limit, _written([loop]), before, loop.label)
        return [*before, replace(loop, limit=limit)]


def _written(steps: Sequence[PlanStep]) -> list[View]:
    return [view for view, is_written in uses(steps) if is_written]


def shape_for(
    buffer: BufferDecl, resource: object, given: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    """The shape of a buffer with several axes: the one that the step gives, or its array's."""
    if buffer.rank == 1:
        return None
    shape = given or _shape_of_parts(buffer, resource)
    if shape[buffer.axes : buffer.rank] != buffer.element_shape:
        raise InvalidResource(
            f"Buffer {buffer.name!r} has elements of shape {buffer.element_shape}, but its "
            f"resource has shape {shape}.",
            f"give an array of {buffer.rank} axes, whose shape ends in that of an element.",
        )
    if len(shape) != buffer.rank or max(shape) >= 1 << 32:
        raise InvalidResource(
            f"Buffer {buffer.name!r} has {buffer.rank} axes, but its resource has shape {shape}.",
            "reshape the array, with fewer than 2^32 along an axis, or put each shape after the "
            "step's scalars.",
        )
    return shape


def _shape_of_parts(buffer: BufferDecl, resource: object) -> tuple[int, ...]:
    """An array's shape. The two parts of a complex number are one more axis."""
    if isinstance(resource, ResidentHandle):
        return ()
    array = resource if isinstance(resource, Array) else Borrowed(resource)
    if array.dtype is buffer.encoding and array.dtype and array.dtype.is_complex:
        return *(array.shape or (1,)), 2
    return (1, *array.shape) if array.shape == buffer.element_shape != () else array.shape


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
