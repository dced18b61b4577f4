"""The atomics, for many lanes at once, as if the lanes had taken turns.

Every function takes an address and an operand for each lane. All addresses are inside
`elements`, and every NaN among the operands is already the canonical one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vyre_reference.queues import Queues
from vyre_reference.values import Indices, Values, canonical, signed, width


class Outcome(NamedTuple):
    """The old values, if wanted, and how many lanes lost a compare-exchange to one another."""

    old: Values | None
    beaten: int = 0


def apply(
    op: str, elements: Values, addresses: Indices, operands: Sequence[Values], wants_old: bool
) -> Outcome:
    """Run one atomic statement."""
    is_float = elements.dtype.kind == "f"
    # `ufunc.at` needs no sorting, but it gives no old values and does not order the two zeros.
    if wants_old or op not in _COMBINERS or (is_float and op != "atomic_add"):
        return MEANINGS[op](elements, addresses, *operands)
    _COMBINERS[op].at(elements, addresses, operands[0])
    if is_float:
        elements[addresses] = canonical(elements.take(addresses))
    return Outcome(None)


def _load(elements: Values, addresses: Indices) -> Outcome:
    return Outcome(elements.take(addresses))


def _exchange(elements: Values, addresses: Indices, operands: Values) -> Outcome:
    queues = Queues(addresses)
    left = operands[queues.order]
    old = queues.found(elements[queues.addresses], left)
    elements[queues.addresses] = queues.final(left)
    return Outcome(old)


def _update(combine: np.ufunc, elements: Values, addresses: Indices, operands: Values) -> Outcome:
    queues = Queues(addresses)
    initial = elements[queues.addresses]
    if elements.dtype.kind == "f" and combine is not np.add:
        ranks = queues.running_totals(combine, _rank(initial, combine), _rank(operands, combine))
        left = _flip_negatives(ranks).view(elements.dtype)
    else:
        left = queues.running_totals(combine, initial, operands)
    elements[queues.addresses] = canonical(queues.final(left))
    return Outcome(queues.found(initial, left))


def _rank(floats: Values, combine: np.ufunc) -> Values:
    """Integers in the floats' order, with -0 below +0, and NaN at the end that `combine` picks."""
    ranks = _flip_negatives(signed(floats))
    ends = np.iinfo(ranks.dtype)
    return np.where(np.isnan(floats), ends.min if combine is np.minimum else ends.max, ranks)


def _flip_negatives(bits: Values) -> Values:
    """Turns sign and magnitude into an ascending order, and back."""
    sign_place = width(bits) - 1
    magnitude_mask: Values = (bits >> sign_place) & ((1 << sign_place) - 1)
    return bits ^ magnitude_mask


def _compare_exchange(
    elements: Values, addresses: Indices, expected: Values, new: Values
) -> Outcome:
    """Picks an order in which each element changes at most once, so that one pass is enough.

    The winner is the first lane that would change the element. Lanes that would succeed without
    changing it go before the winner, as do those that would succeed after it. The rest go
    after, and so learn the newest value for their next try.
    """
    before = elements.take(addresses)
    matches = before == expected
    changes = matches & (new != before)
    contenders = changes.nonzero()[0]
    if not contenders.size:
        return Outcome(before)
    winners = contenders[_first_at_each(addresses[contenders])]
    elements[addresses[winners]] = new[winners]
    after = elements.take(addresses)
    goes_first = (matches & ~changes) | (expected == after)
    goes_first[winners] = True
    return Outcome(np.where(goes_first, before, after), contenders.size - winners.size)


def _first_at_each(addresses: Indices) -> Indices | slice:
    if not np.count_nonzero(addresses != addresses[0]):
        return slice(1)  # A retry loop on one element comes here once for every lane.
    queues = Queues(addresses)
    firsts: Indices = queues.order[queues.starts]
    return firsts


_COMBINERS: dict[str, np.ufunc] = {
    "atomic_add": np.add,
    "atomic_sub": np.subtract,
    "atomic_min": np.minimum,
    "atomic_max": np.maximum,
    "atomic_and": np.bitwise_and,
    "atomic_or": np.bitwise_or,
    "atomic_xor": np.bitwise_xor,
}

MEANINGS: dict[str, Callable[..., Outcome]] = {
    "atomic_load": _load,
    "atomic_store": _exchange,
    "atomic_exchange": _exchange,
    "atomic_compare_exchange": _compare_exchange,
    **{op: partial(_update, combine) for op, combine in _COMBINERS.items()},
}
