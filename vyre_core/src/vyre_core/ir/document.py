"""The versioned JSON document that holds a program. docs/programs.md describes the format."""

from __future__ import annotations

import json
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vyre_core.errors import InvalidInput
from vyre_core.ir import limits
from vyre_core.ir.declarations import BufferKind
from vyre_core.ir.table import RESAVE, Row
from vyre_core.ir.types import DataType

VERSION = 1

_TypeName = Annotated[DataType, Field(strict=False)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)


class BufferEntry(_Strict):
    """A `BufferDecl`, as stored."""

    name: str
    kind: BufferKind
    type: _TypeName
    binding: int | None = None
    count: int | None = None


class ScalarEntry(_Strict):
    """A `ScalarDecl`, as stored."""

    name: str
    type: _TypeName


class Document(_Strict):
    """A whole program, as stored."""

    format: Literal["vyre-program"]
    version: Literal[1]
    name: str
    workgroup: list[int] = Field(min_length=3, max_length=3)
    buffers: list[BufferEntry] = Field(fail_fast=True, max_length=limits.MAX_BUFFERS)
    scalars: list[ScalarEntry] = Field(fail_fast=True, max_length=limits.MAX_SCALARS)
    nodes: list[Row] = Field(fail_fast=True)
    body: list[int] = Field(fail_fast=True)

    def text(self) -> str:
        """The JSON. It is ASCII, so that any name survives any file encoding."""
        fields = self.model_dump(exclude_none=True)
        text = json.dumps(fields, separators=(",", ":"), default=str)
        _check_size(len(text))
        return text

    @staticmethod
    def parse(text: str | bytes) -> Document:
        """Read the JSON, or say where it is damaged."""
        if not isinstance(text, str | bytes | bytearray):
            raise InvalidInput(
                f"A program's JSON is text, not a {type(text).__name__}.",
                "pass the file's contents, such as path.read_bytes().",
            )
        _check_size(len(text))
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"The program is not valid JSON: {error}.", RESAVE) from None
        _check_header(fields)
        try:
            return Document.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            path = ".".join(map(str, first["loc"]))
            raise InvalidInput(
                f"The program's JSON is damaged at {path}: {first['msg']}.", RESAVE
            ) from None


def _check_size(size: int) -> None:
    if size > limits.MAX_JSON_BYTES:
        raise InvalidInput(
            f"The program's JSON has {size:,} bytes; the limit is {limits.MAX_JSON_BYTES:,}.",
            "split the program into steps, or shorten its names.",
        )


def _check_header(fields: object) -> None:
    if not isinstance(fields, dict) or fields.get("format") != "vyre-program":
        raise InvalidInput(
            'This JSON is not a Vyre program: it lacks "format": "vyre-program".', RESAVE
        )
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InvalidInput(
            f"The program has format version {version}; this Vyre reads up to {VERSION}.",
            "upgrade vyre-core.",
        )
    nodes = fields.get("nodes")
    if isinstance(nodes, list) and len(nodes) > limits.MAX_NODES:
        raise limits.too_many_nodes()
