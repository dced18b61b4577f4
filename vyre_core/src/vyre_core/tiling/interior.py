"""The cells in which a round meets no edge, and what it comes to there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from vyre_core.analysis.accesses import SHORT
from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.positions import Axis, Needs, Positions, middle, periods
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.region import Region
from vyre_core.analysis.uniformity import GIDS, is_uniform, sources
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import indices, statements
from vyre_core.ir.program import Program
from vyre_core.ir.terms import all_of, lane_value, scalar
from vyre_core.lower.unchecked import narrow, within
from vyre_core.tiling.stencil import Stage, Stencil, reads
from vyre_core.tiling.totals import totals_of

_ROUND_INDEX = lane_value("round_index")


class _Box(Region):
    """A region that holds throughout a box of cells if it does in the corners, in every round."""

    def assume(self, needs: Needs | None) -> bool:
        monomials = (monomial for need in needs or () for monomial in need.terms)
        return all(map(_is_plain, monomials)) and super().assume(needs)


def _is_plain(monomial: Sequence[Expr]) -> bool:
    is_fixed = all(is_uniform(a) and _ROUND_INDEX not in (sources(a) or ()) for a in monomial)
    return is_fixed or (len(monomial) == 1 and monomial[0] in GIDS)


class Interior(NamedTuple):
    """The `stages` as they are in a `region`.

    There, a round overwrites the `dead` fields before it reads them.
    """

    stages: tuple[Stage, ...]
    region: Region
    dead: frozenset[int]

    def holds(self, first: Sequence[Expr], last: Sequence[Expr]) -> Expr:
        """Whether a box of cells that lies in the grid lies in the region."""

        def corner(need: Polynomial) -> Mapping[Expr, Expr]:
            ends = zip(GIDS, first, last, strict=False)
            return {gid: low if need.coefficient(gid) > 0 else high for gid, low, high in ends}

        return all_of(self.region.test([need], corner(need)) for need in self.region)


def interior_of(stencil: Stencil, shape: Sequence[int]) -> Interior:
    """That of a stencil on a grid of this shape."""
    program = stencil.whole
    return _interior(stencil, tuple([middle(program, length) for length in shape]))


@lru_cache(64)
def _interior(stencil: Stencil, middles: tuple[int, ...]) -> Interior:
    program = stencil.whole
    axes = [Axis(gid, (0, SHORT - 1), half) for gid, half in zip(GIDS, middles, strict=False)]
    counts = frozenset(scalar(s.name) for s in program.scalars if s.name.startswith("lanes_"))
    region = _Box(Positions(axes, SHORT, periods(program.body), counts))
    for stage in stencil.stages:
        if not stage.is_small:
            narrow(region, program, stage.body, is_all=not stage.anchors)
    inside = tuple([_within(region, program, stage) for stage in stencil.stages])
    stored = [_surely_stored(stencil, stage) for stage in inside]
    dead, seen = set(), set[int]()
    for stage, sure in zip(stencil.stages, stored, strict=True):
        seen |= {field for field, _ in reads(stage)}
        dead |= (sure | {field for field, _ in stage.moves}) - seen
    return Interior(inside, region, frozenset(dead))


def _within(region: Region, program: Program, stage: Stage) -> Stage:
    inside = stage._replace(body=propagated(within(region, program, stage.body)))
    # A total finds its accumulator by the spelling of its index.
    before, after = ({*map(indices, totals_of(each))} for each in (stage, inside))
    return inside if after <= before else stage


def _surely_stored(stencil: Stencil, stage: Stage) -> set[int]:
    stores = (node for node in stage.body if node.op == "store")
    return {k for node in stores if (k := stencil.field_of(node.name, indices(node))) is not None}


def stored_by(stencil: Stencil, stage: Stage) -> list[int]:
    """The fields that a stage may change."""
    stores = (node for node in statements(stage.body) if node.op == "store")
    found = (stencil.field_of(node.name, indices(node)) for node in stores)
    return sorted({*(k for k in found if k is not None), *(field for field, _ in stage.moves)})
