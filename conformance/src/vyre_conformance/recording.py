"""Collects the suite's programs without a device, so that a compiler can be tried on them."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

from vyre_conformance.case import Case
from vyre_conformance.cases import all_cases
from vyre_core import Backend, Program
from vyre_core.plugin import Driver, Launch


class WrappedReference:
    """A driver that hands each call to the reference's. Subclass it to watch or alter one."""

    def __init__(self, **options: object) -> None:
        (entry,) = entry_points(group="vyre", name="reference")
        (spec,) = entry.load().vyre_backends()
        self._inner: Driver = spec.open(spec.options(**options))
        self.device = self._inner.device

    def allocate(self, nbytes: int) -> Any:
        """See `Driver.allocate`."""
        return self._inner.allocate(nbytes)

    def free(self, memory: Any) -> None:
        """See `Driver.free`."""
        self._inner.free(memory)

    def write(self, memory: Any, byte_offset: int, data: memoryview) -> None:
        """See `Driver.write`."""
        self._inner.write(memory, byte_offset, data)

    def read(self, memory: Any, byte_offset: int, into: memoryview) -> None:
        """See `Driver.read`."""
        self._inner.read(memory, byte_offset, into)

    def compile(self, program: Program) -> Any:
        """See `Driver.compile`."""
        return self._inner.compile(program)

    def launch(self, kernel: Any, launch: Launch) -> None:
        """See `Driver.launch`."""
        self._inner.launch(kernel, launch)

    def wait(self) -> None:
        """See `Driver.wait`."""
        self._inner.wait()


class _Recorder(WrappedReference):
    def __init__(self, subgroup_size: int) -> None:
        super().__init__(subgroup_size=subgroup_size)
        self.programs: dict[Program, None] = {}

    def compile(self, program: Program) -> Any:
        self.programs[program] = None
        return super().compile(program)


def suite_programs(cases: Iterable[Case] | None = None, subgroup_size: int = 32) -> list[Program]:
    """Each program that the cases (by default all) give a driver, fills and copies included.

    They are found by running the cases on the reference, and take as long as that does.
    """
    recorder = _Recorder(subgroup_size)
    with Backend(recorder) as backend:
        for case in all_cases() if cases is None else cases:
            case.check(backend)
    return list(recorder.programs)
