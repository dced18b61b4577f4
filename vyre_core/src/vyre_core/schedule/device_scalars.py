"""Has a launch load the scalars that lie on the device.

They stay scalars through every pass, so that a program is analysed, fused and vectorised as it
would be with numbers. No driver sees one.
"""

from __future__ import annotations

from dataclasses import replace

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import load, number, scalar, variable
from vyre_core.plan.plan import Dispatch, View


def loading_scalars(step: Dispatch) -> Dispatch:
    """The launch with a further buffer for each such scalar, and 0 in the scalar's place."""
    if not (found := step.device_scalars):
        return step
    return replace(
        step,
        program=_loading(step.program, tuple(found)),
        views=(*step.views, *found.values()),
        scalars=tuple([0 if isinstance(value, View) else value for value in step.scalars]),
    )


@per_program
def _loading(program: Program, places: tuple[int, ...]) -> Program:
    prefix, buffers, loads, values = unused_name(program, "given"), [], [], dict[Expr, Expr]()
    for binding, place in enumerate(places, program._next_binding):
        name, dtype = program.scalars[place].name, program.scalars[place].dtype
        buffers.append(BufferDecl.read(f"{prefix}.{name}", binding, dtype))
        value = values[scalar(name, dtype)] = variable(f"{prefix}_value.{name}", dtype)
        loads.append(Node.let(value.name, load(buffers[-1], number(0))))
    assumed = program._assumed
    # The launch never writes them. A program that has not been lowered assumes nothing.
    unaliased = assumed.unaliased and (*assumed.unaliased, *(each.name for each in buffers))
    return changed(
        program,
        buffers=(*program.buffers, *buffers),
        body=(*loads, *substituted(program.body, values)),
        lowered=assumed._replace(unaliased=unaliased),
    )
