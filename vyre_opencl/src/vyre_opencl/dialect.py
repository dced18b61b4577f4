"""OpenCL C 1.2, as a dialect of core's code generator."""

from __future__ import annotations

from vyre_core import DataType
from vyre_core.plugin import Dialect

_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#pragma OPENCL EXTENSION cl_khr_global_int32_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_global_int32_extended_atomics : enable
#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_local_int32_extended_atomics : enable
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
typedef char i8; typedef short i16; typedef int i32; typedef long i64; typedef float f32;
enum { vy_x, vy_y, vy_z };
#ifdef __clang__
#define VY_RARELY(a) __builtin_expect(a, 0)
#else
#define VY_RARELY(a) (a)
#endif
"""

_ENTRY = """\
__kernel __attribute__((reqd_work_group_size({size_x}, {size_y}, {size_z})))
void {name}({parameters}) {{
{body}
}}
"""


def _primitives() -> dict[str, str]:
    """OpenCL's functions are overloaded, so one body serves both widths."""
    same = {name: f"{name}(a)" for name in ("clz", "popcount", "sqrt", "floor", "ceil", "trunc")}
    calls = same | {"abs": "fabs(a)", "fma": "fma(a, b, c)"}
    table = {f"{name}{bits}": call for name, call in calls.items() for bits in (32, 64)}
    table |= {"word32": "as_uint(a)", "real32": "as_float(a)", "mulhi64": "mul_hi(a, b)"}
    table |= {"word64": "as_ulong(a)", "real64": "as_double(a)"}
    # PoCL's rint is undefined for NaNs and infinities. Adding a number this large rounds as well.
    for bits, whole in ((32, "0x1p23f"), (64, "0x1p52")):
        table[f"round{bits}"] = f"fabs(a) < {whole} ? copysign(fabs(a) + {whole} - {whole}, a) : a"
    return {name: f"return {call};" for name, call in table.items()}


def _atomics() -> dict[tuple[str, DataType], str]:
    table = {}
    for dtype in (DataType.U32, DataType.I32, DataType.U64, DataType.I64):
        for op in ("add", "sub", "and", "or", "xor"):
            table[f"atomic_{op}", dtype] = f"atom_{op}({{p}}, {{a}})"
        for op in ("min", "max"):
            table[f"atomic_{op}", dtype] = f"atom_{op}(({{space}} {dtype}*){{p}}, ({dtype}){{a}})"
        table["atomic_store", dtype] = table["atomic_exchange", dtype] = "atom_xchg({p}, {a})"
    return table


OPENCL = Dialect(
    prelude=_PRELUDE,
    entry=_ENTRY,
    group_id="(u32)get_group_id(vy_{axis})",
    thread_id="(u32)get_local_id(vy_{axis})",
    function="static inline __attribute__((always_inline))",
    restrict="restrict",
    global_pointer="__global",
    workgroup_pointer="__local",
    # A sub-buffer cannot start at any element.
    takes_offsets=True,
    interleave="#pragma clang loop interleave_count(4)",
    unroll="#pragma unroll",
    no_unroll="#pragma unroll 1",
    scalar="#pragma clang loop vectorize(disable) unroll(disable)",
    independent="#pragma clang loop vectorize(assume_safety)",
    one_vector="#pragma clang loop vectorize(assume_safety) interleave_count(1) unroll(disable)",
    rarely="VY_RARELY({})",
    workgroup_memory="__local",
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    compare_exchange="atom_cmpxchg({p}, {a}, {b})",
    primitives=_primitives(),
    atomics=_atomics(),
)
