"""All that a plugin needs beyond the top-level names. docs/plugins.md is the guide."""

from vyre_core.analysis.reach import reaches
from vyre_core.checks.wording import Lane, Postponed, failure
from vyre_core.disk_cache import DiskCache
from vyre_core.emit.dialect import Dialect
from vyre_core.emit.kernel import KernelSource, generate
from vyre_core.errors import pass_on_interruption, shown
from vyre_core.files import whole_file
from vyre_core.ir.expr import walk
from vyre_core.ir.node import SUMS, declared_names, indices, statements
from vyre_core.ir.operators import ATOMICS, LANE_VALUES, OPERATORS
from vyre_core.ir.program import Lowered
from vyre_core.lower.team import as_team, can_join_a_team, needs_a_workgroup, threads_of
from vyre_core.maths.library import kept_as_call
from vyre_core.plan.builtins import is_swap
from vyre_core.plan.device import DeviceInfo, Limits
from vyre_core.plan.plan import CallScalar, Dispatch, Loop, Plan, View, dispatches
from vyre_core.plugins.hooks import BackendSpec, hookimpl
from vyre_core.runtime.backend import uncleared
from vyre_core.runtime.driver import Binding, Driver, Executable, Launch, PlanDriver, Slot, Stats
from vyre_core.runtime.launch import default_workgroup
from vyre_core.runtime.memory.host_memory import HostMemory, aligned_bytes
from vyre_core.runtime.memory.sharing import Adopted, SharingDriver
from vyre_core.runtime.moves import Copy, Fill, Swap
from vyre_core.runtime.native import BackendAccess, NativeStep
from vyre_core.runtime.packing import ScalarPacker
from vyre_core.runtime.repeats import Repeat, When
from vyre_core.runtime.steps import LabelledStep, Param, check_steps
from vyre_core.schedule.costs import may_be_slow, seconds, suits_one_workgroup

__all__ = [
    "ATOMICS",
    "LANE_VALUES",
    "OPERATORS",
    "SUMS",
    "Adopted",
    "BackendAccess",
    "BackendSpec",
    "Binding",
    "CallScalar",
    "Copy",
    "DeviceInfo",
    "Dialect",
    "DiskCache",
    "Dispatch",
    "Driver",
    "Executable",
    "Fill",
    "HostMemory",
    "KernelSource",
    "LabelledStep",
    "Lane",
    "Launch",
    "Limits",
    "Loop",
    "Lowered",
    "NativeStep",
    "Param",
    "Plan",
    "PlanDriver",
    "Postponed",
    "Repeat",
    "ScalarPacker",
    "SharingDriver",
    "Slot",
    "Stats",
    "Swap",
    "View",
    "When",
    "aligned_bytes",
    "as_team",
    "can_join_a_team",
    "check_steps",
    "declared_names",
    "default_workgroup",
    "dispatches",
    "failure",
    "generate",
    "hookimpl",
    "indices",
    "is_swap",
    "kept_as_call",
    "may_be_slow",
    "needs_a_workgroup",
    "pass_on_interruption",
    "reaches",
    "seconds",
    "shown",
    "statements",
    "suits_one_workgroup",
    "threads_of",
    "uncleared",
    "walk",
    "whole_file",
]
