"""An outline as steps again, for the worker's backend to check, optimise and run whole."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_core.plugin import CallScalar, LabelledStep
from vyre_dask.outline import Launch, Outline, Step, Swap, View, When, launches
from vyre_dask.worker.memory import Memory

# What stands for the scalar of some type at some offset: a number or a `vy.param`.
Scalar: TypeAlias = Callable[[int, vy.DataType], Any]


class Source:
    """A pickled program. It is read when a call needs it, so that a fault in it is that call's."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @cached_property
    def program(self) -> vy.Program:
        """The program."""
        program: vy.Program = pickle.loads(self._pickled)
        return program


class RemoteSequence:
    """One of the client's plans. It goes in by the same door, `run` or `prepare`, as there."""

    def __init__(
        self,
        backend: vy.Backend,
        outline: Outline,
        sources: Mapping[int, Source],
        memory: Mapping[int, Memory],
    ) -> None:
        self._backend = backend
        self._outline = outline
        self._sources = {step.program: sources[step.program] for step in launches(outline.steps)}
        self._memory = memory
        self._arrays: dict[View, vy.Array] = {}
        self._prepared: vy.Prepared | None = None
        self._params: dict[int, vy.DataType] = {}
        self._latest: tuple[bytes, list[vy.Step]] | None = None

    def prepare(self) -> None:
        """Have the backend prepare the steps, with a parameter for each scalar."""

        def param(offset: int, dtype: vy.DataType) -> Any:
            self._params[offset] = dtype
            return vy.param(str(offset))

        steps = self._steps(self._outline.steps, param)
        self._prepared = self._backend.prepare(steps, self._reads)

    def run(self, scalars: bytes) -> list[NDArray[Any]]:
        """Run the steps with these scalars, and return the bytes of each read."""

        def number(offset: int, dtype: vy.DataType) -> Any:
            bits = int.from_bytes(scalars[offset : offset + dtype.itemsize], "little")
            return dtype.from_bits(bits)

        if self._prepared:
            params = self._params.items()
            return self._prepared(**{str(at): number(at, dtype) for at, dtype in params})
        # The backend knows the structure again whatever the scalars, and so plans only once.
        if self._latest is None or self._latest[0] != scalars:
            self._latest = scalars, self._steps(self._outline.steps, number)
        # Reads bring the client's log along, which a full device must not stand in the way of.
        reads = self._outline.reads
        if not any(blank := [self._memory[view.memory].is_blank() for view in reads]):
            return self._backend.run(self._latest[1], self._reads)
        self._backend.run(self._latest[1])
        self._backend.synchronize()
        return [
            np.zeros(view.nbytes, np.uint8) if is_blank else self._array(view).numpy()
            for view, is_blank in zip(reads, blank, strict=True)
        ]

    def explain(self) -> str:
        """What the backend would launch."""
        steps = self._steps(self._outline.steps, lambda offset, dtype: dtype.from_bits(0))
        return self._backend.explain(steps, self._reads, **self._outline.options)

    @cached_property
    def _reads(self) -> list[vy.Array]:
        return [self._array(view) for view in self._outline.reads]

    def _steps(self, steps: Sequence[Step], scalar: Scalar) -> list[vy.Step]:
        return [self._step(step, scalar) for step in steps]

    def _step(self, step: Step, scalar: Scalar) -> vy.Step:
        if isinstance(step, Launch):
            return self._launch(step, scalar)
        if isinstance(step, Swap):
            return vy.swap(self._array(step.a), self._array(step.b))
        body = self._steps(step.body, scalar)
        if isinstance(step, When):
            return vy.when(self._array(step.flag), body)
        times = self._array(step.times) if isinstance(step.times, View) else step.times
        flag, rounds = self._word(step.flag), self._word(step.rounds)
        # Whether a repeat has settled is for the client's own steps to say.
        return vy.repeat(body, times, flag, rounds, may_run_out=True)

    def _launch(self, step: Launch, scalar: Scalar) -> vy.Step:
        program = self._sources[step.program].program
        scalars = [
            scalar(given.offset, declared.dtype)
            if isinstance(given, CallScalar)
            else declared.dtype.from_bits(given)
            for given, declared in zip(step.scalars, program.scalars, strict=True)
        ]
        return LabelledStep(
            program,
            [self._array(view) for view in step.views],
            scalars=scalars,
            lanes=step.lanes,
            limit=self._word(step.limit),
            label=step.label,
        )

    def _word(self, view: View | None) -> vy.Array | None:
        return None if view is None else self._array(view)

    def _array(self, view: View) -> vy.Array:
        if view not in self._arrays:
            whole, start = self._memory[view.memory].array(), view.byte_offset
            self._arrays[view] = (
                whole[start : start + view.nbytes].view(view.dtype).reshape(view.shape)
            )
        return self._arrays[view]
