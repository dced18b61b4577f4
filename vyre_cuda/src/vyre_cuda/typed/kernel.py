"""A hand-written kernel that has been loaded and checked, and the ways to launch it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any, Generic, ParamSpec

import numpy as np
from cuda.bindings import driver as cu

from vyre_core import Array, Backend, InvalidLaunch, InvalidResource, Program, Step
from vyre_core.plugin import BackendAccess, CallScalar, NativeStep
from vyre_cuda.calls import check
from vyre_cuda.kernels import Function, KernelLaunch, NativeLaunch, Queue
from vyre_cuda.typed.arguments import Arguments
from vyre_cuda.typed.capture import Recorded
from vyre_cuda.typed.config import KernelLimits, LaunchConfig
from vyre_cuda.typed.signature import KernelSignature, check_sizes, interface
from vyre_cuda.typed.source import build_image
from vyre_cuda.typed.stream import Stream, workspace_of

P = ParamSpec("P")

_ATTRIBUTE = cu.CUfunction_attribute


class TypedKernel(Generic[P]):
    """What `load` returns. Every launch checks its shape and its arguments first."""

    def __init__(
        self,
        backend: Backend,
        signature: KernelSignature,
        declaration: Callable[P, None],
        source: str | os.PathLike[str],
        options: Sequence[str],
    ) -> None:
        self.signature = signature
        self._access = BackendAccess(backend)
        self._arguments = Arguments(signature, declaration)
        workspace = workspace_of(self._access)
        image = build_image(source, signature, workspace.kernels.compiler, options)
        with self._access.lock:
            self._access.enter()
            with workspace.context:
                workspace.context.sweep()
                # Such a kernel may print, or write through any address that it is given.
                workspace.context.is_seen_outside = True
                self._function = Function(workspace.context, image.code, image.symbol)
                handle = self._function.handle
                check_sizes(self.signature, list(_parameter_sizes(handle)))
                shared = workspace.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
                shared -= _attribute(handle, _ATTRIBUTE.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
                # A kernel gets no more than 48 KiB unless it has asked.
                dynamic = _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                check(cu.cuFuncSetAttribute(handle, dynamic, shared))
                threads = _attribute(handle, _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        self._limits = KernelLimits(backend.device.limits, threads, shared)
        # Launches read their arguments from here, so one with the last shape builds nothing.
        slots = np.zeros(8 * len(self.signature.parameters), np.uint8)
        self._slots, self._slots_address = slots.data, slots.ctypes.data
        self._last: tuple[object, int, KernelLaunch, Queue] | None = None

    def __repr__(self) -> str:
        return f"<TypedKernel {self.signature}>"

    def launch(
        self, stream: Stream, config: LaunchConfig, /, *args: P.args, **named: P.kwargs
    ) -> None:
        """Queue the kernel, and return without waiting. Inside a capture, record it."""
        access = self._access
        if type(stream) is not Stream or stream.backend is not access.backend or stream._capture:
            self.launch_captured(stream, config, *args, **named)
            return
        arguments, guard = self._arguments, stream._guard
        is_plain = not named and len(args) == arguments.count
        values = [*args] if is_plain else arguments.ordered(args, named)
        with access.lock:
            access.enter()
            with guard.context.current:
                guard.begin()
                last = self._last
                if (
                    last is None
                    or last[1] != stream.handle
                    or (last[0] is not config and last[0] != config)
                ):
                    self._limits.check(config, self.signature.name)
                    slots = [CallScalar(offset) for offset in range(0, len(self._slots), 8)]
                    launch = self._native(config).bound(slots, self._slots_address)
                    self._last = last = (config, stream.handle, launch, launch.on(stream.handle))
                self._slots[:] = arguments.packed(values, guard.locate)
                if (returned := last[3]())[0]:
                    check(returned)
                if guard.foreign:
                    guard.hold_foreign()

    def launch_captured(
        self, stream: Stream, config: LaunchConfig, /, *args: P.args, **named: P.kwargs
    ) -> KernelNode[P]:
        """Record a launch in the stream's capture, and return that launch's node."""
        if type(stream) is not Stream or stream.backend is not self._access.backend:
            raise InvalidResource(
                f"{stream!r} is not a stream of the backend that loaded {self.signature.name}.",
                "get one from that backend's stream().",
            )
        if stream._capture is None:
            raise InvalidLaunch(
                "launch_captured was called outside a capture.",
                "call it inside `with stream.capture() as graph:`, or use launch.",
            )
        node = KernelNode(self, stream, stream._capture.next_node())
        node.update(config, *args, **named)
        return node

    def step(self, config: LaunchConfig, /, *args: P.args, **named: P.kwargs) -> Step:
        """The launch as a step, for `backend.run` and `vy.repeat`. It is never fused."""
        self._limits.check(config, self.signature.name)
        backend, resources, scalars = self._access.backend, [], []
        values = self._arguments.ordered(args, named)
        for parameter, value in zip(self.signature.parameters, values, strict=True):
            if not parameter.is_buffer:
                scalars.append(value)
            elif isinstance(value, Array | np.ndarray) or not hasattr(value, "shape"):
                resources.append(value)
            else:
                resources.append(backend.from_dlpack(value))
        driver, launch = self._access.driver, self._native(config)
        return NativeStep(
            self._interface, resources, scalars=scalars, lanes=1, driver=driver, launch=launch
        )

    @cached_property
    def _interface(self) -> Program:
        return interface(self.signature)

    def _native(self, config: LaunchConfig) -> NativeLaunch:
        buffers = tuple(parameter.is_buffer for parameter in self.signature.parameters)
        return NativeLaunch(
            self._function, config.grid, config.block, config.shared_memory_bytes, buffers
        )

    def _record(self, stream: Stream, config: LaunchConfig, args: Any, named: Any) -> Recorded:
        self._limits.check(config, self.signature.name)
        values = self._arguments.ordered(args, named)
        arrays = [values[k] for k, _ in self._arguments.buffers if type(values[k]) is Array]
        words = memoryview(self._arguments.packed(values, stream._guard.locate)).cast("Q")
        return Recorded(
            self._native(config).bound(words.tolist()), arrays, [*stream._guard.foreign]
        )


class KernelNode(Generic[P]):
    """One launch in a captured graph."""

    def __init__(
        self, kernel: TypedKernel[P], stream: Stream, assign: Callable[[Recorded], None]
    ) -> None:
        self._kernel = kernel
        self._stream = stream
        self._assign = assign

    def update(self, config: LaunchConfig, /, *args: P.args, **named: P.kwargs) -> None:
        """Give later replays another shape and other arguments. Queued ones keep theirs."""
        with self._stream._guard.queueing():
            self._assign(self._kernel._record(self._stream, config, args, named))


def _attribute(function: int, key: Any) -> int:
    return int(check(cu.cuFuncGetAttribute(key, function)))


def _parameter_sizes(function: int) -> Iterator[int]:
    for place in count():
        returned = cu.cuFuncGetParamInfo(function, place)
        if returned[0] == cu.CUresult.CUDA_ERROR_INVALID_VALUE:
            return
        yield int(check(returned))
