"""Chooses the tile of lanes that one thread of a GPU runs, and the shape of its workgroups.

Along x a thread takes as many lanes as fill a vector, where rows are aligned. It also takes a few
rows, which gives it more loads in flight, and lets it use a row that it has loaded again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from vyre_core.analysis.accesses import SHORT, accesses, flags, is_owned, is_shared_store
from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.uniformity import GIDS, is_uniform_loop, sources
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import LOADS
from vyre_core.ir.node import LOOPS, statements
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import expressions
from vyre_core.ir.types import Triple
from vyre_core.lower.registers import elements, part_of
from vyre_core.plan.device import DeviceInfo, axes_of, grid_for
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.ownership import known_values, placements_of

_THREADS = 256

# A lane that loops is worth a thread of its own until there are enough to fill any device.
_LANES_TO_WIDEN_LOOPS = 1 << 20
# A thread takes several rows only while this many threads are left.
_LEAST_THREADS = 1 << 18
# In words of 32 bits: the elements of a thread's lanes, past which it has enough loads in flight,
# past which it is better off in a small workgroup, and past which it has no room.
_ENOUGH_WORDS, _MANY_WORDS, _MOST_WORDS = 64, 96, 448
_MOST_NODES, _SMALL_BYTES = 6000, 24


class Tile(NamedTuple):
    """How threads share out a launch's lanes. This is all that the code depends on.

    A thread runs `lanes`, which along x start `skew` before a multiple of their number, so that
    the vectors of the main buffer are aligned. With `has_phase`, a scalar adds to the skew.
    `vectors` names the buffers that have them, of at most `vector_bytes`. With `is_aligned`, every
    row of those starts and ends on a vector's boundary.
    With `is_ragged`, the threads at the ends of such a row may have lanes outside the launch.
    """

    lanes: Triple
    workgroup: Triple
    axes: int
    owned: frozenset[str]
    vectors: frozenset[str] = frozenset()
    skew: int = 0
    has_phase: bool = False
    is_aligned: bool = False
    is_ragged: bool = False
    vector_bytes: int = 16

    def width(self, buffer: BufferDecl) -> int:
        """The numbers in each of a buffer's vectors. A `mat22` of f64 has two of two."""
        numbers = self.lanes[0] * math.prod(buffer.element_shape)
        return math.gcd(numbers, self.vector_bytes // buffer.dtype.itemsize)

    def threads(self, lanes: Triple, phase: int) -> Triple:
        """The threads that cover a launch."""
        return grid_for((lanes[0] + self.skew + phase, lanes[1], lanes[2]), self.lanes)


class _Stream(NamedTuple):
    """Accesses that go from one element of a buffer to the next along x, from `start` on.

    `itemsize` is that of a whole element, with all its parts.
    """

    buffer: str
    start: Polynomial
    is_written: bool
    itemsize: int


def choose_tile(step: Dispatch, device: DeviceInfo) -> tuple[Tile, int] | None:
    """The tile for a launch in normal form, and its phase. None if a lane a thread is as good."""
    program, axes = step.program, axes_of(step.lanes)
    if len(program.buffers) > len(program.bound_buffers) or not program.ops.isdisjoint(ATOMICS):
        return None
    if (step.limit and axes > 1) or len(program._assumed.unaliased) < len(program.buffers):
        return None
    found = placements_of(step, program.written)
    owned = frozenset(
        name for name, placements in found.items() if is_owned(placements, step.lanes)
    )
    streams, is_lanewise = _streams(program, owned)
    if axes == 1 and not is_lanewise:
        return None
    tile, phase = Tile((1, 1, 1), (_THREADS, 1, 1), axes, owned), 0
    is_narrow = program.has_loops and math.prod(step.lanes) < _LANES_TO_WIDEN_LOOPS
    if is_lanewise and not is_narrow and not _walks_memory(program):
        is_small = axes > 1 and _is_small(step)
        tile, phase = _vectors(step, tile, streams, device.vector_bytes // (2 if is_small else 1))
    if axes > 1:
        tile = _with_rows(step, tile, is_lanewise)
    grid = grid_for(tile.threads(step.lanes, phase), tile.workgroup)
    fits = all(count <= most for count, most in zip(grid, device.limits.max_grid, strict=True))
    return (tile, phase) if fits else None


@per_program
def _walks_memory(program: Program) -> bool:
    """Whether lanes load in loops of their own, as along a sparse row. A cache holds few such."""
    loops = (n for n in statements(program.body) if n.op in LOOPS and not is_uniform_loop(n))
    return any(expr.op in LOADS for expr in expressions(loops))


def _is_small(step: Dispatch) -> bool:
    """Whether the launch waits on latency, which more threads with less work each will shorten."""
    return math.prod(step.lanes) <= _LEAST_THREADS


@per_program
def _streams(program: Program, owned: frozenset[str]) -> tuple[Sequence[_Stream], bool]:
    """The streams among the cached elements, and whether all of a lane's own writes are."""
    cached, x, streams = elements(program, owned), GIDS[0], []
    is_lanewise = True
    for name, uses in accesses(program, program._assumed.longest).items():
        is_written, buffer = name in program.written, program.buffers_by_name[name]
        size = buffer.dtype.itemsize * math.prod(buffer.element_shape)
        for use in uses:
            last = use.positions[buffer.axes - 1]
            if (
                (name, use.indices) in cached
                and last is not None
                and last.value.coefficient(x) == 1
                and x not in last.value.without(x).atoms()
                and not any(x in (sources(index) or ()) for index in use.indices[: buffer.axes - 1])
                and part_of(buffer, use.indices) is not None
                and not (is_written and last.needs)
            ):
                streams.append(_Stream(name, last.value.without(x), is_written, size))
            elif is_written and name not in flags(program) and not is_shared_store(uses):
                is_lanewise = False
    return streams, is_lanewise


def _vectors(
    step: Dispatch, tile: Tile, streams: Sequence[_Stream], nbytes: int
) -> tuple[Tile, int]:
    """The tile with a vector's worth of lanes along x, if the rows allow that."""
    program = step.program
    # Vectors that lie apart, as those of four `vec3` would, are stored slower than single numbers.
    # For larger elements, it is the other way round.
    sizes = (stream.itemsize for stream in streams)
    taken = (math.gcd(nbytes, n) if n > _SMALL_BYTES else 1 << (n - 1).bit_length() for n in sizes)
    width = max(nbytes // max(taken, default=4), 1)
    while width > 1 and not _has_room(program, tile, width):
        width //= 2
    buffers = program.buffers_by_name
    if not streams or (width == 1 and not any(buffers[s.buffer].element_shape for s in streams)):
        return tile._replace(lanes=(width if tile.axes == 1 else 1, 1, 1)), 0
    views = {b.name: view for b, view in zip(program.bound_buffers, step.views, strict=True)}
    main = max(
        streams, key=lambda each: (each.is_written, each.itemsize, -abs(each.start.constant))
    )
    wide = tile._replace(
        lanes=(width, 1, 1),
        vectors=frozenset(stream.buffer for stream in streams),
        skew=main.start.constant % width,
        vector_bytes=nbytes,
    )

    def is_aligned(stream: _Stream, phase: int = 0) -> bool:
        address = views[stream.buffer].address - phase * stream.itemsize
        return address % math.gcd(nbytes, width * stream.itemsize) == 0

    if tile.axes == 1:
        phase = next((phase for phase in range(width) if is_aligned(main, phase)), 0)
        # With no phase, the compiler knows which lanes are even: pairs can then share work.
        return wide._replace(has_phase=phase > 0), phase
    values = known_values(step) | dict.fromkeys(GIDS, 0)
    for stream in streams:
        view, first = views[stream.buffer], stream.start.at(values)
        rows = [stream.start.at(values | {gid: 1}) for gid in GIDS[1:]]
        # A stride that is not known yet is most likely the width of the launch.
        strides = [step.lanes[0] if row is None or first is None else row - first for row in rows]
        length = view.shape[buffers[stream.buffer].axes - 1]
        if not is_aligned(stream) or any(count % width for count in (length, *strides)):
            return tile, 0
    if program._assumed.longest > SHORT or any(stream.start.terms for stream in streams):
        return wide, 0
    return wide._replace(is_aligned=True, is_ragged=bool(wide.skew or step.lanes[0] % width)), 0


def _words(program: Program, tile: Tile, lanes: int) -> int:
    """The size of the elements that some lanes hold, counted as if they shared none."""
    cached = {element.value for element in elements(program, tile.owned).values()}
    return sum(value.dtype.itemsize for value in cached) * lanes // 4


def _has_room(program: Program, tile: Tile, lanes: int) -> bool:
    return _words(program, tile, lanes) <= _MOST_WORDS and program.size * lanes <= _MOST_NODES


@per_program
def _rows_read(program: Program, axis: int) -> int:
    """The most places along an axis of the launch at which a lane uses one buffer."""
    found = accesses(program, program._assumed.longest).values()
    places = (
        {p.value for use in uses for p in use.positions if p and GIDS[axis] in p.value.atoms()}
        for uses in found
    )
    return max(map(len, places), default=0)


def _with_rows(step: Dispatch, tile: Tile, is_lanewise: bool) -> Tile:
    """The tile with several rows if that pays, and with workgroups that suit the threads."""
    program, width, rows = step.program, tile.lanes[0], 1
    axis = 2 if step.lanes[2] >= 8 else 1
    # More rows pay where one is few bytes, where it is slow to unpack, or where lanes share many.
    wanted = 4 if width == 1 or width > 4 or _rows_read(program, axis) > 4 else 2
    if _words(program, tile, width) >= _ENOUGH_WORDS and wanted == 2:
        wanted = 1
    while (
        is_lanewise
        and rows < wanted
        and 4 * rows <= step.lanes[axis]
        and math.prod(step.lanes) >= 2 * rows * width * _LEAST_THREADS
        and _has_room(program, tile, 2 * rows * width)
    ):
        rows *= 2
    tile = tile._replace(lanes=(width, rows, 1) if axis == 1 else (width, 1, rows))
    across, down, deep = tile.threads(step.lanes, 0)
    is_heavy = program.has_loops or _words(program, tile, rows * width) >= _MANY_WORDS
    size = _THREADS // 2 if is_heavy or _is_small(step) else _THREADS
    x = 128 if width == 1 and across >= 1024 else 32 if across > 16 else 16 if across > 4 else 4
    if down >= 4:
        return tile._replace(workgroup=(x, size // x, 1))
    return tile._replace(workgroup=(x, 1, size // x) if deep >= 4 else (size, 1, 1))
