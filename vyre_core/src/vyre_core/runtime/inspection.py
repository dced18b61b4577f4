"""What `backend.explain` and `backend.profile` make of a plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import Unsupported
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep
from vyre_core.runtime.driver import Binding, Executable, MemoryDriver, Stats
from vyre_core.runtime.host_loops import HostLoops


def explanation(plan: Plan, planner: object) -> str:
    """The plan's launches, the optimiser's reasons, and whatever the driver has to add."""
    lines = ["Launches:", *_outline(plan.steps, "  ")]
    if plan.reads:
        lines.append(f"Reads: {plan.read_bytes:,} bytes in {len(plan.reads):,} ranges")
    if not plan.optimize:
        lines.append("The optimiser is off, so every step runs as it was given.")
    if plan.notes:
        lines += ["Left as given:", *(f"  {note}" for note in plan.notes)]
    if (explain := getattr(planner, "explain", None)) and (text := explain(plan)):
        lines += ["", text]
    return "\n".join(lines)


def _outline(steps: Sequence[PlanStep], indent: str) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Loop):
            ending = ", or until its flag stays clear" if step.flag else ""
            yield f"{indent}{step.label}: {step.times:,} rounds{ending}"
            yield from _outline(step.body, indent + "  ")
        else:
            lanes = " x ".join(f"{count:,}" for count in step.lanes)
            lanes = lanes.removesuffix(" x 1").removesuffix(" x 1")
            # Fused labels are joined with a plus, which a program's own name may hold too.
            fusion = ", fused" if " + " in step.label.replace(f"({step.program.name})", "") else ""
            yield f"{indent}{step.label}: {'up to ' if step.limit else ''}{lanes} lanes{fusion}"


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

    def prepare(self, plan: Plan, stats: Stats) -> Executable:
        """See `PlanDriver.prepare`."""
        # A plan that the driver refuses must be refused before any of it has run.
        self._planner.prepare(plan, stats)

        def launch(step: Dispatch, lanes: Triple, scalars: bytes, round_index: int) -> None:
            step = replace(step, lanes=lanes, limit=None)
            # The copy of a step's limit has the step's label.
            row = self._rows.setdefault((step.label, step.program), ProfileRow(step.label))
            row.seconds += self._planner.time_launch(step, scalars, round_index)
            row.launches += 1
            stats.launches += 1

        def read(reads: Sequence[Binding]) -> NDArray[np.uint8]:
            packed: NDArray[np.uint8] = self._planner.prepare(Plan((), tuple(reads), 0), stats)(b"")
            return packed

        return HostLoops(self._driver, plan, launch, read)
