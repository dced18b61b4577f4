"""What `backend.profile` makes of a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import Unsupported
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.plan.plan import Dispatch, Plan, View
from vyre_core.runtime.driver import Executable, MemoryDriver, Slot, Stats
from vyre_core.runtime.host_loops import HostLoops


@dataclass
class ProfileRow:
    """One launch of the plan: how often it ran, and its device time in all."""

    label: str
    launches: int = 0
    seconds: float = 0.0


@dataclass(repr=False)
class Profile:
    """What `backend.profile` returns. Print it for a table."""

    rows: list[ProfileRow] = field(default_factory=list)

    def __repr__(self) -> str:
        total = sum(row.seconds for row in self.rows) or 1.0
        lines = [f"{'Launches':>10} {'Each, us':>12} {'Total, ms':>12} {'Share':>6}  Step"]
        lines += [
            f"{row.launches:>10,} {row.seconds / row.launches * 1e6:>12,.1f} "
            f"{row.seconds * 1e3:>12,.3f} {row.seconds / total:>6.0%}  {row.label}"
            for row in self.rows
        ]
        return "\n".join(lines)


class Profiler:
    """Stands in for a driver's `prepare`, and times each launch by itself."""

    def __init__(self, driver: MemoryDriver, planner: Any) -> None:
        if not hasattr(planner, "time_launch"):
            raise Unsupported(
                f"{driver.device.name} cannot time its launches.",
                "time the whole call, with backend.synchronize() before and after it.",
            )
        self._driver = driver
        self._planner = planner
        self._rows: dict[tuple[str, Program], ProfileRow] = {}

    @property
    def profile(self) -> Profile:
        """The launches that have run, in order of their first."""
        return Profile(list(self._rows.values()))

    def prepare(self, plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
        """See `PlanDriver.prepare`."""
        return partial(self._bind, plan, stats)

    def _bind(self, plan: Plan, stats: Stats, slots: Sequence[Slot]) -> Executable:
        # A plan that the driver refuses must be refused before any of it has run.
        self._planner.prepare(plan, stats)(slots)

        def launch(step: Dispatch, lanes: Triple, scalars: bytes, round_index: int) -> None:
            step = replace(step, lanes=lanes, limit=None)
            # The copy of a step's limit has the step's label.
            row = self._rows.setdefault((step.label, step.program), ProfileRow(step.label))
            row.seconds += self._planner.time_launch(step, slots, scalars, round_index)
            row.launches += 1
            stats.launches += 1

        def read(reads: Sequence[View]) -> NDArray[np.uint8]:
            run = self._planner.prepare(Plan((), tuple(reads), 0), stats)(slots)
            packed: NDArray[np.uint8] = run(b"")
            return packed

        return HostLoops(self._driver, plan, slots, launch, read)
