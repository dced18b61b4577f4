"""Spells a team's program, which runs several steps and their repeats, as a persistent kernel."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

from vyre_core import Program
from vyre_core.plugin import Dialect, KernelSource, generate
from vyre_cuda.dialect import CUDA, WAIT_FOR_THE_ONE_AHEAD
from vyre_cuda.gather import GATHER_FUNCTION
from vyre_cuda.team import TEAM_SOURCE

_ENTRY = """\
extern "C" __global__ void __launch_bounds__({threads}) {name}(
    {parameters}, u32* state, const u32* cancel%s) {{
%s  vy_team own(state, cancel), *team = &own;
%s
}}
"""

_GATHER_PARAMETERS = ", u8* target, const vy_piece* pieces, u32 count, u32* done"
# The table of pieces arrives while the steps run.
_THEN_GATHER = """\
  asm("prefetch.global.L1 [%0];" :: "l"(pieces));
{body}
  team->sync();
  vy_gather(target, pieces, count, done);"""


@lru_cache(256)
def persistent_source(program: Program, is_grid: bool, gathers: bool) -> KernelSource:
    """A kernel whose last parameters are the team's state and the cancel word.

    If it `gathers`, those of `vy_gather` follow, which it ends with.
    """
    return generate(program, _dialect(is_grid, gathers))


@cache
def _dialect(is_grid: bool, gathers: bool) -> Dialect:
    parameters, body = (_GATHER_PARAMETERS, _THEN_GATHER) if gathers else ("", "{body}")
    return replace(
        CUDA,
        prelude=f"#define VY_GRID {int(is_grid)}\n{CUDA.prelude}{TEAM_SOURCE}{GATHER_FUNCTION}",
        entry=_ENTRY % (parameters, "" if is_grid else WAIT_FOR_THE_ONE_AHEAD, body),
        group_id=CUDA.group_id if is_grid else "0",
        grid_barrier="team->sync();",
        next_round="team->next_round({flag}, {more})",
        context={"team": "vy_team*"},
    )
