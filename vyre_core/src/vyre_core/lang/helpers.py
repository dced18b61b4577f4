"""`@vy.func`: functions that kernels call, and that the compiler inlines."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cache, cached_property, reduce, update_wrapper
from types import FunctionType, MethodType
from typing import Any, ClassVar, TypeVar, cast

from vyre_core.errors import InvalidProgram
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang.source import Definition

F = TypeVar("F", bound=Callable[..., Any])

_DEFINITION, _WRAPPED = "_vyre_definition", ".__wrapped__"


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
        # A pickler that sends the function by value, as cloudpickle may, then sends its source too.
        vars(function)[_DEFINITION] = self.definition

    def __reduce__(self) -> tuple[Any, ...]:
        # The pickler treats the function as it does any other, and so must find it by its name.
        function = self.definition.function
        if _named_like(function) is self and not function.__qualname__.endswith(_WRAPPED):
            function.__qualname__ += _WRAPPED
        return _unpickled, (function,)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return Helper.run(self, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def _named_like(function: FunctionType) -> object:
    """What the function's module has under its name."""
    path = function.__qualname__.removesuffix(_WRAPPED).split(".")
    module: object = sys.modules.get(function.__module__)
    return reduce(lambda owner, name: getattr(owner, name, None), path, module)


def _unpickled(function: FunctionType) -> Helper:
    helper = _named_like(function)
    if not (isinstance(helper, Helper) and helper.definition.function is function):
        helper = Helper.__new__(Helper)
        update_wrapper(helper, function, updated=())
        helper.definition = vars(function).get(_DEFINITION) or Definition(function)
    return helper


def called_by_python(function: KernelOnly, *args: object) -> Any:
    """What a function of the language gives on numbers and arrays, with a kernel's bits."""
    return _caller()(function, *args)


@cache
def _caller() -> Helper:
    def call(function: Any, *args: Any) -> Any:
        return function(*args)

    return Helper(call)


class LibraryFunction(KernelOnly):
    """A function of numbers, such as `vy.exp`, which stays a call in a program.

    It has a helper for each float type. `compiled` keeps their programs, once they are needed.
    Its `result` has the type of its arguments, unless it is given.
    """

    def __init__(
        self,
        name: str,
        doc: str | None,
        make: Callable[[], Mapping[DataType, Helper]],
        result: DataType | None = None,
    ) -> None:
        super().__init__(name, doc)
        self._make = make
        self.result = result
        self.compiled: dict[DataType, Program] = {}

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        names = next(iter(self.versions.values())).definition.signature
        return called_by_python(self, *names.bind(*args, **kwargs).args)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_library, (self.__name__,)

    @cached_property
    def versions(self) -> Mapping[DataType, Helper]:
        """The helpers. Making them all on import would slow it."""
        return self._make()


# The functions of maths/ by name, for `math.sin` and `%`. That lies above this layer, and fills it.
LIBRARY: dict[str, Callable[..., Any]] = {}


def _from_library(name: str) -> Callable[..., Any]:
    return LIBRARY[name]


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
