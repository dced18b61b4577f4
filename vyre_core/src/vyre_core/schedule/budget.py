"""Decides which fused launches are worth their compiling.

A sequence of few kernels in ever new orders would need a program for each order. Compiling those
can take far longer than running the steps one by one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.costs import speeds
from vyre_core.schedule.fusion import Group, Rounds

# Everything is fused if that takes at most this many times the compiling of the steps as given.
_MOST_COMPILING = 1.8


class Budget:
    """Weighs the launches of a plan that will run `runs` times. Each comes with its count.

    `payback` is the number of runs after which a group that it `refuses` would have paid.
    """

    def __init__(
        self, launches: Iterable[tuple[Group | Dispatch, int]], device: DeviceInfo, runs: int
    ) -> None:
        self._speeds = speeds(device)
        self._keys: dict[Group, Hashable] = {}
        given: dict[Hashable, int] = {}
        made: dict[Hashable, int] = {}
        saved: dict[Hashable, float] = defaultdict(float)
        for launch, count in launches:
            steps = list(launch.launches()) if isinstance(launch, Group) else [(launch, 1)]
            given |= {id(step.program): step.program.size for step, _ in steps}
            if isinstance(launch, Dispatch) or launch.is_one_launch:
                made[id(steps[0][0].program)] = steps[0][0].program.size
                continue
            key = self._keys[launch] = _key(launch, {})
            made[key] = launch.nodes
            saved[key] += count * self._saving(launch, steps)
        is_cheap = self._compiling(made) <= _MOST_COMPILING * self._compiling(given)
        needed = {
            key: self._speeds.compiling(made[key]) / saved[key] for key in saved if saved[key]
        }
        self._refused = {key for key in saved if not is_cheap and needed.get(key, math.inf) > runs}
        self.payback = min((needed.get(key, math.inf) for key in self._refused), default=math.inf)

    def refuses(self, group: Group) -> bool:
        """Whether the group's steps are to run as given."""
        return self._keys.get(group) in self._refused

    def _compiling(self, programs: Mapping[Hashable, int]) -> float:
        return sum(map(self._speeds.compiling, programs.values()))

    def _saving(self, group: Group, steps: list[tuple[Dispatch, int]]) -> float:
        """The launches that go, and the passes over memory."""
        lanes = math.prod(group.lanes)
        each_lane = sum(runs * view.dtype.itemsize for step, runs in steps for view in step.views)
        each_lane -= sum(use.view.dtype.itemsize for use in group.uses.values())
        launches = sum(runs for _, runs in steps) - 1
        return launches * self._speeds.launch + lanes * each_lane * self._speeds.byte


def _key(group: Group, places: dict[object, int]) -> Hashable:
    """Equal for groups that make one program."""
    return tuple(
        [
            _key(member.group, places)
            if isinstance(member, Rounds)
            else (
                id(member[1].program),
                *(places.setdefault(v.extent, len(places)) for v in member[1].views),
            )
            for member in group.members
        ]
    )
