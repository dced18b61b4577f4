"""Source to machine code, with NVRTC. This needs no GPU.

CuPy's own compile path is not used, because it appends `-ftz=true`, which flushes subnormals.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from cuda.bindings import nvrtc

from vyre_core import BackendUnavailable, CompileFailed
from vyre_core.plugin import DiskCache
from vyre_cuda.extras import INSTALL_FIX, switch_fix

_EXACT_FLOATS = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
_INCLUDES = re.compile(r"#\s*include|^--?(pre-)?include(?!-path)")


class Compiler:
    """Compiles for one architecture, such as 90 for sm_90, through the cache on disk."""

    def __init__(self, architecture: int) -> None:
        try:
            major, minor = _checked(nvrtc.nvrtcVersion())
            (supported,) = _checked(nvrtc.nvrtcGetSupportedArchs())
        except RuntimeError as error:
            raise BackendUnavailable(f"NVRTC cannot be loaded: {error}", INSTALL_FIX) from error
        if architecture not in supported:
            suitable = 12 if architecture < min(supported) else 13
            raise BackendUnavailable(
                f"NVRTC {major}.{minor} cannot compile for sm_{architecture}.",
                switch_fix(suitable)
                if suitable != major
                else "install a release of NVRTC that knows this GPU, or use the backend opencl.",
            )
        self._version = f"NVRTC {major}.{minor}"
        self._options = (f"--gpu-architecture=sm_{architecture}", *_EXACT_FLOATS)
        self._cache = DiskCache("cuda")

    def cubin(self, source: str) -> bytes:
        """The compiled module, for code that Vyre has written."""
        try:
            return self.compile(source)[0]
        except CompileFailed as error:
            # At its usual level, ptxas 13 can run out of predicates where code tests many bits.
            if "Register allocation failed" not in error.message:
                raise
            return self.compile(source, options=["--ptxas-options=-O1"])[0]

    def compile(
        self,
        source: str,
        file: str = "vyre.cu",
        options: Sequence[str] = (),
        names: Sequence[str] = (),
    ) -> tuple[bytes, list[str]]:
        """The compiled module, and the symbol of each C++ expression in `names`."""
        replaced = {option.partition("=")[0].lstrip("-") for option in options}
        flags = [*(o for o in self._options if o[2:].partition("=")[0] not in replaced), *options]

        def build() -> bytes:
            return self._compile(source, file, flags, names)

        # The key cannot see into a header, so a change to one would leave a stale entry.
        has_headers = any(map(_INCLUDES.search, (source, *options)))
        key = (self._version, *flags, "", *names, "", source)
        symbols, _, code = (build() if has_headers else self._cache.fetch(key, build)).partition(
            b"\n"
        )
        return code, symbols.decode().split()

    def _compile(self, source: str, file: str, flags: Sequence[str], names: Sequence[str]) -> bytes:
        """The symbols on one line, and then the cubin."""
        (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), file.encode(), 0, [], []))
        try:
            for name in names:
                _checked(nvrtc.nvrtcAddNameExpression(program, name.encode()))
            (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [*map(str.encode, flags)])
            if status:
                log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                text = log.rstrip(b"\0").decode(errors="replace")
                raise CompileFailed(
                    f"{self._version} failed with {status.name}:\n{text}",
                    "report this as a bug in Vyre, with the program's to_json().",
                )
            symbols = [_checked(nvrtc.nvrtcGetLoweredName(program, n.encode()))[0] for n in names]
            code = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
            return b" ".join(symbols) + b"\n" + code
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
