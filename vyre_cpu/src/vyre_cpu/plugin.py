"""The entry point. It is imported for every `vyre` command, so it leaves LLVM for later."""

from __future__ import annotations

from pydantic import BaseModel, Field

from vyre_core.plugin import BackendSpec, PlanDriver, hookimpl


class CpuOptions(BaseModel):
    """`threads` run a launch, the caller's among them. By default each usable core has one."""

    threads: int | None = Field(None, ge=1, le=1024)


def _open(options: CpuOptions) -> PlanDriver:
    from vyre_cpu.cores import usable_cores
    from vyre_cpu.driver import CpuDriver

    return CpuDriver(options.threads or usable_cores())


@hookimpl
def vyre_backends() -> list[BackendSpec]:
    """Offer the backend `cpu`."""
    spec = BackendSpec(
        name="cpu", api_version=2, priority=40, options=CpuOptions, open=_open, optimize=True
    )
    return [spec]
