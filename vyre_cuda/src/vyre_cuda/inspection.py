"""CUDA's part of `backend.explain` and `backend.profile`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import cupy
import numpy as np

from vyre_core.plugin import Dispatch, Loop, Plan, as_team
from vyre_cuda.calls import check
from vyre_cuda.kernels import KernelLaunch, source_of
from vyre_cuda.persistent import persistent_source
from vyre_cuda.schedule import Scheduler, in_launches
from vyre_cuda.strategy import Team
from vyre_cuda.workspace import Workspace

# Keeps the GPU busy while the host queues a launch between two events. Otherwise the time between
# the events would include the host's.
DELAY_SOURCE = """extern "C" __global__ void vyre_delay(unsigned cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
_DELAY_CYCLES = 100_000


def explain(workspace: Workspace, plan: Plan, source: bool, most_lines: int | None) -> str:
    """A line for each repeat, and then each distinct source if that is wanted."""
    launches = list(_launches(workspace, plan, plan.steps))
    lines = [
        f"  {' + '.join(step.label for step in run)}: {_how(team)}"
        for run, team in launches
        if team or isinstance(run[0], Loop)
    ]
    parts = ["\n".join(["On CUDA:", *lines[:most_lines]])] if lines else []
    for run, team in launches if source else ():
        if team:
            block = team.block_size(workspace.context.attribute("MULTIPROCESSOR_COUNT"))
            parts.append(persistent_source(as_team(run, block).program, team.is_grid, False).text)
        elif isinstance(run[0], Dispatch) and not run[0].native:
            parts.append(source_of(run[0].program).text)
    return "\n\n".join(dict.fromkeys(parts))


def _launches(
    workspace: Workspace, plan: Plan, steps: Sequence[Dispatch | Loop]
) -> Iterator[tuple[Sequence[Dispatch | Loop], Team | None]]:
    """The steps of each kernel and each loop of a graph, with their team if they have one."""
    for run, team in in_launches(workspace, plan, steps):
        yield run, team
        if isinstance(run[0], Loop) and not team:
            yield from _launches(workspace, plan, run[0].body)


def _how(team: Team | None) -> str:
    if team is None:
        return "in the graph, unrolled or as a WHILE node"
    return "one cooperative kernel" if team.is_grid else "one block with barriers"


def time_launch(
    workspace: Workspace, step: Dispatch, pointers: Sequence[int], scalars: bytes, round_index: int
) -> float:
    """The seconds between two events, with the launch between them."""
    context, values = workspace.context, np.frombuffer(scalars, np.uint8)
    scheduler = Scheduler(workspace, Plan((step,), (), len(scalars)), pointers, values.ctypes.data)
    launch = scheduler.dispatch(step, round_index)
    function = workspace.kernels.builtin(DELAY_SOURCE, "vyre_delay")
    delay = KernelLaunch(function, (1, 1, 1), (1, 1, 1), [_DELAY_CYCLES])
    start, end, queue = cupy.cuda.Event(), cupy.cuda.Event(), launch.on(context.stream)
    check(delay.on(context.stream)())
    start.record(context.cupy_stream)
    check(queue())
    end.record(context.cupy_stream)
    context.wait()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3
