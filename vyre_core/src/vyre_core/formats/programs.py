"""The versioned JSON document that holds a program. docs/programs.md describes the format."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any, Literal, Self

from pydantic import Field

from vyre_core.errors import InvalidInput
from vyre_core.formats.rows import RESAVE, unflatten
from vyre_core.formats.stored import Stored, Strict, TypeName
from vyre_core.ir import limits
from vyre_core.ir.declarations import MAX_RANK, BufferDecl, BufferKind, ScalarDecl
from vyre_core.ir.node import SUMS
from vyre_core.ir.program import Program
from vyre_core.ir.table import Row, flatten

_MOST_OBJECTS = (1 + limits.MAX_FUNCTIONS) * (1 + limits.MAX_BUFFERS + limits.MAX_SCALARS)
_MOST_OBJECTS += limits.MAX_NODES
# No row needs as many tokens, even with its place in a block.
_MOST_TOKENS = 32 * _MOST_OBJECTS
_SINCE_VERSION_2 = {"shape", "floor_div", "floor_mod"}
_SINCE_VERSION_3 = {"print", "outer_round", *SUMS}

# A string, a comma, or an opening bracket. Every value but the first follows one of them.
_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[,\[]|(\{)')


class BufferEntry(Strict):
    """A `BufferDecl`, as stored."""

    name: str
    kind: BufferKind
    type: TypeName
    binding: int | None = None
    count: int | None = None
    rank: int | None = None
    shape: list[int] | None = Field(None, max_length=MAX_RANK)
    element_shape: list[int] | None = Field(None, max_length=MAX_RANK)
    encoding: TypeName | None = None


class ScalarEntry(Strict):
    """A `ScalarDecl`, as stored."""

    name: str
    type: TypeName


class FunctionEntry(Strict):
    """A library function, as stored."""

    name: str
    scalars: list[ScalarEntry] = Field(fail_fast=True, max_length=limits.MAX_SCALARS)
    nodes: list[Row] = Field(fail_fast=True, max_length=limits.MAX_NODES)
    body: list[int] = Field(fail_fast=True)


class Document(Stored):
    """A whole program, as stored."""

    KIND = "program"
    RESAVE = RESAVE

    format: Literal["vyre-program"]
    version: Literal[1, 2, 3, 4]
    name: str
    workgroup: list[int] = Field(min_length=3, max_length=3)
    buffers: list[BufferEntry] = Field(fail_fast=True, max_length=limits.MAX_BUFFERS)
    scalars: list[ScalarEntry] = Field(fail_fast=True, max_length=limits.MAX_SCALARS)
    nodes: list[Row] = Field(fail_fast=True, max_length=limits.MAX_NODES)
    body: list[int] = Field(fail_fast=True)
    functions: list[FunctionEntry] | None = Field(
        None, fail_fast=True, max_length=limits.MAX_FUNCTIONS
    )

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


def _version(program: Program) -> int:
    """The oldest version that holds the program, so that as many readers as possible take it."""
    if any(len(each.scalars) > 32 for each in (program, *program.functions)) or any(
        buffer.rank > 3 or buffer.element_shape or buffer.encoding for buffer in program.buffers
    ):
        return 4
    if program.can_fail or program.ops & _SINCE_VERSION_3:
        return 3
    has_axes = any(buffer.rank > 1 for buffer in program.buffers)
    return 2 if has_axes or program.functions or program.ops & _SINCE_VERSION_2 else 1


def _code(program: Program) -> dict[str, Any]:
    nodes, body = flatten(program.body, locations=True)
    scalars = [{"name": scalar.name, "type": scalar.dtype.value} for scalar in program.scalars]
    return {"name": program.name, "scalars": scalars, "nodes": nodes, "body": body}


def _public_code(program: Program) -> dict[str, Any]:
    """JSON is sent to others, who need not learn the names of the user's folders."""
    code = _code(program)
    for row in code["nodes"]:
        if "file" in row:
            # This kind of path splits at both kinds of slash.
            row["file"] = PureWindowsPath(row["file"]).name
    return code


def _buffer(buffer: BufferDecl) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": buffer.name, "kind": buffer.kind, "type": buffer.dtype.value}
    entry |= {"binding": buffer.binding, "count": buffer.count}
    entry |= {"rank": buffer.rank, "shape": buffer.shape} if buffer.rank > 1 else {}
    entry["element_shape"] = buffer.element_shape or None
    entry["encoding"] = buffer.encoding and buffer.encoding.value
    return {key: value for key, value in entry.items() if value is not None}


def _declared(entry: BufferEntry) -> BufferDecl:
    rank, shape = 1 if entry.rank is None else entry.rank, entry.shape and tuple(entry.shape)
    axes = rank, shape or None, tuple(entry.element_shape or ())
    return BufferDecl(
        entry.name, entry.kind, entry.type, entry.binding, entry.count, *axes, entry.encoding
    )


def _scalars(entries: Iterable[ScalarEntry]) -> tuple[ScalarDecl, ...]:
    return tuple([ScalarDecl(entry.name, entry.type) for entry in entries])


def _function(entry: FunctionEntry) -> Program:
    return Program.wrapped(
        (), 1, unflatten(entry.nodes, entry.body), _scalars(entry.scalars), entry.name
    )


def _unpickled(code: dict[str, Any], parts: dict[str, Any]) -> Program:
    return Program(body=tuple(unflatten(code["nodes"], code["body"])), **parts)


class JsonStorage:
    """What `Program.to_json`, `Program.from_json` and pickle do."""

    def dumps(self, program: Program) -> str:
        """The JSON. It is ASCII, so that any name survives any file encoding."""
        code = _public_code(program)
        fields = {"format": "vyre-program", "version": _version(program), "name": code.pop("name")}
        fields |= {"workgroup": program.workgroup, "buffers": [*map(_buffer, program.buffers)]}
        fields |= code
        if program.functions:
            fields["functions"] = [*map(_public_code, program.functions)]
        text = json.dumps(fields, separators=(",", ":"))
        _check_size(len(text))
        return text

    def loads(self, text: str | bytes) -> Program:
        """The program, of any version."""
        stored = Document.parse(text)
        x, y, z = stored.workgroup
        program = Program(
            tuple(map(_declared, stored.buffers)),
            (x, y, z),
            tuple(unflatten(stored.nodes, stored.body)),
            _scalars(stored.scalars),
            stored.name,
            tuple(map(_function, stored.functions or ())),
        )
        if stored.version < _version(program):
            raise Document.damaged(f"it holds what version {stored.version} does not have")
        return program

    def reduce(self, program: Program) -> tuple[Any, ...]:
        """A pickle is an exact copy, of a program that may be past the limits of JSON."""
        names = ("buffers", "workgroup", "scalars", "name", "functions", "lowered")
        return _unpickled, (_code(program), {name: getattr(program, name) for name in names})


Program._storage = JsonStorage()
