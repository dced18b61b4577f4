"""Checks what `gradient` is asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_autodiff.steps.blocks import Blocks
from vyre_autodiff.steps.tree import Launch, Tree, arrays_of, nodes
from vyre_core.plugin import Param, shown


def check_arguments(backend: vy.Backend, of: Any, wrt: Any, memory: Any) -> None:
    """Refuse those of the wrong kind."""
    if not isinstance(wrt, list | tuple):
        raise vy.InvalidInput(f"wrt is {shown(wrt)}.", "give a list, as in wrt=[k].")
    for name, each in [("of", of), *(("An entry of wrt", each) for each in wrt)]:
        if isinstance(each, Param) and name != "of":
            continue
        is_ours = isinstance(each, vy.Array) and each.backend is backend
        if not (is_ours and each.dtype.part.is_float and each.size):
            raise vy.InvalidInput(
                f"{name} is {shown(each)}.",
                "give an array of this backend's that is not empty, of f32, f64, c64 or c128.",
            )
        if not _is_one_run(each):
            raise vy.InvalidInput(
                f"{name} is {shown(each)}, a slice with gaps or in reverse.",
                "name the whole array. Then slice its gradient, or put zeros in the seed.",
            )
    is_number = isinstance(memory, int | float | np.integer) and not isinstance(memory, bool)
    is_count = is_number and 0 <= memory < math.inf and memory == int(memory)
    if memory is not None and not is_count:
        raise vy.InvalidInput(
            f"memory is {shown(memory)}.", "give a count of bytes, such as 2**30."
        )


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
                f"{name} is {shown(each)}, which the steps do not use.",
                "name the very array or parameter that a step is given, and not a copy.",
            )
    if "seed" in params:
        raise vy.InvalidInput(
            "A parameter of the steps is named seed, as is the gradient's own argument.",
            'give it another name, such as vy.param("key").',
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
