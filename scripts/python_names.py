"""The names that a module exports, and their members, as Griffe reads them from the source."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import griffe

ROOT = Path(__file__).resolve().parents[1]


class Name(NamedTuple):
    """A dotted path, with its parameters if it can be called."""

    path: str
    parameters: str
    is_documented: bool
    is_in_language: bool = False


def names_of(module: str) -> Iterator[Name]:
    """Each name in the module's `__all__`, and each public member of those that are classes."""
    found = _loader().modules_collection[module]
    for export in map(str, found.exports):
        item = found[export]
        is_documented = item.has_docstring or item.is_module
        is_in_language = item.canonical_path.startswith("vyre_core.lang.")
        yield Name(f"{module}.{export}", _parameters(item), is_documented, is_in_language)
        for name, member in item.all_members.items() if item.is_class else ():
            if not name.startswith("_"):
                # A class's docstring describes its fields.
                is_documented = member.has_docstring or not member.is_function
                yield Name(f"{module}.{export}.{name}", _parameters(member), is_documented)


@cache
def _loader() -> griffe.GriffeLoader:
    """Nothing is imported, so neither CuPy nor Dask is needed."""
    extensions = griffe.load_extensions(str(ROOT / "scripts" / "site_docstrings.py"))
    sources = [*ROOT.glob("*/src")]
    loader = griffe.GriffeLoader(
        extensions=extensions, search_paths=sources, allow_inspection=False
    )
    for package in ROOT.glob("*/src/*/__init__.py"):
        loader.load(package.parent.name)
    return loader


def _parameters(item: griffe.Object | griffe.Alias) -> str:
    if not item.is_function:
        return ""
    words = []
    for parameter in item.parameters:  # type: ignore[union-attr]
        kind = parameter.kind.value if parameter.kind else ""
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(kind, "")
        default = "" if stars or parameter.default is None else "=..."
        words += [] if parameter.name in ("self", "cls") else [stars + parameter.name + default]
    return f"({', '.join(words)})"
