"""Source to machine code, with NVRTC. This needs no GPU.

CuPy's own compile path is not used, because it appends `-ftz=true`, which flushes subnormals.
"""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc

from vyre_core import BackendUnavailable, CompileFailed
from vyre_core.plugin import DiskCache

_EXACT_FLOATS = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


class Compiler:
    """Compiles for one architecture, such as 90 for sm_90, through the cache on disk."""

    def __init__(self, architecture: int) -> None:
        try:
            major, minor = _checked(nvrtc.nvrtcVersion())
            (supported,) = _checked(nvrtc.nvrtcGetSupportedArchs())
        except RuntimeError as error:
            raise BackendUnavailable(
                f"NVRTC cannot be loaded: {error}", "install vyre-cuda[cuda12] or [cuda13]."
            ) from error
        if architecture not in supported:
            raise BackendUnavailable(
                f"NVRTC {major}.{minor} cannot compile for sm_{architecture}.",
                "install vyre-cuda[cuda13] for a newer GPU, or [cuda12] for an older one.",
            )
        self._version = f"NVRTC {major}.{minor}"
        self._options = (f"--gpu-architecture=sm_{architecture}", *_EXACT_FLOATS)
        self._cache = DiskCache("cuda")

    def cubin(self, source: str) -> bytes:
        """The compiled module."""
        key = (self._version, *self._options, source)
        return self._cache.fetch(key, lambda: self._compile(source))

    def _compile(self, source: str) -> bytes:
        (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"vyre.cu", 0, [], []))
        try:
            options = [option.encode() for option in self._options]
            (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
            if status:
                log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                text = log.rstrip(b"\0").decode(errors="replace")
                raise CompileFailed(
                    f"{self._version} failed with {status.name}:\n{text}",
                    "report this as a bug in Vyre, with the program's to_json().",
                )
            return _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        finally:
            nvrtc.nvrtcDestroyProgram(program)


def _output(program: Any, size_of: Any, fetch: Any) -> bytes:
    (size,) = _checked(size_of(program))
    output = bytearray(size)
    _checked(fetch(program, output))
    return bytes(output)


def _checked(returned: tuple[Any, ...]) -> tuple[Any, ...]:
    if returned[0]:
        raise CompileFailed(f"NVRTC failed with {returned[0].name}.", "reinstall NVRTC.")
    return returned[1:]
