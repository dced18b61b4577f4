"""How far from a lane's own place its accesses fall."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from vyre_core.analysis.launches import as_launched
from vyre_core.analysis.polynomials import Interval, Polynomial
from vyre_core.analysis.positions import Positions
from vyre_core.analysis.uniformity import GIDS, sources
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import indices, memory_accesses
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple

# On an axis this short, an index that follows no lane is still near every one.
_NEAR = 8


class Reach(NamedTuple):
    """Where an access, whose `op` is "load", "store" or an atomic, falls on one axis of a buffer.

    The index is a lane's place along `lane_axis`, where x is 0, plus `low` to `high`. Unless that
    `is_sure`, it is known only away from the edges. If `lane_axis` is None, nothing is known.
    """

    op: str
    buffer: str
    axis: int
    lane_axis: int | None = None
    low: int = 0
    high: int = 0
    is_sure: bool = False


def reaches(
    program: Program,
    lanes: Triple,
    shapes: Mapping[str, tuple[int, ...]],
    scalars: Mapping[str, int],
) -> list[Reach]:
    """The `Reach` of each access that a launch can make to a bound buffer, on each axis.

    `shapes` has those of the bound buffers, and `scalars` the integers that are known. For
    `dst[i] = src[max(i - 2, 0)]`, the load has `low` -2 and `high` 0, and the store 0 and 0.
    """
    body, positions = as_launched(program, lanes, shapes, scalars) or (program.body, None)
    return [
        Reach(access.op, access.name, axis, *(_followed(index, positions) if positions else ()))
        for access in memory_accesses(body)
        if access.name in shapes
        for axis, index in enumerate(indices(access))
    ]


def _followed(index: Expr, positions: Positions) -> tuple[int, int, int, bool] | tuple[()]:
    gids = [gid for gid in GIDS if gid in (sources(index) or ())]
    if len(gids) != 1:
        return ()
    (gid,), position, inside = gids, positions.of(index), None
    if position and position.edge != "wrapped":
        offset = position.value - Polynomial.of(gid)
        # The only variables in a position are the counters of loops of constant length.
        if all(atom.op == "var" for atom in offset.atoms()):
            inside = offset.interval(positions.range_of)
    everywhere = _offsets(index, gid, positions)
    if everywhere and (inside or max(map(abs, everywhere)) <= _NEAR):
        return GIDS.index(gid), *everywhere, True
    # At an edge, a guarded index most often stays at the lane's own place.
    return (GIDS.index(gid), min(inside[0], 0), max(inside[1], 0), False) if inside else ()


def _offsets(index: Expr, gid: Expr, positions: Positions) -> Interval | None:
    """Bounds on `index - gid` that hold in every lane."""
    if (position := positions.exact(index)) and not position.needs:
        return (position.value - Polynomial.of(gid)).interval(positions.range_of)
    if index.op == "abs" and (given := _offsets(index.args[0], gid, positions)):
        return given[0], max(given[1], -given[0])
    if index.op not in ("min", "max"):
        return None
    first, second = (_offsets(arg, gid, positions) for arg in index.args)
    if first is None or second is None:
        return None
    choose = min if index.op == "min" else max
    return choose(first[0], second[0]), choose(first[1], second[1])
