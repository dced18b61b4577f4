"""Plants checks in a trial, most of which pass by a hair, and a few of which fail by one.

A site is an access, or an integer that a statement computes. A first run on the reference finds
the least and the greatest value at each site, over all lanes, rounds and calls.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from vyre_conformance.build import I64, U8, U64, u32
from vyre_conformance.fuzz.dice import Dice
from vyre_conformance.fuzz.trial import Launch, Trial, View, actions, with_launches
from vyre_conformance.oracle import reference_with
from vyre_core import BufferDecl, DataType, Expr, Node, Program
from vyre_core.plugin import ATOMICS, DeviceInfo, indices, statements, walk

_MOST_VALUES = 6
_TABLE_LENGTH = 4096
_NEVER = (1 << 63) - 1, -1 << 63, -1 << 63

Body = tuple[Node, ...]


class _Site(NamedTuple):
    """A statement of a launch, and one of its loads or integers, or None for its own access."""

    launch: int
    node: Node
    expr: Expr | None
    is_access: bool


class _Range(NamedTuple):
    """The values at a site, and the greatest of a first round. An access's is 1 if it strays."""

    low: int
    high: int
    first_high: int

    @property
    def late_gain(self) -> int:
        """How far later rounds go beyond first ones."""
        return self.high - max(self.first_high, self.low - 1)


def with_checks(trial: Trial, device: DeviceInfo) -> Trial:
    """The trial with some accesses checked, and some integers used as indices or asserted."""
    dice = Dice("checks", trial.name)
    launches = [action for action in actions(trial.steps) if isinstance(action, Launch)]
    sites = [site for pair in enumerate(launches) for site in _sites(dice, *pair)]
    ranges = _ranges(trial, sites, device)
    # A value can be made to fail or not. An access that strays can only be left unchecked.
    able = [site for site, found in ranges.items() if not site.is_access or found.high]
    late = [site for site in able if ranges[site].late_gain]
    wanted = dice.weighted({0: 3, 1: 4, 2: 2, 4: 1}) if able else 0
    choices = late if late and dice.chance(0.6) else able
    failing = {dice.pick(choices) for _ in range(wanted)}
    share = dice.pick([0.1, 0.5, 1])
    passing = {
        site
        for site in sites
        if (site.is_access and site not in able) or (not site.is_access and site in ranges)
        if dice.chance(share if site.is_access else share / 2)
    }
    places = count()

    def planted(launch: Launch) -> Launch:
        place = next(places)
        chosen = [s for s in sites if s.launch == place and (s in failing or s in passing)]
        return _Planter(dice, launch, ranges, failing).launch(chosen) if chosen else launch

    arrays = {**trial.arrays, "table": np.zeros(_TABLE_LENGTH, np.uint8)}
    steps = with_launches(trial.steps, planted)
    return replace(trial, name=f"with_checks({trial.name})", arrays=arrays, steps=steps)


def _sites(dice: Dice, place: int, launch: Launch) -> Iterator[_Site]:
    integers, stored = [], []
    for node in statements(launch.program.body):
        # Nothing can go before each test of a loop's condition.
        for expr in walk(node.args if node.op != "while" else ()):
            if expr.op == "load":
                yield _Site(place, node, expr, True)
            if expr.dtype.is_integer and expr.op != "literal":
                integers.append(_Site(place, node, expr, False))
        if node.op == "store" or node.op in ATOMICS:
            yield _Site(place, node, None, True)
        if node.op in ("let", "assign") and node.args[0].dtype.is_integer:
            stored.append(_Site(place, node, node.args[0], False))
    groups = [group for group in (integers, stored, stored) if group]
    yield from dict.fromkeys(dice.pick(dice.pick(groups)) for _ in range(_MOST_VALUES) if groups)


def _rewritten(nodes: Sequence[Node], change: Callable[[Node, Node], Sequence[Node]]) -> Body:
    """`change` gets each statement, and a copy of it whose blocks are rewritten already."""
    return tuple(
        made
        for node in nodes
        for made in change(
            node, replace(node, blocks=tuple(_rewritten(block, change) for block in node.blocks))
        )
    )


def _with_buffers(code: Program, body: Body, added: Sequence[BufferDecl]) -> Program:
    return replace(code, body=body, buffers=(*code.buffers, *added))


def _next_binding(code: Program) -> int:
    return 1 + max(buffer.binding or 0 for buffer in code.buffers)


def _ranges(trial: Trial, sites: Sequence[_Site], device: DeviceInfo) -> dict[_Site, _Range]:
    """The range at each site that a lane reaches."""
    places, numbers = count(), {site: number for number, site in enumerate(sites)}

    def measured(launch: Launch) -> Launch:
        code, place = launch.program, next(places)
        own = [site for site in sites if site.launch == place]

        def change(node: Node, copy: Node) -> list[Node]:
            notes = (_notes(s, code, 3 * numbers[s]) for s in own if s.node is node)
            return [*chain.from_iterable(notes), copy]

        buffer = BufferDecl.read_write("ranges", _next_binding(code), I64)
        made = _with_buffers(code, _rewritten(code.body, change), [buffer])
        views = (*launch.views, View("ranges", I64, 0, 3 * len(sites)))
        return replace(_sized(launch), program=made, views=views)

    arrays = {"ranges": np.array(_NEVER * len(sites), np.int64), **trial.arrays}
    steps = with_launches(trial.steps, measured)
    results = Trial("", arrays, steps, (), trial.calls).run(reference_with(device.subgroup_size))
    found = zip(sites, results[-len(arrays)].reshape(-1, 3).tolist(), strict=True)
    return {
        site: _Range(*(number + _bias(site) for number in row))
        for site, row in found
        if row[0] <= row[1]
    }


def _notes(site: _Site, code: Program, first: int) -> list[Node]:
    """Statements that keep a site's `_Range` in three elements."""
    value = _measure(site, code)
    low, high, first_high = (
        Node.atomic(op, "ranges", u32(place), value)
        for place, op in enumerate(("min", "max", "max"), first)
    )
    return [low, high, Node.if_then(Expr.eq(Expr.round_index(), u32(0)), [first_high])]


def _sized(launch: Launch) -> Launch:
    """A launch that covers its longest buffer must keep its size when it gains one."""
    if launch.lanes is not None or launch.grid is not None:
        return launch
    longest = max(view.length for view in launch.views)
    return replace(launch, grid=(-(-longest // launch.program.workgroup[0]),))


def _bias(site: _Site) -> int:
    """What is taken from a value so that it fits an i64."""
    return 1 << 63 if site.expr and not site.is_access and site.expr.dtype is U64 else 0


def _measure(site: _Site, code: Program) -> Expr:
    if site.expr and not site.is_access:
        bias = _bias(site)
        return Expr.cast(Expr.sub(site.expr, Expr.u64(bias)) if bias else site.expr, I64)
    access = site.expr or site.node
    buffer, given = code.buffers_by_name[access.name], indices(access)
    sizes = [Expr.shape(buffer.name, axis) for axis in range(len(given))]
    # As a u64, a negative index is beyond any size.
    tests = (
        Expr.ge(Expr.cast(Expr.cast(index, I64), U64), Expr.cast(size, U64))
        for index, size in zip(given, sizes, strict=True)
    )
    return Expr.cast(reduce(Expr.or_, tests), I64)


class _Planter:
    """Rewrites one launch. Each check has a line of its own, so that errors tell them apart."""

    def __init__(
        self, dice: Dice, launch: Launch, ranges: dict[_Site, _Range], failing: set[_Site]
    ) -> None:
        self._dice, self._launch = dice, launch
        self._ranges, self._failing = ranges, failing
        self._names = (f"planted{number}" for number in count())
        self._lines = count(1)
        self._tables: dict[str, View] = {}

    def launch(self, sites: Sequence[_Site]) -> Launch:
        code = self._launch.program

        def change(node: Node, copy: Node) -> Sequence[Node]:
            return self._statement(copy, [site for site in sites if site.node is node])

        body = _rewritten(code.body, change)
        numbered = enumerate(self._tables, _next_binding(code))
        made = _with_buffers(code, body, [BufferDecl.read(name, k, U8) for k, name in numbered])
        views = (*self._launch.views, *self._tables.values())
        return replace(_sized(self._launch), program=made, views=views)

    def _statement(self, node: Node, sites: Sequence[_Site]) -> list[Node]:
        if not sites:
            return [node]
        before: list[Node] = []
        loads = {site.expr for site in sites if site.is_access}
        values = {site.expr: site for site in sites if not site.is_access}
        done: dict[Expr, Expr] = {}

        def named(value: Expr, is_checked: bool = False) -> Expr:
            let = Node.let(next(self._names), value)
            before.append(self._checked(let) if is_checked else let)
            return Expr.var(let.name)

        # A checked statement is one access, whose operands are worked out before it.
        for expr in walk(node.args):
            args = [named(done[arg]) if expr in loads else done[arg] for arg in expr.args]
            done[expr] = replace(expr, args=tuple(args), size=0)
            if expr in loads:
                done[expr] = named(done[expr], is_checked=True)
            if expr in values:
                done[expr] = named(done[expr])
                before.append(self._probe(values[expr], done[expr], expr.dtype))
        is_checked = None in loads
        made = replace(
            node, args=tuple(named(done[a]) if is_checked else done[a] for a in node.args)
        )
        return [*before, self._checked(made) if is_checked else made]

    def _checked(self, node: Node) -> Node:
        return replace(node, checked=True).at("<planted>", next(self._lines))

    def _probe(self, site: _Site, value: Expr, dtype: DataType) -> Node:
        """Holds the value to its range, or to a narrower one if the site is to fail."""
        dice, found = self._dice, self._ranges[site]
        low, high, cut = found.low, found.high, int(site in self._failing)
        if cut and dice.chance(0.5):
            # Lanes then fail in many rounds, of which the earliest counts.
            cut = dice.between(1, found.late_gain or 1 + (high - low) // 100)
        if (low >= 0 or cut) and 0 <= high < _TABLE_LENGTH and dice.chance(0.6):
            name, length = next(self._names), high + 1 - cut if low >= 0 else _TABLE_LENGTH
            self._tables[name] = View("table", U8, 0, length)
            return self._checked(Node.let(next(self._names), Expr.load(name, value)))
        if (cut and found.late_gain) or dice.chance(0.5):
            op, bound = ("ge", high + 1 - cut) if cut else ("gt", high)
        else:
            op, bound = ("le", low - 1 + cut) if cut else ("lt", low)
        fail = Node("fail", f"{{}} is {op} {bound}", (value,)).at("<planted>", next(self._lines))
        return Node.if_then(Expr(op, (value, Expr.literal(bound, dtype))), [fail])
