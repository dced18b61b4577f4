"""OpenCL C to kernels, with the device's binaries cached on disk."""

from __future__ import annotations

import errno
import os
import tempfile
from pathlib import Path

import pyopencl as cl

from vyre_core import CompileFailed
from vyre_core.plugin import DeviceInfo, DiskCache, KernelSource, pass_on_interruption

_POCL = "Portable Computing Language"
# A build writes about 1 MiB.
_POCL_BYTES = 4 << 20


class Compiler:
    """Builds for one device."""

    def __init__(self, context: cl.Context, info: DeviceInfo) -> None:
        self._context = context
        self._device = device = context.devices[0]
        self._options = ["-cl-std=CL1.2", "-w"]
        if "exact_floats" in info.capabilities:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self._key = [device.platform.version, device.name, device.driver_version, *self._options]
        self._cache = DiskCache("opencl")

    def kernel(self, source: KernelSource) -> cl.Kernel:
        """The kernel, from the cache if it is there."""
        if self._device.platform.name == _POCL:
            _check_room_for_pocl()
        binary = self._cache.fetch([*self._key, source.text], lambda: self._binary(source))
        program = self._built(cl.Program(self._context, [self._device], [binary]), source)
        return cl.Kernel(program, source.name)

    def _binary(self, source: KernelSource) -> bytes:
        program = self._built(cl.Program(self._context, source.text), source)
        return bytes(program.get_info(cl.program_info.BINARIES)[0])

    def _built(self, program: cl.Program, source: KernelSource) -> cl.Program:
        try:
            # PyOpenCL would keep a cache of its own.
            return program.build(self._options, cache_dir=False)
        except cl.Error as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise OSError(errno.ENOSPC, str(error)) from error
            raise CompileFailed(
                f"{self._device.name} refused the code of {source.name}: {error}",
                "update the OpenCL driver. If that does not help, report it with the source "
                "from backend.explain.",
            ) from error


def _check_room_for_pocl() -> None:
    """PoCL builds in its own cache folder. If that fills up, it ends the whole process."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("POCL_CACHE_DIR") or Path(caches, "pocl")
    try:
        # Only a write shows a quota.
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_POCL_BYTES))
    except OSError as error:
        pass_on_interruption(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CompileFailed(
                f"The disk is full, so PoCL cannot compile in {str(folder)!r}: {error.strerror}.",
                "free some space there, or set POCL_CACHE_DIR to a folder on another disk.",
            ) from None
