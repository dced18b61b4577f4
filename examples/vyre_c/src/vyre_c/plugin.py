"""The entry point. Every `vyre` command imports it, so the real work waits for `open`."""

from __future__ import annotations

from pydantic import BaseModel

from vyre_core.plugin import BackendSpec, Driver, hookimpl


class Options(BaseModel):
    """What can follow the name, as in `c:compiler=clang,sanitize=true`."""

    compiler: str = "cc"
    sanitize: bool = False  # Trap on undefined behaviour, which generated code must never have.


def _open(options: Options) -> Driver:
    from vyre_c.compiler import Compiler
    from vyre_c.driver import CDriver

    return CDriver(Compiler(options.compiler, options.sanitize))


@hookimpl
def vyre_backends() -> list[BackendSpec]:
    """Offer the backend `c`. With no priority, it is used only when it is named."""
    return [BackendSpec(name="c", api_version=2, priority=None, options=Options, open=_open)]
