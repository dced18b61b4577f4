"""One hop for a batch of frontiers: from bitsets to queues to bitsets."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import vyre_core as vy
from vyre_algorithms._integers import MAX_U32, Words
from vyre_algorithms._memory import Memory
from vyre_algorithms.graph.csr import Csr
from vyre_algorithms.graph.queue import WORKGROUP, push, team_place, unpack_span

DEFAULT_SCRATCH_BYTES = 256 << 20


@vy.func
def bit_of(node: vy.u32) -> vy.u32:
    """A node's bit within its word."""
    return vy.u32(1) << node % 32


@vy.kernel(workgroup=WORKGROUP, index=vy.u32)
def enqueue(
    offsets: vy.Read[vy.u32],
    frontiers: vy.Read2[vy.u32],
    queues: vy.Write[vy.u64],
    sizes: vy.ReadWrite[vy.u32],
    capacity: vy.u32,
    team_bits: vy.u32,
) -> None:
    """Queue the edges of each frontier's nodes."""
    row, node = vy.index()
    first, degree = vy.u32(0), vy.u32(0)
    if node + 1 < len(offsets) and frontiers[row, node // 32] & bit_of(node) != 0:
        first = offsets[node]
        degree = offsets[node + 1] - first
    push(queues, row * capacity, sizes, row, first, degree, team_bits)


# The upload has validated the graph, and checks here would slow a hop by a sixth.
@vy.kernel(workgroup=WORKGROUP, index=vy.u32, outside="zero")
def mark_targets(
    targets: vy.Read[vy.u32],
    kinds: vy.Read[vy.u32],
    queues: vy.Read2[vy.u64],
    sizes: vy.Read[vy.u32],
    reached: vy.ReadWrite2[vy.u32],
    allow_mask: vy.u32,
    team_bits: vy.u32,
) -> None:
    """Set the bit of each node that a queued edge of an allowed kind leads to."""
    row = vy.gid_y()
    team, member, teams = team_place(team_bits)
    for slot in range(team, sizes[row], teams):
        first, length = unpack_span(queues[row, slot])
        for k in range(member, length, vy.u32(1) << team_bits):
            node = targets[first + k]
            is_allowed = kinds[first + k] & allow_mask != 0
            if is_allowed and vy.atomic_load(reached, (row, node // 32)) & bit_of(node) == 0:
                vy.atomic_or(reached, (row, node // 32), bit_of(node))


def rows_per_sequence(csr: Csr, frontiers: int, max_scratch_bytes: int | None) -> int:
    """The smallest batch that takes all the frontiers in as few sequences as the budget allows."""
    row_bytes = 8 * csr.queue_capacity + 4 + 2 * 4 * csr.words  # a queue, its size, two bitsets
    if max_scratch_bytes is None:
        max_scratch_bytes = max(DEFAULT_SCRATCH_BYTES, row_bytes)
    if max_scratch_bytes < row_bytes:
        raise vy.InvalidInput(
            f"max_scratch_bytes is {max_scratch_bytes}, but one frontier needs {row_bytes}.",
            f"allow at least {row_bytes} bytes.",
        )
    most = min(
        max_scratch_bytes // row_bytes,
        csr.backend.device.limits.max_grid[1],
        MAX_U32 // csr.queue_capacity,
    )
    sequences = -(-frontiers // most)
    return -(-frontiers // sequences)


class Expansion:
    """The scratch `memory` and the prepared sequence that expand `rows` frontiers at once."""

    def __init__(self, csr: Csr, rows: int) -> None:
        self.rows = rows
        self.memory = Memory(csr.backend)
        with self.memory.freed_on_error():
            self._frontiers = self.memory.zeros(rows * csr.words, vy.u32).reshape(rows, -1)
            reached = self.memory.zeros(rows * csr.words, vy.u32).reshape(rows, -1)
            self._expand = csr.backend.prepare(self._steps(csr, reached), read=[reached])

    def _steps(self, csr: Csr, reached: vy.Array) -> list[vy.Step]:
        queues = self.memory.zeros(self.rows * csr.queue_capacity, vy.u64)
        sizes = self.memory.zeros(self.rows, vy.u32)
        return [
            vy.fill(sizes, 0),
            vy.fill(reached, 0),
            enqueue.step(
                csr.offsets,
                self._frontiers,
                queues,
                sizes,
                csr.queue_capacity,
                csr.team_bits,
                shape=(self.rows, csr.node_count),
            ),
            mark_targets.step(
                csr.targets,
                csr.kinds,
                queues.reshape(self.rows, -1),
                sizes,
                reached,
                vy.param("allow_mask"),
                csr.team_bits,
                lanes=(csr.lanes, self.rows),
            ),
        ]

    def run(self, frontiers: Sequence[Words], allow_mask: int) -> Words:
        """The nodes one hop from each of up to `rows` frontiers."""
        padded = np.zeros(self._frontiers.shape, np.uint32)
        padded[: len(frontiers)] = frontiers
        self._frontiers.upload(padded)
        (reached,) = self._expand(allow_mask=allow_mask)
        return reached[: len(frontiers)]
