"""What passes share when they change how lanes map to threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed
from vyre_core.ir.terms import U32, apply, load, number, scalar, variable
from vyre_core.ir.types import Triple
from vyre_core.plan.plan import Dispatch


def is_normal(step: Dispatch) -> bool:
    """Whether `simplify` has put the launch in normal form."""
    return step.program._assumed.is_normal


def added_sizes(program: Program) -> frozenset[Expr]:
    """The scalars that passes have added."""
    return frozenset(map(scalar, program._assumed.sizes))


class Remapped:
    """A program that is to run in other threads than its lanes.

    It gets the lanes along each of `axes` as further scalars, and any limit as a further buffer.
    `counts` are the lanes along x, y and z, once the `prologue` has applied the limit.
    """

    def __init__(self, program: Program, axes: int, has_limit: bool) -> None:
        self._program = program
        self._scalars: list[ScalarDecl] = []
        self._buffers = program.buffers
        self.prologue: list[Node] = []
        self.counts = [self.scalar(f"count_{axis}") for axis in "xyz"[:axes]]
        self.counts += [number(1)] * (3 - axes)
        if has_limit:
            limit = BufferDecl.read(self.name("limit"), program._next_binding, U32)
            self._buffers += (limit,)
            count = variable(self.name("limited"))
            self.prologue.append(
                Node.let(count.name, apply("min", self.counts[0], load(limit, number(0))))
            )
            self.counts[0] = count

    def name(self, wanted: str) -> str:
        """A name that the program does not use."""
        return unused_name(self._program, wanted)

    def scalar(self, name: str) -> Expr:
        """A further scalar, which is a size."""
        self._scalars.append(ScalarDecl(self.name(name), U32))
        return scalar(self._scalars[-1].name)

    @property
    def sizes(self) -> frozenset[Expr]:
        """The values that have been added, none of which is longer than an axis."""
        return frozenset([*self.counts, *(scalar(each.name) for each in self._scalars)])

    def program(
        self,
        body: Sequence[Node],
        workgroup: Triple,
        unbound: Sequence[BufferDecl] | None = None,
        **assumed: Any,
    ) -> Program:
        """The new program. `unbound` replaces its workgroup memory and local arrays."""
        old = self._program
        buffers = (
            self._buffers
            if unbound is None
            else (*(b for b in self._buffers if b.is_bound), *unbound)
        )
        limit = [buffer.name for buffer in self._buffers[len(old.buffers) :]]
        lowered = old._assumed._replace(
            sizes=tuple([each.name for each in self._scalars]),
            unaliased=(*old._assumed.unaliased, *limit),
            **assumed,
        )
        scalars = (*old.scalars, *self._scalars)
        return changed(
            old,
            buffers=buffers,
            workgroup=workgroup,
            body=(*self.prologue, *body),
            scalars=scalars,
            lowered=lowered,
        )
