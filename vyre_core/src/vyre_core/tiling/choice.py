"""Chooses a tile and its depth, by a model of a GPU. Only speed rests on it, never a result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from vyre_core.analysis.uniformity import is_known_at_start
from vyre_core.ir import limits
from vyre_core.ir.node import statements
from vyre_core.ir.rewrite import expressions
from vyre_core.plan.device import DeviceInfo
from vyre_core.tiling.interior import Interior, stored_by
from vyre_core.tiling.neighbours import passed_rows, slots
from vyre_core.tiling.patch import MOST_CELLS
from vyre_core.tiling.rounds import Round
from vyre_core.tiling.settling import FAILED_AT
from vyre_core.tiling.stencil import Stage, Stencil, reads
from vyre_core.tiling.streams import pipeline
from vyre_core.tiling.tile import VECTOR_BYTES, Halo, Tile, halos
from vyre_core.tiling.totals import totals_of

# A GPU: its processors, and for each its registers, its threads and its operations in a second.
_PROCESSORS, _REGISTERS, _THREADS, _OPERATIONS = 132, 1 << 16, 2048, 2e11
# The seconds for a launch, for a barrier with its exchange, and for a byte of memory or of cache.
_LAUNCH, _BARRIER, _BYTE, _CACHED_BYTE, _CACHE_BYTES = 1.2e-6, 4e-8, 1 / 3.3e12, 1 / 5e12, 24 << 20
_TILED_LAUNCH = 2.5e-6
# Fewer threads than these leave a processor waiting.
_BUSY_THREADS = 256
_SPARE_REGISTERS, _MOST_REGISTERS = 28, 168
_EDGE_SLOWDOWN = 2.2
# The code for a thread's cells, past which compiling takes too long.
_MOST_NODES = 4500
# What a total adds: nodes and operations to each cell, and operations to a thread in each round.
_TOTAL_NODES, _TOTAL_OPERATIONS, _ENDING_OPERATIONS = 150, 14, 250
# By the number of axes.
_MOST_ROUNDS = {1: 32, 2: 24, 3: 4}
_COLUMNS, _ROWS, _SUBGROUPS = (2, 4, 8, 16), (1, 2, 4, 8), (4, 8, 16)


class Choice(NamedTuple):
    """A `tile`, the `planes` that it keeps along z, and the `seconds` that a round should take."""

    tile: Tile
    planes: int
    seconds: float


def choose(found: Round, interior: Interior, device: DeviceInfo, rounds: int) -> Choice | None:
    """The quickest for a repeat of so many rounds, if any fits the device."""
    model = _Model(found, interior, device)
    return min(model.choices(rounds), key=lambda choice: choice.seconds, default=None)


def untiled_seconds(found: Round) -> float:
    """What a round takes with a launch for each kernel."""
    stencil, cells, total = found.stencil, math.prod(found.shape), 0.0
    for stage in stencil.stages:
        used = [*{field for field, _ in reads(stage)}, *stored_by(stencil, stage)]
        nbytes = cells * sum(stencil.fields[field].dtype.itemsize for field in used)
        work = (
            nbytes * _seconds_a_byte(found),
            cells * _operations(stage) / _OPERATIONS / _PROCESSORS,
        )
        is_swap = len(stage.moves) > 1
        total += 0 if is_swap else _LAUNCH + (0 if stage.anchors else max(work))
    return total


def tile_with(found: Round, subgroup: int, sizes: Sequence[int], depth: int, halo: Halo) -> Tile:
    """The tile with these columns, rows and subgroups, whose halo along x is of whole threads."""
    columns, rows, subgroups = sizes
    low, high = ((-(-side[0] // columns) * columns, side[1], side[2]) for side in halo)
    buffers = {field.buffer for field in found.stencil.fields}
    views = zip(found.stencil.declared.buffers, found.views, strict=True)
    is_aligned = found.shape[0] % columns == 0 and all(
        view.address % VECTOR_BYTES == 0 for buffer, view in views if buffer.name in buffers
    )
    return Tile(columns, rows, subgroup, subgroups, depth, Halo(low, high), is_aligned)


def fits(stencil: Stencil, device: DeviceInfo, sizes: Sequence[int]) -> bool:
    """Whether a device has room for a tile with these columns, rows and subgroups."""
    columns, rows, subgroups = sizes
    row = sum(dtype.itemsize * n for dtype, n in slots(stencil, rows).items())
    threads, most = device.subgroup_size * subgroups, device.limits
    has_room = 2 * row * columns * threads + 4 <= most.max_workgroup_bytes
    return has_room and threads <= most.max_workgroup_lanes and columns * rows <= MOST_CELLS


def _seconds_a_byte(found: Round) -> float:
    nbytes = math.prod(found.shape) * sum(field.dtype.itemsize for field in found.stencil.fields)
    return _CACHED_BYTE if nbytes <= _CACHE_BYTES else _BYTE


def _operations(stage: Stage) -> int:
    """Those of a cell, but for any that are the same in every round."""
    parts = (e for e in expressions(stage.body) if e.args and not is_known_at_start(e))
    calls = sum(node.op == "call" for node in statements(stage.body))
    return 20 * calls + sum(
        (8 if each.op in ("div", "sqrt") else 1) * (2 if each.dtype.bits == 64 else 1)
        for each in parts
    )


class _Model:
    def __init__(self, found: Round, interior: Interior, device: DeviceInfo) -> None:
        self._found, self._device, stencil = found, device, found.stencil
        self._words = [max(field.dtype.itemsize // 4, 1) for field in stencil.fields]
        self._reads = [list(reads(stage)) for stage in interior.stages]
        self._operations = sum(_operations(s) for s in interior.stages if not s.anchors)
        self._totals = sum(len(totals_of(stage)) for stage in stencil.stages)
        self._operations += self._totals * _TOTAL_OPERATIONS
        self._nodes = limits.count(stencil.whole.body) + self._totals * _TOTAL_NODES
        sizes = {
            k: f.dtype.itemsize for k, f in enumerate(stencil.fields) if k not in interior.dead
        }
        self._loaded = sum(sizes.values())
        self._stored = sum(sizes.get(field, 0) for field in stencil.written)
        self._widest = max(field.dtype.itemsize for field in stencil.fields)

    def choices(self, rounds: int) -> Iterator[Choice]:
        found, axes = self._found, self._found.stencil.axes
        deepest = min(_MOST_ROUNDS[axes], max(rounds // 2, 1))
        deepest = min(deepest, FAILED_AT) if found.stencil.flag else deepest
        each = list(islice(halos(found.stencil), deepest))
        shapes = product(_COLUMNS, *((_ROWS, _SUBGROUPS) if axes > 1 else ((1,), (1,))))
        for sizes in shapes:
            if not fits(found.stencil, self._device, sizes):
                continue
            for depth, halo in enumerate(each, 1):
                tile = tile_with(found, self._device.subgroup_size, sizes, depth, halo)
                if min(tile.core) < 1 or not (resident := self._resident(tile)):
                    break
                for planes in self._runs_along_z():
                    counts = (*tile.counts(found.shape), -(-(*found.shape, 1, 1)[2] // planes))
                    if all(map(int.__le__, counts, self._device.limits.max_grid)):
                        launches = 2 * -(-rounds // (2 * depth))
                        seconds = self._launch(tile, planes, counts, resident) * launches / rounds
                        yield Choice(tile, planes, seconds)

    def _runs_along_z(self) -> set[int]:
        length = (*self._found.shape, 1, 1)[2]
        return {-(-length // parts) for parts in (1, 2, 3, 4, 5, 6, 8, 11, 16)}

    def _resident(self, tile: Tile) -> int:
        """The workgroups that a processor holds at once, or 0 if the tile is too large."""
        stencil, cells = self._found.stencil, tile.columns * tile.rows
        threads, copies = math.prod(tile.workgroup(stencil.axes)), 1
        words = sum(self._words) + max(self._words[field] for field in stencil.written) / 2
        if stencil.axes == 3:
            versions, copies = pipeline(stencil, tile.depth).versions, tile.depth
            words = sum(self._words[each.field] * (each.kept + 1) for each in versions)
        registers = _SPARE_REGISTERS + cells * words
        if registers > _MOST_REGISTERS or cells * copies * self._nodes > _MOST_NODES:
            return 0
        return int(min(_REGISTERS // (threads * registers), _THREADS // threads))

    def _launch(self, tile: Tile, planes: int, counts: Sequence[int], resident: int) -> float:
        """The seconds that one takes."""
        found, axes = self._found, self._found.stencil.axes
        threads, cells = math.prod(tile.workgroup(axes)), tile.columns * tile.rows
        tiles, steps = math.prod(counts), planes + tile.halo.low[2] + tile.halo.high[2]
        steps += 2 * (axes == 3)
        groups = -(-tiles * tile.subgroup * tile.subgroups // threads)
        passed = [len(passed_rows(read, tile.rows)) for read in self._reads]
        shuffled = sum(len({(k, at) for k, at in read if at[0]}) for read in self._reads)
        moved = 4 * tile.columns * sum(passed) + 2 * tile.rows * shuffled
        moved += self._totals * _ENDING_OPERATIONS * (axes < 3)
        inner = math.prod(max(count - 2, 0) / count for count in counts[: min(axes, 2)])
        each = -(-groups // _PROCESSORS)
        slowdown = _EDGE_SLOWDOWN if each == 1 else inner + (1 - inner) * _EDGE_SLOWDOWN
        operations = (cells * self._operations * slowdown + moved) * tile.depth * steps
        computing = operations * max(each * threads, _BUSY_THREADS) / _OPERATIONS
        computing += -(-each // resident) * steps * tile.depth * sum(map(bool, passed)) * _BARRIER
        held = tiles * math.prod(tile.cells) * steps
        nbytes = (held + math.prod(found.shape)) / 2 * self._loaded
        nbytes += math.prod(found.shape) * self._stored
        is_dense = tile.is_aligned and tile.columns * self._widest == VECTOR_BYTES
        moving = nbytes * _seconds_a_byte(found) * (1 if is_dense else 1.25)
        overlap = 0.4 if resident > 1 or axes == 3 else 1
        launching = _TILED_LAUNCH + self._totals * tile.depth * _LAUNCH
        return launching + max(computing, moving) + overlap * min(computing, moving)
