"""What differs between the languages of the C family."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from vyre_core.ir.types import DataType

_C_PRELUDE = """\
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64;
typedef float f32; typedef double f64;
"""

# One call runs the whole launch, a thread after another.
_C_ENTRY = """\
void {name}({parameters}, u32 groups_x, u32 groups_y, u32 groups_z) {{
for (u32 gz = 0; gz < groups_z; ++gz) for (u32 gy = 0; gy < groups_y; ++gy)
for (u32 gx = 0; gx < groups_x; ++gx) for (u32 lz = 0; lz < {size_z}; ++lz)
for (u32 ly = 0; ly < {size_y}; ++ly) for (u32 lx = 0; lx < {size_x}; ++lx) {{
{body}
}}
}}
"""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How to spell a kernel. The defaults give sequential C for GCC and Clang, without barriers.

    The compiler must keep subnormals, round division and square roots correctly, and never
    contract a multiplication and an addition.

    `prelude` defines `bool`, `u8` to `u64`, `i8` to `i64`, `f32` and `f64`.
    `entry` wraps the kernel, given {name}, {parameters}, {body}, {threads} and {size_x/y/z}.
    `group_id` and `thread_id` give a thread's place, for an {axis} of x, y or z.
    `global_pointer` and `workgroup_pointer` qualify pointers to those two kinds of memory.
    With `takes_offsets`, a u64 offset in elements follows each buffer in the kernel's parameters.
    `interleave` stands before a short loop to ask for several vectors at once, and `unroll` and
    `no_unroll` before a loop that is to be unrolled or not. `scalar` stands before one that must
    not be vectorised, `independent` before one whose iterations do not depend on each other, and
    `one_vector` before such a loop that is as long as a vector.
    `rarely` wraps a condition that hardly ever holds.
    `vector_load` sets the struct {a}, of 2 to 16 bytes, from the aligned pointer {p} if the mask
    {m} holds, and `vector_store` writes it there.
    A team's launch needs `grid_barrier`, and `next_round`: an expression that waits as that does,
    and gives 1 if {more} holds and the u32 at {flag}, which may be null, was set, which it then
    clears. Otherwise it gives 0, or 2 to end the launch. `context` has the type of each name that
    `entry` defines for those two.
    `primitives` replace the bodies of functions in `emit/primitives.py`, by name.
    `atomics` map a name such as "atomic_add" and a type to an expression of the pointer {p} and
    the values {a} and {b}. Pointer, values and result are unsigned words of the type's size, and
    {space} is the pointer's qualifier.
    A name that ends in "_unread" serves only where the result is not used.
    An atomic that is left out becomes a loop around `compare_exchange`.
    `reductions` map a name such as "subgroup_add" and a type to an expression of the value {a}.
    One that is left out is made of shuffles.
    """

    prelude: str = _C_PRELUDE
    entry: str = _C_ENTRY
    group_id: str = "g{axis}"
    thread_id: str = "l{axis}"
    function: str = "static inline"
    restrict: str = "__restrict__"
    global_pointer: str = ""
    workgroup_pointer: str = ""
    takes_offsets: bool = False
    interleave: str = ""
    vector_load: str = "if ({m}) {a} = *{p};"
    vector_store: str = "*{p} = {a};"
    unroll: str = ""
    no_unroll: str = ""
    scalar: str = ""
    independent: str = ""
    one_vector: str = ""
    rarely: str = "{}"
    workgroup_memory: str | None = None
    barrier: str | None = None
    grid_barrier: str | None = None
    next_round: str | None = None
    context: Mapping[str, str] = field(default_factory=dict)
    subgroup_size: int = 1
    compare_exchange: str = "__sync_val_compare_and_swap({p}, {a}, {b})"
    primitives: Mapping[str, str] = field(default_factory=dict)
    atomics: Mapping[tuple[str, DataType], str] = field(default_factory=dict)
    reductions: Mapping[tuple[str, DataType], str] = field(default_factory=dict)
