"""A Python function, what its outer names mean, and places in its source."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
import sys
from collections import ChainMap
from contextlib import suppress
from functools import cached_property, lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from vyre_core.errors import InvalidProgram, shown
from vyre_core.ir.node import Location
from vyre_core.ir.types import DataType
from vyre_core.lang.buffers import BufferType
from vyre_core.lang.loop_names import loop_names
from vyre_core.lang.text import nested_code, source_lines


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
        self.is_library = str(function.__module__).startswith("vyre_core.maths.")
        self.lines = source_lines(function)
        _fix_annotations(function)
        self._at_definition = _referred_to(function)
        self.annotation_names = _annotation_names(function, self.lines)

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The function's `def`."""
        code = self.function.__code__
        found = _functions("".join(self.lines)).get((code.co_name, code.co_firstlineno))
        if found is None:
            raise InvalidProgram(
                f"{self.file}:{code.co_firstlineno}: No plain def of {self.name} can be read here.",
                "define it, without async, in a file or an IPython cell. Text that is given to "
                "exec keeps no source, and nor does the plain prompt before Python 3.13.",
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

    @cached_property
    def loop_names(self) -> set[str]:
        """The outer names that a loop around the `def` sets anew for each function."""
        tree, closure = self.tree, self.function.__code__.co_freevars
        return loop_names(_module("".join(self.lines)), tree, closure)

    def is_enclosed(self, name: str) -> bool:
        """Whether an outer name is a variable of an enclosing function, and so not a global."""
        return name in self.function.__code__.co_freevars

    def __getitem__(self, name: str) -> Any:
        """What an outer name means now, so that a kernel and its helpers agree on it.

        A type, a loop's name and a name that has been deleted mean what they did at the `def`.
        """
        function, earlier = self.function, self._at_definition
        if name in earlier and (is_type(earlier[name]) or name in self.loop_names):
            return earlier[name]
        if self.is_enclosed(name):
            return ChainMap(_closure(function), earlier)[name]
        return ChainMap(function.__globals__, earlier, vars(builtins))[name]


def is_type(value: object) -> bool:
    """Whether this is the type of a number or of a buffer."""
    if isinstance(value, type):
        return value in (int, float, bool) or issubclass(value, np.generic)
    return isinstance(value, DataType | BufferType | np.dtype)


def _fix_annotations(function: FunctionType) -> None:
    """Evaluate the annotations now. From Python 3.14 on, that is put off until they are read.

    By then a loop may have given their names other values.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        try:
            annotations = get_annotations(function)
        except Exception:
            # As text they are read like postponed ones, which may name what is defined later.
            annotations = get_annotations(function, format=Format.STRING)
        # This also drops the function that evaluates them, which pickle cannot take.
        function.__annotations__ = annotations


def _closure(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            found[name] = cell.cell_contents
    return found


def _referred_to(function: FunctionType) -> dict[str, Any]:
    code, outer = function.__code__, function.__globals__
    names = {name for each in nested_code(code) for name in each.co_names} - set(code.co_freevars)
    return {name: outer[name] for name in names if name in outer} | _closure(function)


def _annotation_names(function: FunctionType, lines: list[str]) -> dict[str, Any]:
    """What annotations may name. A closure leaves out the names that only annotations use."""
    code = function.__code__
    last = max(line or 0 for _, _, line in code.co_lines())
    # Only names that the source mentions, so that a helper does not keep its factory's data alive.
    words = set(re.findall(r"\w+", "".join(lines[code.co_firstlineno - 1 : last])))
    generics = {item.__name__: item for item in getattr(function, "__type_params__", ())}
    scopes = ChainMap(generics, _closure(function))
    frame = inspect.currentframe()
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            scopes.maps.append(frame.f_locals)
            code = frame.f_code
        frame = frame.f_back
    scopes.maps.append(function.__globals__)
    return {name: scopes[name] for name in words if name in scopes}


@lru_cache(16)
def _module(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:
        return ast.Module([], [])


@lru_cache(16)
def _functions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """Every `def` in a file, by its name and its first line, decorators included."""
    return {
        (node.name, min([node.lineno, *(mark.lineno for mark in node.decorator_list)])): node
        for node in ast.walk(_module(text))
        if isinstance(node, ast.FunctionDef)
    }


class Site(NamedTuple):
    """A piece of source, and the call through which it was inlined."""

    definition: Definition
    node: ast.expr | ast.stmt | ast.arg
    caller: Site | None = None

    @property
    def location(self) -> Location:
        """The file and the line. Inside Vyre's own helpers, they are those of the user's call."""
        if self.caller and self.definition.is_library:
            return self.caller.location
        return Location(self.definition.file, self.node.lineno)

    def refusal(self, message: str, fix: str) -> InvalidProgram:
        """The error that quotes this line, and those of the calls that led to it."""
        if self.caller and self.definition.is_library:
            return self.caller.refusal(message, fix)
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
