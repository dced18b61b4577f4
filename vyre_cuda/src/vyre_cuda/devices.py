"""Finds a GPU, and checks that its driver suits the installed libraries."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as cu

from vyre_core import BackendUnavailable
from vyre_cuda.calls import check
from vyre_cuda.compat import BINDINGS_MAJOR
from vyre_cuda.extras import switch_fix

# Graphs gained WHILE nodes in CUDA 12.4.
_LEAST_DRIVER = 12040


def find_device(ordinal: int) -> Any:
    """The GPU of that number among those that CUDA sees."""
    fix = "install NVIDIA's driver and check `nvidia-smi`, or use the backend `reference`."
    try:
        (status,) = cu.cuInit(0)
    except RuntimeError as error:
        raise BackendUnavailable(
            "No NVIDIA driver is installed, so there is no GPU.", fix
        ) from error
    if status:
        raise BackendUnavailable(f"CUDA finds no GPU that it can use: {status.name}.", fix)
    _check_driver(check(cu.cuDriverGetVersion()))
    if ordinal >= (count := check(cu.cuDeviceGetCount())):
        raise BackendUnavailable(
            f"There is no GPU number {ordinal}: CUDA sees {count}.",
            "count devices from 0, and check CUDA_VISIBLE_DEVICES.",
        )
    return check(cu.cuDeviceGet(ordinal))


def _check_driver(version: int) -> None:
    major, minor = version // 1000, version % 1000 // 10
    found = f"The NVIDIA driver supports CUDA {major}.{minor}"
    if version < _LEAST_DRIVER:
        raise BackendUnavailable(f"{found}.", "upgrade it to one for CUDA 12.4 or later.")
    if major < BINDINGS_MAJOR:
        raise BackendUnavailable(
            f"{found}, but the installed libraries are for CUDA {BINDINGS_MAJOR}.",
            f"upgrade the driver, or {switch_fix(major)}",
        )
