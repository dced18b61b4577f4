"""Compiled kernels on the GPU, and launches of them with their arguments packed ahead."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from cuda.bindings import driver as cu

from vyre_core import CompileFailed, InvalidProgram, Program
from vyre_core.plugin import CallScalar, KernelSource, generate
from vyre_cuda.calls import check
from vyre_cuda.compiler import Compiler
from vyre_cuda.context import Context
from vyre_cuda.dialect import CUDA

_KERNELS_KEPT = 1024
_BAD_IMAGES = {
    f"CUDA_ERROR_{cause}"
    for cause in (
        "INVALID_IMAGE",
        "INVALID_PTX",
        "INVALID_SOURCE",
        "NO_BINARY_FOR_GPU",
        "UNSUPPORTED_PTX_VERSION",
    )
}


class Function:
    """A loaded kernel. Its module is unloaded once nothing refers to it."""

    def __init__(self, context: Context, cubin: bytes, name: str) -> None:
        context.wait_for_loops()
        status, module = cu.cuModuleLoadData(cubin)
        if status.name in _BAD_IMAGES:
            raise CompileFailed(
                f"CUDA cannot load the code of {name}: {status.name}.",
                f"build it for sm_{context.architecture}, with a toolkit no newer than the driver.",
            )
        check((status,))
        weakref.finalize(self, context.retired.append, partial(_unload, context, module))
        status, function = cu.cuModuleGetFunction(module, name.encode())
        if status == cu.CUresult.CUDA_ERROR_NOT_FOUND:
            raise InvalidProgram(
                f"The compiled code has no kernel named {name!r}.",
                'declare the kernel extern "C", or give its mangled name as name=.',
            )
        self.handle = int(check((status, function)))


def _unload(context: Context, module: object) -> None:
    context.wait()
    cu.cuModuleUnload(module)


@lru_cache(_KERNELS_KEPT)
def source_of(program: Program) -> KernelSource:
    """A program's code as a kernel of its own."""
    return generate(program, CUDA)


class Kernels:
    """The kernels that one context has loaded, most recently used kept.

    `generated` loads code that was made from users' programs, and `builtin` the backend's own.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self.compiler = Compiler(context.architecture)
        self.generated = lru_cache(_KERNELS_KEPT)(self._load)
        self.builtin = lru_cache(_KERNELS_KEPT)(self._load)

    def _load(self, text: str, name: str) -> Function:
        return Function(self._context, self.compiler.cubin(text), name)

    def clear(self) -> None:
        """Forget every kernel."""
        self.generated.cache_clear()
        self.builtin.cache_clear()


Argument: TypeAlias = int | CallScalar
# A call of the driver's that queues work. Its result is to be given to `check`.
Queue: TypeAlias = Callable[[], tuple[Any]]


class KernelLaunch:
    """A function, a shape and arguments, each of which is an integer of at most 8 bytes.

    `scalars` is the part of the plan's scalars, which start at `scalars_address`, that it reads.
    A kernel that `may_start_early` begins by waiting for the one ahead of it.
    """

    def __init__(
        self,
        function: Function,
        groups: Sequence[int],
        threads: Sequence[int],
        arguments: Sequence[Argument],
        scalars_address: int = 0,
        is_cooperative: bool = False,
        may_start_early: bool = False,
        shared_bytes: int = 0,
    ) -> None:
        self.function = function
        self.is_cooperative = is_cooperative
        self.may_start_early = may_start_early
        offsets = [argument.offset for argument in arguments if isinstance(argument, CallScalar)]
        self.scalars = slice(min(offsets), max(offsets) + 8) if offsets else None
        self.values = array("Q", [0 if isinstance(a, CallScalar) else a for a in arguments])
        base = self.values.buffer_info()[0]
        addresses = [
            scalars_address + argument.offset
            if isinstance(argument, CallScalar)
            else base + 8 * place
            for place, argument in enumerate(arguments)
        ]
        self._addresses = array("Q", addresses)
        self._parameters = self._addresses.buffer_info()[0]
        self._shape = (*groups, *threads, shared_bytes)

    def on(self, stream: int) -> Queue:
        """What queues the launch. It is valid for as long as this object lives."""
        # The bindings take their own types sooner than they convert integers.
        function, queue = cu.CUfunction(self.function.handle), cu.CUstream(stream)
        arguments = (function, *self._shape, queue, self._parameters)
        if self.is_cooperative:
            return partial(cu.cuLaunchCooperativeKernel, *arguments)
        return partial(cu.cuLaunchKernel, *arguments, 0)

    def node_params(self) -> cu.CUDA_KERNEL_NODE_PARAMS:
        """The same launch, as a graph's node takes it."""
        params = cu.CUDA_KERNEL_NODE_PARAMS()
        params.func = self.function.handle
        params.gridDimX, params.gridDimY, params.gridDimZ = self._shape[:3]
        params.blockDimX, params.blockDimY, params.blockDimZ = self._shape[3:6]
        params.sharedMemBytes = self._shape[6]
        params.kernelParams = self._parameters
        return params


class NativeLaunch(NamedTuple):
    """A hand-written kernel with its shape, and which of its parameters are buffers."""

    function: Function
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    is_buffer: tuple[bool, ...]

    def bound(self, arguments: Sequence[Argument], scalars_address: int = 0) -> KernelLaunch:
        """The launch with these arguments."""
        shape, shared = (self.grid, self.block), self.shared_bytes
        return KernelLaunch(self.function, *shape, arguments, scalars_address, shared_bytes=shared)
