"""Writes a persistent kernel: one launch that runs several steps and their loops.

Each step's ordinary code becomes a device function. The kernel's threads share out the threads
that the step's own launch would have had, and a barrier stands where a launch would have ended.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from vyre_core import Program
from vyre_core.plugin import (
    Binding,
    Dispatch,
    KernelSource,
    Loop,
    Variant,
    dispatches,
    generate,
    specialise,
)
from vyre_cuda.dialect import CUDA
from vyre_cuda.gather import GATHER_FUNCTION
from vyre_cuda.kernels import Argument, Scalar
from vyre_cuda.memory import pointer
from vyre_cuda.team import TEAM_SOURCE

_INLINE = replace(
    CUDA,
    prelude="",
    entry=CUDA.function + " void run({parameters}, uint3 group, uint3 thread) {{\n{body}\n}}",
    group_id="group.{axis}",
    thread_id="thread.{axis}",
)


@lru_cache(256)
def _inline(program: Program, variant: Variant) -> KernelSource:
    return generate(program, _INLINE, variant)


def threads_for(step: Dispatch) -> int:
    """The threads that a step has work for."""
    step, variant = specialise(step)
    source = _inline(step.program, variant)
    if variant.schedule != "plain":
        return -(-(step.lanes[0] - 1) // source.lanes_per_thread) + 1
    return math.prod((*source.groups(step.lanes), *source.threads))


def needs_a_block(program: Program) -> bool:
    """Whether each of the program's workgroups must be one whole block."""
    return "barrier" in program.ops or program.workgroup_bytes > 0


class PersistentKernel:
    """The `text` of a kernel for some steps, and the `arguments` that follow its first two.

    Those two are the team's state and the cancel word. `gather` gives the arguments of
    `vy_gather`, to end with. The text depends on no size, count or address.
    """

    def __init__(
        self,
        steps: Sequence[Dispatch | Loop],
        is_grid: bool,
        most_threads: int,
        gather: Sequence[int] = (),
    ) -> None:
        self.arguments: list[Argument] = []
        self._parameters = ["u32* state", "const u32* cancel"]
        self._spaces: dict[KernelSource, str] = {}
        parts = [self._step(step, "0") for step in steps]
        if gather:
            types = ("u8*", "const vy_piece*", "u32", "u32*")
            target, pieces, *rest = map(self._parameter, types, gather)
            # The table arrives while the steps run.
            parts[0] = f'asm("prefetch.global.L1 [%0];" :: "l"({pieces}));\n{parts[0]}'
            parts.append(f"vy_gather({', '.join([target, pieces, *rest])});")
        names = dict.fromkeys(source.name.removeprefix("vyre_kernel") for source in self._spaces)
        self.name = f"vyre_{'grid' if is_grid else 'block'}{''.join(names)}"
        self.text = "\n".join(
            [
                f"#define VY_GRID {int(is_grid)}",
                CUDA.prelude + TEAM_SOURCE + GATHER_FUNCTION,
                *(f"namespace {space} {{{code.text}\n}}" for code, space in self._spaces.items()),
                f'extern "C" __global__ void __launch_bounds__({most_threads}) {self.name}(',
                f"    {', '.join(self._parameters)}) {{",
                "vy_team team(state, cancel);",
                "\nteam.sync();\n".join(parts),
                "}",
            ]
        )

    def _parameter(self, ctype: str, value: Argument) -> str:
        name = f"a{len(self.arguments)}"
        self._parameters.append(f"{ctype} {name}")
        self.arguments.append(value)
        return name

    def _word(self, word: Binding) -> str:
        return self._parameter("u32*", pointer(word))

    def _step(self, step: Dispatch | Loop, round_index: str) -> str:
        return self._loop(step) if isinstance(step, Loop) else self._dispatch(step, round_index)

    def _loop(self, loop: Loop) -> str:
        times = self._parameter("u32", loop.times)
        done, flag = f"rounds_{times}", self._word(loop.flag) if loop.flag else "nullptr"
        body = "\nteam.sync();\n".join(self._step(step, done) for step in loop.body)
        lines = [f"if (team.thread == 0) *{flag} = 0;", "team.sync();"] if loop.flag else []
        lines += [f"u32 {done} = 0;", "for (;;) {", body, f"const bool more = ++{done} < {times};"]
        # Rounds that loop may be long, and then every one of them looks for Ctrl-C.
        if not loop.flag and not any(step.program.has_loops for step in dispatches(loop.body)):
            lines.append("if (!team.tick()) { team.sync(); if (more) continue; break; }")
        lines += [
            f"const u32 verdict = team.turn({flag}, more);",
            "if (verdict == VY_CANCELLED) return;",
            "if (verdict == VY_STOP) break;",
            "}",
        ]
        if loop.rounds:
            lines.append(f"if (team.thread == 0) *{self._word(loop.rounds)} = {done};")
        return "\n".join(lines)

    def _dispatch(self, step: Dispatch, round_index: str) -> str:
        step, variant = specialise(step)
        program, source = step.program, _inline(step.program, variant)
        space = self._spaces.setdefault(source, f"step{len(self._spaces)}")
        arguments = []
        for binding in step.bindings:
            arguments.append(self._parameter(f"{binding.dtype.unsigned}*", pointer(binding)))
            arguments.append(self._parameter("u32", binding.length))
        for scalar, offset in zip(program.scalars, step.scalar_offsets, strict=True):
            arguments.append(self._parameter(str(scalar.dtype.unsigned), Scalar(offset)))
        is_flat = step.lanes[1:] == (1, 1)
        x = self._parameter("u32", step.lanes[0])
        y, z = ("1" if is_flat else self._parameter("u32", count) for count in step.lanes[1:])
        if step.limit:
            x = f"min({x}, *{self._word(step.limit)})"
        size_x, size_y, size_z = source.threads
        size, width = size_x * size_y * size_z, source.lanes_per_thread
        total = f"gx * gy * (({z} + {size_z - 1}) / {size_z}) * {size}"
        if variant.schedule != "plain":
            total = f"(lanes + {2 * width - 2}) / {width}"
        place = "g, 0, 0" if is_flat else "g % gx, g / gx % gy, g / gx / gy"
        return "\n".join(
            [
                f"{{ const u32 lanes = {x};",
                f"const u32 gx = (lanes + {size_x - 1}) / {size_x}, "
                f"gy = ({y} + {size_y - 1}) / {size_y};",
                "#pragma unroll 1",
                f"for (u32 t = team.thread; t < {total}; t += team.size) {{",
                f"const u32 g = t / {size}, r = t % {size};",
                f"{space}::run({', '.join([*arguments, 'lanes', y, z, round_index])}, 0, 0,",
                f"  make_uint3({place}),",
                f"  make_uint3(r % {size_x}, r / {size_x} % {size_y}, r / {size_x * size_y}));",
                # The block's next workgroup reuses the same shared memory.
                "__syncthreads(); }}" if needs_a_block(program) else "}}",
            ]
        )
