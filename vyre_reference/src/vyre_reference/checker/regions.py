"""Gives bindings that overlap one history, in cells as wide as the narrowest of their elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

import numpy as np

from vyre_core.plugin import Binding, Launch
from vyre_reference.buffers import Buffer
from vyre_reference.checker.accesses import CONFLICTS, Accesses, Kind
from vyre_reference.checker.history import History
from vyre_reference.checker.stamps import Stamps
from vyre_reference.values import Indices, Values


@dataclass(frozen=True, slots=True)
class Region:
    """A buffer's part of a history: its elements start at cell `first`, `width` cells each."""

    history: History
    first: int = 0
    width: int = 1

    def cells(self, addresses: Indices) -> Indices:
        """The cells of some elements, element after element."""
        if self.width == 1:
            return addresses + self.first if self.first else addresses
        starts = addresses * self.width + self.first
        return (starts[:, np.newaxis] + np.arange(self.width)).ravel()

    def per_cell(self, values: Values) -> Values:
        """Each element's value, once for each of its cells."""
        return values if self.width == 1 else values.repeat(self.width)

    def bits(self, elements: Values) -> Values:
        """What some elements hold, cell by cell."""
        return elements.view(f"u{elements.itemsize // self.width}")

    def address(self, cell: int) -> int:
        """The element that a cell belongs to."""
        return (cell - self.first) // self.width


def bound_regions(launch: Launch, accesses: Accesses, stamps: Stamps) -> dict[str, Region]:
    """The regions of those bound buffers on which a race is possible."""
    used = {
        declared.name: binding
        for declared, binding in zip(launch.program.bound_buffers, launch.bindings, strict=True)
        if declared.name in accesses.kinds and binding.length
    }
    regions = {}
    for group in _overlapping(used):
        kinds = {kind for name in group for kind in accesses.kinds[name]}
        recorded = _conflicting(kinds)
        if recorded and not _keeps_lanes_apart(launch, group, accesses):
            start = min([binding.address for binding in group.values()])
            end = max([binding.address + binding.nbytes for binding in group.values()])
            cell = math.gcd(
                *[binding.dtype.itemsize for binding in group.values()],
                *[binding.address - start for binding in group.values()],
            )
            history = History((end - start) // cell, recorded, stamps)
            for name, binding in group.items():
                first, width = (binding.address - start) // cell, binding.dtype.itemsize // cell
                regions[name] = Region(history, first, width)
    return regions


def workgroup_regions(
    launch: Launch, buffers: Mapping[str, Buffer], accesses: Accesses, stamps: Stamps
) -> dict[str, Region]:
    """Regions with no accesses yet, for a chunk's workgroup memory on which a race is possible."""
    return {
        declared.name: Region(History(buffers[declared.name].elements.size, recorded, stamps))
        for declared in launch.program.buffers
        if declared.kind == "workgroup"
        and (recorded := _conflicting(accesses.kinds.get(declared.name, set())))
    }


def _keeps_lanes_apart(launch: Launch, group: Mapping[str, Binding], accesses: Accesses) -> bool:
    """Whether each lane has an element of these bindings to itself, and touches no other."""
    grid, workgroup = launch.grid, launch.program.workgroup
    has_distinct_gids = grid[1:] == workgroup[1:] == (1, 1) and grid[0] * workgroup[0] <= 1 << 32
    layouts = {(binding.address, binding.dtype.itemsize) for binding in group.values()}
    return has_distinct_gids and len(layouts) == 1 and accesses.roamed.isdisjoint(group)


def _conflicting(kinds: Set[Kind]) -> set[Kind]:
    return {kind for kind in kinds if not kinds.isdisjoint(CONFLICTS[kind])}


def _overlapping(bindings: Mapping[str, Binding]) -> Iterator[dict[str, Binding]]:
    group: dict[str, Binding] = {}
    end = 0
    for name, binding in sorted(bindings.items(), key=lambda item: item[1].address):
        if group and binding.address >= end:
            yield group
            group = {}
        group[name] = binding
        end = max(end, binding.address + binding.nbytes)
    if group:
        yield group
