"""Adds each name that the manual shows to tests/public_names.txt. It never takes a line away.

python scripts/public_names.py
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import distribution
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, Literal, get_args, get_origin

import click
from python_names import ROOT, Name, names_of

from vyre_core.cli import main
from vyre_core.plugins.discovery import call_hook
from vyre_core.plugins.hooks import GROUP
from vyre_core.plugins.selection import _Common

FILE = ROOT / "tests" / "public_names.txt"

MODULES = {
    "vyre-core": ["vyre_core", "vyre_core.plugin"],
    "vyre-reference": [],
    "vyre-cpu": [],
    "vyre-cuda": ["vyre_cuda"],
    "vyre-opencl": [],
    "vyre-dask": ["vyre_dask"],
    "vyre-conformance": ["vyre_conformance"],
    "vyre-algorithms": [
        "vyre_algorithms.primitives",
        "vyre_algorithms.primitives.bitset",
        "vyre_algorithms.graph",
        "vyre_algorithms.egraph",
        "vyre_algorithms.schedule",
    ],
    "vyre-autodiff": ["vyre_autodiff"],
}

_HEADER = """\
The names that the manual shows, which later releases keep.
`python scripts/public_names.py` adds new ones.
"""


def is_installed(member: str) -> bool:
    """Whether a distribution of Vyre's is here."""
    spec = find_spec(member.replace("-", "_"))
    return spec is not None and spec.origin is not None  # A bare folder has no origin.


def shown_names(member: str) -> list[Name]:
    """The Python names whose every part stands in the code of a guide.

    The guides show the kernel language's names by families, such as `gid_x/y/z`, so all count.
    """
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages).lower()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`.*?`", text))))
    return [
        name
        for module in MODULES[member]
        for name in names_of(module)
        if name.is_in_language
        or words.issuperset(name.path.removeprefix(f"{module}.").lower().split("."))
    ]


def shown(member: str) -> set[str]:
    """A line for each of a distribution's names that is to be promised."""
    return {name.path + name.parameters for name in shown_names(member)} | _interfaces(member)


def present(member: str) -> set[str]:
    """A line for each name that a distribution has now."""
    names = (name for module in MODULES[member] for name in names_of(module))
    return {name.path + name.parameters for name in names} | _interfaces(member)


def _interfaces(member: str) -> set[str]:
    """The commands, the backends and their options."""
    lines: set[str] = set()
    if member == "vyre-core":
        lines.update(_command("vyre", main), _options("*", _Common.model_fields))
    if member == "vyre-conformance":
        lines.update(_pytest_options())
    for point in distribution(member).entry_points.select(group=GROUP):
        for command in call_hook(point, "vyre_commands"):
            lines.update(_command(f"vyre {command.name}", command))
        for spec in call_hook(point, "vyre_backends"):
            lines.update([f"backend {spec.name}"], _options(spec.name, spec.options.model_fields))
    return lines


def promised() -> dict[str, set[str]]:
    """The lines of the file, for each distribution."""
    found: dict[str, set[str]] = {member: set() for member in MODULES}
    for section in FILE.read_text("utf-8").split("\n# ")[1:]:
        member, *lines = section.splitlines()
        found[member].update(filter(None, lines))
    return found


def _command(path: str, command: click.Command) -> Iterator[str]:
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    yield " ".join([path, *(str(argument.name).upper() for argument in arguments)])
    for option in command.params:
        if isinstance(option, click.Option):
            value = "" if option.is_flag else " VALUE"
            value += "..." if option.multiple else ""
            value += ", required" if option.required else ""
            yield from (f"{path} {flag}{value}" for flag in (*option.opts, *option.secondary_opts))
            for choice in getattr(option.type, "choices", ()):
                yield f"{path} {option.opts[-1]} may be {choice}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", inner)


def _options(backend: str, fields: dict[str, Any]) -> Iterator[str]:
    for name, field in fields.items():
        yield f"backend {backend}:{name} = {field.default!r}"
        if get_origin(field.annotation) is Literal:
            for choice in get_args(field.annotation):
                yield f"backend {backend}:{name} may be {choice}"


def _pytest_options() -> list[str]:
    plugin = import_module("vyre_conformance.pytest_plugin")
    lines = [f"pytest fixture {name}" for name in vars(plugin) if name.startswith("vyre_")]
    group = SimpleNamespace(addoption=lambda flag, **_: lines.append(f"pytest {flag} VALUE"))
    plugin.pytest_addoption(SimpleNamespace(getgroup=lambda name: group))
    return lines


if __name__ == "__main__":
    sections = [_HEADER]
    for member, lines in promised().items():
        lines |= shown(member) if is_installed(member) else set()
        sections.append("".join(f"{line}\n" for line in [f"# {member}", *sorted(lines)]))
    FILE.write_text("\n".join(sections), "utf-8")
