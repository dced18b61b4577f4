"""Sums of floats, by their definition: in whole numbers, rounded once when the launch ends."""

from __future__ import annotations

import math

import numpy as np

from vyre_reference.values import Indices, Values, canonical

# Terms are cut into digits of this many bits, counted from the least subnormal. A scatter of f64
# keeps, in each element, the highest `_KEPT` of them.
_WIDTH, _KEPT = 24, 8
_DIGITS_A_TERM = 4
# A key is an address times this, plus a digit's number, or plus one of those for the terms that
# have no digits.
_KEYS = 128
_PLUS_INF, _MINUS_INF, _NAN, _PLUS_ZERO, _MINUS_ZERO = _SPECIALS = range(_KEYS - 5, _KEYS)
_MOST_PENDING = 1 << 21


class Sum:
    """The terms that a launch adds to one buffer, as a count for each digit of each element."""

    def __init__(self, elements: Values, is_exact: bool, site: int) -> None:
        self.site = site
        self.has_made_nan = False
        self._elements = elements
        self._is_exact = is_exact
        self._info = np.finfo(elements.dtype)
        self._least = self._info.minexp - self._info.nmant
        self._keys: list[Indices] = []
        self._counts: list[Indices] = []
        self._room = _MOST_PENDING

    def add(self, addresses: Indices, terms: Values) -> None:
        """Note a term for each address."""
        keys, is_plain = addresses * _KEYS, np.isfinite(terms) & (terms != 0)
        if not is_plain.all():
            odd = terms[~is_plain]
            kinds = np.where(odd == 0, _PLUS_ZERO, _PLUS_INF) + np.signbit(odd)
            self._note(
                keys[~is_plain] + np.where(np.isnan(odd), _NAN, kinds), np.ones(odd.size, int)
            )
            keys, terms = keys[is_plain], terms[is_plain]
        rest = terms.astype(np.float64)
        top = (np.frexp(rest)[1] - 1 - self._least) // _WIDTH
        for place in (top - k for k in range(_DIGITS_A_TERM)):
            # Each of these steps is exact.
            unit = np.maximum(place, 0) * _WIDTH + self._least
            digits = np.trunc(np.ldexp(rest, -unit))
            rest = rest - np.ldexp(digits, unit)
            self._note((keys + place)[digits != 0], digits[digits != 0].astype(np.int64))

    def _note(self, keys: Indices, counts: Indices) -> None:
        self._keys.append(keys)
        self._counts.append(counts)
        self._room -= keys.size + 64
        if self._room < 0:
            self._room = max(_MOST_PENDING, self._merged()[0].size)

    def _merged(self) -> tuple[Indices, Indices]:
        keys, which = np.unique(np.concatenate(self._keys), return_inverse=True)
        counts = np.zeros(keys.size, np.int64)
        np.add.at(counts, which, np.concatenate(self._counts))
        self._keys, self._counts = [keys], [counts]
        return keys, counts

    def finish(self) -> None:
        """Add the terms to their elements."""
        addresses = np.unique(self._merged()[0] // _KEYS)
        old = self._elements[addresses]
        has_digits = np.isfinite(old) & (old != 0)
        self.add(addresses[has_digits], old[has_digits])
        found: dict[int, dict[int, int]] = {address: {} for address in addresses.tolist()}
        for key, count in zip(*(each.tolist() for each in self._merged()), strict=True):
            found[key // _KEYS][key % _KEYS] = count
        results = [*map(self._result, old.tolist(), found.values())]
        is_new = np.array([result is not None for result in results], bool)
        new = np.array([result for result in results if result is not None], old.dtype)
        self._elements[addresses[is_new]] = canonical(new)

    def _result(self, old: float, counts: dict[int, int]) -> float | None:
        """An element's new value, or None if it stays as it is. `counts` include a finite `old`."""
        plus_inf, minus_inf, nan, plus_zero, minus_zero = (counts.pop(k, 0) for k in _SPECIALS)
        if nan:
            return math.nan
        if plus_inf or minus_inf:
            new = old + (math.inf if plus_inf else 0) - (math.inf if minus_inf else 0)
            self.has_made_nan |= math.isnan(new) and not math.isnan(old)
            return new
        lowest = 0 if self._is_exact else max(counts, default=0) - _KEPT + 1
        total = sum(count << place * _WIDTH for place, count in counts.items() if place >= lowest)
        if math.isfinite(old) and (total or old):
            return self._rounded(total)
        return old + (0.0 if plus_zero else -0.0) if total or plus_zero or minus_zero else None

    def _rounded(self, total: int) -> float:
        dropped = max(abs(total).bit_length() - self._info.nmant - 1, 0)
        kept, rest = divmod(total, 1 << dropped)
        kept += 2 * rest + kept % 2 > 1 << dropped
        if abs(kept).bit_length() + dropped + self._least > self._info.maxexp:
            return math.inf if total > 0 else -math.inf
        return math.ldexp(kept, dropped + self._least)
