"""Vyre: data-parallel programs that give the same bits on every backend.

import vyre_core as vy

with vy.open_backend() as backend:
    x = backend.zeros(1024, vy.u32)
    (head,) = backend.run([vy.fill(x, 7)], read=[x[:4]])
"""

from typing import TYPE_CHECKING

from vyre_core.backend import Backend
from vyre_core.errors import (
    BackendError,
    BackendUnavailable,
    CheckFailed,
    CompileFailed,
    DeviceLost,
    DispatchFailed,
    InvalidInput,
    InvalidLaunch,
    InvalidProgram,
    InvalidResource,
    OutOfMemory,
    Unsupported,
)
from vyre_core.ir.binding_plan import BindingPlan
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.memory.array import Array
from vyre_core.memory.heap import ResidentHandle
from vyre_core.plugins.selection import list_backends, open_backend
from vyre_core.prepared import Prepared
from vyre_core.steps import ResidentDispatchStep, ResidentReadRange, Step, copy, fill, param, repeat

if TYPE_CHECKING:
    from builtins import bool as bool_
    from builtins import float as f32
    from builtins import float as f64
    from builtins import int as i8
    from builtins import int as i16
    from builtins import int as i32
    from builtins import int as i64
    from builtins import int as u8
    from builtins import int as u16
    from builtins import int as u32
    from builtins import int as u64
else:
    bool_, u8, i8, u16, i16, u32, i32, u64, i64, f32, f64 = DataType

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Backend",
    "BackendError",
    "BackendUnavailable",
    "BindingPlan",
    "BufferDecl",
    "CheckFailed",
    "CompileFailed",
    "DataType",
    "DeviceLost",
    "DispatchFailed",
    "Expr",
    "InvalidInput",
    "InvalidLaunch",
    "InvalidProgram",
    "InvalidResource",
    "Node",
    "OutOfMemory",
    "Prepared",
    "Program",
    "ResidentDispatchStep",
    "ResidentHandle",
    "ResidentReadRange",
    "ScalarDecl",
    "Step",
    "Unsupported",
    "bool_",
    "copy",
    "f32",
    "f64",
    "fill",
    "i8",
    "i16",
    "i32",
    "i64",
    "list_backends",
    "open_backend",
    "param",
    "repeat",
    "u8",
    "u16",
    "u32",
    "u64",
]
