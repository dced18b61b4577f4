"""Rewrites one launch as the stages that the cells of a grid run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

from vyre_core.analysis.dead_code import without_dead_code
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, is_known_at_start, is_uniform, sources
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, indices, memory_accesses
from vyre_core.ir.rewrite import Body, rewrite, substituted, with_values
from vyre_core.ir.terms import I64, TRUE, U32, all_of, apply, cast, constant, likely, number
from vyre_core.ir.types import Triple
from vyre_core.tiling.offsets import FARTHEST, Offset, offset_of, progression
from vyre_core.tiling.stencil import Field, Stage, Untiled, neighbour

_VARYING = "at a component or a leading index that is no constant"


class Grid(NamedTuple):
    """What the stages of a round share. `shape` has the values of `sizes`.

    `arrays` are the buffers that have about the grid's shape, each as a field without its constant
    indices, and with the sizes of its leading axes. `fields` grows as the stages use them. `known`
    has the values that the plan fixes. `names` has what the step in hand calls each buffer.
    """

    shape: tuple[int, ...]
    sizes: tuple[Expr, ...]
    arrays: Mapping[str, tuple[Field, tuple[int, ...]]]
    fields: list[Field]
    known: Mapping[Expr, Expr]
    names: Mapping[str, str]

    def baked(self, expr: Expr) -> Expr:
        """An expression with the known values in it."""
        return with_values([expr], self.known)[0]

    def named(self, access: Node | Expr) -> str:
        """An access's buffer, as a reason shows it."""
        return repr(self.names[access.name])

    def field(self, access: Node | Expr) -> int | None:
        """The field of an access, if its indices off the grid's axes are constants."""
        (array, leading), index = self.arrays[access.name], indices(access)
        first, sizes = len(leading), (*leading, *array.element)
        found = (
            constant(self.baked(e)) for e in (*index[:first], *index[first + len(self.shape) :])
        )
        inside = tuple(
            [at or 0 for at, size in zip(found, sizes, strict=True) if at in range(size)]
        )
        if len(inside) < len(sizes):
            return None
        return self.number(array._replace(lead=inside[:first], part=inside[first:]))

    def number(self, field: Field) -> int:
        """A field's place among the `fields`."""
        if field not in self.fields:
            self.fields.append(field)
        return self.fields.index(field)

    def shape_of(self, buffer: str) -> list[int]:
        """The lengths of one of the `arrays` along the grid's axes."""
        return [*map(int.__sub__, self.shape, self.arrays[buffer][0].short)]

    def along(self, access: Node | Expr) -> tuple[Expr, ...]:
        """The index of an access to one of the `arrays` on each of the grid's axes."""
        return indices(access)[len(self.arrays[access.name][1]) :][: len(self.shape)][::-1]


class Seat(NamedTuple):
    """Where on an axis of the grid a launch's lanes are: along its axis `lane`, from `first` on.

    They are `stride` cells apart. Without a lane they are all at one place, which is `first` or, if
    that is unknown, `anchor`.
    """

    lane: int | None
    first: int | None
    anchor: Expr | None = None
    stride: int = 1


class Draft(NamedTuple):
    """A stage's `seats`, the axes on which it `wraps`, and what makes it for the periodic axes."""

    seats: Sequence[Seat]
    wraps: frozenset[int]
    stage: Callable[[Sequence[bool]], Stage]


def drafts(body: Body, lanes: Triple, counts: Sequence[Expr], grid: Grid) -> Iterator[Draft]:
    """A stage for each seat at which a launch in normal form stores. `counts` are its `lanes`."""
    values = dict(zip(LANE_COUNTS, counts, strict=True))
    values |= {gid: number(0) for gid, count in zip(GIDS, lanes, strict=True) if count == 1}
    body = substituted(body, values)
    used = [each for each in memory_accesses(body) if _is_state(each, grid)]
    stores = [each for each in used if isinstance(each, Node)]
    seats = {each: _seats(each, lanes, grid) for each in stores or used[:1]}
    if not seats:
        raise Untiled("uses none of the grids that the repeat writes")
    groups = list(dict.fromkeys(seats.values()))
    parts = [
        without_stores(body, {s for s in stores if seats[s] != g}, g == groups[0]) for g in groups
    ]
    for (_, part), (other, its) in permutations(zip(groups, parts, strict=True), 2):
        _check_apart(part, its, other, grid)
    for group, part in zip(groups, parts, strict=True):
        yield _Seated(part, group, lanes, counts, grid).draft()


def _is_state(access: Node | Expr, grid: Grid) -> bool:
    return access.name in grid.arrays and grid.arrays[access.name][0].is_written


def _seats(access: Node | Expr, lanes: Triple, grid: Grid) -> tuple[Seat, ...]:
    _check_fixed(access, grid)
    pairs = zip(grid.along(access), grid.shape_of(access.name), strict=True)
    seats = [_seat(index, size, lanes, grid) for index, size in pairs]
    taken = [seat.lane for seat in seats if seat and seat.lane is not None]
    if None in seats or sorted(taken) != [axis for axis, count in enumerate(lanes) if count > 1]:
        raise Untiled(f"has lanes whose cells of {grid.named(access)} are not a constant apart")
    return tuple(filter(None, seats))


def _seat(index: Expr, size: int, lanes: Triple, grid: Grid) -> Seat | None:
    baked = grid.baked(index)
    if is_uniform(baked):
        at = constant(baked)
        return Seat(None, at) if at in range(size) else Seat(None, None, index)
    along = [axis for axis, gid in enumerate(GIDS) if gid in (sources(baked) or ())]
    if len(along) != 1:
        return None
    lane, count = along[0], lanes[along[0]]
    # Within the grid, a shift is an offset that is the same everywhere.
    found = offset_of(baked, GIDS[lane], range(count), 1 << 31)
    if found and not found.others and found.usual + count <= size:
        return Seat(lane, found.usual)
    places = progression(baked, GIDS[lane], count, size)
    return Seat(lane, places.start, None, places.step) if places else None


def _check_fixed(access: Node | Expr, grid: Grid) -> None:
    if not all(map(is_known_at_start, grid.along(access))):
        raise Untiled(f"uses {grid.named(access)} at an index that is loaded, or set in a loop")


def without_stores(body: Body, dropped: set[Node], has_checks: bool) -> Body:
    """The body without some stores. Of all such parts, only one `has_checks`."""
    if not dropped:
        return body

    def on_node(node: Node) -> list[Node]:
        return [] if node in dropped or (node.op == "record" and not has_checks) else [node]

    return without_dead_code(rewrite(body, None, on_node))


def _check_apart(part: Body, other: Body, seats: Sequence[Seat], grid: Grid) -> None:
    """One part of a launch must use nothing that another stores, at its `seats`."""
    stored = {each.name for each in memory_accesses(other) if isinstance(each, Node)}
    for access in memory_accesses(part):
        along = grid.along(access) if _is_state(access, grid) else ()
        if access.name in stored and not any(
            seat.lane is None and None not in (at, seat.first) and at != seat.first
            for at, seat in zip(map(constant, map(grid.baked, along)), seats, strict=False)
        ):
            raise Untiled(f"stores to several cells, and uses {grid.named(access)} for two of them")


class _Seated:
    """A body whose stores to fields all have the same seats."""

    def __init__(
        self, body: Body, seats: Sequence[Seat], lanes: Triple, counts: Sequence[Expr], grid: Grid
    ) -> None:
        self._seats, self._lanes, self._counts, self._grid = seats, lanes, counts, grid
        self._gids = {
            GIDS[seat.lane]: apply("div", apply("sub", GIDS[axis], seat.first or 0), seat.stride)
            for axis, seat in enumerate(seats)
            if seat.lane is not None
        }
        self._body = substituted(body, self._gids)
        self._is_anchored = any(seat.lane is None for seat in seats)
        self._loads: dict[Expr, tuple[int, list[Offset]]] = {}
        for load in memory_accesses(body):
            if isinstance(load, Expr) and load.name in grid.arrays:
                self._follow(load)

    def _follow(self, load: Expr) -> None:
        grid, is_state = self._grid, _is_state(load, self._grid)
        pairs = enumerate(zip(grid.along(load), grid.shape_of(load.name), strict=True))
        offsets = [self._offset(axis, index, length) for axis, (index, length) in pairs]
        found = [offset for offset in offsets if offset]
        is_near = len(found) == len(offsets) and (is_state or not self._is_anchored)
        if is_near and (field := grid.field(load)) is not None:
            self._loads[with_values([load], self._gids)[0]] = field, found
        elif is_state:
            _check_fixed(load, grid)
            if is_near:
                raise Untiled(f"changes {grid.named(load)}, and reads it {_VARYING}")
            raise Untiled(
                f"reads {grid.named(load)} at a place that is no fixed neighbour of its cell"
            )

    def _offset(self, axis: int, index: Expr, length: int) -> Offset | None:
        (lane, first, anchor, stride), grid = self._seats[axis], self._grid
        if first is None:
            return Offset(0) if index is anchor else None
        if lane is not None and stride > 1:
            at = progression(grid.baked(index), GIDS[lane], self._lanes[lane], length)
            is_near = at and at.step == stride and abs(at.start - first) <= FARTHEST
            return Offset(at.start - first) if at and is_near else None
        (index,) = with_values([index], self._gids)
        places = range(first, first + (1 if lane is None else self._lanes[lane]))
        found = offset_of(grid.baked(index), GIDS[axis], places, length)
        return found if found and (length == grid.shape[axis] or not found.wraps) else None

    def draft(self) -> Draft:
        offsets = (pair for _, each in self._loads.values() for pair in enumerate(each))
        wraps = frozenset(axis for axis, offset in offsets if offset.wraps)
        return Draft(self._seats, wraps, self._stage)

    def _stage(self, periodic: Sequence[bool]) -> Stage:
        grid, tests, anchors, is_inside, is_small = self._grid, [], [], TRUE, False
        for axis, (lane, first, anchor, stride) in enumerate(self._seats):
            place, size, length = GIDS[axis], grid.sizes[axis], grid.shape[axis]
            if anchor is not None:
                # A lane whose index is outside still runs, since it must fail.
                wide, last = cast(anchor, I64), cast(apply("sub", size, 1), I64)
                at = apply("max", apply("min", wide, last), 0)
                is_inside, is_small = apply("and_", is_inside, apply("eq", at, wide)), True
                anchors.append((axis, cast(at, U32)))
            elif lane is None:
                anchors.append((axis, self._at(axis, first or 0)))
                is_small |= FARTHEST <= (first or 0) < length - FARTHEST
            elif self._lanes[lane] < length:
                end = apply("add", apply("mul", self._counts[lane], stride), first or 0)
                tests += [apply("ge", place, first)] if first else []
                tests.append(apply("lt", place, end))
                if stride > 1:
                    tests.append(apply("eq", apply("rem", place, stride), (first or 0) % stride))
                is_small |= 2 * self._lanes[lane] < length or stride > 1
        tests += [apply("eq", GIDS[axis], at) for axis, at in anchors]
        values = {
            load: apply("select", is_inside, self._value(*found, periodic), number(0, load.dtype))
            for load, found in self._loads.items()
        }
        body = rewrite(substituted(self._body, values), None, partial(self._own, is_inside))
        body = (Node.if_then(all_of(tests), body),) if tests else body
        return Stage(without_dead_code(body), (), tuple(anchors), is_small)

    def _at(self, axis: int, place: int) -> Expr:
        """A place, counted from the nearer end."""
        left = self._grid.shape[axis] - place
        return apply("sub", self._grid.sizes[axis], left) if left <= place else number(place)

    def _value(
        self,
        field: int,
        offsets: Sequence[Offset],
        periodic: Sequence[bool],
        so_far: tuple[int, ...] = (),
    ) -> Expr:
        """A load, as a choice among neighbours."""
        axis, dtype = len(so_far), self._grid.fields[field].dtype
        if axis == len(offsets):
            return neighbour(field, dtype, so_far)
        usual = offsets[axis].usual
        length = self._grid.shape_of(self._grid.fields[field].buffer)[axis]
        value = self._value(field, offsets, periodic, (*so_far, usual))
        for at, by in offsets[axis].others:
            if by is not None:
                other = self._value(field, offsets, periodic, (*so_far, by))
            elif periodic[axis] or at + usual in range(length):
                other = number(0, dtype)
            else:
                continue
            is_usual = likely(apply("ne", GIDS[axis], self._at(axis, at)))
            value = apply("select", is_usual, value, other)
        return value

    def _own(self, is_inside: Expr, node: Node) -> list[Node]:
        """A store to a field is one to the cell's own element."""
        if node.op != "store" or not _is_state(node, self._grid):
            return [node]
        if (field := self._grid.field(node)) is None:
            raise Untiled(f"stores to {self._grid.named(node)} {_VARYING}")
        index = self._grid.fields[field].at(GIDS[: len(self._seats)])
        store = Node.store(node.name, index, node.args[-1])
        # An anchor that is unknown may lie in the grid, and yet past the end of this field.
        ends = zip(
            self._seats, GIDS, self._grid.sizes, self._grid.fields[field].short, strict=False
        )
        tests = (
            apply("lt", at, apply("sub", n, by)) for seat, at, n, by in ends if by and seat.anchor
        )
        is_due = all_of([is_inside, *tests])
        return [store if is_due is TRUE else Node.if_then(is_due, [store])]
