"""Makes one function of the kernel language from a factory of helpers."""

from collections.abc import Callable
from typing import Any

from vyre_core.lang.helpers import LIBRARY, LibraryFunction
from vyre_core.maths.coefficients import F32, F64
from vyre_core.maths.constants import Constants


def for_both_types(name: str, make: Callable[[Constants], Any]) -> Any:
    """A function of `f32` or `f64`, with the docstring of `make`, which runs on first use."""

    def versions() -> dict[Any, Any]:
        return {constants.real: make(constants) for constants in (F32, F64)}

    LIBRARY[name] = LibraryFunction(name, make.__doc__, versions)
    return LIBRARY[name]


def kept_as_call(helper: Any) -> Any:
    """A `@vy.func` of floats that stays a call in programs, as `vy.exp` does."""

    def make(constants: Constants) -> Any:
        return helper

    make.__doc__ = helper.__doc__
    return for_both_types(helper.__name__, make)
