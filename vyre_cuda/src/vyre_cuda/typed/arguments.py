"""Checks a launch's arguments against the signature, and packs them into 8 bytes each."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from vyre_core import InvalidLaunch, ScalarDecl
from vyre_core.plugin import ScalarPacker
from vyre_cuda.typed.signature import KernelSignature, Parameter

# Checks a buffer argument, and gives its device address.
Locate = Callable[[Parameter, Any], int]


class Arguments:
    """The argument list of one kernel."""

    def __init__(self, signature: KernelSignature, declaration: Callable[..., None]) -> None:
        self._signature = signature
        self._python = inspect.signature(declaration)
        self.count = len(signature.parameters)
        self._pack = ScalarPacker([ScalarDecl(p.name, p._word) for p in signature.parameters]).pack
        self.buffers = [(k, p) for k, p in enumerate(signature.parameters) if p.is_buffer]

    def ordered(self, args: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        """One value for each parameter."""
        try:
            bound = self._python.bind(*args, **named)
        except TypeError as error:
            raise InvalidLaunch(
                f"{self._signature.name} takes {self.count} arguments but was given "
                f"{len(args) + len(named)}: {error}.",
                f"launch it as {self._signature}.",
            ) from None
        bound.apply_defaults()
        return [*bound.arguments.values()]

    def packed(self, values: list[Any], locate: Locate) -> bytes:
        """The values as the kernel takes them. Buffers in `values` become their addresses."""
        for place, parameter in self.buffers:
            values[place] = locate(parameter, values[place])
        return self._pack(values)
