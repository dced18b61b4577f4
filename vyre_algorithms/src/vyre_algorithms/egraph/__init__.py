"""E-graphs that stay on the device while they are saturated, merged and extracted from."""

from vyre_algorithms.egraph.extraction import Extraction
from vyre_algorithms.egraph.host import HostEGraph, ResidentEGraph, read_egraph
from vyre_algorithms.egraph.reports import IterationReport, SaturationReport
from vyre_algorithms.egraph.rules import Rule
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
    "IterationReport",
    "ResidentEGraph",
    "Rule",
    "SaturationReport",
    "ZeroMaxBlocksPerLaunch",
    "ZeroThreadsPerBlock",
    "plan_egraph_kernel_work",
    "read_egraph",
]
