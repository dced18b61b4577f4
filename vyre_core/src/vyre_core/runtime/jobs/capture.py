"""Turns a call into a job's contents, without running or compiling it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre_core.errors import InvalidLaunch, Unsupported, shown
from vyre_core.formats.contents import Contents
from vyre_core.formats.manifest import (
    CopyEntry,
    DispatchEntry,
    FillEntry,
    Manifest,
    RepeatEntry,
    StepEntry,
    SwapEntry,
    View,
    WhenEntry,
)
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Number, word_type
from vyre_core.runtime.backend import Backend
from vyre_core.runtime.bind import Binder, shape_for
from vyre_core.runtime.byte_bools import has_byte_bools
from vyre_core.runtime.jobs.snapshot import Snapshot
from vyre_core.runtime.memory.array import Array, StridedArray
from vyre_core.runtime.memory.borrowed import check_overlaps
from vyre_core.runtime.moves import Copy, Fill, Swap
from vyre_core.runtime.native import NativeStep
from vyre_core.runtime.packing import pack_scalar
from vyre_core.runtime.reads import read_region
from vyre_core.runtime.repeats import Repeat, When, zero_rounds
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import (
    Param,
    Readable,
    ResidentDispatchStep,
    ResidentReadRange,
    Step,
    Steps,
    call_signature,
    check_steps,
)
from vyre_core.runtime.transfers import gathered


def capture(
    backend: Backend,
    given: tuple[Steps, ...],
    reads: tuple[Readable, ...],
    params: Mapping[str, Number],
    read_all: bool,
) -> Contents:
    """The call and its data as they stand. It is refused if `backend.run` would refuse it."""
    steps, slices = check_steps(given), [each for each in reads if isinstance(each, StridedArray)]
    gathers, reads = gathered(tuple[Step, ...](), reads)
    call_signature(steps, reads)
    with backend._engine.lock:
        backend._engine.enter()
        resolver = Resolver(backend._engine.heap)
        try:
            _resolve(resolver, backend, (*steps, *gathers), reads, params)
            snapshot = Snapshot(resolver)
            encoder = _Encoder(snapshot, params)
            entries = encoder.steps(steps)
            with snapshot.keeping_only(slices):
                entries += encoder.steps(gathers)
            views = [encoder.read(read) for read in reads]
        finally:
            backend._engine.heap.dropped.extend(
                each for each in resolver.allocations if each.is_scratch
            )
            backend._engine.heap.collect()
    views += [
        snapshot.view(loan.region, loan.source.dtype or DataType.U8, loan.source.host.shape)
        for loan in resolver.loans.values()
        if loan.is_written
    ]
    manifest = Manifest(
        format="vyre-job",
        version=4,
        note="",
        subgroup_size=backend.device.subgroup_size,
        programs=len(encoder.programs),
        memories=snapshot.sizes,
        steps=entries,
        reads=views + (snapshot.whole_memories() if read_all else []),
        has_expected=False,
    )
    contents = Contents(manifest, tuple(encoder.programs), snapshot.download(backend))
    contents.check()
    return contents


def _resolve(
    resolver: Resolver,
    backend: Backend,
    steps: Sequence[Step],
    reads: Sequence[Readable],
    params: Mapping[str, Number],
) -> None:
    """Check the call as far as its compilation: a job may be the report of a failure there."""
    binder = Binder(resolver, backend._engine.driver)
    binder.bind(steps)
    for read in reads:
        read_region(resolver, read)
    check_overlaps((loan.source, loan.is_written) for loan in resolver.loans.values())
    names = {place.param.name for place in binder.operands.params}
    if not isinstance(params, Mapping) or params.keys() != names:
        raise InvalidLaunch(
            f"The sequence has parameters {sorted(names)}, but params= is {shown(params)}.",
            'give each parameter by its name, as in params={"dt": 0.1}.',
        )


class _Encoder:
    """Stores every resource as the typed array that its step takes it for."""

    def __init__(self, snapshot: Snapshot, params: Mapping[str, Number]) -> None:
        self._snapshot = snapshot
        self._params = params
        self.programs: dict[Program, int] = {}

    def steps(self, steps: Sequence[Step]) -> list[StepEntry]:
        return [self._step(step) for step in steps]

    def read(self, read: Readable) -> View:
        if isinstance(read, ResidentReadRange):
            region = self._snapshot.region(read.resource)
            part = region.part(int(read.byte_offset), int(read.byte_len))
            return self._snapshot.view(part, DataType.U8)
        return self._view(read, read.dtype if isinstance(read, Array) else DataType.U8)

    def _step(self, step: Step) -> StepEntry:
        if isinstance(step, NativeStep):
            raise Unsupported(
                f"A job cannot hold {step.program.name!r}, which is hand-written for one backend.",
                "capture the steps before or after it, or write it as a @vy.kernel.",
            )
        if isinstance(step, ResidentDispatchStep):
            return self._dispatch(step)
        if isinstance(step, Repeat):
            return RepeatEntry(
                kind="repeat",
                steps=self.steps(step.steps),
                times=self._times(step),
                while_set=self._word(step.while_set),
                rounds=self._word(step.rounds),
                must_settle=None if step.may_run_out or step.while_set is None else True,
            )
        if isinstance(step, When):
            flag = self._view(step.flag, DataType.U32)
            return WhenEntry(kind="when", flag=flag, steps=self.steps(step.steps))
        if isinstance(step, Fill):
            array = self._view(step.array, step._dtype)
            return FillEntry(kind="fill", array=array, value=self._scalar(step.value, step._dtype))
        if isinstance(step, Swap):
            a, b = self._pair(step.a, step.b)
            return SwapEntry(kind="swap", a=a, b=b.model_copy(update={"shape": a.shape}))
        assert isinstance(step, Copy)
        src, dst = self._pair(step.src, step.dst)
        return CopyEntry(kind="copy", src=src, dst=dst)

    def _pair(self, first: object, second: object) -> tuple[View, View]:
        one, other = self._snapshot.region(first), self._snapshot.region(second)
        starts = one.allocation.address, other.allocation.address
        dtype = one.dtype or other.dtype or word_type(one.nbytes, *starts)
        return self._view(first, dtype), self._view(second, dtype)

    def _times(self, step: Repeat) -> int | View:
        times = self._scalar(step.times, DataType.U32)
        if isinstance(step.times, Param) and times == hex(0) and step.while_set is not None:
            raise zero_rounds(step.times.name)
        return times if isinstance(times, View) else int(times, 16)

    def _dispatch(self, step: ResidentDispatchStep) -> DispatchEntry:
        program = step.program
        grid, workgroup, lanes = (None if sizes is None else list(sizes) for sizes in step._sizes)
        shapes = step._shapes or [None] * len(step.resources)
        resources = zip(program.bound_buffers, step.resources, shapes, strict=True)
        scalars = zip(step.scalars, program.scalars, strict=False)
        return DispatchEntry(
            kind="dispatch",
            program=self.programs.setdefault(program, len(self.programs)),
            resources=[self._bound(*each) for each in resources],
            scalars=[self._scalar(value, scalar.dtype) for value, scalar in scalars],
            grid=grid,
            workgroup=workgroup,
            lanes=lanes,
            limit=self._word(step.limit),
        )

    def _bound(self, buffer: BufferDecl, resource: object, given: tuple[int, ...] | None) -> View:
        dtype = DataType.BOOL8 if has_byte_bools(buffer, resource) else buffer.dtype
        return self._view(resource, dtype, shape_for(buffer, resource, given))

    def _view(
        self, resource: object, dtype: DataType, shape: tuple[int, ...] | None = None
    ) -> View:
        shape = resource.shape if shape is None and isinstance(resource, Array) else shape
        return self._snapshot.view(self._snapshot.region(resource), dtype, shape)

    def _word(self, resource: object) -> View | None:
        return None if resource is None else self._view(resource, DataType.U32)

    def _scalar(self, value: Number | Param | Array, dtype: DataType) -> str | View:
        if isinstance(value, Array):
            return self._view(value, dtype)
        name, number = (
            (value.name, value.among(self._params)) if isinstance(value, Param) else ("", value)
        )
        return hex(int.from_bytes(pack_scalar(number, dtype, name), "little"))
