"""Refuses arithmetic on plain float constants whose result Python holds, and f32 does not."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress

from vyre_core.ir.types import DataType
from vyre_core.lang.flow import Flow, produced
from vyre_core.lang.values import Term

# At these sizes and beyond, an f32 rounds to 0 and to infinity.
_VANISHES, _OVERFLOWS = 2.0**-150, 2.0**128 - 2.0**103

_IN_PYTHON: dict[str, Callable[..., float]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    "div": operator.truediv,
    "sqrt": math.sqrt,
    "min": min,
    "max": max,
    "set": float,
}


def refuse_lost_constants(flow: Flow, types: Mapping[Term, DataType]) -> None:
    """Work out each plain float that only literals go into, given the `types` that they take."""
    known = {term: term.number for term in flow.sources if term.op == "literal"}
    for step in flow.steps:
        term = produced(step)
        if term.type.plain is not float or step.op not in _IN_PYTHON:
            continue
        is_one_of_several = step.op == "set" and len(flow.sources[term]) > 1
        if not is_one_of_several and all(arg in known for arg in step.args):
            with suppress(ArithmeticError, ValueError):
                known[term] = _IN_PYTHON[step.op](*(float(known[arg]) for arg in step.args))
        size = abs(known.get(term, 0))
        is_lost = 0 < size <= _VANISHES or _OVERFLOWS <= size < math.inf
        if is_lost and types[term] is DataType.F32:
            raise step.site.refusal(
                f"This is {known[term]:.3g}, but is computed in f32, where it would be "
                f"{'0' if size < 1 else 'infinite'}.",
                "compute in f64: write vy.f64(x) for one of its operands and for the f32 values "
                "that it meets, and vy.f32(...) around the result.",
            )
