"""All that a plugin needs beyond the top-level names. docs/plugins.md is the guide."""

from vyre_core.codegen.dialect import Dialect
from vyre_core.codegen.kernel import KernelSource, generate
from vyre_core.disk_cache import DiskCache
from vyre_core.files import whole_file
from vyre_core.ir.expr import walk
from vyre_core.ir.node import statements
from vyre_core.ir.operators import ATOMICS, LANE_VALUES, OPERATORS
from vyre_core.optimise.specialise import Variant, specialise
from vyre_core.plan.plan import Dispatch, Loop, Plan, dispatches
from vyre_core.plugins.hooks import BackendSpec, hookimpl
from vyre_core.runtime.driver import (
    Binding,
    DeviceInfo,
    Driver,
    Executable,
    Launch,
    Limits,
    PlanDriver,
    Stats,
)
from vyre_core.runtime.memory.sharing import Adopted, SharingDriver
from vyre_core.runtime.native import BackendAccess, NativeStep
from vyre_core.runtime.packing import ScalarPacker

__all__ = [
    "ATOMICS",
    "LANE_VALUES",
    "OPERATORS",
    "Adopted",
    "BackendAccess",
    "BackendSpec",
    "Binding",
    "DeviceInfo",
    "Dialect",
    "DiskCache",
    "Dispatch",
    "Driver",
    "Executable",
    "KernelSource",
    "Launch",
    "Limits",
    "Loop",
    "NativeStep",
    "Plan",
    "PlanDriver",
    "ScalarPacker",
    "SharingDriver",
    "Stats",
    "Variant",
    "dispatches",
    "generate",
    "hookimpl",
    "specialise",
    "statements",
    "walk",
    "whole_file",
]
