"""Griffe extensions that fit the API reference to how Vyre declares its names."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import griffe


class KernelNames(griffe.Extension):
    """Documents `f32` and its kind, `fma = Intrinsic("fma", "…")`, and the maths functions."""

    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.path != "vyre_core.lang.scalars":
            return
        for name in map(str, mod.exports or ()):
            text = "An element type: see [`DataType`][vyre_core.DataType]."
            mod.del_member(name)
            mod.set_member(name, griffe.Attribute(name, docstring=griffe.Docstring(text)))

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        call = attr.value
        if not isinstance(call, griffe.ExprCall):
            return
        if str(call.function) == "Intrinsic":
            text = ast.literal_eval(str(call.arguments[1]))
        elif attr.module.path == "vyre_core.maths.floats":
            text = _docstring_of(f"make_{attr.name}", Path(str(attr.filepath)).parent)
        else:
            return
        attr.docstring, attr.value = griffe.Docstring(text, parent=attr), None
        attr.labels.clear()


class QuietSpecials(griffe.Extension):
    """Leaves out `__repr__`, `__slots__` and the like, unless they have a docstring."""

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        for name, member in list(cls.members.items()):
            if member.is_special and name != "__init__" and not member.has_docstring:
                cls.del_member(name)


def _docstring_of(name: str, package: Path) -> str | None:
    (function,) = (
        node
        for file in package.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.FunctionDef) and node.name == name
    )
    return ast.get_docstring(function)
