"""The race and bounds checker: machines that check each access as it is made.

`races` names an access with a number from `stamps`, finds its bytes through `regions`, and asks
their `history` whether it races. `bounds` needs only the index. `reports` words both errors.
"""

from __future__ import annotations

from vyre_reference.checker.bounds import BoundsMachine
from vyre_reference.checker.races import RaceMachine
from vyre_reference.machine import Machine


class _BoundsAndRaceMachine(BoundsMachine, RaceMachine):
    """Checks an access's index, and then whether it races."""


def machine_type(*, races: bool, bounds: bool) -> type[Machine]:
    """The machine that makes these checks and pays for no other."""
    if races:
        return _BoundsAndRaceMachine if bounds else RaceMachine
    return BoundsMachine if bounds else Machine
