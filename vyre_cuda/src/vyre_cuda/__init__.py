"""Vyre's backend for NVIDIA GPUs, and typed launches of hand-written CUDA.

Open the backend with `vyre_core.open_backend("cuda")`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vyre_cuda.typed.config import LaunchConfig
from vyre_cuda.typed.export import cuda_export
from vyre_cuda.typed.signature import KernelSignature

if TYPE_CHECKING:
    from vyre_cuda.typed.kernel import KernelNode, TypedKernel
    from vyre_cuda.typed.stream import CapturedGraph, Event, Stream

__all__ = [
    "CapturedGraph",
    "Event",
    "KernelNode",
    "KernelSignature",
    "LaunchConfig",
    "Stream",
    "TypedKernel",
    "cuda_export",
]

# These need CuPy, and every `vyre` command imports this package.
_LATER = {
    "CapturedGraph": "stream",
    "Event": "stream",
    "KernelNode": "kernel",
    "Stream": "stream",
    "TypedKernel": "kernel",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.typed.{_LATER[name]}"), name)
