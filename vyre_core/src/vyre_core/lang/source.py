"""A Python function as it stood when it was defined, and places in its source."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from contextlib import suppress
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

from vyre_core.errors import InvalidProgram, shown
from vyre_core.ir.node import Location
from vyre_core.ir.types import DataType
from vyre_core.lang.buffers import BufferType


class Definition:
    """A function's source and what its names meant. The source is parsed on first use."""

    def __init__(self, function: object) -> None:
        if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
            raise InvalidProgram(
                f"{shown(function)} is not a function written with def.",
                "put @vy.kernel or @vy.func directly above a def.",
            )
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        linecache.checkcache(self.file)
        self.lines = linecache.getlines(self.file, function.__globals__)
        self._captured = _referred_to(function)
        self.annotation_names = _annotation_names(function)

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The function's `def`."""
        code = self.function.__code__
        found = _functions("".join(self.lines)).get((code.co_name, code.co_firstlineno))
        if found is None:
            raise InvalidProgram(
                f"{self.file}:{code.co_firstlineno}: No plain def of {self.name} can be read here.",
                "define it, without async, in a file or an IPython cell. Text that is given to "
                "exec or to the plain Python prompt keeps no source.",
            )
        return found

    @cached_property
    def signature(self) -> inspect.Signature:
        """The function's parameters."""
        return inspect.signature(self.function, follow_wrapped=False)

    def assigned_name(self, value: ast.AST) -> str | None:
        """The name on the left of the assignment that has `value` on its right, if any."""
        for node in ast.walk(self.tree):
            match node:
                case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                    if node.value is value:
                        return name
        return None

    def __getitem__(self, name: str) -> Any:
        """What an outer name means. One that did not exist yet, a later helper, is found now."""
        if name in self._captured:
            return self._captured[name]
        if name in self.function.__code__.co_freevars:
            return _referred_to(self.function)[name]
        return ChainMap(self.function.__globals__, vars(builtins))[name]


def _referred_to(function: FunctionType) -> dict[str, Any]:
    code, outer = function.__code__, ChainMap(function.__globals__, vars(builtins))
    found = {name: outer[name] for name in code.co_names if name in outer}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        found.pop(name, None)
        with suppress(ValueError):  # The cell is still empty.
            found[name] = cell.cell_contents
    return found


def _annotation_names(function: FunctionType) -> dict[str, Any]:
    """What annotations may name. A closure leaves out the names that only annotations use."""
    scopes: list[dict[str, Any]] = []
    code, frame = function.__code__, inspect.currentframe()
    while frame is not None:
        if any(inner is code for inner in frame.f_code.co_consts if isinstance(inner, CodeType)):
            scopes.append(frame.f_locals)
            code = frame.f_code
        frame = frame.f_back
    # Arrays are left out, so that a kernel does not keep its factory's data alive.
    return {
        name: value
        for name, value in ChainMap(*scopes, function.__globals__).items()
        if isinstance(value, DataType | BufferType | ModuleType | type | tuple | TypeVar)
        or (name not in function.__globals__ and not hasattr(type(value), "shape"))
    }


@lru_cache(16)
def _functions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """Every `def` in a file, by its name and its first line, decorators included."""
    try:
        module = ast.parse(text)
    except SyntaxError:
        return {}
    return {
        (node.name, min(part.lineno for part in (node, *node.decorator_list))): node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef)
    }


class Site(NamedTuple):
    """A piece of source, and the call through which it was inlined."""

    definition: Definition
    node: ast.expr | ast.stmt | ast.arg
    caller: Site | None = None

    @property
    def location(self) -> Location:
        """The file and the line."""
        return Location(self.definition.file, self.node.lineno)

    def refusal(self, message: str, fix: str) -> InvalidProgram:
        """The error that quotes this line, and those of the calls that led to it."""
        parts = [f"{self.location}: {message}", self._quotation()]
        site = self.caller
        while site is not None:
            parts += [f"called from {site.location}", site._quotation()]
            site = site.caller
        return InvalidProgram("\n".join(parts), fix)

    def _quotation(self) -> str:
        node = self.node
        line = self.definition.lines[node.lineno - 1].rstrip().encode()  # Columns count bytes.
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        indent = len(line[: node.col_offset].decode().lstrip())
        width = len(line[node.col_offset : end].decode())
        return f"    {line.decode().lstrip()}\n    {' ' * indent}{'^' * width}"
