"""Says in one integer who made an access, between which barriers, and in which statement."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from vyre_core import Unsupported
from vyre_reference.grid import Chunk, Geometry
from vyre_reference.lanes import Lanes
from vyre_reference.values import Values


class Author(NamedTuple):
    """A stamp taken apart. The workgroup and the lane within it are numbered x fastest."""

    workgroup: int
    lane: int
    tag: int


class Stamps:
    """The stamps of a launch's lanes. No stamp is 0, so 0 can stand for no access.

    From the highest bits down, a stamp holds the workgroup counted from 1, the number of
    barriers that the workgroup has passed, the lane, and the access's tag. `mirror` is the mask
    that reverses the order of workgroups and of lanes, and leaves later intervals higher.
    """

    def __init__(self, geometry: Geometry, tags: int, has_barriers: bool) -> None:
        workgroup_bits = (math.prod(geometry.grid) + 1).bit_length()
        lane_bits = (math.prod(geometry.workgroup) - 1).bit_length()
        self._lane_step = 1 << (tags - 1).bit_length()
        self._interval_step = self._lane_step << lane_bits
        is_narrow = not has_barriers and self._interval_step << workgroup_bits <= 1 << 32
        self.dtype = np.dtype(np.uint32 if is_narrow else np.uint64)
        end = 1 << 8 * self.dtype.itemsize
        self._workgroup_step = end >> workgroup_bits
        self._intervals = self._workgroup_step // self._interval_step
        if not self._intervals:
            raise _too_large()
        self.mirror = (end - self._workgroup_step) | (self._interval_step - self._lane_step)
        self._barriers_passed = 0
        self._present: Values = np.empty(0, self.dtype)

    def begin(self, chunk: Chunk) -> None:
        """Move on to a chunk, whose workgroups have passed no barrier."""
        first = chunk.first_workgroup + 1
        workgroups = np.arange(first, first + math.prod(chunk.extent), dtype=self.dtype)
        lanes = np.arange(chunk.workgroup_lanes, dtype=self.dtype)
        table = (workgroups * self._workgroup_step)[:, np.newaxis] + lanes * self._lane_step
        self._present = table.ravel()[: chunk.size]
        self._barriers_passed = 0

    def pass_barrier(self, lanes: Lanes) -> None:
        """Start the next interval of these lanes' workgroups."""
        self._barriers_passed += 1
        if self._barriers_passed >= self._intervals:
            raise _too_large()
        self._present[slice(None) if lanes.is_whole else lanes.positions] += self._interval_step

    def of(self, lanes: Lanes, tag: int) -> Values:
        """The stamp of an access that each of these lanes makes now."""
        present = self._present if lanes.is_whole else self._present.take(lanes.positions)
        return present | tag

    def are_unordered(self, earlier: Values, later: Values) -> Values:
        """Where two lanes made the accesses with no barrier between. Both may be mirrored."""
        difference = earlier ^ later
        are_neighbours = (difference >= self._lane_step) & (difference < self._interval_step)
        unordered: Values = are_neighbours | ((difference >= self._workgroup_step) & (earlier != 0))
        return unordered

    def author(self, stamp: int) -> Author:
        """Who made an access."""
        lane, tag = divmod(stamp % self._interval_step, self._lane_step)
        return Author(stamp // self._workgroup_step - 1, lane, tag)


def _too_large() -> Unsupported:
    return Unsupported(
        "The launch has more lanes and barriers than the race checker can number.",
        "check the kernel on a smaller input.",
    )
