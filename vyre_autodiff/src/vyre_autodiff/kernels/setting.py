"""A launch, with all that its adjoint depends on, but without its arrays."""

from __future__ import annotations

from typing import NamedTuple

from vyre_core import DataType, Program

LAST = "last"
"""The scalar with the last slot of a tape. A repeat that runs backwards starts there."""


def round_name(level: int) -> str:
    """The scalar with a repeat's round, or with the round of a tape's first slot."""
    return f"round{level}"


class Operand(NamedTuple):
    """Memory that overlaps no other, unless both are constant.

    It `is_active` if it has an adjoint, and `is_saved` if it is gone by the time that runs.
    """

    shape: tuple[int, ...]
    dtype: DataType
    is_active: bool
    is_saved: bool


class Use(NamedTuple):
    """An `operand` by its number. With an `offset`, that is flat, and this `shape` lies within."""

    operand: int
    shape: tuple[int, ...]
    offset: int | None


class Setting(NamedTuple):
    """There is a use for each bound buffer, and for each scalar that is on the device.

    `params` has the element with the adjoint of each other scalar, if there is one. The launch
    stands in `depth` repeats. If it `has_slots`, the innermost has a tape with a slot a round.
    `constants` has the value of each scalar that the adjoint may be compiled for.
    """

    program: Program
    lanes: tuple[int, int, int]
    operands: tuple[Operand, ...]
    buffers: tuple[Use, ...]
    scalars: tuple[Use | None, ...]
    params: tuple[Use | None, ...]
    limit: Use | None
    depth: int
    has_slots: bool
    constants: tuple[int | None, ...]
