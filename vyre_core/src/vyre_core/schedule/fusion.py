"""Decides which neighbouring launches may run as one.

Between two launches every lane waits for all the others. That wait can go if each element that
one launch writes is used in both by just one lane, the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vyre_core.analysis.accesses import Placement, accesses, flags, is_owned, is_shared_store
from vyre_core.analysis.normal_form import normal_form
from vyre_core.ir import limits
from vyre_core.ir.node import TOTALS
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.plan.plan import Dispatch, Loop, View
from vyre_core.schedule.aliases import aliased, bound_once
from vyre_core.schedule.costs import work
from vyre_core.schedule.ownership import longest, placements_of

# Past these, compile time grows and little more is gained.
_MOST_STEPS = 32
_MOST_NODES = 2000


class Use(NamedTuple):
    """What some launches do with one array, which the last of them calls `name`.

    `flag` is the place and the value, if all that they do is to store one constant. An array that
    `is_total` gets its new value only when the launch has ended.
    """

    name: str
    view: View
    is_written: bool
    placements: frozenset[Placement]
    flag: object
    is_total: bool = False

    def joined(self, later: Use) -> Use:
        """What the launches of both do."""
        flag = self.flag if self.flag == later.flag else None
        placements = self.placements & later.placements
        is_written, is_total = self.is_written or later.is_written, self.is_total or later.is_total
        return Use(later.name, self.view, is_written, placements, flag, is_total)

    def needs_a_wait(self, lanes: Triple) -> bool:
        """Whether its launches, or rounds, must each end before the next starts."""
        is_shared = self.flag is None and not is_owned(self.placements, lanes)
        return self.is_total or (self.is_written and is_shared)


class Fusable(NamedTuple):
    """A launch's program in normal form, with each array bound once, and what it does to them."""

    program: Program
    views: tuple[View, ...]
    uses: Mapping[object, Use]
    nodes_run: int


def fusable(step: Dispatch) -> Fusable | str:
    """What fusion needs to know of a launch, or why it must stay as it is."""
    if step.native:
        return "it is hand-written"
    if step.program.can_fail:
        return "it may fail, and the driver checks it as it is written"
    if step.program.runs_whole_workgroups or step.program.workgroup_bytes:
        return "its lanes work together"
    if not step.program.ops.isdisjoint(ATOMICS):
        return "it has atomics"
    if "sum" in step.program.ops:
        return "its lanes add into each other's elements"
    step = bound_once(step)
    if overlapping := aliased(step):
        return f"{' and '.join(map(repr, sorted(overlapping)))} overlap"
    program = normal_form(step.program) if step.program.size <= _MOST_NODES else None
    if program is None:
        return "its program is too large"
    if local := [buffer.name for buffer in program.buffers if not buffer.is_bound]:
        return f"it indexes the local array {local[0]!r} with a variable"
    step = replace(step, program=program)
    found, uses = accesses(program, longest(step)), dict[object, Use]()
    placements = placements_of(step, frozenset(found))
    for buffer, view in zip(program.bound_buffers, step.views, strict=True):
        name, flag = buffer.name, flags(program).get(buffer.name)
        if name not in found:
            continue
        is_written, is_total = name in program.written, found[name][0].op in TOTALS
        use = Use(name, view, is_written, placements[name], flag and flag.args, is_total)
        if use.needs_a_wait(step.lanes) and not is_shared_store(found[name]):
            return f"it writes {name!r}, and two lanes may use one element of that"
        uses[view.extent] = uses[view.extent].joined(use) if view.extent in uses else use
    for place, view in step.device_scalars.items():
        use = Use(program.scalars[place].name, view, False, frozenset(), None)
        uses[view.extent] = uses[view.extent].joined(use) if view.extent in uses else use
    return Fusable(program, step.views, uses, work(step).most)


class Rounds(NamedTuple):
    """A repeat without a flag, whose steps are the `group`, and which can run in registers."""

    loop: Loop
    group: Group


@dataclass(eq=False)
class Group:
    """Launches, and repeats of launches, that can run as one.

    Each of `members` is a launch as given with what fusion knows of it, or a repeat. `checks`
    counts the launches that can fail, and `has_checked_rounds` says that a repeat holds those.
    """

    lanes: Triple
    limit: View | None
    members: list[tuple[Dispatch, Fusable] | Rounds] = field(default_factory=list)
    uses: dict[object, Use] = field(default_factory=dict)
    extents: set[object] = field(default_factory=set)
    nodes: int = 0
    nodes_run: int = 0
    scalars: int = 0
    steps: int = 0
    checks: int = 0
    has_checked_rounds: bool = False

    @staticmethod
    def of(step: Dispatch, known: Fusable) -> Group:
        """One launch by itself."""
        extents: set[object] = {view.extent for view in known.views}
        sizes = known.program.size, known.nodes_run, len(step.scalars), 1, int(step.log is not None)
        return Group(step.lanes, step.limit, [(step, known)], dict(known.uses), extents, *sizes)

    def repeated(self, loop: Loop) -> Group:
        """A repeat of this group, by itself."""
        return replace(
            self,
            members=[Rounds(loop, self)],
            uses=dict(self.uses),
            extents=set(self.extents),
            nodes_run=self.nodes_run * loop.times,
            scalars=self.scalars + 3,
            has_checked_rounds=self.checks > 0,
        )

    @property
    def label(self) -> str:
        """That of the last member."""
        return self.members[-1][0].label

    @property
    def is_one_launch(self) -> bool:
        """Whether the group is a launch as it was given."""
        return len(self.members) == 1 and not isinstance(self.members[0], Rounds)

    def launches(self) -> Iterator[tuple[Dispatch, int]]:
        """Each launch as given, and how often it runs."""
        for first, second in self.members:
            if isinstance(first, Dispatch):
                yield first, 1
            elif isinstance(second, Group):
                yield from ((step, runs * first.times) for step, runs in second.launches())

    def objection(self, later: Group) -> str | None:
        """Why the next group cannot join this one, if it cannot."""
        if later.lanes != self.lanes:
            return "their lanes differ, in number or in shape"
        if (later.limit and later.limit.extent) != (self.limit and self.limit.extent):
            return "they have different limits"
        if self.checks and later.checks and (self.has_checked_rounds or later.has_checked_rounds):
            return "both are checked as they run, and one is a repeat"
        for extent, use in later.uses.items():
            if reason := self._conflict(extent, use):
                return reason
        if (
            self.steps + later.steps > _MOST_STEPS
            or self.nodes + later.nodes > _MOST_NODES
            or len(self.extents | later.extents) > limits.MAX_BUFFERS
            or self.scalars + later.scalars > limits.MAX_SCALARS
        ):
            return "the fused program would be too large"
        return None

    def _conflict(self, extent: object, use: Use) -> str | None:
        for known, earlier in self.uses.items():
            if known == extent:
                if use.is_total or earlier.is_total:
                    return f"one of them adds up {use.name!r}, and the other uses it too"
                if earlier.joined(use).needs_a_wait(self.lanes):
                    return f"{use.name!r} is written, and also used across lanes"
            elif (use.is_written or earlier.is_written) and use.view.overlaps(earlier.view):
                return f"{use.name!r} overlaps {earlier.name!r}, with another start, shape or type"
        return None

    def absorb(self, later: Group) -> None:
        """Take in a group that met no `objection`."""
        self.members += later.members
        self.extents |= later.extents
        self.nodes += later.nodes
        self.nodes_run += later.nodes_run
        self.scalars += later.scalars
        self.steps += later.steps
        self.checks += later.checks
        self.has_checked_rounds |= later.has_checked_rounds
        for extent, use in later.uses.items():
            self.uses[extent] = self.uses[extent].joined(use) if extent in self.uses else use

    def shared_write(self) -> str | None:
        """An array whose elements several lanes write, and so must write a round at a time."""
        return next((use.name for use in self.uses.values() if use.needs_a_wait(self.lanes)), None)
