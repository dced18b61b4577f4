"""The entry point. It is imported for every `vyre` command, so it leaves PyOpenCL for later."""

from __future__ import annotations

from pydantic import BaseModel

from vyre_core.plugin import BackendSpec, Driver, hookimpl


class OpenClOptions(BaseModel):
    """`platform` and `device` are each a number from 0, or a part of a name in any letter case.

    Of the devices that match, one with exact floats is taken first, and among those a GPU.
    """

    platform: int | str | None = None
    device: int | str | None = None


def _open(options: OpenClOptions) -> Driver:
    from vyre_opencl.devices import choose_device
    from vyre_opencl.driver import OpenClDriver

    return OpenClDriver(choose_device(options.platform, options.device))


@hookimpl
def vyre_backends() -> list[BackendSpec]:
    """Offer the backend `opencl`."""
    spec = BackendSpec(
        name="opencl",
        api_version=2,
        priority=50,
        options=OpenClOptions,
        open=_open,
        optimize=True,
        cpu_priority=30,
    )
    return [spec]
