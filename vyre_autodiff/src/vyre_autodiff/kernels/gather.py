"""The adjoint of a stencil: each element fetches its terms from the lanes that loaded it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from vyre_autodiff.kernels.flat_indices import flat
from vyre_autodiff.kernels.indices import Source, sources
from vyre_autodiff.kernels.values import Graph, Index, Value, operands_first

# An element computes again a part of each neighbour's work. Past this, a scatter is quicker.
_MOST_VALUES = 20_000


class Gathered(NamedTuple):
    """A launch of so many `lanes`, in which each has a term for some elements."""

    lanes: tuple[int, int, int]
    terms: dict[Index, Value]


def gathered(
    graph: Graph, terms: Sequence[tuple[Index, Value]], shape: Sequence[int], places: Index
) -> Gathered | None:
    """The `terms` that each of the lanes at `places` has for a buffer, if they can be gathered."""
    moving = [axis for axis, at in enumerate(terms[0][0]) if not at.is_uniform]
    still = [axis for axis in range(len(shape)) if axis not in moving]
    wanted = {place for place in places if not place.is_uniform}
    if len(moving) > len(wanted) or not all(_are_known(terms, axis) for axis in still):
        return None
    lanes = [*(shape[axis] for axis in reversed(moving)), 1, 1, 1]
    own = {axis: graph.place(k, shape[axis]) for k, axis in enumerate(reversed(moving))}
    made: dict[Index, Value] = {}
    lane_values: dict[Index, dict[Value, Value]] = {}
    for index, term in terms:
        along = [each for axis in moving for each in _sources(graph, index[axis], own[axis])]
        if len(along) != len(wanted) or {each[0].place for each in along if each} != wanted:
            return None
        element = tuple([own.get(axis) or _plain(graph, at) for axis, at in enumerate(index)])
        for lane in product(*along):
            key = tuple([value for each in lane for value in (each.place, each.at)])
            done = lane_values.setdefault(key, {each.place: each.at for each in lane})
            for axis in moving:
                done |= _neighbours(graph, term, index[axis], own[axis])
            when = graph.all_of(each.when for each in lane)
            its = graph.apply("select", when, graph.rebuilt(term, done), 0)
            made[element] = graph.apply("add", made[element], its) if element in made else its
        if sum(map(len, lane_values.values())) > 4 * _MOST_VALUES:
            return None
    is_small = sum(1 for _ in operands_first(made.values())) <= _MOST_VALUES
    return Gathered((lanes[0], lanes[1], lanes[2]), made) if is_small else None


def _sources(graph: Graph, index: Value, element: Value) -> list[list[Source]]:
    """Those for each place that an index has."""
    if (form := flat(index)) is None or element.high >= 1 << 30:
        return [sources(graph, index, element) or []]
    lane = form.lane_of(graph, element).items()
    return [[Source(place, at, graph.is_inside((at,), (place.high + 1,)))] for place, at in lane]


def _neighbours(graph: Graph, term: Value, index: Value, element: Value) -> dict[Value, Value]:
    """A term's flat indices in the lane whose `index` is the element, without a division."""
    if (own := flat(index)) is None:
        return {}
    forms = ((each, flat(each)) for each in operands_first([term]))
    return {
        each: graph.cast(graph.apply("add", element, form.offset - own.offset), each.dtype)
        for each, form in forms
        if form and form.strides == own.strides
    }


def _are_known(terms: Sequence[tuple[Index, Value]], axis: int) -> bool:
    """Whether the indices along an axis are the same in every lane, and plainly equal or not."""
    along = {index[axis] for index, _ in terms}
    return all(at.constant is not None or (at.is_uniform and len(along) == 1) for at in along)


def _plain(graph: Graph, at: Value) -> Value:
    """Equal constants get one type."""
    if at.constant is None:
        return at
    like = graph.place(0, 1 if abs(at.constant) < 1 << 31 else 1 << 31)
    return graph.number(max(min(at.constant, 1 << 32), -1), like.dtype)
