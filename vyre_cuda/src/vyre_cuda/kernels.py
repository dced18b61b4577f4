"""Compiled kernels on the GPU, and launches of them with their arguments packed ahead."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from cuda.bindings import driver as cu
from cupy_backends.cuda.api.driver import launchCooperativeKernel, launchKernel

from vyre_core import Program
from vyre_core.plugin import KernelSource, Variant, generate
from vyre_cuda.compiler import Compiler
from vyre_cuda.context import Context, check
from vyre_cuda.dialect import CUDA

_KERNELS_KEPT = 1024


class Function:
    """A loaded kernel. Its module is unloaded once nothing refers to it."""

    def __init__(self, context: Context, cubin: bytes, name: str) -> None:
        module = check(cu.cuModuleLoadData(cubin))
        weakref.finalize(self, context.retired.append, partial(_unload, module, context.stream))
        self.handle = int(check(cu.cuModuleGetFunction(module, name.encode())))


def _unload(module: object, stream: int) -> None:
    cu.cuStreamSynchronize(stream)
    cu.cuModuleUnload(module)


@lru_cache(_KERNELS_KEPT)
def source_of(program: Program, variant: Variant) -> KernelSource:
    """A program's code as a kernel of its own."""
    return generate(program, CUDA, variant)


class Kernels:
    """The kernels that one context has loaded, most recently used kept.

    `generated` loads code that was made from users' programs, and `builtin` the backend's own.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._compiler = Compiler(context.architecture)
        self.generated = lru_cache(_KERNELS_KEPT)(self._load)
        self.builtin = lru_cache(_KERNELS_KEPT)(self._load)

    def _load(self, text: str, name: str) -> Function:
        return Function(self._context, self._compiler.cubin(text), name)

    def clear(self) -> None:
        """Forget every kernel."""
        self.generated.cache_clear()
        self.builtin.cache_clear()


class Scalar(NamedTuple):
    """An argument that is read at each launch, from this offset in the plan's scalars."""

    offset: int


Argument: TypeAlias = int | Scalar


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
    ) -> None:
        self.function = function
        self.is_cooperative = is_cooperative
        self.may_start_early = may_start_early
        offsets = [argument.offset for argument in arguments if isinstance(argument, Scalar)]
        self.scalars = slice(min(offsets), max(offsets) + 8) if offsets else None
        self.values = array("Q", [0 if isinstance(a, Scalar) else a for a in arguments])
        base = self.values.buffer_info()[0]
        addresses = [
            scalars_address + argument.offset if isinstance(argument, Scalar) else base + 8 * place
            for place, argument in enumerate(arguments)
        ]
        self._addresses = array("Q", addresses)
        self._parameters = self._addresses.buffer_info()[0]
        self._shape = (*groups, *threads)

    def on(self, stream: int) -> Callable[[], None]:
        """A function that queues the launch. It is valid for as long as this object lives."""
        arguments = (self.function.handle, *self._shape, 0, stream, self._parameters)
        if self.is_cooperative:
            return partial(launchCooperativeKernel, *arguments)
        return partial(launchKernel, *arguments, 0)

    def node_params(self) -> cu.CUDA_KERNEL_NODE_PARAMS:
        """The same launch, as a graph's node takes it."""
        params = cu.CUDA_KERNEL_NODE_PARAMS()
        params.func = self.function.handle
        params.gridDimX, params.gridDimY, params.gridDimZ = self._shape[:3]
        params.blockDimX, params.blockDimY, params.blockDimZ = self._shape[3:]
        params.kernelParams = self._parameters
        return params
