"""The versioned JSON that describes a job. docs/jobs.md describes the format."""

from __future__ import annotations

import json
import math
from typing import Annotated, Literal

from pydantic import Field

from vyre_core.formats.stored import Stored, Strict, TypeName

_Count = Annotated[int, Field(ge=0, lt=1 << 63)]
_Word = Annotated[int, Field(ge=0, lt=1 << 32)]
_Sizes = Annotated[list[_Word], Field(min_length=3, max_length=3)]
# Text, because many JSON tools round numbers above 2^53.
_Bits = Annotated[str, Field(pattern=r"^0x[0-9a-f]{1,16}$")]


class View(Strict):
    """An array inside one of the job's memories. `offset` counts bytes."""

    memory: _Count
    offset: _Count
    type: TypeName
    shape: list[_Count] = Field(fail_fast=True, max_length=32)

    @property
    def nbytes(self) -> int:
        """The size on a device."""
        return math.prod(self.shape) * self.type.itemsize


class DispatchEntry(Strict):
    """A `ResidentDispatchStep`, as stored."""

    kind: Literal["dispatch"]
    program: _Count
    resources: list[View] = Field(fail_fast=True)
    scalars: list[_Bits | View] = Field(fail_fast=True)
    grid: _Sizes | None = None
    workgroup: _Sizes | None = None
    lanes: _Sizes | None = None
    limit: View | None = None


class RepeatEntry(Strict):
    """A `vy.repeat`, as stored."""

    kind: Literal["repeat"]
    steps: list[StepEntry] = Field(fail_fast=True)
    times: _Word | View
    while_set: View | None = None
    rounds: View | None = None
    must_settle: Literal[True] | None = None


class WhenEntry(Strict):
    """A `vy.when`, as stored."""

    kind: Literal["when"]
    flag: View
    steps: list[StepEntry] = Field(fail_fast=True)


class FillEntry(Strict):
    """A `vy.fill`, as stored."""

    kind: Literal["fill"]
    array: View
    value: _Bits | View


class CopyEntry(Strict):
    """A `vy.copy`, as stored."""

    kind: Literal["copy"]
    src: View
    dst: View


class SwapEntry(Strict):
    """A `vy.swap`, as stored."""

    kind: Literal["swap"]
    a: View
    b: View


StepEntry = Annotated[
    DispatchEntry | RepeatEntry | WhenEntry | FillEntry | CopyEntry | SwapEntry,
    Field(discriminator="kind"),
]


class Manifest(Stored):
    """All of a job but its programs and data. `memories` holds their sizes in bytes."""

    KIND = "job"
    RESAVE = "get an intact copy of the file, or save the job again with job.save(path)."

    format: Literal["vyre-job"]
    version: Literal[1, 2, 3, 4]
    note: str
    subgroup_size: Annotated[int, Field(ge=1, lt=1 << 32)]
    programs: _Count
    memories: list[_Count] = Field(fail_fast=True)
    steps: list[StepEntry] = Field(fail_fast=True)
    reads: list[View] = Field(fail_fast=True)
    has_expected: bool

    def text(self) -> str:
        """The JSON, in ASCII."""
        return json.dumps(self.model_dump(exclude_none=True), default=str)


damaged = Manifest.damaged
