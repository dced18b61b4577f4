"""Loops. Lanes iterate together, and drop out of the set as they finish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vyre_reference.expressions import Operands
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.statements import Block
from vyre_reference.values import Values, unsigned
from vyre_reference.variables import Variable

# Below this many lanes, an iteration costs about the same however few there are.
_SMALL_CROWD = 256


@dataclass(frozen=True, slots=True)
class Loop:
    """A loop's operands and body. `is_collective` if it has a barrier or a subgroup operation."""

    operands: Operands
    body: Block
    is_collective: bool

    def run_while(self, machine: Machine, lanes: Lanes) -> Lanes | None:
        """Iterate for as long as the condition holds."""

        def goes_on(active: Lanes, iteration: int) -> Values:
            return self.operands.evaluate(machine, active)[0]

        return self._run(machine, lanes, goes_on)

    def run_counted(self, slot: int, machine: Machine, lanes: Lanes) -> Lanes | None:
        """Count from the first operand up to the second, with the counter in `slot`."""
        first, last = self.operands.evaluate(machine, lanes)
        start, stop = Variable(lanes, first), Variable(lanes, last)
        # A loop over the whole range of a signed type has more iterations than the type holds.
        count_type = unsigned(first).dtype

        def goes_on(active: Lanes, iteration: int) -> Values:
            counter = start.read(active) + np.array([iteration], count_type).view(first.dtype)
            machine.variables[slot] = Variable(active, counter)
            return counter < stop.read(active)

        return self._run(machine, lanes, goes_on)

    def _run(
        self, machine: Machine, lanes: Lanes, goes_on: Callable[[Lanes, int], Values]
    ) -> Lanes | None:
        outer = machine.broken, machine.continued, machine.beaten
        finished: list[Lanes | None] = []
        machine.broken = finished
        waiting: list[tuple[Lanes | None, int]] = [(lanes, 0)]
        while waiting:
            active, iteration = waiting.pop()
            while active is not None:
                active, done = active.split(goes_on(active, iteration))
                if done is not None:
                    finished.append(done)
                if active is not None:
                    active = self._iterate(machine, active)
                iteration += 1
                if active is not None and self._is_crowded(machine, active):
                    active, later = active.halves()
                    waiting.append((later, iteration))
        machine.broken, machine.continued, machine.beaten = outer
        return lanes.rejoined(finished)

    def _iterate(self, machine: Machine, lanes: Lanes) -> Lanes | None:
        machine.continued, machine.beaten = [], 0
        remaining = self.body.run(machine, lanes)
        return lanes.rejoined([remaining, *machine.continued]) if machine.continued else remaining

    def _is_crowded(self, machine: Machine, lanes: Lanes) -> bool:
        """Whether most lanes just lost a compare-exchange, so that half of them should wait.

        Only one lane wins an element in an iteration, so n lanes retrying together would cost n^2.
        """
        most_lost = 2 * machine.beaten > lanes.count
        return most_lost and lanes.count > _SMALL_CROWD and not self.is_collective
