"""Which neighbour an index names, at every place along an axis."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from vyre_core.analysis.accesses import LONG
from vyre_core.analysis.positions import REMAINDERS, Axis, Positions
from vyre_core.analysis.uniformity import sources
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.rewrite import with_values
from vyre_core.ir.terms import constant, number

# The farthest neighbour, and so the widest edge.
FARTHEST = 16


class Offset(NamedTuple):
    """An index is its place plus `usual`, but at the places in `others`.

    Each of those comes with its own offset, or with None if the index lies outside. If the index
    `wraps`, some offset goes round the end of the axis.
    """

    usual: int
    others: tuple[tuple[int, int | None], ...] = ()
    wraps: bool = False


def offset_of(index: Expr, place: Expr, places: range, size: int) -> Offset | None:
    """That of an index whose only unknown is the `place`, or None if it names no neighbour."""
    if (unknowns := sources(index)) is None or unknowns - {place}:
        return None
    middle = places[len(places) // 2]
    odd = places if len(places) <= 2 * FARTHEST else _near_the_ends(index, place, places, size)
    if odd is None:
        return None
    found: dict[int, int | None] = {}
    wraps = False
    for at in (middle, *odd):
        value = constant(with_values([index], {place: number(at)})[0])
        if value is None:
            return None
        # On a short axis, an index that wraps is also a plain neighbour, but a farther one.
        near = min((value - at + turns * size for turns in (0, -1, 1)), key=abs)
        if 0 <= value < size and abs(near) > FARTHEST:
            return None
        found[at] = near if 0 <= value < size else None
        wraps |= 0 <= value < size and near != value - at
    usual = found[middle] or 0
    return Offset(usual, tuple([pair for pair in found.items() if pair[1] != usual]), wraps)


def progression(index: Expr, lane: Expr, count: int, size: int) -> range | None:
    """The values of an index in `count` lanes, if they rise evenly and all lie inside."""
    found = Positions([Axis(lane, (0, count - 1), has_edges=False)], LONG, frozenset()).exact(index)
    if found is None or found.needs or set(found.value.terms) != {(lane,)}:
        return None
    first, stride = found.value.constant, found.value.coefficient(lane)
    places = range(first, first + stride * count, stride)
    return places if 0 <= first < places[-1] < size else None


def _near_the_ends(index: Expr, place: Expr, places: range, size: int) -> Iterable[int] | None:
    """The places at which the index may be other than in the middle, or outside."""
    axis = Axis(place, (places[0], places[-1]), size // 2)
    periods = frozenset(expr.args[1] for expr in walk([index]) if expr.op in REMAINDERS)
    found = Positions([axis], LONG, periods).exact(index)
    if found is None or found.value.terms != {(place,): 1}:
        return None
    first, last = places[0], places[-1]
    for need in (*found.needs, found.value, -found.value + (size - 1)):
        factor = need.coefficient(place)
        if len(need.terms) != 1 or not factor:
            return None
        if factor > 0:
            first = max(first, -(need.constant // factor))
        else:
            last = min(last, need.constant // -factor)
    if first - places[0] > FARTHEST or places[-1] - last > FARTHEST or first > last:
        return None
    return [*range(places[0], first), *range(last + 1, places[-1] + 1)]
