"""C source to a function that Python can call, through GCC or Clang."""

from __future__ import annotations

import _ctypes
import ctypes
import errno
import os
import platform
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

from vyre_core import BackendUnavailable, CompileFailed
from vyre_core.plugin import DiskCache, KernelSource

# Without -ffp-contract=off, a * b + c may round once, and the bits would differ.
_FLAGS = ["-O1", "-shared", "-fPIC", "-ffp-contract=off"]
_SANITIZE = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]


class Compiler:
    """One C compiler, with its results cached on disk."""

    def __init__(self, command: str, sanitize: bool) -> None:
        try:
            self.version = subprocess.check_output([command, "--version"], text=True).split("\n")[0]
        except (OSError, subprocess.CalledProcessError) as error:
            raise BackendUnavailable(
                f"The C compiler {command!r} does not run: {error}",
                "install GCC or Clang, or name one, as in c:compiler=clang.",
            ) from error
        self._command = [command, *_FLAGS, *(_SANITIZE if sanitize else [])]
        self._cache = DiskCache("c")

    def load(self, source: KernelSource) -> Callable[..., None]:
        """The kernel as a function. Its library is unloaded when the function is dropped."""
        # The key holds all that the library depends on.
        key = [self.version, platform.machine(), *self._command, source.text]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.so")
            path.write_bytes(self._cache.fetch(key, lambda: self._build(source.text, path)))
            library = ctypes.CDLL(str(path))
        function = library[source.name]
        function.restype = None
        weakref.finalize(function, _ctypes.dlclose, library._handle)
        return function

    def _build(self, text: str, path: Path) -> bytes:
        command = [*self._command, "-xc", "-", "-o", str(path), "-lm"]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode and os.strerror(errno.ENOSPC) in done.stderr:
            raise OSError(errno.ENOSPC, done.stderr)  # Core names a full disk.
        if done.returncode:
            raise CompileFailed(
                f"{self.version} refused a program:\n{done.stderr}",
                "check that the compiler is GCC or Clang, for a 64-bit machine.",
            )
        return path.read_bytes()
