"""The text that Python compiled a function from, which its file may no longer hold."""

from __future__ import annotations
import __future__

import inspect
import linecache
import os
import re
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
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
        lines = lines or _from_the_prompt(function) or _from_a_cell_magic(function)
        if _may_be_edited(function) and not _compiles_to("".join(lines), code):
            raise InvalidProgram(
                f"{code.co_filename}:{code.co_firstlineno}: The file has been edited since Python "
                f"loaded it, and no longer holds the source of {function.__name__}.",
                "reload the module, or start Python again.",
            )
        _read_before[id(code)] = lines
        weakref.finalize(code, _read_before.pop, id(code), None)
    return _read_before[id(code)]


def _from_the_prompt(function: FunctionType) -> list[str]:
    """Python 3.13 and later keep what is typed at the prompt, or given to `python -c`."""
    with suppress(OSError):
        return inspect.findsource(function)[0]
    return []


def _from_a_cell_magic(function: FunctionType) -> list[str]:
    """The latest cell that defines the function under a magic such as `%%time`."""
    if "get_ipython" in function.__globals__:
        shell = function.__globals__["get_ipython"]()
        for cell in reversed(shell.history_manager.input_hist_raw):
            if magics := re.match(r"(\s*%%.*\n)+", cell):
                text: str = shell.transform_cell(cell[magics.end() :])
                if _compiles_to(text, function.__code__):
                    return text.splitlines(keepends=True)
    return []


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
