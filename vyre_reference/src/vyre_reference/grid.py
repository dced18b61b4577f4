"""Cuts a launch into chunks of whole workgroups, and says where each lane of a chunk is."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TypeAlias

import numpy as np

from vyre_reference.lanes import Lanes
from vyre_reference.values import Indices, Values

Triple: TypeAlias = tuple[int, int, int]

# Enough to hide the interpreter's overhead, and few enough for operands to stay in the cache.
MAX_CHUNK_LANES = 1 << 16
_SMALL_LAUNCH_LANES = 1 << 14


@dataclass(frozen=True, slots=True)
class Geometry:
    """The shape of a launch. With `is_exact`, lanes past `lanes` do not run."""

    grid: Triple
    workgroup: Triple
    lanes: Triple
    is_exact: bool
    subgroup_size: int


class Chunk:
    """A box of `extent` workgroups that starts at workgroup `origin`.

    A lane's position counts through the workgroups, and within each through its lanes, both
    x fastest. `running` holds the lanes that start the program.
    """

    def __init__(self, geometry: Geometry, origin: Triple, extent: Triple) -> None:
        self.geometry = geometry
        self.origin = origin
        self.extent = extent
        self.workgroup_lanes = math.prod(geometry.workgroup)
        self.size = math.prod(extent) * self.workgroup_lanes
        self._first_gid_x = origin[0] * geometry.workgroup[0]
        self._is_row = extent[1:] == geometry.workgroup[1:] == (1, 1)
        if self._is_row and geometry.is_exact:
            self.size = min(self.size, geometry.lanes[0] - self._first_gid_x)
        self._values: dict[str, Values] = {}
        self.running = self._running_lanes()

    @property
    def first_workgroup(self) -> int:
        """The number of the chunk's first workgroup, counting x fastest. The others follow it."""
        (x, y, z), (width, height, _) = self.origin, self.geometry.grid
        return x + width * (y + height * z)

    def lane_value(self, name: str, lanes: Lanes) -> Values:
        """A lane value, such as "gid_x", in these lanes."""
        values = self._values.get(name)
        if values is None:
            values = self._values[name] = LANE_MEANINGS[name](self)
        return values if lanes.is_whole or values.size == 1 else values.take(lanes.positions)

    def as_slice(self, index: Values) -> slice | None:
        """The range that `index` counts through, if it is the whole chunk's `gid_x` and does."""
        if self._is_row and index is self._values.get("gid_x"):
            return slice(self._first_gid_x, self._first_gid_x + self.size)
        return None

    def _running_lanes(self) -> Lanes:
        positions = _counting(np.int64)[: self.size]
        if self.geometry.is_exact and not self._is_row:
            is_asked_for = np.ones(1, bool)
            for axis, asked in enumerate(self.geometry.lanes):
                if (self.origin[axis] + self.extent[axis]) * self.geometry.workgroup[axis] > asked:
                    is_asked_for = is_asked_for & self._flat(self._gids(axis) < asked)
            if not is_asked_for.all():
                positions = np.flatnonzero(is_asked_for)
        return Lanes(positions, self.size)

    # These three give arrays that broadcast over the axes (workgroup z, y, x, local z, y, x).
    # They are 64 bits wide, since the lanes that pad a last workgroup may lie past 2^32.

    def _local_ids(self, axis: int) -> Indices:
        return np.arange(self.geometry.workgroup[axis]).reshape((-1,) + (1,) * axis)

    def _workgroup_ids(self, axis: int) -> Indices:
        ids = np.arange(self.origin[axis], self.origin[axis] + self.extent[axis])
        return ids.reshape((-1,) + (1,) * (3 + axis))

    def _gids(self, axis: int) -> Indices:
        return self._workgroup_ids(axis) * self.geometry.workgroup[axis] + self._local_ids(axis)

    def _flat(self, values: Values) -> Values:
        if values.size == 1:
            return values.ravel()
        box = np.empty(self.extent[::-1] + self.geometry.workgroup[::-1], values.dtype)
        box[...] = values
        return box.ravel()[: self.size]

    def _gid(self, axis: int) -> Values:
        if axis == 0 and self._is_row:
            return _counting(np.uint32)[: self.size] + self._first_gid_x
        return self._flat(self._gids(axis).astype(np.uint32))

    def _local_id(self, axis: int) -> Values:
        return self._flat(self._local_ids(axis).astype(np.uint32))

    def _workgroup_id(self, axis: int) -> Values:
        return self._flat(self._workgroup_ids(axis).astype(np.uint32))

    def _subgroup_lane(self) -> Values:
        places = _counting(np.uint32)[: self.workgroup_lanes] % self.geometry.subgroup_size
        return self._flat(places.reshape(self.geometry.workgroup[::-1]))


def _shared(value: int) -> Values:
    return np.array([value], np.uint32)


_PER_AXIS: dict[str, Callable[..., Values]] = {
    "gid": Chunk._gid,
    "local_id": Chunk._local_id,
    "workgroup_id": Chunk._workgroup_id,
    "lanes": lambda chunk, axis: _shared(chunk.geometry.lanes[axis]),
    "workgroup_size": lambda chunk, axis: _shared(chunk.geometry.workgroup[axis]),
    "num_workgroups": lambda chunk, axis: _shared(chunk.geometry.grid[axis]),
}

# Every lane value but `round_index`, which is no part of a launch's shape.
LANE_MEANINGS: dict[str, Callable[[Chunk], Values]] = {
    "subgroup_lane": Chunk._subgroup_lane,
    "subgroup_size": lambda chunk: _shared(chunk.geometry.subgroup_size),
    **{
        f"{name}_{letter}": partial(along, axis=axis)
        for name, along in _PER_AXIS.items()
        for axis, letter in enumerate("xyz")
    },
}


def chunks(geometry: Geometry, most_workgroups: int) -> Iterable[Chunk]:
    """Chunks of at most `most_workgroups` that cover the launch."""
    workgroups = math.prod(geometry.grid)
    is_small = workgroups * math.prod(geometry.workgroup) <= _SMALL_LAUNCH_LANES
    if is_small and workgroups <= most_workgroups:
        return (_only_chunk(geometry),)
    return _boxes(geometry, most_workgroups)


@lru_cache(maxsize=32)
def _only_chunk(geometry: Geometry) -> Chunk:
    # Small launches are repeated many times, and their lane values are the same each time.
    return Chunk(geometry, (0, 0, 0), geometry.grid)


def _boxes(geometry: Geometry, most_workgroups: int) -> Iterator[Chunk]:
    grid_x, grid_y, grid_z = geometry.grid
    step_x = min(grid_x, most_workgroups)
    step_y = min(grid_y, most_workgroups // step_x)
    step_z = min(grid_z, most_workgroups // (step_x * step_y))
    for z in range(0, grid_z, step_z):
        for y in range(0, grid_y, step_y):
            for x in range(0, grid_x, step_x):
                extent = min(step_x, grid_x - x), min(step_y, grid_y - y), min(step_z, grid_z - z)
                yield Chunk(geometry, (x, y, z), extent)


@cache
def _counting(dtype: type[np.int64 | np.uint32]) -> Values:
    numbers = np.arange(MAX_CHUNK_LANES, dtype=dtype)
    numbers.flags.writeable = False
    return numbers
