"""What the maths functions need to know about one float type."""

from __future__ import annotations

from typing import NamedTuple

from vyre_core.ir.types import DataType


class Constants(NamedTuple):
    """One float type's layout and derived numbers. A series lists its highest power first."""

    bits: int
    fraction_bits: int
    bias: int

    log2_e: float
    ln2: tuple[float, float]  # The first part is short: times any exponent, it is exact.
    exp_limit: float  # Further from 0 than this, exp(x) rounds to 0 or to infinity.
    exp_series: tuple[float, ...]  # exp(r) = 1 + r + r^2 P(r)
    expm1_series: tuple[float, ...]  # The same, with three more bits.

    tanh_series_limit: float
    tanh_limit: float  # From here on, tanh(x) rounds to 1.
    tanh_series: tuple[float, ...]  # tanh(x) = x + x^3 P(x^2)

    sqrt_half_bits: int
    log_series: tuple[float, ...]  # 2 atanh(s) = 2 s + s^3 P(s^2)
    over_ln2: tuple[float, float]
    over_ln10: tuple[float, float]
    two_thirds: tuple[float, float]
    precise_log_series: tuple[float, ...]  # 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)

    two_over_pi: float
    half_pi: tuple[float, float, float]
    near_limit: float  # Below this, `half_pi` holds enough bits to reduce an angle.
    two_over_pi_words: tuple[int, ...]  # In base 2^bits, starting with the whole part.
    sin_series: tuple[float, ...]  # sin(r) = r + r^3 P(r^2)
    cos_series: tuple[float, ...]  # cos(r) = 1 + r^2 P(r^2)
    atan_series: tuple[float, ...]  # atan(q) = q + q^3 P(q^2), up to 1/2

    cbrt_series: tuple[float, ...]  # cbrt(m) to 9 bits, between 2^-1.5 and 2^1.5

    erf_series: tuple[float, ...]  # erf(x) = x + x P(x^2), up to 1
    erfc_start: float  # From here on, `erfc_series` holds.
    erfc_centre: float
    erfc_limit: float  # From here on, erfc(x) rounds to 0.
    erfc_series: tuple[float, ...]  # (1 + 2x) exp(x^2) erfc(x) = 1 + P((x - centre) / (x + centre))

    @property
    def real(self) -> DataType:
        """The float type."""
        return DataType(f"f{self.bits}")

    @property
    def whole(self) -> DataType:
        """The signed integer type of the same width."""
        return DataType(f"i{self.bits}")
