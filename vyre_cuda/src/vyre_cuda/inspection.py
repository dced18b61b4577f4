"""CUDA's part of `backend.explain` and `backend.profile`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import cupy
import numpy as np

from vyre_core.plugin import Dispatch, Loop, Plan, specialise
from vyre_cuda.kernels import KernelLaunch, source_of
from vyre_cuda.persistent import PersistentKernel
from vyre_cuda.schedule import Scheduler, team_for
from vyre_cuda.workspace import Workspace

# Keeps the GPU busy while the host queues a launch between two events. Otherwise the time between
# the events would include the host's.
DELAY_SOURCE = """extern "C" __global__ void vyre_delay(unsigned cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
_DELAY_CYCLES = 100_000


def explain(workspace: Workspace, plan: Plan) -> str:
    """A line for each launch and loop, and then each distinct source."""
    lines, sources = zip(
        ("On CUDA:", ""), *_choices(workspace, plan, plan.steps, "  "), strict=True
    )
    return "\n\n".join(["\n".join(lines), *filter(None, dict.fromkeys(sources))])


def _choices(
    workspace: Workspace, plan: Plan, steps: Sequence[Dispatch | Loop], indent: str
) -> Iterator[tuple[str, str]]:
    for step in steps:
        head = f"{indent}{step.label}:"
        if isinstance(step, Dispatch) and step.native:
            yield f"{head} hand-written", ""
        elif isinstance(step, Dispatch):
            special, variant = specialise(step)
            source = source_of(special.program, variant)
            yield f"{head} {source.name}, {source.lanes_per_thread} to a thread", source.text
        elif team := team_for(workspace, plan, [step], steps is plan.steps):
            kernel = PersistentKernel([step], team.is_grid, team.widest_block)
            how = "one cooperative kernel" if team.is_grid else "one block with barriers"
            yield f"{head} {kernel.name}, {how}", kernel.text
        else:
            yield f"{head} in the graph, unrolled or as a WHILE node", ""
            yield from _choices(workspace, plan, step.body, indent + "  ")


def time_launch(workspace: Workspace, step: Dispatch, scalars: bytes, round_index: int) -> float:
    """The seconds between two events, with the launch between them."""
    context, values = workspace.context, np.frombuffer(scalars, np.uint8)
    scheduler = Scheduler(workspace, Plan((step,), (), len(scalars)), values.ctypes.data)
    launch = scheduler.dispatch(step, round_index)
    function = workspace.kernels.builtin(DELAY_SOURCE, "vyre_delay")
    delay = KernelLaunch(function, (1, 1, 1), (1, 1, 1), [_DELAY_CYCLES])
    start, end, queue = cupy.cuda.Event(), cupy.cuda.Event(), launch.on(context.stream)
    delay.on(context.stream)()
    start.record(context.cupy_stream)
    queue()
    end.record(context.cupy_stream)
    context.wait()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3
