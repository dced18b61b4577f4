"""The compiled code that runs plans: `steps.ll`, `pool.ll`, and what they need of the host.

Their locks and their clock are Python's own C functions, which every system has.
"""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int64, c_uint32, c_void_p
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from vyre_cpu.compiler import Compiler, Processor, host

if sys.version_info >= (3, 13):
    _CLOCK = """
declare i32 @PyTime_MonotonicRaw(ptr)
define internal i64 @clock() nounwind {
  %now.at = alloca i64
  call i32 @PyTime_MonotonicRaw(ptr %now.at)
  %now = load i64, ptr %now.at
  ret i64 %now
}"""
else:
    _CLOCK = """
declare i64 @_PyTime_GetMonotonicClock()
define internal i64 @clock() nounwind {
  %now = call i64 @_PyTime_GetMonotonicClock()
  ret i64 %now
}"""

# Another library may have told the thread to flush subnormals, as `torch.set_flush_denormal` and
# code built with `-ffast-math` do. `relax` tells the core that it is only waiting.
_X86 = """
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
declare void @llvm.x86.sse2.pause()
define internal i64 @enter_ieee_mode() nounwind {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %narrow = load i32, ptr %word
  %mode = zext i32 %narrow to i64
  call void @restore_mode(i64 8064)
  ret i64 %mode
}
define internal void @restore_mode(i64 %mode) nounwind {
  %word = alloca i64
  store i64 %mode, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  ret void
}
define internal void @relax() nounwind {
  call void @llvm.x86.sse2.pause()
  ret void
}"""
_ARM = """
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
declare void @llvm.aarch64.hint(i32)
define internal i64 @enter_ieee_mode() nounwind {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  call void @restore_mode(i64 0)
  ret i64 %mode
}
define internal void @restore_mode(i64 %mode) nounwind {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}
define internal void @relax() nounwind {
  call void @llvm.aarch64.hint(i32 1)
  ret void
}"""
_OTHER = """
define internal i64 @enter_ieee_mode() nounwind { ret i64 0 }
define internal void @restore_mode(i64 %mode) nounwind { ret void }
define internal void @relax() nounwind { ret void }"""
_BY_ARCHITECTURE = {"x86_64": _X86, "aarch64": _ARM, "arm64": _ARM}


class Runtime(NamedTuple):
    """The functions that the two files export, and the `library` that keeps them loaded."""

    run: Callable[[int, int, bytes, bytes, int], int]
    work: Callable[[int, int], None]
    dismiss: Callable[[int, int], None]
    library: object


def source(processor: Processor) -> str:
    """The whole runtime, as one module."""
    text = "\n".join((files(__package__) / name).read_text() for name in ("steps.ll", "pool.ll"))
    # A type must be defined before any code that uses it.
    types = re.compile(r"^%\w+ = type .*$", re.M)
    particular = _BY_ARCHITECTURE.get(processor.triple.partition("-")[0], _OTHER)
    return "\n".join([*types.findall(text), types.sub("", text), _CLOCK, particular])


@cache
def runtime() -> Runtime:
    """The runtime, loaded once in a process."""
    text = source(host())
    imports = {
        name: ctypes.cast(ctypes.pythonapi[name], c_void_p).value or 0
        for name in re.findall(r"^declare \w+ @(_?Py\w+)", text, re.M)
    }
    library = Compiler().library(text, ("run", "work", "dismiss"), imports)
    # A PYFUNCTYPE is called with the GIL, and raises any exception that the function leaves set.
    run = ctypes.PYFUNCTYPE(c_int64, c_void_p, c_void_p, c_char_p, c_char_p, c_uint32)
    on_a_seat = ctypes.CFUNCTYPE(None, c_void_p, c_int64)
    return Runtime(
        run(library["run"]), on_a_seat(library["work"]), on_a_seat(library["dismiss"]), library
    )
