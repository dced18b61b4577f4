"""The entry point: offers the backend "reference"."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from vyre_core.plugin import BackendSpec, Driver, hookimpl


class ReferenceOptions(BaseModel):
    """What may follow the backend's name, as in "reference:subgroup_size=8".

    `check` raises `CheckFailed` on a race, and `nan` on a NaN that an operation makes. `bounds`
    checks the indices of programs that have no checks of their own.
    `lower` runs the programs that core makes for such a device, and not those that were written.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    subgroup_size: int = 32
    check: bool = False
    bounds: bool = False
    nan: bool = False
    lower: Literal["plain", "gpu", "cpu"] | None = None

    @field_validator("subgroup_size")
    @classmethod
    def _fits_a_ballot(cls, size: int) -> int:
        if size not in (1, 2, 4, 8, 16, 32, 64):
            raise ValueError("it must be a power of two from 1 to 64")
        return size

    @model_validator(mode="after")
    def _checks_see_what_was_written(self) -> Self:
        if self.lower and (self.bounds or self.nan):
            name = "bounds" if self.bounds else "nan"
            raise ValueError(f"{name} needs the programs as they were written, so leave out lower")
        return self


def _open(options: ReferenceOptions) -> Driver:
    # Every `vyre` command loads this module, and most never run the reference.
    from vyre_reference.driver import ReferenceDriver

    return ReferenceDriver(
        options.subgroup_size,
        races=options.check,
        bounds=options.bounds,
        nans=options.nan,
        lower=options.lower,
    )


@hookimpl
def vyre_backends() -> list[BackendSpec]:
    """The reference, which the automatic choice takes when nothing faster opens."""
    return [
        BackendSpec(
            name="reference", api_version=2, priority=0, options=ReferenceOptions, open=_open
        )
    ]
