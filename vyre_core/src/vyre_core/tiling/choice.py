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
from vyre_core.ir.types import DataType
from vyre_core.plan.device import DeviceInfo
from vyre_core.tiling.interior import Interior, stored_by
from vyre_core.tiling.neighbours import passed_rows, slots
from vyre_core.tiling.patch import MOST_CELLS
from vyre_core.tiling.rounds import Round
from vyre_core.tiling.settling import FAILED_AT
from vyre_core.tiling.stacks import uses_of
from vyre_core.tiling.stencil import Stage, Stencil, reads
from vyre_core.tiling.streams import pipeline
from vyre_core.tiling.tile import VECTOR_BYTES, Halo, Tile, halos
from vyre_core.tiling.totals import totals_of

# These are fitted to some hundreds of tiles of a dozen programs on an H200.
# A GPU: its processors, and for each its usable registers, its threads and its operations a second.
_PROCESSORS, _REGISTERS, _THREADS, _OPERATIONS = 132, 60 << 10, 2048, 3.3e11
# The seconds for a launch, for a tiled one, to test a flag, and for a barrier with its exchange.
_LAUNCH, _TILED_LAUNCH, _TESTING, _BARRIER = 1e-6, 1.4e-6, 5e-6, 2.5e-8
# The seconds for a byte of memory and for one of the cache, and the size of that.
_BYTE, _CACHED_BYTE, _CACHE_BYTES = 1 / 4.2e12, 1 / 6e12, 40 << 20
# With three axes, a separate sweep moves so many times its arrays' bytes.
_REREAD_PLANES = 1.22
# A processor cannot hide every wait: it is as slow as with so many more threads. And if workgroups
# take turns, it idles for such a share of the last turn.
_IDLE_THREADS, _TAIL = 95, 0.2
# The share of its computing or of its loading that is not hidden behind the other.
_UNHIDDEN_ALONE, _UNHIDDEN = 0.6, 0.4
# A thread's registers besides its cells', and a cell's for a flag. Past the most, they would spill.
_SPARE_REGISTERS, _FLAG_REGISTERS, _MOST_REGISTERS = 28, 1.5, 168
# Further operations: on a word that is loaded or stored, on a cell at an edge in each stage, to
# pass a value to a neighbour, and in each step along z, where an edge costs still more.
_WORD_OPERATIONS, _EDGE_OPERATIONS, _PASSING_OPERATIONS, _STEP_OPERATIONS = 11, 3, 2.6, 35
_EDGE_STEP_OPERATIONS = 220
# Those of a function, and of the few that convert 16-bit floats.
_CALL_OPERATIONS = 20
_CONVERSIONS = {"from_f16_u16": 1, "from_bf16_u16": 1, "to_f16_f32": 5, "to_bf16_f32": 8}
# The operations to move a vector to or from a stack, and the seconds for which a load is awaited.
_STACK_OPERATIONS, _STACK_WAIT = 44, 3e-7
# A cell's operations for a load from a stack that is not of its own element.
_BESIDE_OPERATIONS = 12
# The code for a thread's cells, past which compiling takes too long.
_MOST_NODES = 4500
# What a total adds: nodes and operations to each cell, and operations to a thread in each round.
_TOTAL_NODES, _TOTAL_OPERATIONS, _ENDING_OPERATIONS = 150, 14, 250
# On a longer walk neighbouring tiles drift apart, and their halos no longer meet in the cache.
_MOST_PLANES = 72
# By the number of axes.
_MOST_ROUNDS = {1: 32, 2: 24, 3: 4}
_COLUMNS, _ROWS, _SUBGROUPS = (2, 4, 8, 16), (1, 2, 3, 4, 6, 7, 8), (8, 16)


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
    stencil, cells = found.stencil, math.prod(found.shape)
    total = _TESTING if stencil.flag else 0.0
    for stage in stencil.stages:
        used = [*{field for field, _ in reads(stage)}, *stored_by(stencil, stage)]
        nbytes = cells * sum(stencil.fields[field].dtype.itemsize for field in used)
        work = (
            nbytes * _seconds_a_byte(found) * (_REREAD_PLANES if stencil.axes == 3 else 1)
            + cells * sum(_stacked_bytes(stencil, [stage])) * _BYTE,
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
    has_room = 2 * row * columns * threads + 16 * bool(stencil.flag) <= most.max_workgroup_bytes
    return has_room and threads <= most.max_workgroup_lanes and columns * rows <= MOST_CELLS


def _seconds_a_byte(found: Round) -> float:
    nbytes = math.prod(found.shape) * sum(field.dtype.itemsize for field in found.stencil.fields)
    return _CACHED_BYTE if nbytes <= _CACHE_BYTES else _BYTE


def _stacked_bytes(stencil: Stencil, stages: Sequence[Stage]) -> tuple[int, int]:
    """Those that a cell loads from stacks, and those that it stores to them."""
    uses = [uses_of(stencil, stage) for stage in stages]
    loaded = sum(layer.dtype.itemsize for each in uses for layer in each.loaded)
    return loaded, sum(layer.dtype.itemsize for each in uses for layer in each.stores.values())


def _operations(stage: Stage) -> int:
    """Those of a cell, but for any that are the same in every round."""
    parts = (e for e in expressions(stage.body) if e.args and not is_known_at_start(e))
    calls = (node.name for node in statements(stage.body) if node.op == "call")
    return sum(_CONVERSIONS.get(name, _CALL_OPERATIONS) for name in calls) + sum(
        (8 if each.op in ("div", "sqrt") else 1) * (1 if each.dtype is DataType.F32 else 2)
        for each in parts
    )


def _conditions(stage: Stage) -> int:
    """The choices that a cell at an edge has to make."""
    return 1 + sum(each.op == "select" for each in expressions(stage.body))


class _Model:
    def __init__(self, found: Round, interior: Interior, device: DeviceInfo) -> None:
        self._found, self._device, stencil = found, device, found.stencil
        self._words = [max(field.dtype.itemsize // 4, 1) for field in stencil.fields]
        self._dead_words = sum(self._words[field] for field in interior.dead)
        # Where it has room, a compiler works out an element's parts together, in further words.
        parts = ((self._words[k], math.prod(stencil.fields[k].element)) for k in stencil.written)
        self._part_words = max(words * (count - 1) + (count > 1) for words, count in parts)
        self._reads = [list(reads(stage)) for stage in interior.stages]
        self._operations = sum(_operations(s) for s in interior.stages if not s.anchors)
        self._totals = sum(len(totals_of(stage)) for stage in stencil.stages)
        self._operations += self._totals * _TOTAL_OPERATIONS
        loads = (each for s in stencil.stages for each in uses_of(stencil, s).loads.values())
        self._operations += sum(any(offsets) for _, offsets in loads) * _BESIDE_OPERATIONS
        self._at_an_edge = sum(_conditions(s) for s in stencil.stages if not s.anchors)
        self._nodes = limits.count(stencil.whole.body) + self._totals * _TOTAL_NODES
        sizes = {
            k: f.dtype.itemsize for k, f in enumerate(stencil.fields) if k not in interior.dead
        }
        self._loaded = sum(sizes.values())
        self._stored = sum(sizes.get(field, 0) for field in stencil.written)
        self._from_stacks, self._to_stacks = _stacked_bytes(stencil, stencil.stages)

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
        fewest = -(-length // _MOST_PLANES)
        return {-(-length // parts) for parts in range(fewest, fewest + 10)}

    def _held_words(self, tile: Tile) -> float:
        """Those that a thread has for each of its cells."""
        stencil = self._found.stencil
        if stencil.axes < 3:
            spare = max(self._words[field] for field in stencil.written)
            return sum(self._words) + (spare - self._dead_words) / 2
        versions = pipeline(stencil, tile.depth).versions
        return sum(self._words[each.field] * (each.kept + 0.5) for each in versions)

    def _resident(self, tile: Tile) -> int:
        """The workgroups that a processor holds at once, or 0 if the tile is too large."""
        axes, cells = self._found.stencil.axes, tile.columns * tile.rows
        threads, copies = math.prod(tile.workgroup(axes)), tile.depth if axes == 3 else 1
        registers = _SPARE_REGISTERS + cells * (self._held_words(tile) + self._from_stacks / 4)
        registers += cells * _FLAG_REGISTERS * bool(self._found.stencil.flag)
        if registers > _MOST_REGISTERS or cells * copies * self._nodes > _MOST_NODES:
            return 0
        registers += cells * self._part_words / 2 * (axes < 3)
        return int(min(_REGISTERS // (threads * registers), _THREADS // threads))

    def _launch(self, tile: Tile, planes: int, counts: Sequence[int], resident: int) -> float:
        """The seconds that one takes."""
        found, axes = self._found, self._found.stencil.axes
        threads, cells = math.prod(tile.workgroup(axes)), tile.columns * tile.rows
        tiles, steps = math.prod(counts), planes + tile.halo.low[2] + tile.halo.high[2]
        steps += 2 * (axes == 3)
        each = -(-tiles * tile.subgroup * tile.subgroups // (threads * _PROCESSORS))
        passed = [len(passed_rows(read, tile.rows)) for read in self._reads]
        shuffled = sum(len({(k, at) for k, at in read if at[0]}) for read in self._reads)
        # With one workgroup for each processor, the launch waits for those at the edges.
        inner = math.prod(max(count - 2, 0) / count for count in counts[: min(axes, 2)])
        edges = max(1 - inner, 1 / each)
        a_round = cells * (self._operations + edges * self._at_an_edge * _EDGE_OPERATIONS)
        a_round += _PASSING_OPERATIONS * (tile.columns * sum(passed) + tile.rows * shuffled)
        stacked = self._from_stacks + self._to_stacks
        at_once = min(4 * tile.columns, VECTOR_BYTES) if tile.is_aligned else 4
        a_round += cells * stacked / at_once * _STACK_OPERATIONS
        a_round += self._totals * _ENDING_OPERATIONS * (axes < 3)
        a_step = a_round * tile.depth + _STEP_OPERATIONS
        if axes == 3:
            a_step += cells * self._held_words(tile) + edges * _EDGE_STEP_OPERATIONS
        a_step += cells * (self._loaded + self._stored) / 4 * _WORD_OPERATIONS
        turns = -(-each // resident)
        busy = (each + _TAIL * (turns > 1)) * threads
        computing = a_step * steps * (busy + turns * _IDLE_THREADS) / _OPERATIONS
        computing += turns * steps * tile.depth * sum(map(bool, passed)) * _BARRIER
        computing += turns * steps * tile.depth * bool(self._from_stacks) * _STACK_WAIT
        held = tiles * math.prod(tile.cells) * steps
        nbytes = (held + math.prod(found.shape)) / 2 * self._loaded
        nbytes += math.prod(found.shape) * self._stored
        moving = (
            nbytes * _seconds_a_byte(found) + math.prod(found.shape) * tile.depth * stacked * _BYTE
        )
        unhidden = _UNHIDDEN if min(resident, each) > 1 or axes == 3 else _UNHIDDEN_ALONE
        launching = _TILED_LAUNCH + self._totals * tile.depth * _LAUNCH
        launching += _TESTING * bool(found.stencil.flag)
        return launching + max(computing, moving) + unhidden * min(computing, moving)
