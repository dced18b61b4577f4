"""`@cuda_export`: declares a hand-written kernel. Nothing of CUDA's is touched until `load`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, ParamSpec

from vyre_core import Backend, InvalidInput, Unsupported
from vyre_cuda.typed.signature import KernelSignature

if TYPE_CHECKING:
    from vyre_cuda.typed.kernel import TypedKernel

P = ParamSpec("P")


@dataclass(frozen=True)
class Export(Generic[P]):
    """A kernel's source and its declared signature."""

    _source: str | os.PathLike[str]
    signature: KernelSignature
    _declaration: Callable[P, None]
    _options: tuple[str, ...]

    def load(self, backend: Backend) -> TypedKernel[P]:
        """Compile the kernel for a CUDA backend, and check it against the signature."""
        if not isinstance(backend, Backend) or backend.name != "cuda":
            raise Unsupported(
                f"{self.signature.name} is hand-written CUDA, which {backend!r} cannot run.",
                'load it on vy.open_backend("cuda"), or write it as a @vy.kernel.',
            )
        from vyre_cuda.typed.kernel import TypedKernel

        return TypedKernel(backend, self.signature, self._declaration, self._source, self._options)


def cuda_export(
    source: str | os.PathLike[str], name: str | None = None, options: Sequence[str] = ()
) -> Callable[[Callable[P, None]], Export[P]]:
    """Declare a kernel in CUDA C++ text, or in a .cu, .ptx or .cubin file.

        @cuda_export(source)
        def scale(x: vy.ReadWrite[vy.f32], a: vy.f32, n: vy.u32) -> None: ...

    `name` is the kernel's, if it is not the function's. `options` go to NVRTC.
    """
    if not isinstance(source, str | os.PathLike) or isinstance(options, str):
        raise InvalidInput(
            "cuda_export takes the source as text or a path, and its options as a list.",
            "write @cuda_export(source) above the def.",
        )
    return lambda function: Export(
        source, KernelSignature.of(function, name), function, (*options,)
    )
