"""The same steps on copies of their arrays, so that running them touches nothing of the user's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_autodiff.steps.blocks import Blocks

# A copy starts as far past a multiple of this as its original does, and so is aligned as well.
_ALIGNMENT = 16


class Isolated:
    """`steps` use the copies. They overlap as the originals do, and hold what those hold now."""

    def __init__(self, backend: vy.Backend, steps: Sequence[Any], named: Sequence[vy.Array]):
        found: list[Any] = []
        _mapped(steps, lambda operand: found.append(operand) or operand)  # type: ignore[func-returns-value]
        arrays = [_as_array(each) for each in found if not isinstance(each, np.ndarray | bytearray)]
        self._blocks = blocks = Blocks([*arrays, *named])
        blocks.check_apart(backend)
        self._used = blocks.under(arrays)
        self._copies = {}
        for block in blocks.all():
            gap = block.start % _ALIGNMENT
            self._copies[block] = copied = backend.zeros(gap + block.nbytes, vy.DataType.U8)[gap:]
            backend.run(
                [vy.copy(vy.Array(block.handle, vy.DataType.U8, copied.shape, block.start), copied)]
            )
        self.steps: Sequence[Any] = _mapped(steps, self.copy_of)

    def uses(self, array: vy.Array) -> bool:
        """Whether one of the `named` arrays shares memory with the original steps."""
        return self._blocks.of(array) in self._used

    def copy_of(self, operand: Any) -> Any:
        """What stands for an operand of the steps, or for one of the `named` arrays."""
        if isinstance(operand, np.ndarray | bytearray):
            return operand.copy()
        if (block := self._blocks.of(_as_array(operand))) is None:
            return operand
        copied = block.like(_as_array(operand), self._copies[block])
        return copied if isinstance(operand, vy.Array) else copied.handle


def _as_array(operand: vy.Array | vy.ResidentHandle) -> vy.Array:
    return (
        operand
        if isinstance(operand, vy.Array)
        else vy.Array(operand, vy.DataType.U8, (operand.nbytes,))
    )


def _mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """Steps, or a field of one, with each piece of memory changed."""
    if isinstance(item, vy.Array | vy.ResidentHandle | np.ndarray | bytearray):
        return change(item)
    if isinstance(item, vy.Step):
        step: Any = item
        return replace(
            step, **{f.name: _mapped(getattr(step, f.name), change) for f in fields(step)}
        )
    return tuple(_mapped(each, change) for each in item) if type(item) in (list, tuple) else item
