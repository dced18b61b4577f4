"""The versioned JSON document that holds a program. docs/programs.md describes the format."""

from __future__ import annotations

import json
import re
from typing import Literal, Self

from pydantic import Field

from vyre_core.errors import InvalidInput
from vyre_core.formats.stored import Stored, Strict, TypeName
from vyre_core.ir import limits
from vyre_core.ir.declarations import BufferKind
from vyre_core.ir.table import RESAVE, Row

_MOST_OBJECTS = 1 + limits.MAX_BUFFERS + limits.MAX_SCALARS + limits.MAX_NODES
# No row needs as many tokens, even with its place in a block.
_MOST_TOKENS = 32 * _MOST_OBJECTS
# A string, a comma, or an opening bracket. Every value but the first follows one of them.
_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[,\[]|(\{)')


class BufferEntry(Strict):
    """A `BufferDecl`, as stored."""

    name: str
    kind: BufferKind
    type: TypeName
    binding: int | None = None
    count: int | None = None


class ScalarEntry(Strict):
    """A `ScalarDecl`, as stored."""

    name: str
    type: TypeName


class Document(Stored):
    """A whole program, as stored."""

    KIND = "program"
    RESAVE = RESAVE

    format: Literal["vyre-program"]
    version: Literal[1]
    name: str
    workgroup: list[int] = Field(min_length=3, max_length=3)
    buffers: list[BufferEntry] = Field(fail_fast=True, max_length=limits.MAX_BUFFERS)
    scalars: list[ScalarEntry] = Field(fail_fast=True, max_length=limits.MAX_SCALARS)
    nodes: list[Row] = Field(fail_fast=True, max_length=limits.MAX_NODES)
    body: list[int] = Field(fail_fast=True)

    def text(self) -> str:
        """The JSON. It is ASCII, so that any name survives any file encoding."""
        fields = self.model_dump(exclude_none=True)
        text = json.dumps(fields, separators=(",", ":"), default=str)
        _check_size(len(text))
        return text

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        """Read the JSON, or say where it is damaged."""
        if not isinstance(text, str | bytes | bytearray):
            raise InvalidInput(
                f"A program's JSON is text, not a {type(text).__name__}.",
                "pass the file's contents, such as path.read_bytes().",
            )
        _check_size(len(text))
        return super().parse(text)

    @classmethod
    def _check_text(cls, text: str) -> None:
        """Parsed, a value takes up to 30 times its text, so the nodes are counted beforehand."""
        objects = 0
        for tokens, token in enumerate(_TOKEN.finditer(text)):
            objects += bool(token[1])
            if objects > _MOST_OBJECTS or tokens > _MOST_TOKENS:
                raise limits.too_many_nodes()


def _check_size(size: int) -> None:
    if size > limits.MAX_JSON_BYTES:
        raise InvalidInput(
            f"The program's JSON has {size:,} bytes; the limit is {limits.MAX_JSON_BYTES:,}.",
            "split the program into steps, or shorten its names.",
        )
