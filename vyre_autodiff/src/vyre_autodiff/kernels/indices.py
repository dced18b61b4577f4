"""How an index depends on the lane: whether lanes keep apart, and which lanes reach an element."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vyre_autodiff.kernels.flat_indices import flat
from vyre_autodiff.kernels.values import Graph, Index, Value, plus_constant

# A clamped index may gather so many lanes at an edge.
_MOST_AT_EDGE = 16


class Affine(NamedTuple):
    """`stride * place + offset`, plus the `shifts`, which are the same in every lane."""

    place: Value
    stride: int
    shifts: tuple[tuple[str, Value], ...]
    offset: int


def affine(index: Value) -> Affine | None:
    """The index in that form, if it has it."""
    if index.dtype.bits < 32 or not index.dtype.is_integer:
        return None
    if index.op == "place" or (index.op == "cast" and index.args[0].op == "place"):
        place = index.args[0] if index.args else index
        return Affine(place, 1, (), 0) if index.high == place.high else None
    if index.op not in ("add", "sub", "mul"):
        return None
    moving, still = (
        index.args[::-1] if index.op == "add" and index.args[0].is_uniform else index.args
    )
    if not still.is_uniform or (inner := affine(moving)) is None:
        return None
    if index.op == "mul":
        if still.constant is None or inner.shifts:
            return None
        return Affine(inner.place, inner.stride * still.constant, (), inner.offset * still.constant)
    base, offset = (None, still.constant) if still.constant is not None else plus_constant(still)
    shifts = (*inner.shifts, (index.op, base)) if base else inner.shifts
    return inner._replace(
        shifts=shifts, offset=inner.offset + (offset if index.op == "add" else -offset)
    )


def are_apart(accesses: Sequence[Index], places: Iterable[Value]) -> bool:
    """Whether no two lanes can have an element in common."""

    def parts(place: Value, along: Sequence[Value]) -> bool:
        forms = [form for form in map(affine, along) if form and form.place is place]
        if len(forms) < len(along) or len({form[:3] for form in forms}) > 1:
            return False
        offsets, stride = [form.offset for form in forms], abs(forms[0].stride)
        is_alike = len({index.dtype for index in along}) == 1 or not forms[0].shifts
        return is_alike and max(offsets) - min(offsets) < stride < (1 << 31) // place.high

    axes = list(zip(*accesses, strict=True))
    forms = ({*map(flat, along)} for along in axes)
    laid_out = {p for form, *more in forms if form and not more for p, _ in form.strides}
    moving = (p for p in places if not p.is_uniform and accesses and p not in laid_out)
    return all(any(parts(place, along) for along in axes) for place in moving)


class Source(NamedTuple):
    """The lane whose `place` is `at` loads an element, `when` that holds."""

    place: Value
    at: Value
    when: Value


def sources(graph: Graph, index: Value, element: Value) -> list[Source] | None:
    """All the lanes along one axis whose index is that of an element, if they are few and known."""
    apply, whole, (low, high) = graph.apply, index, index.dtype.bounds
    element = graph.cast(element, index.dtype)
    size = index.args[1].constant if index.op == "floor_mod" else None
    index = index.args[0] if size else index
    while not size and index.op in ("min", "max") and (edge := index.args[1].constant) is not None:
        low, high = (low, min(high, edge)) if index.op == "min" else (max(low, edge), high)
        index = index.args[0]
    form = affine(index)
    if form is None or form.stride != 1 or element.high >= 1 << 31:
        return None
    lanes, lane = form.place.high + 1, apply("sub", element, form.offset)
    for op, shift in form.shifts:
        lane = apply("sub" if op == "add" else "add", lane, shift)

    def source(at: Value, when: Value) -> Source:
        when = apply("and_", when, graph.is_inside((at,), (lanes,)))
        return Source(form.place, graph.cast(at, form.place.dtype), when)

    if whole is index:
        return [source(lane, graph.true)]
    # An edge is plain only if the index has not wrapped around its type on the way.
    if form.shifts or (index.low, index.high) != (form.offset, form.offset + lanes - 1):
        return None
    if size:
        is_plain = lanes <= size and index.dtype.is_signed
        return (
            [source(apply("floor_mod", lane, size), apply("lt", element, size))]
            if is_plain
            else None
        )
    below, above = range(1, low - index.low + 1), range(1, index.high - high + 1)
    if low > high or max(len(below), len(above)) > _MOST_AT_EDGE:
        return None
    between = graph.all_of([apply("ge", element, low), apply("le", element, high)])
    return [
        source(lane, between),
        *(source(apply("sub", lane, k), apply("eq", element, low)) for k in below),
        *(source(apply("add", lane, k), apply("eq", element, high)) for k in above),
    ]
