"""Seeded inputs. All are in a buffer's own form, where a `bool` is any 32-bit word."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vyre_core import DataType

Values: TypeAlias = NDArray[Any]

EDGE_COUNT = 64


def generator(*seed: object) -> np.random.Generator:
    """Random numbers that depend on `seed` alone, in any process."""
    return np.random.default_rng(zlib.crc32(repr(seed).encode()))


def from_bits(patterns: Iterable[int], dtype: DataType) -> Values:
    """The values with these bit patterns, each cut to the type's width."""
    mask = (1 << dtype.bits) - 1
    return np.array([bits & mask for bits in patterns], dtype.unsigned.numpy).view(dtype.storage)


def random_bits(dtype: DataType, count: int, *seed: object) -> Values:
    """Any bit patterns, NaNs included. Half of the bools are false."""
    random = generator(*seed)
    values = np.frombuffer(random.bytes(count * dtype.itemsize), dtype.storage).copy()
    if dtype is DataType.BOOL:
        values[random.random(count) < 0.5] = 0
    return values


def hashed(dtype: DataType, count: int, *seed: object) -> Values:
    """Like `random_bits`, but floats are finite and near enough in size to round each other."""
    if not dtype.is_float:
        return random_bits(dtype, count, *seed)
    random = generator(*seed)
    values = random.standard_normal(count) * 2.0 ** random.integers(-12, 12, count)
    return values.astype(dtype.storage)


@cache
def edges(dtype: DataType) -> Values:
    """`EDGE_COUNT` values where operators go wrong, the most troublesome first."""
    known = _float_edges(dtype) if dtype.is_float else _integer_edges(dtype)
    values = np.concatenate([known, hashed(dtype, EDGE_COUNT - known.size, "edges")])
    values.flags.writeable = False
    return values


def _integer_edges(dtype: DataType) -> Values:
    if dtype is DataType.BOOL:
        return from_bits([0, 1, -1, 1 << 31, 0, 2, 1 << 8, 0, 1 << 16, 0], dtype)
    width, sign = dtype.bits, 1 << (dtype.bits - 1)
    first = [0, 1, -1, sign, 7, width + 1, sign - 1, width, width - 1, 2, -2, -7, 3, sign + 1]
    patterns = [0x5555555555555555, 0xAAAAAAAAAAAAAAAA, 0x0123456789ABCDEF, 3_000_000_000]
    near_powers = [2**power + step for power in (5, 6, 7, 8, 15, 16, 31, 32) for step in (-1, 0)]
    # Ties of the conversions to float, and values that a detour through f64 rounds twice.
    ties = [2**24 + 1, 2**24 + 3, 2**53 + 1, 2**53 + 3, 2**63 + 2**39 + 1, 2**62 + 2**38 + 1]
    return from_bits([*first, *patterns, *near_powers, *ties, -ties[-1], -width, 33, 65], dtype)


def _float_edges(dtype: DataType) -> Values:
    info = np.finfo(dtype.numpy)
    least, normal, most = float(info.smallest_subnormal), float(info.tiny), float(info.max)
    epsilon = float(info.eps)
    first = [0.0, -0.0, 1.0, np.nan, -np.inf, least, np.inf, -1.0, most, -most, normal, -least]
    rounding = [1 + epsilon, 1 - epsilon / 2, 0.5, -1 / 3, -0.5, 1.5, 2.5, -2.5, 0.5 - epsilon / 4]
    small = [-normal, normal - least, 2.0, 0.75, 0.5 / epsilon + 0.5, 1 / epsilon + 1, -0.9]
    powers = [2.0**power for power in (7, 8, 15, 16, 31, 32, 63, 64)]
    # Either side of where each conversion to an integer saturates.
    saturating = [*powers, *(power * (1 - epsilon / 2) for power in powers)]
    negative = [-129.0, -32769.0, -(2.0**31), -(2.0**31) - 256, -(2.0**63), -(2.0**64)]
    # As f64, these are ties and limits of the conversion to f32.
    narrowing = [1 + 2.0**-24, 1 + 3 * 2.0**-24, 2.0**-150, 1.5 * 2.0**-149]
    numbers = np.array([*first, *rounding, *small, *saturating, *negative, *narrowing], dtype.numpy)
    infinity = dtype.to_bits(np.inf)
    return np.concatenate([numbers, from_bits([-1, infinity + 1], dtype)])
