"""Checks steps against a device and binds them to its memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from vyre_core.errors import BackendError, InvalidProgram, InvalidResource, Unsupported
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple, word_type
from vyre_core.plan.builtins import copy_program, fill_program
from vyre_core.plan.plan import SLOT, Dispatch, Loop, PlanStep
from vyre_core.runtime.driver import Binding, MemoryDriver
from vyre_core.runtime.geometry import check_program, launch_lanes
from vyre_core.runtime.native import NativeStep
from vyre_core.runtime.resolve import Region, Resolver
from vyre_core.runtime.steps import Copy, Fill, Param, Repeat, ResidentDispatchStep, Step

# A buffer has fewer than 2^32 elements, but fill and copy take arrays of any size.
_MAX_PIECE = 1 << 31


class ParamSlot(NamedTuple):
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
        self._resized: dict[tuple[str, Triple], Program] = {}
        self.params: list[ParamSlot] = []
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

    def _slot(self, value: object, dtype: DataType) -> int:
        offset = self.scalar_bytes
        self.scalar_bytes += SLOT
        if isinstance(value, Param):
            self.params.append(ParamSlot(value.name, offset, dtype))
        return offset

    def _dispatch(self, step: ResidentDispatchStep, label: str) -> Iterator[Dispatch]:
        native = step.launch if isinstance(step, NativeStep) else None
        if isinstance(step, NativeStep) and step.driver is not self._driver:
            raise Unsupported(
                "This hand-written kernel was loaded on another backend.",
                "run it on that one, or write it as a @vy.kernel, which runs everywhere.",
            )
        grid, workgroup, lanes = step._sizes
        program = self._with_workgroup(step.program, workgroup)
        _check_count(program, len(step.resources))
        check_program(program, self._device)
        bindings = tuple(
            self._resolver.elements(
                resource,
                f"Buffer {buffer.name!r}",
                buffer.dtype,
                buffer.count,
                writable=buffer.kind != "read",
                written=buffer.name in program.written,
            )
            for resource, buffer in zip(step.resources, program.bound_buffers, strict=True)
        )
        offsets = tuple(
            self._slot(value, scalar.dtype)
            for value, scalar in zip(step.scalars, program.scalars, strict=True)
        )
        limit = self._resolver.word(step.limit, "The limit", written=False)
        lanes = launch_lanes(program, bindings, grid, lanes, self._device)
        if 0 in lanes:
            return
        if limit is not None and any(
            buffer.name in program.written and binding.overlaps(limit)
            for buffer, binding in zip(program.bound_buffers, bindings, strict=True)
        ):
            # Late workgroups must not see what early ones do to the limit.
            snapshot = self._resolver.scratch(4).as_elements(DataType.U32)
            yield from self._elementwise(copy_program(DataType.U32), (limit, snapshot), (), label)
            limit = snapshot
        yield Dispatch(program, bindings, lanes, offsets, limit, label, native)

    def _with_workgroup(self, program: Program, workgroup: Triple | None) -> Program:
        if workgroup is None or workgroup == program.workgroup:
            return program
        key = (program._located_digest, workgroup)
        if key not in self._resized:
            self._resized[key] = replace(program, workgroup=workgroup)
        return self._resized[key]

    def _repeat(self, step: Repeat, body: tuple[PlanStep, ...], path: str) -> Iterator[PlanStep]:
        flag = self._resolver.word(step.while_set, "while_set", written=True)
        rounds = self._resolver.word(step.rounds, "rounds", written=True)
        if step.times and (body or flag or rounds):
            yield Loop(body, int(step.times), flag, rounds, f"step {path} (repeat)")
        elif rounds:
            zero = self._resolver.scratch(4).as_elements(DataType.U32)
            yield from self._elementwise(
                copy_program(DataType.U32), (zero, rounds), (), f"step {path}"
            )

    def _fill(self, step: Fill, label: str) -> Iterator[Dispatch]:
        word = step._dtype.unsigned
        target = self._resolver.region(step.array, written=True).as_elements(word)
        offset = self._slot(step.value, step._dtype)
        yield from self._elementwise(fill_program(word), (target,), (offset,), label)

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
        route = [src.as_elements(word), dst.as_elements(word)]
        if route[0].overlaps(route[1]):
            route.insert(1, self._resolver.scratch(src.nbytes).as_elements(word))
        for leg in pairwise(route):
            yield from self._elementwise(copy_program(word), leg, (), label)

    def _elementwise(
        self, program: Program, bindings: Sequence[Binding], offsets: tuple[int, ...], label: str
    ) -> Iterator[Dispatch]:
        total = bindings[0].length
        piece = min(_MAX_PIECE, self._device.limits.max_grid[0] * program.workgroup[0])
        for first in range(0, total, piece):
            length, skip = min(piece, total - first), first * bindings[0].dtype.itemsize
            pieces = tuple(
                Binding(b.memory, b.byte_offset + skip, length, b.dtype, b.address + skip)
                for b in bindings
            )
            yield Dispatch(program, pieces, (length, 1, 1), offsets, None, label)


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
