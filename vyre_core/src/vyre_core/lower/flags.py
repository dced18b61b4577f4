"""Has a thread note a flag in a variable, and store it once at its end.

A store that depends on the lane keeps a CPU's loop from being vectorised, and on a GPU many
stores to one place wait for each other.
"""

from __future__ import annotations

import math
from dataclasses import replace

from vyre_core.analysis.accesses import flags
from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.node import CONTENDED, Node, indices
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import located, rewrite
from vyre_core.ir.terms import apply, number, variable
from vyre_core.lower.extend import is_normal
from vyre_core.lower.guard import is_inside
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch

# The `mode` of the assignment that notes a flag. Only the thread's end reads its variable.
RAISES = "raises a flag"

# With more threads than this, it is quicker to look at a flag first than to store it again.
_FEW_THREADS = 1 << 15


def raise_flags_once(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with each flag's store at the end of the body."""
    if not is_normal(step):
        return step
    is_contended = not device.cpu_cores and math.prod(step.lanes) > _FEW_THREADS
    return replace(step, program=_raised_once(step.program, is_contended))


@per_program
def _raised_once(program: Program, is_contended: bool) -> Program:
    prefix, unaliased = unused_name(program, "raised"), program._assumed.unaliased
    stores = {name: store for name, store in flags(program).items() if name in unaliased}
    if not stores:
        return program
    raised = {name: variable(f"{prefix}.{name}") for name in stores}

    def noted(node: Node) -> list[Node]:
        is_flag = node.op == "store" and node.name in stores
        if not is_flag:
            return [node]
        return [replace(Node.assign(raised[node.name].name, number(1)), mode=RAISES)]

    body = [Node.let(each.name, number(0)) for each in raised.values()]
    body += rewrite(program.body, None, noted)
    for name, store in stores.items():
        is_due = apply("ne", raised[name], 0)
        if is_contended:
            is_due = apply("and_", is_due, is_inside(program, name, indices(store)))
            store = replace(store, mode=CONTENDED)
        body += located([Node.if_then(is_due, [store])], store)
    return changed(program, body=tuple(body))
