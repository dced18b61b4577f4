"""Compiled kernels on the GPU, and launches of them with their arguments packed ahead."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cuda.bindings import driver as cu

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


class Kernels:
    """The kernels that one context has loaded, most recently used kept."""

    def __init__(self, context: Context) -> None:
        self._context = context
        major, minor = (
            context.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR")
        )
        self._compiler = Compiler(10 * major + minor)
        self.for_program = lru_cache(_KERNELS_KEPT)(self._generate)
        self.for_source = lru_cache(_KERNELS_KEPT)(self._load)

    def _generate(self, program: Program, variant: Variant) -> tuple[Function, KernelSource]:
        source = generate(program, CUDA, variant)
        return self._load(source.text, source.name), source

    def _load(self, text: str, name: str) -> Function:
        return Function(self._context, self._compiler.cubin(text), name)

    def clear(self) -> None:
        """Forget every kernel."""
        self.for_program.cache_clear()
        self.for_source.cache_clear()


class Indirect(NamedTuple):
    """An argument that is read from this host address at each launch."""

    address: int


class KernelLaunch:
    """A function, a shape and arguments, each of which is an integer of at most 8 bytes.

    `scalars` is the part of the plan's scalars that its indirect arguments lie in.
    """

    def __init__(
        self,
        function: Function,
        groups: Sequence[int],
        threads: Sequence[int],
        arguments: Sequence[int | Indirect],
        scalars: slice | None = None,
    ) -> None:
        self._function = function
        self.scalars = scalars
        self.values = array("Q", [0 if isinstance(a, Indirect) else a for a in arguments])
        base = self.values.buffer_info()[0]
        self._pointers = array(
            "Q",
            [
                a.address if isinstance(a, Indirect) else base + 8 * k
                for k, a in enumerate(arguments)
            ],
        )
        self.shape = (function.handle, *groups, *threads, 0)
        self.parameters = self._pointers.buffer_info()[0]

    def on(self, stream: int) -> tuple[int, ...]:
        """The arguments of CuPy's `launchKernel`."""
        return (*self.shape, stream, self.parameters, 0)

    def node_params(self) -> cu.CUDA_KERNEL_NODE_PARAMS:
        """The same launch, as a graph's node takes it."""
        params = cu.CUDA_KERNEL_NODE_PARAMS()
        params.func = self.shape[0]
        params.gridDimX, params.gridDimY, params.gridDimZ = self.shape[1:4]
        params.blockDimX, params.blockDimY, params.blockDimZ = self.shape[4:7]
        params.kernelParams = self.parameters
        return params
