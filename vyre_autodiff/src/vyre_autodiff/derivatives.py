"""Lets a kernel say what a value's derivative is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import vyre_core as vy
from vyre_core.plugin import kept_as_call

F = TypeVar("F", bound=Callable[..., Any])


@kept_as_call
@vy.func
def constant(x: float) -> float:
    """In a kernel, `x` with a derivative of 0."""
    return x


@kept_as_call
@vy.func
def with_tangent(value: float, tangent: float) -> float:
    """The value, with the derivative of `tangent` added to its own."""
    return value


def with_derivative(partials: Callable[..., Any]) -> Callable[[F], F]:
    """Gives a helper that returns one float its own derivative.

    `partials` is a helper with the same parameters. It returns a tuple, with the derivative by each
    of the first few, which are floats. Any others are differentiated as usual.

        @vy.func
        def slope(x: float) -> tuple[float]:
            return (1 / (1 + vy.exp(-x)),)

        @with_derivative(slope)
        @vy.func
        def softplus(x: float) -> float:
            return max(x, 0.0) + vy.log1p(vy.exp(-abs(x)))
    """

    def decorate(helper: F) -> F:
        @vy.func
        def differentiable(*args: Any) -> Any:
            slopes = partials(*args)
            value = helper(*[constant(x) for x in args[: len(slopes)]], *args[len(slopes) :])
            for slope, x in zip(slopes, args):  # noqa: B905
                value = with_tangent(value, constant(slope) * x)
            return value

        return cast(F, differentiable)

    return decorate
