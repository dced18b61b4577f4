"""The operators on integers. NumPy's arithmetic already wraps; the corners are spelt out."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre_reference.values import Values, unsigned, width


def _magnitude(x: Values) -> Values:
    # Unsigned, so that the least value has one too.
    return unsigned(np.absolute(x))


def _div(a: Values, b: Values) -> Values:
    if a.dtype.kind == "u":
        return np.where(b == 0, np.iinfo(a.dtype).max, a // b)
    quotient = (_magnitude(a) // _magnitude(b)).view(a.dtype)  # NumPy's x // 0 is 0.
    return np.where((a ^ b) < 0, -quotient, quotient)


def _rem(a: Values, b: Values) -> Values:
    if a.dtype.kind == "u":
        return a % b  # NumPy's x % 0 is 0.
    remainder = (_magnitude(a) % _magnitude(b)).view(a.dtype)
    return np.where(a < 0, -remainder, remainder)


def _floor_div(a: Values, b: Values) -> Values:
    return _div(a, b) if a.dtype.kind == "u" else np.floor_divide(a, b)


def _mulhi(a: Values, b: Values) -> Values:
    if width(a) < 64:
        wide = np.uint64 if a.dtype.kind == "u" else np.int64
        return ((a.astype(wide) * b.astype(wide)) >> width(a)).astype(a.dtype)
    high: Values = _mulhi_u64(unsigned(a), unsigned(b)).view(a.dtype)
    if a.dtype.kind == "u":
        return high
    # Read as unsigned, a negative factor is 2^64 too large.
    excess: Values = np.where(a < 0, b, 0) + np.where(b < 0, a, 0)
    return high - excess


def _mulhi_u64(a: Values, b: Values) -> Values:
    a_high, a_low = a >> 32, a & 0xFFFFFFFF
    b_high, b_low = b >> 32, b & 0xFFFFFFFF
    first = a_high * b_low + ((a_low * b_low) >> 32)
    second = a_low * b_high + (first & 0xFFFFFFFF)
    high: Values = a_high * b_high + (first >> 32) + (second >> 32)
    return high


def _reduced(count: Values, x: Values) -> Values:
    """A count of any integer type, modulo the width of `x` and in its type."""
    low_bits: Values = count.astype(x.dtype, copy=False)
    return low_bits & (width(x) - 1)


def _shl(x: Values, count: Values) -> Values:
    return x << _reduced(count, x)


def _shr(x: Values, count: Values) -> Values:
    return x >> _reduced(count, x)


def _rotl(x: Values, count: Values) -> Values:
    bits = unsigned(x)
    return (_shl(bits, count) | _shr(bits, -count)).view(x.dtype)


def _rotr(x: Values, count: Values) -> Values:
    return _rotl(x, -count)


def _reverse_bits(x: Values) -> Values:
    bits = unsigned(x).byteswap()
    every_byte = ((1 << width(x)) - 1) // 0xFF
    for distance, pattern in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        mask = pattern * every_byte
        bits = ((bits >> distance) & mask) | ((bits & mask) << distance)
    return bits.view(x.dtype)


def _popcount(x: Values) -> Values:
    counts: Values = np.bitwise_count(unsigned(x))
    return counts.astype(x.dtype)


def _clz(x: Values) -> Values:
    smeared = unsigned(x)
    for step in range(width(x).bit_length() - 1):
        smeared = smeared | (smeared >> (1 << step))
    return _popcount(~smeared).view(x.dtype)


def _ctz(x: Values) -> Values:
    return _popcount(~x & (x - 1))


MEANINGS: dict[str, Callable[..., Values]] = {
    "div": _div,
    "rem": _rem,
    "floor_div": _floor_div,
    "floor_mod": np.remainder,
    "mulhi": _mulhi,
    "min": np.minimum,
    "max": np.maximum,
    "shl": _shl,
    "shr": _shr,
    "rotl": _rotl,
    "rotr": _rotr,
    "bitand": np.bitwise_and,
    "bitor": np.bitwise_or,
    "bitxor": np.bitwise_xor,
    "bitnot": np.invert,
    "reverse_bits": _reverse_bits,
    "popcount": _popcount,
    "clz": _clz,
    "ctz": _ctz,
}
