"""Checks what `gradient` is asked for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Number
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_autodiff.steps.blocks import Blocks
from vyre_autodiff.steps.tree import Launch, Tree, arrays_of, nodes
from vyre_core.plugin import Param, check_steps, shown


def listed(steps: Any) -> Sequence[Any]:
    """Steps, or one step, as a list without lists in it."""
    return check_steps(list(steps) if isinstance(steps, Iterable) else [steps])


def check_arguments(backend: vy.Backend, of: Any, wrt: Any, memory: Any) -> None:
    """Refuse those of the wrong kind."""
    if not isinstance(wrt, list | tuple):
        raise vy.InvalidInput(f"wrt is {_named(wrt)}.", "give a list, as in wrt=[k].")
    for name, each in [("of", of), *((f"wrt[{k}]", each) for k, each in enumerate(wrt))]:
        if not (isinstance(each, Param) and name != "of") and (fault := _fault(backend, each)):
            raise vy.InvalidInput(f"{name} is {_named(each)}, {fault[0]}.", fault[1])
    is_number = isinstance(memory, int | float | np.integer) and not isinstance(memory, bool)
    is_count = is_number and 0 <= memory < math.inf and memory == int(memory)
    if memory is not None and not is_count:
        raise vy.InvalidInput(
            f"memory is {shown(memory)}.", "give a count of bytes, such as 2**30."
        )


def _fault(backend: vy.Backend, given: Any) -> tuple[str, str] | None:
    """Why this is not an array that can have a derivative, and the fix."""
    if isinstance(given, list | tuple):
        return (
            "which is not one array",
            "unpack it, as in wrt=[*state, k]. Add up several losses in one array.",
        )
    if isinstance(given, str | Number):
        return (
            "which is not an array",
            'give the steps a vy.param("k") or an array in place of a number, and name that.',
        )
    if not isinstance(given, vy.Array):
        return (
            "which is not on the device",
            "put it there with backend.array, and give the steps that.",
        )
    if given.backend is not backend:
        return "which belongs to another backend", "give gradient the backend that made it."
    if not (given.dtype.part.is_float and given.size):
        return (
            "which has no derivative",
            "give an array that is not empty, of f32, f64, c64 or c128.",
        )
    if not _is_one_run(given):
        return (
            "a slice with gaps or in reverse",
            "name the whole array. Then slice its gradient, or put zeros in the seed.",
        )
    return None


def _named(given: Any) -> str:
    return f"vy.param({given.name!r})" if isinstance(given, Param) else shown(given)


def _is_one_run(array: vy.Array) -> bool:
    try:
        array.reshape(-1)
    except vy.InvalidResource:
        return False
    return True


def check_used(
    trees: Sequence[Tree], of: vy.Array, wrt: Sequence[vy.Array | Param], params: set[str]
) -> None:
    """A gradient of zeros would hide that the wrong array was named."""
    arrays = list(arrays_of(trees))
    blocks = Blocks([*arrays, of, *(each for each in wrt if isinstance(each, vy.Array))])
    used = blocks.under(arrays)
    for name, each in [("of", of), *((f"wrt[{k}]", each) for k, each in enumerate(wrt))]:
        if not (each.name in params if isinstance(each, Param) else blocks.of(each) in used):
            raise vy.InvalidInput(
                f"{name} is {_named(each)}, which the steps do not use.",
                "name the very array or parameter that a step is given, and not a copy.",
            )


def check_given(names: Set[str], params: Mapping[str, Any]) -> None:
    """Refuse a call that has not one value for each parameter."""
    if names != params.keys():
        example = ", ".join(f"{name}=..." for name in sorted(names))
        raise vy.InvalidLaunch(
            f"The steps have the parameters {sorted(names)}, but got {sorted(params)}.",
            f"call it as grad({example}). An argument without a name is the weights of `of`.",
        )


def param_type(trees: Sequence[Tree], param: Param) -> tuple[tuple[int, ...], vy.DataType]:
    """The shape and the type of a parameter's gradient: the widest that a launch takes it as."""
    pairs = (
        pair
        for node in nodes(trees)
        if isinstance(node, Launch) and node.program
        for pair in zip(node.scalars, node.program.scalars, strict=False)
    )
    uses = [
        (given, d.dtype)
        for given, d in pairs
        if isinstance(given, Param) and given.name == param.name
    ]
    if not uses or not all(dtype.is_float for _, dtype in uses):
        raise vy.InvalidInput(
            f"The parameter {param.name!r} is used as an integer, and so has no derivative.",
            "leave it out of wrt, or pass it only as a float.",
        )
    given, dtype = max(uses, key=lambda use: (use[0].whole is not None, use[1].bits))
    return ((1,), dtype) if given.whole is None else (given.whole.shape or (1,), given.whole.dtype)
