"""What a lane does in order, unlike its values, which are computed wherever they are needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from vyre_autodiff.kernels.values import Index, Region, Value
from vyre_core import DataType


class Buffer(NamedTuple):
    """Memory of a generated program. Its `role` says what a step binds to it.

    | Role     | Holds, for the launch's operand with that `number`                    |
    |----------|-----------------------------------------------------------------------|
    | live     | the operand itself                                                    |
    | saved    | what it held before the launch                                        |
    | noted    | what each lane loaded with one load; `number` counts such loads       |
    | row      | what one of its rows held; `number` counts such rows                  |
    | work     | a copy on which lanes replay their stores                             |
    | adjoint  | the derivative of the result by each element                          |
    | pending  | terms for the adjoint, which is in use meanwhile                      |
    | staged   | a value of each lane's, for partial sums; `number` counts such values |
    | owner    | for each element, 1 plus the last lane that stores to it              |
    | stack    | the values of loops, for all operands; `depth` is the most of a lane  |
    | local    | a lane's own array, which is not bound                                |
    """

    role: str
    number: int
    shape: tuple[int, ...]
    dtype: DataType

    @property
    def name(self) -> str:
        """That in the program."""
        return f"{self.role}{self.number}"

    def as_role(self, role: str) -> Buffer:
        """Another buffer of the same operand."""
        return self._replace(role=role)


@dataclass(eq=False)
class Read:
    """A load of memory that the lane may have written. It gives 0 unless `when` holds."""

    serial: int
    buffer: Buffer
    index: Index
    result: Value
    when: Value


@dataclass(eq=False)
class Write:
    """A store, a sum, a total or an atomic, as `op` says, which happens `when` that holds."""

    serial: int
    op: str
    buffer: Buffer
    index: Index
    value: Value
    when: Value


@dataclass(eq=False)
class Carried:
    """A variable of a loop: before it, as an iteration starts and as it ends, and after it."""

    first: Value
    inside: Value
    next: Value
    last: Value


@dataclass(eq=False)
class Loop:
    """It makes so many `trips`, which `counter` counts from 0.

    If it has a variable that says whether it `goes_on`, then `trips` is known only afterwards. One
    that `reverses` another takes some of that one's values from the stack: `popped` maps to them.
    Its `countdown` is that one's counter.
    """

    outer: Region
    body: Region
    counter: Value
    trips: Value
    serial: int = 0
    carried: list[Carried] = field(default_factory=list)
    goes_on: Carried | None = None
    reverses: Loop | None = None
    countdown: Value | None = None
    popped: dict[Value, Value] = field(default_factory=dict)

    @property
    def most_iterations(self) -> int:
        """A bound on those of one lane, over all the iterations of the loops around it."""
        return self.trips.high * (self.outer.loop.most_iterations if self.outer.loop else 1)


Effect: TypeAlias = Read | Write | Loop


def all_effects(region: Region) -> Iterator[tuple[Effect, Region]]:
    """Those of a region and of its loops, each with the region that it stands in."""
    for effect in region.effects:
        yield effect, region
        if isinstance(effect, Loop):
            yield from all_effects(effect.body)
