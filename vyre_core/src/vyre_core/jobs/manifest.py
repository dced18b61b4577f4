"""The versioned JSON that describes a job. docs/testing.md describes the format."""

from __future__ import annotations

import json
import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vyre_core.errors import InvalidInput, shown
from vyre_core.ir.types import DataType

VERSION = 1
RESAVE = "get an intact copy of the file, or save the job again with job.save(path)."

_Count = Annotated[int, Field(ge=0, lt=1 << 63)]
_Word = Annotated[int, Field(ge=0, lt=1 << 32)]
_Sizes = Annotated[list[_Word], Field(min_length=3, max_length=3)]
# Text, because many JSON tools round numbers above 2^53.
_Bits = Annotated[str, Field(pattern=r"^0x[0-9a-f]{1,16}$")]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class View(_Strict):
    """An array inside one of the job's memories. `offset` counts bytes."""

    memory: _Count
    offset: _Count
    type: Annotated[DataType, Field(strict=False)]
    shape: list[_Count] = Field(fail_fast=True, max_length=32)

    @property
    def nbytes(self) -> int:
        """The size on a device."""
        return math.prod(self.shape) * self.type.itemsize


class DispatchEntry(_Strict):
    """A `ResidentDispatchStep`, as stored."""

    kind: Literal["dispatch"]
    program: _Count
    resources: list[View] = Field(fail_fast=True)
    scalars: list[_Bits] = Field(fail_fast=True)
    grid: _Sizes | None = None
    workgroup: _Sizes | None = None
    lanes: _Sizes | None = None
    limit: View | None = None


class RepeatEntry(_Strict):
    """A `vy.repeat`, as stored."""

    kind: Literal["repeat"]
    steps: list[StepEntry] = Field(fail_fast=True)
    times: _Word
    while_set: View | None = None
    rounds: View | None = None


class FillEntry(_Strict):
    """A `vy.fill`, as stored."""

    kind: Literal["fill"]
    array: View
    value: _Bits


class CopyEntry(_Strict):
    """A `vy.copy`, as stored."""

    kind: Literal["copy"]
    src: View
    dst: View


StepEntry = Annotated[
    DispatchEntry | RepeatEntry | FillEntry | CopyEntry, Field(discriminator="kind")
]


class Manifest(_Strict):
    """All of a job but its programs and data. `memories` holds their sizes in bytes."""

    format: Literal["vyre-job"]
    version: Literal[1]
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

    @staticmethod
    def parse(text: bytes) -> Manifest:
        """Read the JSON, or say where it is damaged."""
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise damaged(f"its manifest is not valid JSON: {error}") from None
        if not isinstance(fields, dict) or fields.get("format") != "vyre-job":
            raise damaged('its manifest lacks "format": "vyre-job"')
        version = fields.get("version")
        if isinstance(version, int) and version > VERSION:
            raise InvalidInput(
                f"The job has format version {shown(version)}; this Vyre reads up to {VERSION}.",
                "upgrade vyre-core.",
            )
        try:
            return Manifest.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise damaged(f"at {place!r:.200} in its manifest, {first['msg']!r:.200}") from None


def damaged(cause: str) -> InvalidInput:
    """The error for a file that breaks the format."""
    return InvalidInput(f"The job is damaged: {cause}.", RESAVE)
