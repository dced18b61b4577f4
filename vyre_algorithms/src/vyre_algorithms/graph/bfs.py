"""Breadth-first search: one step for each level, in a loop that the device runs by itself."""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._integers import Words
from vyre_algorithms._memory import Memory
from vyre_algorithms.graph.csr import Csr
from vyre_algorithms.graph.queue import WORKGROUP, any_lane, push, team_place, unpack_span

UNREACHED = -1
# Testing a loop's flag costs more than a plain barrier, so a round holds several levels. The
# number is even, because two queues take turns.
LEVELS_PER_ROUND = 8
# A level reads one queue size, adds to the next and clears the third, so no step has to clear
# them. They lie in different cache lines.
SIZE_STRIDE = 32
CROWDED_DEGREE = 16


@vy.func
def size_of(level: vy.u32) -> vy.u32:
    """Where `sizes` holds the size of a level's queue."""
    return level % 3 * SIZE_STRIDE


@vy.kernel(workgroup=WORKGROUP, index=vy.u32)
def seed(
    offsets: vy.Read[vy.u32],
    sources: vy.Read[vy.u32],
    depths: vy.Write[vy.i32],
    queue: vy.Write[vy.u64],
    sizes: vy.ReadWrite[vy.u32],
    source_count: vy.u32,
    team_bits: vy.u32,
) -> None:
    """Make the sources, which are distinct, level 0."""
    k = vy.gid_x()
    while any_lane(k < source_count):
        first, degree = vy.u32(0), vy.u32(0)
        if k < source_count:
            node = sources[k]
            depths[node] = 0
            first = offsets[node]
            degree = offsets[node + 1] - first
        push(queue, 0, sizes, size_of(0), first, degree, team_bits)
        k += vy.lanes_x()


@vy.func
def claim(
    offsets: vy.Read[vy.u32],
    depths: vy.ReadWrite[vy.i32],
    node: vy.u32,
    depth: vy.i32,
    is_crowded: vy.bool_,
) -> tuple[vy.u32, vy.u32]:
    """A node's first edge and degree if this lane is the first to reach it, or else no edges."""
    # Looking first spares most atomics where many edges meet. Elsewhere it is only a delay.
    if is_crowded and vy.atomic_load(depths, node) != UNREACHED:
        return vy.u32(0), vy.u32(0)
    # These loads come before the atomic so that the waits for them overlap.
    first, end = offsets[node], offsets[node + 1]
    is_first = vy.atomic_compare_exchange(depths, node, UNREACHED, depth) == UNREACHED
    return first, vy.select(is_first, end - first, 0)


# The upload has validated the graph, and checks here would slow a search by a tenth.
@vy.kernel(workgroup=WORKGROUP, index=vy.u32, outside="zero")
def advance(
    offsets: vy.Read[vy.u32],
    targets: vy.Read[vy.u32],
    kinds: vy.Read[vy.u32],
    depths: vy.ReadWrite[vy.i32],
    queue: vy.Read[vy.u64],
    next_queue: vy.Write[vy.u64],
    sizes: vy.ReadWrite[vy.u32],
    is_alive: vy.Write[vy.u32],
    level_in_round: vy.u32,
    allow_mask: vy.u32,
    team_bits: vy.u32,
    is_crowded: vy.bool_,
) -> None:
    """Follow the edges in one level's queue, and queue those of the nodes that are new."""
    level = vy.round_index() * LEVELS_PER_ROUND + level_in_round
    size = sizes[size_of(level)]
    slot, member, teams = team_place(team_bits)
    while True:
        # The span is fetched without waiting for the size, and dropped if it was past the end.
        start, length = unpack_span(queue[min(slot, len(queue) - 1)])
        length = vy.select(slot < size, length, 0)
        k = member
        while any_lane(k < length):
            first, degree = vy.u32(0), vy.u32(0)
            if k < length:
                node, kind = targets[start + k], kinds[start + k]
                if kind & allow_mask != 0:
                    first, degree = claim(offsets, depths, node, vy.i32(level + 1), is_crowded)
            push(next_queue, 0, sizes, size_of(level + 1), first, degree, team_bits)
            k += vy.u32(1) << team_bits
        slot += teams
        if not any_lane(slot < size):
            break
    if vy.gid_x() == 0:
        sizes[size_of(level + 2)] = 0
        is_alive[0] = vy.u32(size > 0)


class Search:
    """The scratch `memory` and the prepared sequence that all searches of one graph share."""

    def __init__(self, csr: Csr) -> None:
        self._csr = csr
        self.memory = Memory(csr.backend)
        with self.memory.freed_on_error():
            self._sources = self.memory.zeros(csr.node_count, vy.u32)
            self._depths = self.memory.zeros(csr.node_count, vy.i32)
            self._search = csr.backend.prepare(self._steps())

    def _steps(self) -> list[vy.Step]:
        csr, depths = self._csr, self._depths
        queues = [self.memory.zeros(csr.queue_capacity, vy.u64) for _ in range(2)]
        sizes = self.memory.zeros(3 * SIZE_STRIDE, vy.u32)
        is_alive = self.memory.zeros(1, vy.u32)
        levels = [
            advance.step(
                csr.offsets,
                csr.targets,
                csr.kinds,
                depths,
                queue=queues[level % 2],
                next_queue=queues[(level + 1) % 2],
                sizes=sizes,
                is_alive=is_alive,
                level_in_round=level,
                allow_mask=vy.param("allow_mask"),
                team_bits=csr.team_bits,
                is_crowded=csr.max_degree > CROWDED_DEGREE,
                lanes=csr.lanes,
            )
            for level in range(LEVELS_PER_ROUND)
        ]
        count = vy.param("source_count")
        return [
            vy.fill(depths, UNREACHED),
            vy.fill(sizes, 0),
            seed.step(
                csr.offsets,
                self._sources,
                depths,
                queues[0],
                sizes,
                count,
                csr.team_bits,
                lanes=csr.lanes,
            ),
            vy.repeat(levels, while_set=is_alive),
        ]

    def run(self, sources: Words, allow_mask: int, out: vy.Array) -> None:
        """Write each node's distance from the nearest of some distinct sources."""
        self._sources[: len(sources)].upload(sources)
        self._search(source_count=len(sources), allow_mask=allow_mask)
        self._csr.backend.run([vy.copy(self._depths, out)])
