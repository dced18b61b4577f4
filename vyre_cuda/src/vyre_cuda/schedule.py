"""A plan's steps as kernel launches and loops that the GPU runs by itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeAlias, cast

from cuda.bindings import driver as cu

from vyre_core.plugin import Dispatch, Loop, Plan, View, as_team, dispatches, may_be_slow
from vyre_cuda.calls import check
from vyre_cuda.dialect import PRELUDE
from vyre_cuda.kernels import Argument, KernelLaunch, NativeLaunch, source_of
from vyre_cuda.persistent import persistent_source
from vyre_cuda.strategy import Team, choose_team, is_brief, is_small
from vyre_cuda.team import TEAM_STATE_BYTES
from vyre_cuda.workspace import Workspace

# An iteration of a WHILE node costs as much as several small kernels, so it holds many. But Ctrl-C
# is seen only between iterations, so it holds few kernels that may be slow.
_ITERATION_LAUNCHES = 256
_SLOW_WEIGHT = 16

LOOP_SOURCE = (
    PRELUDE
    + """
extern "C" __device__ void cudaGraphSetConditional(u64 condition, u32 value);

extern "C" __global__ void vyre_loop_start(u64 condition, u32* done, u32* flag, u32* rounds,
                                           const u32* limit) {
  const bool runs = !limit || *limit;
  *done = 0;
  if (runs && flag) *flag = 0;
  if (!runs && rounds) *rounds = 0;
  cudaGraphSetConditional(condition, runs);
}

extern "C" __global__ void vyre_loop_test(u64 condition, u32* done, u32* flag, u32* rounds,
                                          const volatile u32* cancel, const u32* stop,
                                          u32 stride, u32 times, const u32* limit) {
  // The cancel word is in the host's memory, a microsecond away. So it is read once a millisecond.
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  const bool is_due = done[1] != (u32)(now >> 20);
  const u32 cancelled = (is_due ? *cancel : 0) | (stop ? *stop : 0);
  if (!cancelled) done[1] = now >> 20;
  const u32 total = *done += stride;
  const bool again = total < times && (!limit || total < *limit) && (!flag || *flag) && !cancelled;
  if (again && flag) *flag = 0;
  if (!again && rounds) *rounds = total;
  cudaGraphSetConditional(condition, again);
}
"""
)


@dataclass(frozen=True)
class WhileLoop:
    """`start`, then `body` and `test` until `test` ends it. Both take the condition first."""

    start: KernelLaunch
    body: list[Operation]
    test: KernelLaunch


Operation: TypeAlias = KernelLaunch | WhileLoop


class Scheduler:
    """Makes the operations of one plan on one call's memory.

    It owns the loops' counters, so it must live as long as the result.
    """

    def __init__(
        self, workspace: Workspace, plan: Plan, pointers: Sequence[int], scalars_address: int
    ) -> None:
        self._workspace = workspace
        self._context = workspace.context
        self._plan = plan
        self._pointers = pointers
        self._scalars_address = scalars_address
        self._owned: list[object] = []

    def whole(self, gather: Sequence[int]) -> KernelLaunch | None:
        """One launch for all of a small prepared plan, and for the `gather` of its reads."""
        plan = self._plan
        if not plan.is_prepared or not plan.steps or len(plan.steps) + bool(gather) < 2:
            return None
        team = _team_for(self._workspace, plan, plan.steps, may_use_grid=False)
        return self._persistent(plan.steps, team, gather) if team else None

    def operations(
        self, steps: Sequence[Dispatch | Loop], round_index: int = 0, counter: int = 0
    ) -> list[Operation]:
        """The operations for steps whose round is `round_index` plus the u32 at `counter`."""
        operations: list[Operation] = []
        for run, team in in_launches(self._workspace, self._plan, steps):
            if team:
                operations.append(self._persistent(run, team, (), round_index, counter))
            elif isinstance(run[0], Dispatch):
                operations.append(self.dispatch(run[0], round_index, counter))
            else:
                operations += self._graph_loop(run[0], round_index, counter)
        return operations

    def dispatch(self, step: Dispatch, round_index: int, counter: int = 0) -> KernelLaunch:
        """One step as a kernel of its own."""
        if isinstance(step.native, NativeLaunch):
            buffers, scalars = map(self._pointer, step.views), iter(_scalars(step))
            given = [next(buffers) if kind else next(scalars) for kind in step.native.is_buffer]
            return step.native.bound(given, self._scalars_address)
        source = source_of(step.program)
        function = self._workspace.kernels.generated(source.text, source.name)
        arguments = self._arguments(step, round_index, counter)
        shape = source.groups(step.lanes), source.threads
        early = self._plan.optimize and self._context.can_start_early
        return KernelLaunch(
            function, *shape, arguments, self._scalars_address, may_start_early=early
        )

    def _pointer(self, view: View | None) -> int:
        return 0 if view is None else self._pointers[view.slot] + view.byte_offset

    def _arguments(self, step: Dispatch, round_index: int = 0, counter: int = 0) -> list[Argument]:
        """Those that `KernelSource` lists."""
        buffers = [value for view in step.views for value in (self._pointer(view), view.length)]
        return [
            *buffers,
            *_scalars(step),
            *step.lanes,
            round_index,
            self._pointer(step.limit),
            counter,
        ]

    def _persistent(
        self,
        steps: Sequence[Dispatch | Loop],
        team: Team,
        gather: Sequence[int],
        round_index: int = 0,
        counter: int = 0,
    ) -> KernelLaunch:
        processors = self._context.attribute("MULTIPROCESSOR_COUNT")
        block, blocks, state = team.block_size(processors), 1, 0
        step = as_team(steps, block)
        source = persistent_source(step.program, team.is_grid, bool(gather))
        function = self._workspace.kernels.generated(source.text, source.name)
        if team.is_grid:
            each = check(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function.handle, block, 0))
            blocks = min(-(-team.threads // block), each * processors)
            state = self._zeroed(TEAM_STATE_BYTES)
        arguments = self._arguments(
            replace(step, lanes=(blocks * block, 1, 1)), round_index, counter
        )
        arguments += state, self._context.cancel.ctypes.data, *gather
        shape = (blocks, 1, 1), source.threads
        early = self._context.can_start_early and not team.is_grid
        return KernelLaunch(function, *shape, arguments, self._scalars_address, team.is_grid, early)

    def _zeroed(self, nbytes: int) -> int:
        memory = self._context.zeros(nbytes)
        self._owned.append(memory)
        return int(memory.ptr)

    def _graph_loop(self, loop: Loop, round_index: int, counter: int) -> list[Operation]:
        stride = _stride(loop)
        if stride == loop.times and not _is_tested(loop):
            return self._rounds(loop, range(loop.times), 0)
        looped, done = loop.times - loop.times % stride, self._zeroed(8)
        flag, cancel = self._pointer(loop.flag), self._context.cancel.ctypes.data
        rounds, stop = self._pointer(loop.rounds), self._pointer(loop.stop)
        limit = self._pointer(loop.limit)
        test = [done, flag, rounds, cancel, stop, stride, looped, limit]
        device_loop = WhileLoop(
            self._control("vyre_loop_start", [done, flag, rounds, limit]),
            self.operations(loop.body, round_index, counter)
            if loop.is_when
            else self._rounds(loop, range(stride), done),
            self._control("vyre_loop_test", test),
        )
        return [device_loop, *self._rounds(loop, range(looped, loop.times), 0)]

    def _rounds(self, loop: Loop, rounds: range, counter: int) -> list[Operation]:
        if rounds and not any("round_index" in step.program.ops for step in dispatches(loop.body)):
            once = self.operations(loop.body)
            return once * len(rounds)
        return [operation for k in rounds for operation in self.operations(loop.body, k, counter)]

    def _control(self, name: str, arguments: list[int]) -> KernelLaunch:
        function = self._workspace.kernels.builtin(LOOP_SOURCE, name)
        return KernelLaunch(function, (1, 1, 1), (1, 1, 1), [0, *arguments])


def in_launches(
    workspace: Workspace, plan: Plan, steps: Sequence[Dispatch | Loop]
) -> Iterator[tuple[Sequence[Dispatch | Loop], Team | None]]:
    """Some of a plan's steps: those that share a persistent kernel with its team, the rest alone.

    In a repeat, small steps that follow each other share one, as a total's rounding and the step
    that divides by it do. Elsewhere that would not repay its compiling.
    """
    is_outermost = steps is plan.steps
    for may_share, found in groupby(steps, lambda step: not is_outermost and is_small(step)):
        run = list(found)
        if may_share and len(run) > 1 and (team := _team_for(workspace, plan, run, False)):
            yield run, team
            continue
        for step in run:
            # A cooperative kernel is kept out of the bodies of WHILE nodes.
            is_loop = isinstance(step, Loop)
            yield [step], _team_for(workspace, plan, [step], is_outermost) if is_loop else None


def _team_for(
    workspace: Workspace, plan: Plan, steps: Sequence[Dispatch | Loop], may_use_grid: bool
) -> Team | None:
    """The persistent kernel for some of a plan's steps, if they are to have one."""
    strategy = workspace.strategy if plan.optimize else "graph"
    team = choose_team(steps, strategy, may_use_grid and workspace.context.can_sync_grid)
    return None if team and workspace.context.has_watchdog and not is_brief(steps) else team


def _scalars(step: Dispatch) -> Sequence[Argument]:
    """Core has made buffers of those that lie on the device."""
    return cast(Sequence[Argument], step.scalars)


def _is_tested(loop: Loop) -> bool:
    """Whether the GPU has to test or to count each round."""
    return bool(loop.flag or loop.rounds or loop.limit)


def _stride(loop: Loop) -> int:
    """The rounds in one iteration. Rounds that are tested or counted get one each."""
    if _is_tested(loop):
        return 1
    most = max(1, _ITERATION_LAUNCHES // max(1, _size(loop.body)))
    # Iterations of even length leave few rounds over, and those are nodes too.
    return loop.times // -(-loop.times // most)


def _size(steps: Sequence[Dispatch | Loop]) -> int:
    """The launches that steps unroll to. A WHILE node fills an iteration, so none is copied."""
    size = 0
    for step in steps:
        if isinstance(step, Dispatch):
            size += _SLOW_WEIGHT if may_be_slow(step) else 1
        elif _is_tested(step):
            size += _ITERATION_LAUNCHES
        else:
            size += min(step.times * max(1, _size(step.body)), _ITERATION_LAUNCHES)
    return size


def count_launches(steps: Sequence[Dispatch | Loop]) -> int:
    """The launches in one run. A loop whose rounds only the GPU knows counts one of them."""
    return sum(
        1
        if isinstance(step, Dispatch)
        else count_launches(step.body) * (1 if step.flag or step.limit else step.times)
        for step in steps
    )
