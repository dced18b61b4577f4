"""Random numbers that hold no state: each is a function of a seed and some counters.

The generator is Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon, Moraes,
Dror and Shaw, 2011).

Two floats come from each run of it: the first counter's last bit says which. A GPU thread that runs
neighbouring lanes then does the work once for both, provided that nothing here branches.
"""

from __future__ import annotations

import math
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Binary, Unary, make_polynomial
from vyre_core.maths.constants import Constants
from vyre_core.maths.library import for_both_types
from vyre_core.maths.logarithm import make_log_of_parts, make_split

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = tuple(range(10))
_UNIFORM, _NORMAL, _WHOLE = range(3)


@vy.func
def _halves(whole: vy.u64) -> tuple[vy.u32, vy.u32]:
    return vy.u32(whole), vy.u32(whole >> 32)


@vy.func
def philox(
    counter: tuple[vy.u32, vy.u32, vy.u32, vy.u32], key: tuple[vy.u32, vy.u32]
) -> tuple[vy.u32, vy.u32, vy.u32, vy.u32]:
    """Four random `u32` for a counter of four and a key of two: Philox4x32-10."""
    a, b, c, d = counter
    first, second = key
    for _ in _ROUNDS:
        a, b, c, d = (
            vy.mulhi(c, _MULTIPLIERS[1]) ^ b ^ first,
            c * _MULTIPLIERS[1],
            vy.mulhi(a, _MULTIPLIERS[0]) ^ d ^ second,
            a * _MULTIPLIERS[0],
        )
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return a, b, c, d


@vy.func
def _draw(use: Any, seed: int, counters: Any) -> tuple[vy.u32, vy.u32, vy.u32, vy.u32]:
    """128 bits. Counters go in two at a time, each pair on top of the result so far."""
    low, high = _halves(vy.u64(seed))
    # Each use and each number of counters has its own key, and so its own stream.
    key = low, high ^ ((3 * len(counters) + use) * _KEY_STEPS[0] % 2**32)
    a, b, c, d = vy.u32(0), vy.u32(0), vy.u32(0), vy.u32(0)
    for first, second in zip(counters[::2] or (0,), (*counters[1::2], 0), strict=False):
        e, f = _halves(vy.u64(vy.i64(first)))
        g, h = _halves(vy.u64(vy.i64(second)))
        a, b, c, d = philox((a ^ e, b ^ f, c ^ g, d ^ h), key)
    return a, b, c, d


@vy.func
def _draw_for_two(use: Any, seed: int, counters: Any) -> tuple[vy.u32, tuple[vy.u32, ...]]:
    """The first counter's last bit, and the 128 bits that its two values share."""
    if not counters:
        return vy.u32(0), _draw(use, seed, ())
    first = vy.i64(counters[0])
    # NVRTC sees that this spelling is equal in neighbouring lanes, but not `first >> 1` or `& ~1`.
    return vy.u32(first & 1), _draw(use, seed, (first - (first & 1), *counters[1:]))


def _make_fraction(constants: Constants) -> Binary:
    """24 bits after the point, and 29 more if the type holds them, so that none rounds to 1."""
    real: Any = constants.real
    holds_both = constants.bits == 64

    @vy.func
    def fraction(leading: real, following: real) -> real:
        return (leading + following * 2.0**-29 if holds_both else leading) * 2.0**-24

    return fraction


def _make_radius(constants: Constants) -> Unary:
    """How far out the bell curve has a height, which is at most 1 and far from subnormal."""
    real: Any = constants.real
    split, log_of_parts = make_split(constants), make_log_of_parts(constants)

    @vy.func
    def radius(height: real) -> real:
        return vy.sqrt(-2.0 * log_of_parts(*split(height)))

    return radius


def _make_small_sine(constants: Constants) -> Unary:
    """The sine of an angle of at most pi/4."""
    real: Any = constants.real
    series = make_polynomial(constants, constants.sin_series)

    @vy.func
    def small_sine(r: real) -> real:
        return vy.fma(r * r * r, series(r * r), r)

    return small_sine


def _make_small_cosine(constants: Constants) -> Unary:
    """Its cosine."""
    real: Any = constants.real
    series = make_polynomial(constants, (*constants.cos_series, 1.0))

    @vy.func
    def small_cosine(r: real) -> real:
        return series(r * r)

    return small_cosine


_fraction: Binary = for_both_types("fraction", _make_fraction)
_radius: Unary = for_both_types("radius", _make_radius)
_small_sine: Unary = for_both_types("small_sine", _make_small_sine)
_small_cosine: Unary = for_both_types("small_cosine", _make_small_cosine)


@vy.func
def rand(seed: int, *counters: int) -> float:
    """A uniform float in [0, 1), of the type that it meets. Equal arguments give equal results."""
    is_odd, (a, b, c, d) = _draw_for_two(_UNIFORM, seed, counters)
    leading, following = (c, d) if is_odd else (a, b)
    return _fraction(float(leading >> 8), float(following >> 3))


@vy.func
def randn(seed: int, *counters: int) -> float:
    """A standard normal float, of the type that it meets. Equal arguments give equal results."""
    is_odd, (a, b, c, d) = _draw_for_two(_NORMAL, seed, counters)
    # Box and Muller's method. `height` is never 0, and its small values keep all their bits.
    height = (float(a) + (float(b) + 0.5) * 2.0**-32) * 2.0**-32
    # The angle lies in the first eighth of the circle, and three bits mirror it into any other.
    angle = (float(c) + float(d >> 3) * 2.0**-29) * (math.pi * 2.0**-34)
    sine, cosine = _small_sine(angle), _small_cosine(angle)
    size = _radius(height) * (sine if d & 1 == is_odd else cosine)
    return -size if d & (2 << is_odd) else size


@vy.func
def randint(low: int, high: int, seed: int, *counters: int) -> int:
    """A uniform integer from `low` up to but not `high`. Equal arguments give equal results."""
    assert low < high, "randint needs low < high"
    a, b, c, d = _draw(_WHOLE, seed, counters)
    upper, lower = vy.u64(a) << 32 | vy.u64(b), vy.u64(c) << 32 | vy.u64(d)
    span = vy.u64(vy.i64(high) - vy.i64(low))
    # The whole part of span times a fraction of 128 bits.
    partial = upper * span
    carry = vy.u64(partial + vy.mulhi(lower, span) < partial)
    return int(vy.i64(low) + vy.i64(vy.mulhi(upper, span) + carry))
