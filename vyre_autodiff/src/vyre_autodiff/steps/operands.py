"""Describes a launch for `adjoint_of`, and keeps the arrays that the description leaves out."""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple, NoReturn

import vyre_core as vy
from vyre_autodiff.kernels import refusals
from vyre_autodiff.kernels.adjoint import Adjoint, adjoint_of
from vyre_autodiff.kernels.setting import Operand, Setting, Use
from vyre_autodiff.steps.blocks import Block, Blocks, overlap
from vyre_autodiff.steps.context import Context
from vyre_autodiff.steps.tree import Launch
from vyre_core.plugin import Param

# A tape has one more, and a buffer at most six.
_MOST_AXES = 5


class Differentiated(NamedTuple):
    """An adjoint, with each operand's array and that of its adjoint."""

    adjoint: Adjoint
    arrays: list[vy.Array]
    adjoints: list[vy.Array | None]


def differentiated(
    context: Context, launch: Launch, lost: Set[Block], depth: int, has_slots: bool
) -> Differentiated:
    """For a launch whose blocks in `lost` are overwritten before its adjoint runs."""
    program, operands = launch.program, _Operands(context, launch, lost)
    assert program is not None
    buffers = tuple(map(operands.use, launch.arrays))
    scalars = [
        operands.use(s.reshape(1)) if isinstance(s, vy.Array) else None for s in launch.scalars
    ]
    params = [operands.param(s) if isinstance(s, Param) else None for s in launch.scalars]
    limit = None if launch.limit is None else operands.use(launch.limit)
    uses = buffers, tuple(scalars), tuple(params), limit
    described, constants = tuple(operands.described), context.constants[program]
    setting = Setting(program, launch.lanes, described, *uses, depth, has_slots, constants)
    return Differentiated(adjoint_of(setting), operands.arrays, operands.adjoints)


class _Operands:
    """Arrays that overlap become one operand, unless they are constants."""

    def __init__(self, context: Context, launch: Launch, lost: Set[Block]) -> None:
        self._context, self._launch, self._lost = context, launch, lost
        words = (each for each in (*launch.scalars, launch.limit) if isinstance(each, vy.Array))
        self._given = [*launch.arrays, *(each.reshape(1) for each in words)]
        self._groups, self._numbers = Blocks(self._given), dict[object, int]()
        self.described: list[Operand] = []
        self.arrays: list[vy.Array] = []
        self.adjoints: list[vy.Array | None] = []

    def use(self, array: vy.Array) -> Use:
        group, whole, offset = self._groups.of(array), array, None
        others = (each for each in self._given if group and overlap(each, group.array))
        is_plain = array.ndim <= _MOST_AXES and all(
            key_of(each) == key_of(array) for each in others
        )
        is_written = group in self._groups.under(self._launch.writes)
        is_constant = not is_written and self._context.adjoint(array) is None
        if group and not is_plain and is_constant:
            whole, offset = array.reshape(-1), 0
        elif group and not is_plain:
            if len(group.dtypes) > 1:
                self._refuse_mixed(array)
            whole = group.array
            offset = (array.byte_offset - whole.byte_offset) // array.dtype.itemsize
        if is_constant and array.ndim <= _MOST_AXES:
            whole, offset = array, None
        is_saved = self._context.blocks.of(array) in self._lost
        number = self._number(key_of(whole), whole, self._context.adjoint(whole), is_saved)
        return Use(number, array.shape, offset)

    def _refuse_mixed(self, array: vy.Array) -> NoReturn:
        program = self._launch.program
        assert program is not None
        pairs = zip(program.bound_buffers, self._launch.arrays, strict=True)
        raise refusals.of_buffer(
            program,
            next(buffer.name for buffer, each in pairs if overlap(each, array)),
            "it writes an array that it also takes as another type",
            "pass it once, and convert its values in the kernel.",
        )

    def param(self, param: Param) -> Use | None:
        if (adjoint := self._context.adjoints.get(param.name)) is None:
            return None
        return Use(self._number(param.name, adjoint, adjoint, False), (1,), param.place)

    def _number(
        self, key: object, array: vy.Array, adjoint: vy.Array | None, is_saved: bool
    ) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.arrays)
            dtype = vy.DataType.BOOL if array.dtype is vy.DataType.BOOL8 else array.dtype
            self.described.append(Operand(array.shape, dtype, adjoint is not None, is_saved))
            self.arrays.append(array)
            self.adjoints.append(adjoint)
        return self._numbers[key]


def key_of(array: vy.Array) -> tuple[object, ...]:
    """Equal for arrays that are the same elements in the same shape."""
    return array.handle, array.byte_offset, array.dtype, array.shape
