"""The OpenCL driver. All work goes to one queue, which keeps it in order."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from vyre_core import InvalidLaunch, OutOfMemory, Program
from vyre_core.plugin import KernelSource, Launch, generate
from vyre_opencl.compiler import Compiler
from vyre_opencl.devices import describe
from vyre_opencl.dialect import OPENCL

# What is queued cannot be taken back, so Ctrl-C ends a repeat only if few launches are.
_MOST_QUEUED = 4
# Freed memory is held until queued work is done with it, so past this much, allocation waits.
_MOST_HELD_BYTES = 64 << 20


class _Kernel(NamedTuple):
    source: KernelSource
    function: cl.Kernel


class OpenClDriver:
    """One device of one platform."""

    after_fork = "unusable"

    def __init__(self, device: cl.Device) -> None:
        self.device = describe(device)
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._compiler = Compiler(self._context, self.device)
        self._queued: deque[cl.Event] = deque()
        self._free_bytes = device.global_mem_size
        self._held_bytes = 0

    def allocate(self, nbytes: int) -> cl.Buffer:
        """Zero-filled memory."""
        return self._allocated(nbytes, is_zeroed=True)

    def allocate_empty(self, nbytes: int) -> cl.Buffer:
        """Memory as its last owner left it."""
        return self._allocated(nbytes, is_zeroed=False)

    def clear(self, memory: cl.Buffer, nbytes: int) -> None:
        """Queue a fill with zeros."""
        cl.enqueue_fill_buffer(self._queue, memory, np.uint64(0), 0, memory.size)

    def _allocated(self, nbytes: int, is_zeroed: bool) -> cl.Buffer:
        size = max(8, nbytes + -nbytes % 8)  # Whole words, and no buffer may be empty.
        # A CPU would go on handing memory out until the system ended the process.
        if size > self._free_bytes:
            raise self._out_of_memory(nbytes)
        if self._held_bytes > _MOST_HELD_BYTES:
            self._finish()
        # PoCL would otherwise allocate at the first use, and abort if that failed.
        at_once = cl.mem_flags.ALLOC_HOST_PTR if self.device.cpu_cores else 0
        try:
            memory = cl.Buffer(self._context, cl.mem_flags.READ_WRITE | at_once, size)
            # A GPU too finds the memory only when it is used, so one word is always filled.
            cl.enqueue_fill_buffer(self._queue, memory, np.uint64(0), 0, size if is_zeroed else 8)
        except cl.Error as error:
            raise self._out_of_memory(nbytes) from error
        self._free_bytes -= size
        return memory

    def _out_of_memory(self, nbytes: int) -> OutOfMemory:
        return OutOfMemory(
            f"{nbytes:,} bytes do not fit on {self.device.name}, "
            f"which has at most {self._free_bytes:,} left.",
            "free arrays that are no longer needed, or work on smaller pieces.",
        )

    def free(self, memory: cl.Buffer) -> None:
        """OpenCL keeps the memory until queued work is done with it."""
        self._free_bytes += memory.size
        self._held_bytes += memory.size
        memory.release()

    def write(self, memory: cl.Buffer, byte_offset: int, data: memoryview) -> None:
        """Copy bytes in. One word, such as a loop's flag, goes as a fill, which needs no wait."""
        if len(data) == 4 and byte_offset % 4 == 0:
            cl.enqueue_fill_buffer(self._queue, memory, data, byte_offset, 4)
        else:
            cl.enqueue_copy(self._queue, memory, data, dst_offset=byte_offset)

    def read(self, memory: cl.Buffer, byte_offset: int, into: memoryview) -> None:
        """Copy bytes out, and wait for that."""
        cl.enqueue_copy(self._queue, into, memory, src_offset=byte_offset)

    def source(self, program: Program) -> str:
        """A program in OpenCL C."""
        return generate(program, OPENCL).text

    def compile(self, program: Program) -> _Kernel:
        """A kernel, if the device can run its workgroups."""
        source = generate(program, OPENCL)
        function = self._compiler.kernel(source)
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        most = function.get_work_group_info(query, self._context.devices[0])
        if np.prod(source.threads) > most:
            raise InvalidLaunch(
                f"{self.device.name} runs {program.name!r} in workgroups of at most {most} lanes.",
                "use a smaller workgroup.",
            )
        buffers = [None, np.uint64, np.uint32] * len(program.bound_buffers)
        scalars = [scalar.dtype.unsigned.numpy for scalar in program.scalars]
        function.set_scalar_arg_dtypes([*buffers, *scalars, *[np.uint32] * 4, None, None])
        return _Kernel(source, function)

    def launch(self, kernel: _Kernel, launch: Launch) -> None:
        """Queue a kernel, with the parameters that `KernelSource` lists."""
        source, function = kernel
        arguments: list[object] = []
        for binding in launch.bindings:
            offset = binding.byte_offset // binding.dtype.itemsize
            arguments += binding.memory, offset, binding.length
        arguments += [int.from_bytes(scalar.data, "little") for scalar in launch.scalars]
        # Core has applied any limit and counted the rounds, so the last two are null.
        arguments += *launch.lanes, launch.round_index, None, None
        groups = source.groups(launch.lanes)
        event = function(self._queue, groups, source.threads, *arguments, g_times_l=True)
        self._queued.append(event)
        if len(self._queued) > _MOST_QUEUED:
            self._queued.popleft().wait()

    def wait(self) -> None:
        """Wait for all queued work. A launch that failed tells through its event."""
        self._finish()
        while self._queued:
            self._queued.popleft().wait()

    def close(self) -> None:
        """Let queued work end."""
        self._finish()

    def _finish(self) -> None:
        self._queue.finish()
        self._held_bytes = 0
