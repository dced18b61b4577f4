"""Derives the constants of Vyre's maths functions with mpmath, and prints them as a module.

python scripts/derive_coefficients.py > vyre_core/src/vyre_core/maths/coefficients.py
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from mpmath import mp

Real: TypeAlias = Any  # mpmath's numbers have no type hints.
Value: TypeAlias = int | float | tuple[int, ...] | tuple[float, ...]

HEADER = '''\
"""Written by scripts/derive_coefficients.py. Change that script, not this file."""

from vyre_core.maths.constants import Constants
'''

WORKING_BITS = 256
TANH_SERIES_LIMIT = 0.75
ERFC_START = 0.75
ERFC_CENTRE = 4.0
# Rounding can push a reduced argument a little past its nominal interval.
MARGIN = 1.01


class Format(NamedTuple):
    """A float type, and the size below which three floats hold enough of pi/2 for it."""

    bits: int
    precision: int
    near_limit: float

    @property
    def exponent_bits(self) -> int:
        """The width of the exponent field."""
        return self.bits - self.precision

    @property
    def bias(self) -> int:
        """The exponent field of 1.0, and the largest exponent."""
        return (1 << (self.exponent_bits - 1)) - 1


FORMATS = (Format(32, 24, 2.0**17), Format(64, 53, 2.0**40))


def rounded(value: Real, precision: int) -> float:
    """The nearest number of `precision` bits."""
    return float(mp.fadd(value, 0, prec=precision))


def split(value: Real, *precisions: int) -> tuple[float, ...]:
    """Ever smaller floats that add up to `value`."""
    parts = []
    for precision in precisions:
        parts.append(rounded(value, precision))
        value -= parts[-1]
    return tuple(parts)


def fit(
    function: Callable[[Real], Real], low: Real, high: Real, tolerance: Real, precision: int
) -> tuple[float, ...]:
    """The shortest Chebyshev interpolant within `tolerance`, highest power first."""
    remembered = cache(function)  # chebyfit asks for each value many times.
    fits = (mp.chebyfit(remembered, [low, high], terms, error=True, asc=True) for terms in count(2))
    ascending = next(coefficients for coefficients, error in fits if error < tolerance)
    return tuple(rounded(coefficient, precision) for coefficient in reversed(ascending))


def exponential(form: Format) -> dict[str, Value]:
    """For exp, expm1 and tanh. A tolerance is an error in the result, over the series' factor."""
    precision = form.precision
    error = mp.ldexp(1, -precision - 2)
    r, z = MARGIN * mp.ln2 / 2, mp.mpf(TANH_SERIES_LIMIT) ** 2

    def exp_rest(r: Real) -> Real:
        return mp.hyp1f1(1, 3, r) / 2  # (exp(r) - 1 - r) / r^2, without the pole at 0

    def tanh_rest(z: Real) -> Real:
        return (mp.tanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    return {
        "log2_e": rounded(1 / mp.ln2, precision),
        "ln2": split(+mp.ln2, precision - form.exponent_bits, precision),
        "exp_limit": float(mp.ceil((form.bias + precision) * mp.ln2)),
        "exp_series": fit(exp_rest, -r, r, error / r**2, precision),
        "expm1_series": fit(exp_rest, -r, r, error / 8 / r**2, precision),
        "tanh_series_limit": TANH_SERIES_LIMIT,
        "tanh_limit": float(mp.ceil((precision + 2) * mp.ln2 / 2)),
        "tanh_series": fit(tanh_rest, 0, z, error / z, precision),
    }


def logarithmic(form: Format) -> dict[str, Value]:
    """For log and pow, which magnifies the logarithm's error by up to the largest exponent."""
    precision = form.precision
    error = mp.ldexp(1, -precision - 2)
    z = MARGIN * ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2

    def log_rest(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def precise_log_rest(z: Real) -> Real:
        return (log_rest(z) - mp.mpf(2) / 3) / z

    return {
        "sqrt_half_bits": ((form.bias - 2) << (precision - 1))
        + int(mp.ldexp(mp.sqrt(0.5), precision)),
        "log_series": fit(log_rest, 0, z, error / z, precision),
        "over_ln2": split(1 / mp.ln2, precision, precision),
        "over_ln10": split(1 / mp.ln10, precision, precision),
        "two_thirds": split(mp.mpf(2) / 3, precision, precision),
        "precise_log_series": fit(precise_log_rest, 0, z, error / form.bias / z**2, precision),
    }


def trigonometric(form: Format) -> dict[str, Value]:
    """For sin, cos and atan."""
    precision = form.precision
    error = mp.ldexp(1, -precision - 2)
    z = (MARGIN * mp.pi / 4) ** 2

    def sin_rest(z: Real) -> Real:
        return (mp.sinc(mp.sqrt(z)) - 1) / z

    def cos_rest(z: Real) -> Real:
        return (mp.cos(mp.sqrt(z)) - 1) / z

    def atan_rest(z: Real) -> Real:
        return (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    return {
        "two_over_pi": rounded(2 / mp.pi, precision),
        "half_pi": split(mp.pi / 2, precision, precision, precision),
        "near_limit": form.near_limit,
        "two_over_pi_words": two_over_pi_words(form),
        "sin_series": fit(sin_rest, 0, z, error / z, precision),
        "cos_series": fit(cos_rest, 0, z, error / z, precision),
        "atan_series": fit(atan_rest, 0, MARGIN / 4, 2 * error, precision),
    }


def cube_root(form: Format) -> dict[str, Value]:
    """For cbrt, whose first guess has 9 bits."""
    low, high = mp.sqrt(2) / 4, 2 * mp.sqrt(2)
    return {"cbrt_series": fit(mp.cbrt, low, high, mp.ldexp(1, -10), form.precision)}


def error_function(form: Format) -> dict[str, Value]:
    """For erf and erfc."""
    precision = form.precision
    error = mp.ldexp(1, -precision - 2)
    limit = mp.ceil(mp.sqrt((form.bias + precision) * mp.ln2))
    low, high = ((x - ERFC_CENTRE) / (x + ERFC_CENTRE) for x in (mp.mpf(ERFC_START), limit))

    def erf_rest(z: Real) -> Real:
        return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1

    def erfc_rest(t: Real) -> Real:
        x = ERFC_CENTRE * (1 + t) / (1 - t)
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1

    return {
        "erf_series": fit(erf_rest, 0, 1, error / 2, precision),
        "erfc_start": ERFC_START,
        "erfc_centre": ERFC_CENTRE,
        "erfc_limit": float(limit),
        "erfc_series": fit(erfc_rest, low, high, error, precision),
    }


def two_over_pi_words(form: Format) -> tuple[int, ...]:
    """2/pi in base 2^bits, from its whole part to the end of the largest float's four words."""
    last_start = form.bits - 2 + form.bias - (form.precision - 1)
    places = last_start // form.bits + 3
    with mp.workprec(places * form.bits + WORKING_BITS):
        digits = int(mp.ldexp(2 / mp.pi, places * form.bits))
    return tuple(
        (digits >> place * form.bits) % (1 << form.bits) for place in range(places, -1, -1)
    )


def spelled(value: Value) -> str:
    """A value as Python source, laid out as the formatter would."""
    if isinstance(value, tuple):
        return "(\n" + "".join(f"        {spelled(item)},\n" for item in value) + "    )"
    return f"0x{value:X}" if isinstance(value, int) else repr(value).replace("e+", "e")


def module() -> str:
    """The text of the generated module."""
    text = HEADER
    for form in FORMATS:
        with mp.workprec(WORKING_BITS):
            values = exponential(form) | logarithmic(form) | trigonometric(form)
            values |= cube_root(form) | error_function(form)
        text += f"\nF{form.bits} = Constants(\n"
        text += f"    bits={form.bits},\n    fraction_bits={form.precision - 1},\n"
        text += f"    bias={form.bias},\n"
        text += "".join(f"    {name}={spelled(value)},\n" for name, value in values.items())
        text += ")\n"
    return text


if __name__ == "__main__":
    print(module(), end="")
