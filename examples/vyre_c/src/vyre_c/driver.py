"""The driver. Core has checked every call that reaches it, so it checks nothing itself."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import NamedTuple

from vyre_c.compiler import Compiler
from vyre_core import Program
from vyre_core.plugin import DeviceInfo, Dialect, HostMemory, KernelSource, Launch, Limits, generate


class Kernel(NamedTuple):
    """What `compile` hands to core, and core hands back to `launch`."""

    source: KernelSource
    function: Callable[..., None]


class CDriver(HostMemory):
    """Runs lanes one after another. Its base has the methods for memory, which is the host's."""

    def __init__(self, compiler: Compiler) -> None:
        super().__init__()
        self.compiler = compiler
        # A lane runs to its end before the next starts, so none can wait at a barrier, and each
        # is a subgroup by itself. Core refuses programs that need barriers, as `Unsupported`.
        self.device = DeviceInfo(
            name=compiler.version,
            limits=Limits(max_allocation_bytes=self.capacity),
            subgroup_size=1,
            capabilities=frozenset({"f64", "atomics64", "exact_floats"}),
        )

    def compile(self, program: Program) -> Kernel:
        """The default dialect is plain C. A GPU's language would override a few of its fields."""
        source = generate(program, Dialect())
        return Kernel(source, self.compiler.load(source))

    def launch(self, kernel: Kernel, launch: Launch) -> None:
        """Call the kernel, with the parameters that `KernelSource` lists."""
        arguments: list[object] = []
        for binding in launch.bindings:
            address = binding.memory.ctypes.data + binding.byte_offset
            arguments += [ctypes.c_void_p(address), ctypes.c_uint32(binding.length)]
        for scalar in launch.scalars:
            word = ctypes.c_uint64 if scalar.nbytes == 8 else ctypes.c_uint32
            arguments.append(word(int.from_bytes(scalar.tobytes(), "little")))
        arguments += map(ctypes.c_uint32, (*launch.lanes, launch.round_index))
        # Core has already applied any limit and counted the rounds, so both pointers are null.
        arguments += [None, None]
        # The C dialect's entry loops over the groups itself, and takes their counts last.
        arguments += map(ctypes.c_uint32, kernel.source.groups(launch.lanes))
        kernel.function(*arguments)
