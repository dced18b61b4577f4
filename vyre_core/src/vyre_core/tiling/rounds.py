"""Reads the body of a repeat as a stencil, or says why it is none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count, product
from typing import NamedTuple

import numpy as np

from vyre_core.analysis.cost import MOST_ITERATIONS
from vyre_core.analysis.normal_form import normal_form
from vyre_core.ir.expr import Expr
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import changed
from vyre_core.ir.rewrite import Body, substituted
from vyre_core.ir.sums import by_buffer
from vyre_core.ir.terms import BOOL, apply, number, scalar
from vyre_core.plan.builtins import copy_program, is_swap
from vyre_core.plan.plan import Dispatch, Loop, Scalar, Serial, View
from vyre_core.schedule.aliases import bound_once
from vyre_core.schedule.combine import Bindings, Whole
from vyre_core.schedule.costs import work
from vyre_core.tiling.effects import Seated, check_effects
from vyre_core.tiling.flat import unflattened
from vyre_core.tiling.grids import Used, grid_of
from vyre_core.tiling.stages import Draft, Grid, Seat, drafts
from vyre_core.tiling.stencil import MOST_FIELDS, MOST_NODES, MOST_STEPS, Stage, Stencil, Untiled
from vyre_core.tiling.tile import VECTOR_BYTES


class Round(NamedTuple):
    """A `stencil`, with what its buffers and its scalars are bound to, and its grid's `shape`.

    For each step, `seats` has those of each of its stages.
    """

    stencil: Stencil
    views: tuple[View, ...]
    scalars: tuple[Scalar, ...]
    shape: tuple[int, ...]
    seats: Sequence[Sequence[Sequence[Seat]]]


def read_round(loop: Loop) -> Round:
    """Raises `Untiled` if the repeat is not one of stencils on one grid."""
    steps = [step for step in loop.body if isinstance(step, Dispatch)]
    if len(steps) < len(loop.body):
        raise Untiled("it holds a repeat or a when")
    if len(steps) > MOST_STEPS:
        raise Untiled(f"it counts as {len(steps)} steps, and the most is {MOST_STEPS}")
    if (nodes := sum(step.program.size for step in steps)) > MOST_NODES:
        raise Untiled(f"its kernels have {nodes:,} nodes, and the most is {MOST_NODES:,}")
    kernels: dict[int, Dispatch] = {}
    for place, step in enumerate(steps):
        with _blaming(step):
            kernels |= {} if _moves(step) else {place: _in_normal_form(step)}
    if not kernels:
        raise Untiled("it has no kernel")
    return _Reader(loop, steps, unflattened(kernels)).round()


def steps_of(loop: Loop) -> str:
    """Their labels. A step that is split is named once."""
    return " + ".join(dict.fromkeys(step.label for step in loop.body))


@contextmanager
def _blaming(step: Dispatch) -> Iterator[None]:
    try:
        yield
    except Untiled as reason:
        raise Untiled(f"{step.label} {reason}") from None


def _moves(step: Dispatch) -> list[tuple[View, View]]:
    """For a copy or a swap, each array that it writes, and the one whose data that gets."""
    if is_swap(step):
        return [(step.views[0], step.views[1]), (step.views[1], step.views[0])]
    is_copy = len(step.views) == 2 and step.program is copy_program(step.views[0].dtype)
    return [(step.views[1], step.views[0])] if is_copy else []


def _in_normal_form(step: Dispatch) -> Dispatch:
    if step.native or step.limit:
        raise Untiled("is hand-written" if step.native else "has a limit")
    if not step.program.ops.isdisjoint({*ATOMICS, "sum"}):
        raise Untiled("has a scatter or atomics, or prints")
    step = bound_once(step)
    program = normal_form(step.program)
    if program is None or len(program.buffers) > len(program.bound_buffers):
        raise Untiled("has lanes that work together, or indexes a local array with a variable")
    step = replace(step, program=program)
    # A halo holds stale values, on which a loop might never end.
    if work(step).most >= MOST_ITERATIONS * math.prod(step.lanes):
        raise Untiled("has a loop of no constant length")
    return step


class _Reader:
    def __init__(self, loop: Loop, steps: Sequence[Dispatch], kernels: dict[int, Dispatch]) -> None:
        self._loop, self._steps, self._kernels = loop, steps, kernels
        bindings, whole = Bindings(), Whole()
        self._scalars: list[Scalar] = []
        self._bodies: dict[int, tuple[Body, list[Expr]]] = {}
        for place, step in kernels.items():
            body, _ = whole.add(bindings.part(step))
            counts = [scalar(whole.scalar(f"lanes_{axis}").name) for axis in "xyz"]
            self._scalars += *step.scalars, *step.lanes
            self._bodies[place] = body, counts
        self._declared = whole.program((), (1, 1, 1))
        self._views = {
            b.name: v for b, v in zip(self._declared.buffers, bindings.views, strict=True)
        }
        self._written = {
            view.extent
            for step in kernels.values()
            for buffer, view in zip(step.program.buffers, step.views, strict=True)
            if buffer.name in step.program.written
        }
        moves = [(self._name(to), self._name(of)) for step in steps for to, of in _moves(step)]
        self._moved = {name for pair in moves for name in pair}
        self._written |= {self._views[to].extent for to, _ in moves}
        if any(self._views[name].extent not in self._written for name in self._moved):
            raise Untiled("it copies from an array that it never writes")

    def _name(self, moved: View) -> str:
        """The buffer that a copy or a swap takes as words."""
        for name, view in self._views.items():
            if (view.address, view.nbytes) == (moved.address, moved.nbytes):
                return name
        raise Untiled("it copies or swaps an array that none of its kernels takes whole")

    def round(self) -> Round:
        grid, found = self._grid(), list[list[Draft]]()
        self._check_overlaps()
        same = {
            self._declared._sizes(name)[~axis]: apply("sub", shared, by)
            for name, (field, _) in grid.arrays.items()
            for axis, shared, by in zip(count(len(field.element)), grid.sizes, field.short)
        }
        bodies = {place: substituted(body, same) for place, (body, _) in self._bodies.items()}
        for place, step in enumerate(self._steps):
            with _blaming(step):
                if place in bodies:
                    own, counts = grid._replace(names=self._names(place)), self._bodies[place][1]
                    found.append([*drafts(bodies[place], step.lanes, counts, own)])
                else:
                    found.append([self._moving(step, grid)])
        wraps = {axis for each in chain(*found) for axis in each.wraps}
        periodic = tuple([axis in wraps for axis in range(len(grid.shape))])
        stages: tuple[Stage, ...] = ()
        for step, its in zip(self._steps, found, strict=True):
            with _blaming(step):
                stages += tuple([each.stage(periodic) for each in its])
        if (numbers := len(grid.fields)) > MOST_FIELDS:
            raise Untiled(f"a cell has {numbers} numbers, and the most is {MOST_FIELDS}")
        flag = next((name for name, view in self._views.items() if view == self._loop.flag), None)
        seats = [tuple([draft.seats for draft in each]) for each in found]
        launches = [
            Seated(self._kernels[place], body, seats[place], self._names(place))
            for place, body in bodies.items()
        ]
        check_effects(launches, grid, flag if self._loop.flag else "")
        fields = {field.buffer: field for field in grid.fields}
        buffers = [
            replace(b, dtype=f.word, element_shape=f.element) if (f := fields.get(b.name)) else b
            for b in self._declared.buffers
        ]
        declared = changed(self._declared, buffers=tuple(buffers))
        views = [
            v._replace(dtype=b.dtype) for b, v in zip(buffers, self._views.values(), strict=True)
        ]
        stacks = frozenset(
            buffer.name
            for buffer, view in zip(buffers, views, strict=True)
            if view.shape[1:][: -len(grid.shape) - 1 : -1] == grid.shape
            and not (buffer.name in fields or view.address % VECTOR_BYTES or view.dtype is BOOL)
        )
        stencil = Stencil(declared, stages, tuple(grid.fields), grid.sizes, periodic, flag, stacks)
        return Round(stencil, tuple(views), tuple(self._scalars), grid.shape, seats)

    def _names(self, place: int) -> dict[str, str]:
        """What a kernel calls each of its buffers."""
        step = self._kernels[place]
        own = {v.extent: b.name for b, v in zip(step.program.buffers, step.views, strict=True)}
        return {name: own[view.extent] for name, view in self._views.items() if view.extent in own}

    def _grid(self) -> Grid:
        uses = by_buffer([node for body, _ in self._bodies.values() for node in body])
        arrays = [
            Used(b, view, uses.get(b.name, ()), view.extent in self._written, b.name in self._moved)
            for b, view in zip(self._declared.buffers, self._views.values(), strict=True)
            if view != self._loop.flag
        ]
        main = max(self._kernels.values(), key=lambda step: math.prod(step.lanes))
        return grid_of(main, arrays, self._known())

    def _known(self) -> dict[Expr, Expr]:
        known = {
            size: number(value)
            for name, view in self._views.items()
            for size, value in zip(self._declared._sizes(name), view.shape, strict=True)
        }
        for declared, bits in zip(self._declared.scalars, self._scalars, strict=True):
            if isinstance(bits, int) and not isinstance(bits, Serial) and declared.dtype.is_integer:
                known[scalar(declared.name, declared.dtype)] = number(bits, declared.dtype)
        return known

    def _check_overlaps(self) -> None:
        written = [view for view in self._views.values() if view.extent in self._written]
        others = [value for value in self._scalars if isinstance(value, View)]
        others += filter(None, (self._loop.rounds, self._loop.limit))
        words = [*filter(None, (self._loop.flag, self._loop.rounds))]
        for one, other in product([*written, *words], self._views.values()):
            if one.overlaps(other) and (one.extent != other.extent or one not in written):
                raise Untiled("memory that it writes overlaps other memory that it uses")
        if any(one.overlaps(other) for one, other in product(written, others)):
            raise Untiled("a step writes one of its scalars or counts")

    def _moving(self, step: Dispatch, grid: Grid) -> Draft:
        moves = []
        for pair in _moves(step):
            to, source = (grid.arrays.get(self._name(view)) for view in pair)
            if to is None or source is None or to[1] != source[1] or not to[0].is_like(source[0]):
                raise Untiled("moves an array that is not one of the grids")
            if math.prod((*to[1], *to[0].element)) > MOST_FIELDS:
                raise Untiled(f"moves more than {MOST_FIELDS} numbers a cell")
            for lead, part in product(np.ndindex(to[1]), np.ndindex(to[0].element)):
                target, origin = (e[0]._replace(lead=lead, part=part) for e in (to, source))
                moves.append((grid.number(target), grid.number(origin)))
        return Draft((), frozenset(), lambda _: Stage(moves=tuple(moves)))
