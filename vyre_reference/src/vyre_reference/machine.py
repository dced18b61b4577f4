"""The state of a running launch. Every memory access and every barrier passes through it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from vyre_core import CheckFailed, Node, OutOfBounds
from vyre_core.plugin import Lane, Launch, Postponed, failure
from vyre_reference.buffers import Buffer
from vyre_reference.grid import Chunk, Geometry
from vyre_reference.lanes import Lanes
from vyre_reference.sources import quoted, statement_at
from vyre_reference.sums import Sum
from vyre_reference.values import Indices, Values, per_lane
from vyre_reference.variables import Variable


class Machine:
    """Holds the memory and the variables of the chunk that is running.

    Compiled code reaches memory only through `load`, `store`, `atomic` and `barrier`, so a
    subclass that wraps those and `begin` sees all that lanes do to each other. `site` numbers
    the running statement in the order written.

    With `bounds`, a program that has no checks of its own is checked too, and a failure is raised
    by its own call.
    """

    chunk: Chunk

    def __init__(self, launch: Launch, subgroup_size: int, bounds: bool) -> None:
        program = launch.program
        self.launch = launch
        self._fails_at_once = bounds
        self._checks_all = bounds and not program.can_fail
        is_exact = not program.runs_whole_workgroups
        self.geometry = Geometry(
            launch.grid, program.workgroup, launch.lanes, is_exact, subgroup_size
        )
        self.buffers = {
            declared.name: Buffer.bound(binding)
            for declared, binding in zip(program.bound_buffers, launch.bindings, strict=True)
        }
        self.scalars = {
            declared.name: np.array([value], declared.dtype.numpy)
            for declared, value in zip(program.scalars, launch.scalars, strict=True)
        }
        self.variables: dict[int, Variable] = {}
        self.sums: dict[str, Sum] = {}
        # For the NaN check: by slot, a variable and the causes of the NaNs that it depends on.
        self.causes: dict[int, tuple[Variable, Variable]] = {}
        self.site = 0
        # The lanes that have met a break or a continue of the innermost loop.
        self.broken: list[Lanes | None] = []
        self.continued: list[Lanes | None] = []
        # How many lanes have lost a compare-exchange to another in that loop's present iteration.
        self.beaten = 0

    def begin(self, chunk: Chunk) -> None:
        """Move on to a chunk, whose workgroup memory and local arrays start as zeros."""
        self.chunk = chunk
        for declared in self.launch.program.buffers:
            if declared.binding is None:
                self.buffers.pop(declared.name, None)  # Or two chunks' worth would be alive.
                self.buffers[declared.name] = Buffer.scratch(declared, chunk)

    def element(
        self, buffer: str, lanes: Lanes, indices: Sequence[Values], checked: bool
    ) -> Values:
        """The flat index of an access, from its index on each axis."""
        found = self.buffers[buffer]
        flat = indices[0] if len(indices) == 1 else found.flat(indices)
        is_checked = checked or self._checks_all
        if is_checked and not (int(flat.min()) >= 0 and int(flat.max()) < found.length):
            place = int(((flat < 0) | (flat >= found.length)).argmax())
            node = statement_at(self.launch, self.site)
            # A built program may have a load anywhere in a statement.
            node = node if checked else replace(node, op="store", name=buffer)
            self.fail(node, lanes, place, indices, buffer)
        return flat

    def fail(
        self,
        node: Node,
        lanes: Lanes,
        place: int,
        operands: Sequence[Values],
        buffer: str | None = None,
    ) -> NoReturn:
        """End the launch with the failure of the lane at a place among `lanes`."""
        values = [each[place % each.size] for each in operands]
        shape = () if buffer is None else self.buffers[buffer].shape
        within = () if buffer is None else self._element_shape(buffer)
        error = failure(node, values, shape, self.lane(lanes, place), len(within))
        if self._checks_all:
            error = OutOfBounds(error.message, "mend the index, or leave out bounds=true.")
        raise error if self._fails_at_once else Postponed(error)

    def lane(self, lanes: Lanes, place: int) -> Lane:
        """The lane at a place among `lanes`, as an error names it."""
        launch, one = self.launch, Lanes(lanes.positions[place : place + 1], self.chunk.size)
        return Lane(launch.label, launch.lanes, self._coordinates("gid", one), launch.round_index)

    def _element_shape(self, buffer: str) -> tuple[int, ...]:
        return self.launch.program.buffers_by_name[buffer].element_shape

    def unchecked(
        self, buffer: str, indices: Sequence[Values], width: int = 1, is_aligned: bool = False
    ) -> Values:
        """The flat index of the first of `width` elements that lowering has taken to be inside."""
        found = self.buffers[buffer]
        first = found.flat(indices)
        # A vector runs on from the parts of one element into those of the next.
        within = self._element_shape(buffer)
        *outer, along = indices[: len(indices) - len(within)]
        further = (first % math.prod(within) + (width - 1)) // math.prod(within)
        last = found.flat([*outer, along.astype(np.int64) + further, *indices[len(outer) + 1 :]])
        fault = "lies outside" if min(first.min(), last.min()) < 0 else ""
        start = found.elements.ctypes.data // found.elements.itemsize
        fault = fault or (
            "is not aligned in" if is_aligned and ((first + start) % width).any() else ""
        )
        if fault:
            raise CheckFailed(
                f"{self.launch.label}: an unchecked access {fault} {buffer!r}, at "
                f"{quoted(self.launch, self.site)}",
                "report this as a bug in Vyre's lowering, with a job of the call.",
            )
        return first

    def load(self, buffer: str, lanes: Lanes, index: Values) -> Values:
        """Each lane's element of a buffer."""
        return self.buffers[buffer].load(self.chunk, lanes, index)

    def store(self, buffer: str, lanes: Lanes, index: Values, values: Values) -> None:
        """Write each lane's element of a buffer."""
        self.buffers[buffer].store(self.chunk, lanes, index, values)

    def atomic(
        self,
        op: str,
        buffer: str,
        lanes: Lanes,
        index: Values,
        operands: Sequence[Values],
        wants_old: bool,
    ) -> Values | None:
        """Apply an atomic in each lane. The result is the old values, if they are wanted."""
        old, beaten = self.buffers[buffer].atomic(op, lanes, index, operands, wants_old)
        self.beaten += beaten
        return old if wants_old else None

    def add(self, op: str, buffer: str, lanes: Lanes, index: Values, terms: Values) -> None:
        """Give a sum or a total each lane's term. Floats wait in `sums` for the launch's end."""
        found = self.buffers[buffer]
        addresses, inside = found.locate(lanes, per_lane(index, lanes.count))
        terms = per_lane(terms, lanes.count)
        terms = terms if inside is None else terms[inside]
        if not found.dtype.is_float:
            np.add.at(found.elements, addresses, terms)
            return
        if buffer not in self.sums:
            is_exact = op == "total" or found.dtype.bits == 32
            self.sums[buffer] = Sum(found.elements, is_exact, self.site)
        self.sums[buffer].add(addresses, terms)

    def barrier(self, lanes: Lanes) -> None:
        """Check that only whole workgroups arrive. Lanes run in step, so none has to wait."""
        size = self.chunk.workgroup_lanes
        if (arrived := lanes.partial_team(size)) is not None:
            raise self._divergence("a barrier", "workgroup", arrived, size)

    def grid_barrier(self, lanes: Lanes) -> None:
        """Check that the whole launch arrives, which it can only as one chunk."""
        total = math.prod((*self.geometry.grid, *self.geometry.workgroup))
        if lanes.count != total:
            raise CheckFailed(
                f"{self.launch.label}: only {lanes.count} of {total} lanes reach a barrier across "
                f"the launch at {quoted(self.launch, self.site)}",
                "let every lane reach it, and launch no more than 65,536.",
            )

    def require_whole_subgroups(self, op: str, lanes: Lanes) -> None:
        """Check that only whole subgroups reach a subgroup operation."""
        size = self.geometry.subgroup_size
        if (arrived := lanes.partial_team(size)) is not None:
            raise self._divergence(op, "subgroup", arrived, size)

    def _divergence(self, what: str, team: str, arrived: Indices, size: int) -> CheckFailed:
        members = np.arange(size) + arrived[0] // size * size
        absent = Lanes(np.setdiff1d(members, arrived)[:1], self.chunk.size)
        return CheckFailed(
            f"{self.launch.label}: only {arrived.size} of the {size} lanes of a {team} reach "
            f"{what} at {quoted(self.launch, self.site)}\nThe lane with local id "
            f"{self._coordinates('local_id', absent)} in workgroup "
            f"{self._coordinates('workgroup_id', absent)} does not.",
            f"let every lane of the {team} reach it: move it out of branches and loops that "
            "depend on the lane, and guard the work with an if instead of returning early.",
        )

    def _coordinates(self, name: str, lane: Lanes) -> tuple[int, ...]:
        return tuple(int(self.chunk.lane_value(f"{name}_{axis}", lane)[0]) for axis in "xyz")
