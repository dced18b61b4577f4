"""Has a sequence make its steps for the whole arrays, and turns them into steps for blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

import vyre_core as vy
from vyre_core import plugin
from vyre_core.plugin import shown
from vyre_dask.blocks.cutting import cut_launch, uncut_fix
from vyre_dask.blocks.failing import FAILURES, MOST_VALUES, Source
from vyre_dask.blocks.shifting import Field
from vyre_dask.blocks.stand_in import Memory, StandIn
from vyre_dask.blocks.steps import (
    UPDATES,
    Copy,
    Distances,
    Fill,
    Launch,
    Repeat,
    Rows,
    Step,
    Swap,
    TableView,
)
from vyre_dask.blocks.wrapping import wrapped_axes

Steps: TypeAlias = Callable[..., vy.Step | Iterable[Any]]

SEQUENCE_FIX = (
    "pass a kernel, or a function such as lambda src, dst: [kernel.step(src, dst)], "
    "and then the array."
)


@dataclass(frozen=True)
class Round:
    """One round's steps. Its fields are `src`, the others, `dst`, and then the `scratch`.

    Blocks wrap around along the `periodic` axes. A failure names one of the `sources`.
    """

    steps: Sequence[Step]
    reach: Distances
    scratch: Sequence[vy.DataType]
    tables: Sequence[Memory]
    writes_others: bool
    checks_stores: bool
    periodic: frozenset[int]
    sources: Sequence[Source]


def steps_of(sequence: Steps, arrays: Sequence[vy.Array]) -> list[vy.Step]:
    """What the sequence returns, as a list."""
    made = sequence(*arrays)
    steps = list(made) if isinstance(made, Iterable) else [made]
    for step in steps:
        if not isinstance(step, vy.Step | list | tuple):
            raise vy.InvalidInput(
                f"The sequence returned a value of type {type(step).__name__}, not steps.",
                SEQUENCE_FIX,
            )
    return list(plugin.check_steps(steps))


def trace(
    sequence: Steps,
    shape: tuple[int, ...],
    dtypes: Sequence[vy.DataType],
    halos: Mapping[int, int | None],
) -> Round:
    """The round, for arrays of those types that are cut along the axes in `halos`."""
    with vy.Backend(StandIn(), "map_blocks") as backend:
        arrays = [backend.zeros(shape, dtype) for dtype in dtypes]
        made = steps_of(sequence, arrays)
        periodic = frozenset(wrapped_axes(made, shape)).intersection(halos)
        try:
            steps = (tracer := _Tracer(backend, arrays, halos, periodic)).steps(made)
        except vy.Unsupported:
            # Where blocks cannot wrap around, a halo that was given may still cover the wrap.
            if all(halos[axis] is None for axis in periodic):
                raise
            periodic = frozenset()
            steps = (tracer := _Tracer(backend, arrays, halos, periodic)).steps(made)
    if tracer.written & tracer.loaded:
        raise vy.Unsupported(
            "The sequence uses what a step writes to a table, which blocks cannot do apart.",
            f"make scratch of the whole shape with src.backend.zeros, or {uncut_fix()}",
        )
    fields = list(tracer.fields)
    return Round(
        steps,
        tracer.reach(steps),
        [*tracer.fields.values()][len(arrays) :],
        list(tracer.tables),
        not tracer.written.isdisjoint(fields[1 : len(arrays) - 1]),
        tracer.checks_stores,
        periodic,
        tracer.sources,
    )


class _Tracer:
    """Notes the memory that is `written`, and the tables that are `loaded` for a field's sake."""

    def __init__(
        self,
        backend: vy.Backend,
        arrays: Sequence[vy.Array],
        halos: Mapping[int, int | None],
        periodic: frozenset[int],
    ) -> None:
        self._access = plugin.BackendAccess(backend)
        self._shape, self._halos, self._periodic = arrays[0].shape, halos, periodic
        self.fields = {self._memory(array): array.dtype for array in arrays}
        self.tables: dict[Memory, int] = {}
        self.written: set[Memory] = set()
        self.loaded: set[Memory] = set()
        self.checks_stores = False
        self.sources: list[Source] = []
        if any(memory.uploads for memory in self.fields):
            raise _refusal("uploads to an array that it is given")

    def reach(self, steps: Sequence[Step] = ()) -> Distances:
        return sum((step.reach for step in steps), np.zeros(len(self._shape), object))

    def steps(self, steps: Iterable[vy.Step], prefix: str = "") -> list[Step]:
        """Those that write no field and cannot fail are left out, since they cannot matter."""
        return [made for k, step in enumerate(steps) for made in self._step(step, f"{prefix}{k}")]

    def _step(self, step: vy.Step, path: str) -> Iterator[Step]:
        if isinstance(step, plugin.Repeat):
            if step.while_set is not None or step.rounds is not None:
                raise _refusal("has a repeat with while_set or rounds")
            if not isinstance(step.times, int | np.integer):
                raise _refusal("has a repeat whose count is not an integer")
            body = self.steps(step.steps, f"{path}.")
            is_guarded = any(each.is_guarded for each in body)
            yield Repeat(body, step.times, self.reach(body) * step.times, is_guarded)
        elif isinstance(step, plugin.When):
            raise _refusal("has a vy.when")
        elif isinstance(step, plugin.Swap):
            a, b = (self._resource(each, is_written=True) for each in (step.a, step.b))
            if not (isinstance(a, Rows) and isinstance(b, Rows) and a.rows == b.rows):
                raise _refusal("swaps something other than the same rows of two arrays")
            yield Swap(a, b, self.reach())
        elif isinstance(step, plugin.Fill):
            _check_scalars([step.value])
            if isinstance(rows := self._resource(step.array, is_written=True), Rows):
                yield Fill(rows, step.value, self.reach())
        elif isinstance(step, plugin.Copy):
            if isinstance(dst := self._resource(step.dst, is_written=True), Rows):
                yield self._copy(self._resource(step.src), dst)
        elif type(step) is vy.ResidentDispatchStep and step.limit is None:
            yield from self._launch(step, path)
        else:
            raise _refusal("has a step with a limit, or a hand-written one")

    def _copy(self, src: object, dst: Rows) -> Copy:
        if not isinstance(src, Rows) or len(src.rows) != len(dst.rows):
            raise _refusal("copies into rows from something other than as many rows")
        reach = self.reach()
        reach[0] = abs(src.rows.start - dst.rows.start) if 0 in self._halos else 0
        return Copy(src, dst, reach)

    def _launch(self, step: vy.ResidentDispatchStep, path: str) -> Iterator[Launch]:
        program, buffers = step.program, step.program.bound_buffers
        if (len(step.resources), len(step.scalars)) != (len(buffers), len(program.scalars)):
            raise vy.InvalidLaunch(
                f"A step of {program.name} has the wrong number of resources or scalars.",
                "give one for each that the program declares. Shapes come from the arrays.",
            )
        _check_messages(program)
        _check_scalars(step.scalars)
        if "outer_round" in program.ops:
            raise _refusal(f"reads the round of an outer repeat in {program.name}")
        resources, shapes, fields = [], {}, {}
        for buffer, given in zip(buffers, step.resources, strict=True):
            resources.append(resource := self._resource(given, buffer.name in program.written))
            shapes[buffer.name] = shape = _shape(buffer, given)
            if isinstance(resource, Rows):
                if buffer.count is not None or shape != (len(resource.rows), *self._shape[1:]):
                    raise _reshaped(given)
                fields[buffer.name] = Field(shape, resource.rows.start)
        if step.workgroup_override is not None:
            program = replace(program, workgroup=_triple(step.workgroup_override))
        lanes = _lanes(step, program, shapes)
        if (program.written.isdisjoint(fields) and not program.can_fail) or 0 in lanes:
            return
        loads = _loaded(program)
        for buffer, resource in zip(buffers, resources, strict=True):
            if isinstance(resource, TableView) and buffer.name in loads:
                self.loaded.add(list(self.tables)[resource.table])
        launch = cut_launch(
            program,
            lanes,
            resources,
            step.scalars,
            shapes,
            fields,
            self._halos,
            self._periodic,
            len(self._shape),
            len(self.sources),
        )
        self.sources.append(Source(program, f"step {path} ({program.name})", lanes, shapes))
        self.checks_stores |= launch.checks_stores
        yield launch

    def _memory(self, array: vy.Array) -> Memory:
        memory: Memory = self._access.allocation_of(array.handle).memory
        return memory

    def _resource(self, given: object, is_written: bool = False) -> Any:
        """A field's `Rows`, a `TableView`, or a copy of host memory as it is now."""
        if not isinstance(given, vy.Array):
            if is_written or isinstance(given, vy.ResidentHandle):
                raise _refusal("takes a handle, or writes to host memory")
            return _snapshot(given)
        memory, size = self._memory(given), math.prod(self._shape) * given.dtype.itemsize
        if is_written:
            self.written.add(memory)
        if memory.nbytes == size and not memory.uploads and memory not in self.tables:
            self.fields.setdefault(memory, given.dtype)
        if memory not in self.fields:
            part = slice(given.byte_offset, given.byte_offset + given.nbytes)
            table = self.tables.setdefault(memory, len(self.tables))
            return TableView(table, given.dtype, part, given.shape)
        row_bytes = size // self._shape[0]
        if memory.nbytes != size or given.byte_offset % row_bytes or given.nbytes % row_bytes:
            raise _reshaped(given)
        first = given.byte_offset // row_bytes
        rows = range(first, first + given.nbytes // row_bytes)
        if 0 in self._periodic and len(rows) < self._shape[0]:
            raise vy.Unsupported(
                "The sequence wraps around along axis 0, and also slices an array by rows.",
                uncut_fix(0),
            )
        return Rows(list(self.fields).index(memory), given.dtype, rows)


def _snapshot(host: Any) -> Any:
    if isinstance(host, np.ndarray):
        return host.copy()
    try:
        view = memoryview(host)
    except TypeError:
        raise vy.InvalidResource(
            f"A {type(host).__name__} is not a resource.",
            "pass a vy.Array, a NumPy array or bytes.",
        ) from None
    return bytes(view) if view.format == "B" else np.array(view)


def _check_scalars(scalars: Sequence[object]) -> None:
    if any(isinstance(value, vy.Array) for value in scalars):
        raise _refusal("gives an array for a scalar")


def _check_messages(program: vy.Program) -> None:
    for node in plugin.statements(program.body):
        if node.op == "print":
            raise _refusal(f"prints in {program.name}")
        if node.op in FAILURES and len(node.args) > MOST_VALUES:
            raise _refusal(f"shows more than {MOST_VALUES} values in an assert of {program.name}")


def _loaded(program: vy.Program) -> set[str]:
    nodes = list(plugin.statements(program.body))
    exprs = plugin.walk(arg for node in nodes for arg in node.args)
    updated = {node.name for node in nodes if node.op in UPDATES}
    return updated | {expr.name for expr in exprs if expr.op == "load"}


def _shape(buffer: vy.BufferDecl, given: Any) -> tuple[int, ...]:
    if buffer.rank > 1:
        return tuple(given.shape)
    if isinstance(given, vy.Array | np.ndarray):
        return (given.size,)
    return (memoryview(given).nbytes // buffer.dtype.itemsize,)


def _lanes(
    step: vy.ResidentDispatchStep, program: vy.Program, shapes: Mapping[str, tuple[int, ...]]
) -> tuple[int, int, int]:
    if step.lanes is not None:
        return _triple(step.lanes)
    grid = step.grid_override
    if grid is None:
        lengths = (b.count or math.prod(shapes[b.name]) for b in program.bound_buffers)
        grid = -(-max(lengths, default=0) // program.workgroup[0])
    return _triple([n * size for n, size in zip(_triple(grid), program.workgroup, strict=True)])


def _triple(sizes: Any) -> tuple[int, int, int]:
    x, y, z = map(int, (*np.atleast_1d(sizes), 1, 1)[:3])
    return x, y, z


def _reshaped(given: object) -> vy.Unsupported:
    return vy.Unsupported(
        f"A step takes {shown(given)} in another shape than the whole array's rows have.",
        f"reshape the Dask array itself, or use a kernel with as many axes. Or {uncut_fix()}",
    )


def _refusal(what: str) -> vy.Unsupported:
    return vy.Unsupported(f"The sequence {what}, which blocks cannot do apart.", uncut_fix())
