"""The text that Python compiled a function from, which its file may no longer hold."""

from __future__ import annotations
import __future__

import linecache
import os
import time
import weakref
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from vyre_core.errors import InvalidProgram

# No module with kernels was read much earlier than this one.
_STARTED = time.time()

# By the identity of the code: a reloaded module's may be equal, and yet have other annotations.
_read_before: dict[int, list[str]] = {}


def source_lines(function: FunctionType) -> list[str]:
    """The lines of the function's file. A factory keeps those that its first call found."""
    code = function.__code__
    if id(code) not in _read_before:
        linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, function.__globals__)
        if _may_be_edited(function) and not _compiles_to("".join(lines), code):
            raise InvalidProgram(
                f"{code.co_filename}:{code.co_firstlineno}: The file has been edited since Python "
                f"loaded it, and no longer holds the source of {function.__name__}.",
                "reload the module, or start Python again.",
            )
        _read_before[id(code)] = lines
        weakref.finalize(code, _read_before.pop, id(code), None)
    return _read_before[id(code)]


def _may_be_edited(function: FunctionType) -> bool:
    """Only such files are compiled again: notebooks and import hooks alter code, but not text."""
    file = function.__code__.co_filename
    is_module = function.__globals__.get("__file__") == file and os.path.isfile(file)
    return is_module and os.path.getctime(file) > _STARTED


def _compiles_to(text: str, code: CodeType) -> bool:
    return code in _functions_in(text, code.co_flags & __future__.annotations.compiler_flag)


@lru_cache(16)
def _functions_in(text: str, flags: int) -> frozenset[CodeType]:
    try:
        return frozenset(nested_code(compile(text, "", "exec", flags, dont_inherit=True)))
    except SyntaxError:
        return frozenset()


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of each function and comprehension in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)
