"""Random numbers that hold no state: each is a function of a seed and some counters.

The generator is Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon, Moraes,
Dror and Shaw, 2011).
"""

from __future__ import annotations

import math
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Binary
from vyre_core.maths.constants import Constants
from vyre_core.maths.floats import cos, log
from vyre_core.maths.library import for_both_types

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = tuple(range(10))
_UNIFORM, _NORMAL, _WHOLE = range(3)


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
def _halves(whole: vy.u64) -> tuple[vy.u32, vy.u32]:
    return vy.u32(whole), vy.u32(whole >> 32)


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


def _make_fraction(constants: Constants) -> Binary:
    """24 bits after the point, and 29 more if the type holds them, so that none rounds to 1."""
    real: Any = constants.real
    holds_both = constants.bits == 64

    @vy.func
    def fraction(leading: real, following: real) -> real:
        return (leading + following * 2.0**-29 if holds_both else leading) * 2.0**-24

    return fraction


_fraction = for_both_types("fraction", _make_fraction)


@vy.func
def rand(seed: int, *counters: int) -> float:
    """A uniform float in [0, 1), of the type that it meets. Equal arguments give equal results."""
    a, b, _, _ = _draw(_UNIFORM, seed, counters)
    return _fraction(float(a >> 8), float(b >> 3))


@vy.func
def randn(seed: int, *counters: int) -> float:
    """A standard normal float, of the type that it meets. Equal arguments give equal results."""
    a, b, c, d = _draw(_NORMAL, seed, counters)
    # Box and Muller's method. `height` is never 0, and its small values keep all their bits.
    height = (float(a) + (float(b) + 0.5) * 2.0**-32) * 2.0**-32
    angle = (float(c) + float(d) * 2.0**-32) * (math.pi * 2.0**-32)
    return vy.sqrt(-2.0 * log(height)) * cos(angle)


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
