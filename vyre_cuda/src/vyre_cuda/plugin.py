"""The entry point. It is imported for every `vyre` command, so it leaves CuPy for later."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from vyre_core import BackendUnavailable
from vyre_core.plugin import BackendSpec, PlanDriver, hookimpl
from vyre_cuda.extras import INSTALL_FIX


class CudaOptions(BaseModel):
    """`device` is the GPU's number among those that CUDA sees.

    `strategy` forces how repeats that cannot be fused are run, wherever that strategy can.
    """

    device: int = Field(default=0, ge=0)
    strategy: Literal["auto", "block", "grid", "graph"] = "auto"


def _open(options: CudaOptions) -> PlanDriver:
    try:
        from vyre_cuda.driver import CudaDriver
    except ImportError as error:
        raise BackendUnavailable(
            f"The CUDA backend needs CuPy and cuda-bindings: {error}.", INSTALL_FIX
        ) from error
    return CudaDriver(options.device, options.strategy)


@hookimpl
def vyre_backends() -> list[BackendSpec]:
    """Offer the backend `cuda`."""
    return [
        BackendSpec(
            name="cuda", api_version=2, priority=100, options=CudaOptions, open=_open, optimize=True
        )
    ]
