"""With one or two axes, a workgroup loads a tile, runs its rounds in registers, and stores it."""

from __future__ import annotations

from dataclasses import replace

from vyre_core.ir.node import ROLLED, Node
from vyre_core.ir.program import Program
from vyre_core.ir.terms import apply, number, variable
from vyre_core.tiling.conditions import with_cheap_conditions
from vyre_core.tiling.frame import Frame
from vyre_core.tiling.neighbours import passed_rows
from vyre_core.tiling.patch import Patch
from vyre_core.tiling.stencil import reads
from vyre_core.tiling.sweep import Sweep, When


def in_blocks(frame: Frame) -> Program:
    """The program of a launch."""
    inside, anywhere = (_tile(Patch(frame, is_interior)) for is_interior in (True, False))
    return frame.program([Node.if_then_else(frame.is_interior(), inside, anywhere)])


def _tile(patch: Patch) -> list[Node]:
    frame, outside = patch.frame, patch.body
    loaded = [patch.loaded(field) for field in range(len(frame.stencil.fields))]
    held = [tuple([tuple([frame.let(v, outside) for v in row]) for row in each]) for each in loaded]
    counter, patch.body = variable(frame.name()), []
    stages = frame.interior.stages if patch.is_interior else frame.stencil.stages
    barriers = sum(bool(passed_rows(reads(stage), frame.tile.rows)) for stage in stages)
    turn, now = counter if barriers % 2 else number(0), list(held)
    for place in range(len(stages)):
        when = When(place, counter, frame.adders(place, counter))
        patch.body += when.adders.start()
        sweep = Sweep(patch, when, lambda k, _: now[k], apply("bitand", turn, 1))
        for field, plane in sweep.results().items():
            now[field] = plane
        patch.body += when.adders.end()
        turn = apply("add", turn, sweep.has_barrier)
    for field in frame.stencil.written:
        patch.assign(held[field], now[field])
    rounds = replace(Node.loop(counter.name, number(0), frame.count, patch.body), mode=ROLLED)
    outside += with_cheap_conditions(frame, rounds)
    patch.body = outside
    patch.store({field: held[field] for field in frame.stencil.written})
    return outside
