"""The cost model: what launches and compiles take on a device, roughly.

Only choices of speed rest on these numbers, never a result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from vyre_core.analysis.cost import lane_cost
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, Loop, PlanStep

# Nothing can interrupt a launch, so a long repeat is cut into launches of this many nodes, which
# take some tens of milliseconds: in all the lanes of a GPU together, or on each core of a CPU.
GPU_SLICE_NODES = 1 << 40
CORE_SLICE_NODES = 1 << 29
_SLICE_SECONDS = 0.05
# Under a watchdog, a GPU that is a hundred times slower must be done well within a second.
WATCHED_SLICE_NODES = 1 << 34
# Fewer lanes than fill a GPU are no quicker.
_GPU_LANES = 1 << 16

# Waking a CPU's other cores takes as long as some millions of vectorised nodes. The more cores
# would stand idle, the smaller a step must be to stay on one.
_ONE_CORE_NODES, _LEAST_ONE_CORE_NODES = 1 << 26, 1 << 22
_ATOMIC_NODES = 32

# A step within these takes one workgroup of a GPU less time than the gap between two launches.
_WORKGROUP_THREADS, _WORKGROUP_NODES, _FEW_THREADS = 2560, 1 << 19, 256

# The rounds of a repeat whose count only the device knows.
_USUAL_ROUNDS = 100

# A program of this many nodes takes twice as long to compile as the smallest.
_NODES_TO_DOUBLE_A_COMPILE = 500


class Speeds(NamedTuple):
    """The seconds that a device takes for the smallest compile, a launch, and a byte of memory."""

    compile: float
    launch: float
    byte: float

    def compiling(self, nodes: int) -> float:
        """The seconds to compile a program."""
        return self.compile * (1 + nodes / _NODES_TO_DOUBLE_A_COMPILE)


def speeds(device: DeviceInfo) -> Speeds:
    """Those of a device's kind."""
    if device.has_cheap_launches:
        return Speeds(0.04, 2e-7, 1e-10)
    return Speeds(0.3, 3e-5, 1e-10) if device.cpu_cores else Speeds(0.08, 3e-6, 5e-13)


class Work(NamedTuple):
    """The nodes that all the lanes of a launch run: at `most`, and in a `typical` case."""

    most: int
    typical: int
    atomics: int


def work(step: Dispatch) -> Work:
    """A launch's work, which lowering does not change."""
    step = step.origin or step
    scalars = zip(step.program.scalars, step.scalars, strict=True)
    known = {declared.name: value for declared, value in scalars if isinstance(value, int)}
    return Work(*(nodes * math.prod(step.lanes) for nodes in lane_cost(step.program, known)))


def rounds_in_a_launch(device: DeviceInfo, lanes: int, nodes: int) -> int:
    """How many rounds one launch may hold, if each runs at most `nodes` in all its `lanes`."""
    cores = device.cpu_cores
    at_once = max(lanes, cores or _GPU_LANES)
    on_a_gpu = WATCHED_SLICE_NODES if device.has_watchdog else GPU_SLICE_NODES
    return (CORE_SLICE_NODES * cores if cores else on_a_gpu) * lanes // (nodes * at_once or 1)


def rounds_on_one_core(nodes: int) -> int:
    """The same, for a launch that runs on one core of a CPU."""
    return max(1, CORE_SLICE_NODES // (nodes or 1))


def expected_rounds(loop: Loop) -> int:
    """The rounds that a loop is taken to run."""
    return min(loop.times, _USUAL_ROUNDS) if loop.limit else loop.times


def seconds(steps: Sequence[PlanStep], device: DeviceInfo) -> float:
    """The time that some steps typically take."""
    slice_nodes = CORE_SLICE_NODES * device.cpu_cores or GPU_SLICE_NODES
    return sum(
        step.times * seconds(step.body, device)
        if isinstance(step, Loop)
        else speeds(device).launch + work(step).typical / slice_nodes * _SLICE_SECONDS
        for step in steps
    )


def suits_one_core(device: DeviceInfo, cost: Work) -> bool:
    """Whether one core of a CPU ends the work before the others would have woken."""
    nodes = cost.most * (_ATOMIC_NODES if cost.atomics else 1)
    return nodes <= max(_ONE_CORE_NODES // device.cpu_cores, _LEAST_ONE_CORE_NODES)


def suits_one_workgroup(step: Dispatch, threads: int) -> bool:
    """Whether one workgroup of a GPU runs a step's threads sooner than a launch would."""
    is_light = threads <= _WORKGROUP_THREADS and work(step).typical <= _WORKGROUP_NODES
    return threads <= _FEW_THREADS or is_light


def may_be_slow(step: Dispatch) -> bool:
    """Whether a launch's time is not bounded by its size."""
    return step.native is not None or (step.origin or step).program.has_loops
