"""Indices such as `i * n + j`, which lay the lanes of several axes out along one."""

from __future__ import annotations

from typing import NamedTuple

from vyre_autodiff.kernels.values import Graph, Value

_MOST_PARTS = 64


class Flat(NamedTuple):
    """`offset` plus each place times its stride. The largest stride comes first."""

    strides: tuple[tuple[Value, int], ...]
    offset: int

    def lane_of(self, graph: Graph, element: Value) -> dict[Value, Value]:
        """The places of the lane whose index is the element. If there is none, one is outside."""
        rest, found = graph.apply("sub", element, self.offset), {}
        for place, stride in self.strides[:-1]:
            found[place] = graph.apply("floor_div", rest, stride)
            rest = graph.apply("floor_mod", rest, stride)
        return found | {self.strides[-1][0]: rest}


def flat(index: Value) -> Flat | None:
    """The index in that form, if it has several places, and no two lanes have the same."""
    terms = _terms(index) if index.size <= _MOST_PARTS else None
    if terms is None:
        return None
    strides = sorted(((p, k) for p, k in terms.items() if p and k), key=lambda each: each[1])
    reach = 0
    for place, stride in strides:
        if stride <= reach:
            return None
        reach += stride * place.high
    offset = terms.get(None, 0)
    is_flat = len(strides) > 1 and strides[0][1] == 1 and reach + abs(offset) < 1 << 30
    return Flat(tuple(strides[::-1]), offset) if is_flat else None


def _terms(value: Value) -> dict[Value | None, int] | None:
    """The factor of each place, and the constant, of an integer that cannot have wrapped."""
    if value.constant is not None:
        return {None: value.constant}
    if value.op == "place":
        return {value: 1}
    if value.op not in ("cast", "add", "sub", "mul") or not value.dtype.is_integer:
        return None
    parts = [each for each in map(_terms, value.args) if each is not None]
    if len(parts) < len(value.args) or (value.low, value.high) == value.dtype.bounds:
        return None
    if value.op == "cast":
        return parts[0]
    left, right = parts
    if value.op == "mul":
        factor = value.args[1].constant
        return None if factor is None else {key: each * factor for key, each in left.items()}
    sign = 1 if value.op == "add" else -1
    return {key: left.get(key, 0) + sign * right.get(key, 0) for key in left | right}
