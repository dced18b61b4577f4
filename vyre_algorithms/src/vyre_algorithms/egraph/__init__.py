"""E-graphs that stay on the device while they are merged, rebuilt and extracted from."""

from vyre_algorithms.egraph.extraction import Extraction
from vyre_algorithms.egraph.host import HostEGraph, ResidentEGraph, read_egraph
from vyre_algorithms.egraph.waves import (
    CountOverflow,
    EGraphKernelPass,
    EGraphKernelPlan,
    EGraphKernelWave,
    EGraphLaunchConfig,
    EGraphView,
    ZeroMaxBlocksPerLaunch,
    ZeroThreadsPerBlock,
    plan_egraph_kernel_work,
)

__all__ = [
    "CountOverflow",
    "EGraphKernelPass",
    "EGraphKernelPlan",
    "EGraphKernelWave",
    "EGraphLaunchConfig",
    "EGraphView",
    "Extraction",
    "HostEGraph",
    "ResidentEGraph",
    "ZeroMaxBlocksPerLaunch",
    "ZeroThreadsPerBlock",
    "plan_egraph_kernel_work",
    "read_egraph",
]
