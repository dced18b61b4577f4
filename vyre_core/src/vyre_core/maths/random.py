"""Random numbers that hold no state: each is a function of a seed and some counters.

The generator is Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon, Moraes,
Dror and Shaw, 2011).

Two or four floats come from each run of it: the first counter's last bits say which. A GPU thread
that runs neighbouring lanes then does the work once for all, provided that nothing here branches.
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
_MIXER = 0xD2E7470EE14C6C93
# log(1 + f) = f P(f) to 2^-22, from sqrt(1/2) - 1 to sqrt(2) - 1. The highest power is first.
_LOG_SERIES = (
    *(-0.0989535078, 0.161262482, -0.172782063, 0.199133486),
    *(-0.249689072, 0.333346069, -0.500003755, 0.99999994),
)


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
        # As one product, the two halves take a GPU one instruction.
        a_low, a_high = _halves(vy.u64(a) * _MULTIPLIERS[0])
        c_low, c_high = _halves(vy.u64(c) * _MULTIPLIERS[1])
        a, b, c, d = c_high ^ b ^ first, c_low, a_high ^ d ^ second, a_low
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
def _share(use: Any, mask: Any, seed: int, counters: Any) -> tuple[vy.u32, vy.u32, vy.u32]:
    """Half of a draw that ignores the first counter's bits in `mask`, and those bits.

    The highest of them says which half.
    """
    first = vy.i64(counters[0] if counters else 0)
    # NVRTC sees that this spelling is equal in neighbouring lanes, but not `first & ~mask`.
    shared = (first - (first & mask), *counters[1:]) if counters else ()
    a, b, c, d = _draw(use, seed, shared)
    leading, following = (c, d) if first & mask > mask // 2 else (a, b)
    return leading, following, vy.u32(first & mask)


def _make_fraction(constants: Constants) -> Binary:
    """24 bits after the point, and 29 more if the type holds them, so that none rounds to 1."""
    real: Any = constants.real
    holds_both = constants.bits == 64

    @vy.func
    def fraction(leading: real, following: real) -> real:
        return (leading + following * 2.0**-29 if holds_both else leading) * 2.0**-24

    return fraction


def _make_dithered(constants: Constants) -> Binary:
    """A whole number, moved by under 1 as a word of 32 bits says, if the type has room for that."""
    real: Any = constants.real
    has_room = constants.bits == 64

    @vy.func
    def dithered(whole: real, word: real) -> real:
        return whole + ((word + 0.5) * 2.0**-31 - 1) if has_room else whole

    return dithered


def _make_radius(constants: Constants) -> Unary:
    """How far out the bell curve has a height, which is at most 1 and far from subnormal."""
    real: Any = constants.real
    split, log_of_parts = make_split(constants), make_log_of_parts(constants)
    series = make_polynomial(constants, tuple(-2 * each for each in _LOG_SERIES))
    is_f32 = constants.bits == 32

    @vy.func
    def radius(height: real) -> real:
        n, f = split(height)
        if is_f32:  # A division would take a GPU longer than all these products.
            return vy.sqrt(vy.fma(f, series(f), n * (-2 * math.log(2))))
        return vy.sqrt(-2.0 * log_of_parts(n, f))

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
_dithered: Binary = for_both_types("dithered", _make_dithered)
_radius: Unary = for_both_types("radius", _make_radius)
_small_sine: Unary = for_both_types("small_sine", _make_small_sine)
_small_cosine: Unary = for_both_types("small_cosine", _make_small_cosine)


@vy.func
def rand(seed: int, *counters: int) -> float:
    """A uniform float in [0, 1), of the type that it meets. Equal arguments give equal results."""
    leading, following, _ = _share(_UNIFORM, 1, seed, counters)
    return _fraction(float(leading >> 8), float(following >> 3))


@vy.func
def randn(seed: int, *counters: int) -> float:
    """A standard normal float, of the type that it meets. Equal arguments give equal results."""
    a, b, place = _share(_NORMAL, 3, seed, counters)
    # An f64 has room for more bits than those, so a hash of them fills its last places.
    mixed = (vy.u64(a) << 32 | vy.u64(b)) * _MIXER
    d, c = _halves((mixed ^ mixed >> 32) * _MIXER)
    # Box and Muller's method. `height` is never 0, and its small values keep all their bits.
    height = vy.fma(float(a), 256.0, _dithered(float(b & 0xFE | 1), float(c))) * 2.0**-40
    # The angle lies within an eighth of a turn from 0, and two bits mirror it into any quarter.
    angle = _dithered(float(vy.i32(b) >> 9 | 1), float(d)) * (math.pi * 2.0**-24)
    sine, cosine, radius = _small_sine(angle), _small_cosine(angle), _radius(height)
    signed = -radius if b & 0x200 else radius
    return signed * (sine if (b & 0x100 != 0) == (place & 1 != 0) else cosine)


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
