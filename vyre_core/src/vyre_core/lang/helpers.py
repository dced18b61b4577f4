"""`@vy.func`: functions that kernels call, and that the compiler inlines."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, update_wrapper
from typing import Any, ClassVar, TypeVar, cast

from vyre_core.errors import InvalidProgram
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang.source import Definition

F = TypeVar("F", bound=Callable[..., Any])


class KernelOnly:
    """A name that means something only to the compiler."""

    def __init__(self, name: str, doc: str | None = None) -> None:
        self.__name__ = name
        self.__doc__ = doc

    def __call__(self, *args: object, **kwargs: object) -> Any:
        raise InvalidProgram(
            f"{self.__name__} was called by Python, but it runs only inside a kernel.",
            "call it from a function that is marked @vy.kernel or @vy.func.",
        )

    def __repr__(self) -> str:
        return f"<kernel function {self.__name__}>"


class Helper(KernelOnly):
    """A function marked `@vy.func`. `__wrapped__` is the plain Python function."""

    # How Python calls one. Running lies above this layer, so direct_calls.py installs it.
    run: ClassVar[Callable[[Helper, tuple[Any, ...], dict[str, Any]], Any]]

    def __init__(self, function: Callable[..., Any]) -> None:
        self.definition = Definition(function)
        update_wrapper(self, function)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return Helper.run(self, args, kwargs)


class LibraryFunction(KernelOnly):
    """A function of numbers, such as `vy.exp`, which stays a call in a program.

    It has a helper for each float type. `compiled` keeps their programs, once they are needed.
    """

    def __init__(
        self, name: str, doc: str | None, make: Callable[[], Mapping[DataType, Helper]]
    ) -> None:
        super().__init__(name, doc)
        self._make = make
        self.compiled: dict[DataType, Program] = {}

    @cached_property
    def versions(self) -> Mapping[DataType, Helper]:
        """The helpers. Making them all on import would slow it."""
        return self._make()


# The functions of maths/ by name, for `math.sin` and `%`. That lies above this layer, and fills it.
LIBRARY: dict[str, Callable[..., Any]] = {}


def func(function: F) -> F:
    """Mark a helper, which kernels and other helpers may call.

    It may take numbers, buffers and tuples, and return them. A parameter without an
    annotation takes the type of its argument.

        @vy.func
        def lerp(a: vy.f32, b: vy.f32, t: vy.f32) -> vy.f32:
            return a + t * (b - a)

    Python can call it too, on numbers and NumPy arrays, and gets the bits that a kernel would.
    """
    return cast(F, Helper(function))
