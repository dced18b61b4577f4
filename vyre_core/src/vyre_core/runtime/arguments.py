"""Takes a kernel's arguments apart, into the arrays and the numbers that its program takes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from vyre_core.errors import InvalidLaunch, shown
from vyre_core.lang.compiler import Parameter
from vyre_core.runtime.steps import scalars_of


class Arguments:
    """Those of one kernel. `buffers` has its array parameters, in the order of their bindings."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.buffers = [each for each in parameters if each.axes]
        self._scalars = [each for each in parameters if not each.axes]
        self._places = [each.place for each in self.buffers], [s.place for s in self._scalars]
        self._are_plain = not any("." in each.name for each in parameters) and not any(
            each.element.parts for each in self._scalars
        )

    def split(self, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The resources and the scalars."""
        if self._are_plain:
            return [args[k] for k in self._places[0]], [args[k] for k in self._places[1]]
        scalars = []
        for each in self._scalars:
            value = _found(each, args)
            scalars += scalars_of(value, each.element, each.name) if each.element.parts else [value]
        return [_found(each, args) for each in self.buffers], scalars


def _found(parameter: Parameter, args: Sequence[Any]) -> Any:
    name, *fields = parameter.name.split(".")
    try:
        return reduce(getattr, fields, args[parameter.place])
    except AttributeError:
        raise InvalidLaunch(
            f"The kernel takes {parameter.name}, but {name!r} is {shown(args[parameter.place])}.",
            "pass an instance of the class that the parameter is annotated with.",
        ) from None
