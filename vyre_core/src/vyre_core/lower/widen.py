"""On a GPU, runs a tile of lanes in each thread, with their elements in registers.

A thread loads all that its lanes need before the first of them runs, neighbours as one vector,
and stores after the last. A thread whose tile does not fit runs its lanes one at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product

from vyre_core.analysis.accesses import SHORT
from vyre_core.analysis.positions import Axis, Positions, middle, periods
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.region import Region
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, is_uniform_loop
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import ROLLED, Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, renamed, rewrite, rewritten, substituted
from vyre_core.ir.terms import I32, I64, TRUE, U32, all_of, apply, cast, likely, number, variable
from vyre_core.lower.extend import Remapped, is_normal
from vyre_core.lower.registers import Element, elements, on_registers
from vyre_core.lower.tiles import Tile, choose_tile
from vyre_core.lower.vectors import Transfers
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch


def widen(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch in threads that each run a tile of its lanes."""
    chosen = choose_tile(step, device) if is_normal(step) else None
    if chosen is None:
        return step
    (tile, phase), limit = chosen, (step.limit,) if step.limit else ()
    middles = tuple([middle(step.program, count) for count in step.lanes])
    lanes = " x ".join(map(str, tile.lanes[: tile.axes]))
    return replace(
        step,
        program=_widened(step.program, tile, bool(limit), middles),
        views=step.views + limit,
        lanes=tile.threads(step.lanes, phase),
        scalars=(*step.scalars, *step.lanes[: tile.axes], *[phase] * tile.has_phase),
        notes=(*step.notes, f"{lanes} a thread") if math.prod(tile.lanes) > 1 else step.notes,
    )


@per_program
def _widened(program: Program, tile: Tile, has_limit: bool, middles: tuple[int, ...]) -> Program:
    return _Thread(program, tile, has_limit, middles).program()


def _in_step(body: Body, lanes: Sequence[Body]) -> list[Node]:
    """The lanes' copies of a body, with one loop for all of them where they loop alike."""
    made: list[Node] = []
    start = 0
    for place, node in enumerate(body):
        if is_uniform_loop(node):
            first, *others = loops = [lane[place] for lane in lanes]
            dtype, counter = first.args[0].dtype, variable(first.name, first.args[0].dtype)
            inner = _in_step(node.blocks[0], [loop.blocks[0] for loop in loops])
            shared = substituted(inner, {variable(loop.name, dtype): counter for loop in others})
            made += [
                *chain(*(lane[start:place] for lane in lanes)),
                replace(first, blocks=(shared,)),
            ]
            start = place + 1
    return [*made, *chain(*(lane[start:] for lane in lanes))]


class _Thread:
    def __init__(
        self, program: Program, tile: Tile, has_limit: bool, middles: tuple[int, ...]
    ) -> None:
        self._lane, self._tile = program, tile
        self._made = made = Remapped(program, tile.axes, has_limit)
        self._counts = dict(zip(LANE_COUNTS, made.counts, strict=True))
        longest = program._assumed.longest
        self._dtype = dtype = I32 if longest <= SHORT else I64
        self._first = [
            apply("mul", cast(gid, dtype), share) if axis < tile.axes else number(0, dtype)
            for axis, (gid, share) in enumerate(zip(GIDS, tile.lanes, strict=True))
        ]
        if tile.has_phase:
            self._first[0] = apply("sub", self._first[0], cast(made.scalar("phase"), dtype))
        self._first[0] = apply("sub", self._first[0], tile.skew)
        axes = [
            Axis(gid, (0, longest // share + 2), half)
            for gid, share, half in zip(GIDS, tile.lanes, middles, strict=True)
        ]
        known = frozenset(rewritten(tuple(periods(program.body)), self._with_counts))
        # Only what varies along x decides on vectors, so the first and last rows have them too.
        along_x = [axes[0], *(axis._replace(has_edges=False) for axis in axes[1:])]
        self._region = Region(
            Positions(along_x, longest, known, made.sizes, made.counts.__contains__)
        )
        self._wraps = Positions(axes, longest, known, made.sizes, made.counts.__contains__)
        self._cached = elements(program, tile.owned)
        if tile.lanes[0] == 1 and not tile.vectors:
            # Without vectors, a store that no load follows gains nothing from waiting.
            loaded = {
                name
                for name, _ in self._cached
                if name in tile.owned or name not in program.written
            }
            self._cached = {key: each for key, each in self._cached.items() if key[0] in loaded}

    def _with_counts(self, expr: Expr) -> Expr:
        return self._counts.get(expr, expr)

    def program(self) -> Program:
        together = self._together()
        fits = self._region.test(self._region)
        body = (
            together
            if fits is TRUE
            else (Node.if_then_else(likely(fits), together, self._apart()),)
        )
        tile = self._tile
        made = self._made.program(body, tile.workgroup, tile=tile.lanes)
        return changed(made, body=propagated(made.body))

    def _together(self) -> Body:
        """All the lanes of a tile that fits."""
        tile, region = self._tile, self._region
        offsets = [
            offset[::-1] for offset in product(*(range(share) for share in tile.lanes[::-1]))
        ]
        places = [
            [*map(lambda *pair: apply("add", *pair), self._first, offset)] for offset in offsets
        ]
        prefixes = [f"{self._made.name('lane')}{place}." for place in range(len(places))]
        cached = [
            each for pair in zip(places, prefixes, strict=True) for each in self._elements(*pair)
        ]
        are_inside = all(
            region.assume(region.inside(each.indices, self._lane._sizes(each.buffer)))
            for each in cached
            if each.stored and each.buffer in tile.owned
        )
        lane = on_registers(self._lane, self._cached, are_inside)
        lanes: list[Body] = []
        are_sure = True
        for place, prefix in zip(places, prefixes, strict=True):
            tests = self._exists(place)
            unsure = [
                test
                for k, test in enumerate(tests)
                if (tile.is_ragged and k < 2) or not self._assume(test)
            ]
            are_sure &= not unsure
            own = substituted(renamed(lane, {}, prefix, scalars=""), self._values(place))
            lanes.append((Node.if_then(likely(all_of(unsure)), own),) if unsure else own)
        body = _in_step(lane, lanes) if are_sure else [*chain(*lanes)]
        transfers = Transfers(self._lane, tile, region, self._made.name("loaded"))
        return rewrite(
            [*transfers.fetch(cached), *body, *transfers.flush(cached)], self._cheap_wrap
        )

    def _apart(self) -> Body:
        """The same lanes, one after another."""
        tile, counter = self._tile, variable(self._made.name("lane"))
        place, rest = [], counter
        for first, share in zip(self._first, tile.lanes, strict=True):
            place.append(apply("add", first, cast(apply("rem", rest, share), self._dtype)))
            rest = apply("div", rest, share)
        body = substituted(self._lane.body, self._values(place))
        if self._lane.has_loops:
            # A lane that loops through memory would keep the whole launch waiting.
            single = tile._replace(lanes=(1, 1, 1), vectors=frozenset())
            transfers = Transfers(self._lane, single, self._region, self._made.name("loaded"))
            lane, cached = on_registers(self._lane, self._cached, False), self._elements(place, "")
            body = (
                *transfers.fetch(cached),
                *substituted(lane, self._values(place)),
                *transfers.flush(cached),
            )
        one = Node.if_then(all_of(self._exists(place)), body)
        return (
            replace(
                Node.loop(counter.name, number(0), number(math.prod(tile.lanes)), [one]),
                mode=ROLLED,
            ),
        )

    def _values(self, place: list[Expr]) -> dict[Expr, Expr]:
        return self._counts | {gid: cast(at, U32) for gid, at in zip(GIDS, place, strict=True)}

    def _exists(self, place: list[Expr]) -> list[Expr]:
        """The conditions under which a lane is part of the launch, the two along x first."""
        ends = zip(place[: self._tile.axes], self._made.counts, strict=False)
        return [
            apply("ge", place[0], 0),
            *(apply("lt", at, cast(count, self._dtype)) for at, count in ends),
        ]

    def _assume(self, condition: Expr) -> bool:
        found = self._region.positions.decide(condition, True)
        return found is not None and found[0] and self._region.assume(found[1])

    def _elements(self, place: list[Expr], prefix: str) -> list[Element]:
        """The cached elements of one lane."""
        values = self._values(place)
        return [
            each._replace(
                indices=rewritten(each.indices, lambda expr: expr, values),
                value=variable(prefix + each.value.name, each.value.dtype),
                stored=each.stored and variable(prefix + each.stored.name, each.stored.dtype),
            )
            for each in dict.fromkeys(self._cached.values())
        ]

    def _cheap_wrap(self, expr: Expr) -> Expr:
        """An index that is at most one period outside wraps without a division."""
        wrap = (
            self._wraps.wrap(expr)
            if expr.op in ("floor_mod", "rem") and expr.dtype.bits >= 32
            else None
        )
        if wrap is None or self._dtype is not I32:
            return expr
        (value, needs, _), period = wrap
        # A remainder that rounds toward zero agrees only where its dividend is not negative.
        dividend = self._wraps.exact(expr.args[0])
        needs += (dividend.value,) if dividend and expr.op == "rem" else ()
        bounds = (value + period, period * 2 - value - 1, -period + SHORT)
        if not self._region.assume((*needs, *bounds)):
            return expr
        at, size = value.expression(I32), period.expression(I32)
        is_low = apply("lt", at, 0)
        inside = likely(apply("and_", apply("not_", is_low), apply("lt", at, size)))
        outside = apply("select", is_low, apply("add", at, size), apply("sub", at, size))
        return cast(apply("select", inside, at, outside), expr.dtype)
