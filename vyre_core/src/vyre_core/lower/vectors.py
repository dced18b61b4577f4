"""Loads and stores the elements that a thread's lanes hold, neighbours together as vectors."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.positions import Position
from vyre_core.analysis.region import Region
from vyre_core.analysis.uniformity import sources
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import ALIGNED, Node, declared_names
from vyre_core.ir.program import Program
from vyre_core.ir.rewrite import located
from vyre_core.ir.terms import FALSE, I32, all_of, likely, load, number, variable
from vyre_core.lower.guard import is_inside
from vyre_core.lower.registers import Element, part_of
from vyre_core.lower.tiles import Tile

_FARTHEST = 1 << 12


class _Vector(NamedTuple):
    """Neighbouring elements from `indices` on. `members` has those that are cached, by place."""

    indices: tuple[Expr, ...]
    width: int
    members: dict[int, list[Element]]


class Transfers:
    """Writes a thread's loads and stores. It narrows `region` to the threads that they suit."""

    def __init__(self, program: Program, tile: Tile, region: Region, prefix: str) -> None:
        self._program = program
        self._tile = tile
        self._region = region
        self._prefix = prefix
        self._width = tile.lanes[0]
        self._mode = ALIGNED if tile.is_aligned else ""

    def fetch(self, cached: Sequence[Element]) -> Iterator[Node]:
        """Declare the elements' variables."""
        values: dict[Element, Expr] = {}
        for place, vector in enumerate(self._vectors([e for e in cached if e.is_fetched], False)):
            first = next(iter(vector.members.values()))[0]
            axes = self._program.buffers_by_name[first.buffer].axes
            checked = vector.indices[: axes if self._tile.is_aligned else axes - 1]
            args = (*vector.indices, likely(is_inside(self._program, first.buffer, checked)))
            name = f"{self._prefix}{place}.{first.buffer}"
            yield (
                node := Node(
                    "vector_load",
                    first.buffer,
                    args,
                    (),
                    name,
                    first.location,
                    self._mode,
                    vector.width,
                )
            )
            for at, members in vector.members.items():
                values |= dict.fromkeys(
                    members, variable(declared_names(node)[at], first.value.dtype)
                )
        loaded: dict[Expr, Expr] = {}
        for element in cached:
            if element.is_fetched and element not in values:
                value = load(self._program.buffers_by_name[element.buffer], *element.indices)
                if value not in loaded:
                    loaded[value] = variable(
                        f"{self._prefix}.{len(loaded)}.{element.buffer}", value.dtype
                    )
                    yield replace(Node.let(loaded[value].name, value), location=element.location)
                values[element] = loaded[value]
        for element in cached:
            yield Node.let(
                element.value.name, values.get(element) or number(0, element.value.dtype)
            )
            if element.stored:
                yield Node.let(element.stored.name, FALSE)

    def flush(self, cached: Sequence[Element]) -> Iterator[Node]:
        """Store the elements that have been stored to."""
        rest = dict.fromkeys(element for element in cached if element.stored)
        for vector in self._vectors(list(rest), True):
            members = [vector.members[place][0] for place in range(vector.width)]
            first, values = members[0], [each.value for each in members]
            store = Node(
                "vector_store",
                first.buffer,
                (*vector.indices, *values),
                (),
                None,
                first.location,
                self._mode,
                vector.width,
            )
            whole = all_of(each.stored for each in members if each.stored)
            yield from located([Node.if_then_else(whole, [store], map(_stored, members))], store)
            for each in members:
                del rest[each]
        yield from map(_stored, rest)

    def _vectors(self, cached: Sequence[Element], is_store: bool) -> Iterator[_Vector]:
        positions, width = self._region.positions, self._width
        rows: dict[object, dict[int, list[tuple[Element, Position]]]] = defaultdict(dict)
        buffers = self._program.buffers_by_name
        for element in (each for each in cached if each.buffer in self._tile.vectors):
            *outer, last = element.indices[: buffers[element.buffer].axes]
            found = positions.of(last) if last.dtype.bits >= 32 else None
            if (
                found is not None
                and part_of(buffers[element.buffer], element.indices) is not None
                and found.value.coefficient(positions.along) == width
                and not any(positions.along in (sources(index) or ()) for index in outer)
                and (not self._tile.is_aligned or len(found.value.terms) == 1)
                and abs(found.value.constant) < _FARTHEST
            ):
                row = rows[element.buffer, *outer, found.value.symbols]
                row.setdefault(found.value.constant, []).append((element, found))
        for row in rows.values():
            own = self._own_start(row)
            starts = {at - at % width for at in row} if self._tile.is_aligned else {own}
            buffer = buffers[next(iter(row.values()))[0][0].buffer]
            skips = range(0, width * math.prod(buffer.element_shape), self._tile.width(buffer))
            for start, skip in product(sorted(starts), skips):
                if vector := self._vector(buffer, row, start, skip, start == own, is_store):
                    yield vector

    def _own_start(self, row: dict[int, list[tuple[Element, Position]]]) -> int:
        """Where the vector starts that holds the lanes' own elements, or is nearest to them."""
        whole = [at for at in row if all(at + k in row for k in range(self._width))] or [*row]
        return min(whole, key=lambda at: (at % self._width != 0, abs(at)))

    def _vector(
        self,
        buffer: BufferDecl,
        row: dict[int, list[tuple[Element, Position]]],
        start: int,
        skip: int,
        is_own: bool,
        is_store: bool,
    ) -> _Vector | None:
        """The vector that begins `skip` numbers after the start of the element at `start`."""
        width, parts = self._tile.width(buffer), math.prod(buffer.element_shape)
        # An index that is clamped or wrapped is taken to be neither only within the thread's own
        # lanes, as it is even in the threads at the two ends of a row.
        members = {
            place: kept
            for place in range(width)
            if (
                kept := [
                    (element, position)
                    for element, position in row.get(start + (skip + place) // parts, ())
                    if part_of(buffer, element.indices) == (skip + place) % parts
                    and (is_own or not position.edge)
                ]
            )
        }
        if len(members) < 2:
            return None
        pairs = [pair for each in members.values() for pair in each]
        (element, found), region = pairs[0], self._region
        is_whole = len(members) == width
        is_written = element.buffer in self._program.written
        if (is_written or not self._tile.is_aligned) and not is_whole:
            return None
        if is_store and len(pairs) > width:
            return None
        sizes = self._program._sizes(element.buffer)
        needs = [need for _, position in pairs for need in position.needs]
        for each, _ in pairs if is_store or not self._tile.is_aligned else ():
            axes = slice(0 if is_store else buffer.axes - 1, buffer.axes)
            if (inside := region.inside(each.indices[axes], sizes[axes])) is None:
                return None
            needs += inside
        if not region.assume(tuple(needs)):
            return None
        first = Polynomial(start + skip // parts, found.value.terms.items())
        dtype = I32 if self._tile.is_aligned else element.indices[buffer.axes - 1].dtype
        cached = {place: [each for each, _ in kept] for place, kept in members.items()}
        within = (number(int(at)) for at in np.unravel_index(skip % parts, buffer.element_shape))
        outer = element.indices[: buffer.axes - 1]
        return _Vector((*outer, first.expression(dtype), *within), width, cached)


def _stored(element: Element) -> Node:
    assert element.stored is not None
    store = replace(
        Node.store(element.buffer, element.indices, element.value), location=element.location
    )
    return replace(Node.if_then(element.stored, [store]), location=element.location)
