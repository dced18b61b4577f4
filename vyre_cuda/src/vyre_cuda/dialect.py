"""CUDA C++, as a dialect of core's code generator."""

from __future__ import annotations

import math

from vyre_core import DataType
from vyre_core.plugin import Dialect

PRELUDE = """\
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32;
typedef signed char i8; typedef short i16; typedef int i32;
typedef unsigned long long u64; typedef long long i64;
typedef float f32; typedef double f64;
"""

# Left to itself, NVRTC merges a vector store with the scalar ones beside it, and splits it. And it
# unpacks a vector of bytes in the branch that loads it, and so waits there before the next load.
_VECTORS = """\
template <class V> static __device__ __forceinline__ void vy_store(V* target, const V& vector) {
  const u64 p = __cvta_generic_to_global(target);
  u32 w[4];
  memcpy(w, &vector, sizeof(V));
  if (sizeof(V) == 16)
    asm("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
        :: "l"(p), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory");
  else if (sizeof(V) == 8)
    asm("st.global.v2.u32 [%0], {%1, %2};" :: "l"(p), "r"(w[0]), "r"(w[1]) : "memory");
  else
    *target = vector;
}
template <class V>
static __device__ __forceinline__ void vy_load(V& vector, const V* source, bool m) {
  if (sizeof(V) == 16 && sizeof(vector.lane[0]) < 4) {
    u32 w[4] = {0};
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
        " @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
        : "l"(__cvta_generic_to_global(source)), "r"((u32)m) : "memory");
    memcpy(&vector, w, sizeof(V));
  } else if (m) {
    vector = *source;
  }
}
"""

# From sm_80 on, one instruction combines a word of each lane. Thirds of a u64 add up within words.
_REDUCTIONS = """\
#if __CUDA_ARCH__ >= 800
#define VY_REDUCE(op, step) return __reduce_##op##_sync(~0u, a)
#else
#define VY_REDUCE(op, step) \\
  for (int d = 16; d; d /= 2) { const T b = __shfl_xor_sync(~0u, a, d); a = step; } return a
#endif
#define VY_OVER_LANES template <class T> static __device__ __forceinline__ T
VY_OVER_LANES vy_subgroup_add(T a) { VY_REDUCE(add, a + b); }
VY_OVER_LANES vy_subgroup_min(T a) { VY_REDUCE(min, min(a, b)); }
VY_OVER_LANES vy_subgroup_max(T a) { VY_REDUCE(max, max(a, b)); }
VY_OVER_LANES vy_subgroup_add64(T a) {
  T total = 0;
  for (int k = 0; k < 64; k += 22) total += (T)vy_subgroup_add((u32)(a >> k) & 0x3fffff) << k;
  return total;
}
"""

# Floats of one sign are ordered as their bits are, so no loop is needed: after one, ptxas may not
# gather the lanes again. Whoever overwrites a NaN puts it back.
_EXTREMES = """\
template <class S, class U>
static __device__ __forceinline__ U vy_extreme(U* p, U a, bool is_max, U nan) {
  const U infinity = nan & nan << 1 & ~(U)0 >> 1;
  U old = a;
  if (a != nan && (S)a < 0) old = is_max ? atomicMin(p, a) : atomicMax(p, a);
  else if (a != nan) old = is_max ? atomicMax((S*)p, (S)a) : atomicMin((S*)p, (S)a);
  if ((old & ~(U)0 >> 1) > infinity) atomicExch(p, nan);
  return old;
}
"""

# In a graph a kernel may be started before the one ahead of it has ended, which hides the gap
# between them. So it first waits for that one's results, and then lets the next one start.
WAIT_FOR_THE_ONE_AHEAD = """\
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
"""
_ENTRY = (
    'extern "C" __global__ void __launch_bounds__({threads}) {name}({parameters}) {{\n'
    + WAIT_FOR_THE_ONE_AHEAD
    + "{body}\n}}\n"
)

_PRIMITIVES = {
    "word32": "return __float_as_uint(a);",
    "real32": "return __uint_as_float(a);",
    "word64": "return __double_as_longlong(a);",
    "real64": "return __longlong_as_double(a);",
    "clz32": "return __clz(a);",
    "clz64": "return __clzll(a);",
    "popcount32": "return __popc(a);",
    "popcount64": "return __popcll(a);",
    "reverse32": "return __brev(a);",
    "reverse64": "return __brevll(a);",
    "mulhi64": "return __umul64hi(a, b);",
    "shuffle32": "return __shfl_sync(~0u, a, lane);",
    "shuffle64": "return __shfl_sync(~0u, a, lane);",
    # NVRTC 12.9 and 13.0 lose the wrap-around of a 16-bit negation: -(-32768) comes out as 32768.
    # They cannot see through this, and so do all arithmetic in 32 bits.
    "before_narrowing": 'asm("" : "+r"(a)); return a;',
    "from_f16": 'f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a)); return r;',
    "to_f16": 'u16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a)); return a!=a ? 0x7E00 : r;',
    "ballot": "return __ballot_sync(~0u, a);",
}


def _atomics() -> dict[tuple[str, DataType], str]:
    table = {}
    for dtype in (DataType.U32, DataType.I32, DataType.U64, DataType.I64):
        table["atomic_sub", dtype] = "atomicAdd({p}, 0 - {a})"
        for op in ("add", "and", "or", "xor"):
            table[f"atomic_{op}", dtype] = f"atomic{op.title()}({{p}}, {{a}})"
        for op in ("min", "max"):
            table[f"atomic_{op}", dtype] = f"atomic{op.title()}(({dtype}*){{p}}, ({dtype}){{a}})"
    for dtype in (DataType.F32, DataType.F64):
        add = f"atomicAdd(({dtype}*){{p}}, vy_real{dtype.bits}({{a}}))"
        table["atomic_add", dtype] = f"vy_word{dtype.bits}({add})"
        nan = f"({dtype.unsigned}){dtype.to_bits(math.nan):#x}ull"
        for op in ("min", "max"):
            given = f"{{p}}, {{a}}, {int(op == 'max')}, {nan}"
            table[f"atomic_{op}_unread", dtype] = f"vy_extreme<i{dtype.bits}>({given})"
    for dtype in {dtype for _, dtype in table}:
        table["atomic_store", dtype] = table["atomic_exchange", dtype] = "atomicExch({p}, {a})"
    return table


def _reductions() -> dict[tuple[str, DataType], str]:
    table = {}
    for signed in (DataType.I32, DataType.I64):
        wide = "64" * (signed.bits == 64)
        for dtype in (signed, signed.unsigned):
            table["subgroup_add", dtype] = (
                f"({dtype})vy_subgroup_add{wide}(({dtype.unsigned}){{a}})"
            )
            for op in () if wide else ("subgroup_min", "subgroup_max"):
                table[op, dtype] = f"vy_{op}(({dtype}){{a}})"
    return table


CUDA = Dialect(
    prelude=PRELUDE + _VECTORS + _REDUCTIONS + _EXTREMES,
    entry=_ENTRY,
    group_id="blockIdx.{axis}",
    thread_id="threadIdx.{axis}",
    function="static __device__ __forceinline__",
    # Restrict would allow loads that take memory to be constant for as long as the kernel lives.
    # It is not, in a kernel that starts early or that runs several steps.
    restrict="",
    vector_load="vy_load({a}, {p}, {m});",
    vector_store="vy_store({p}, {a});",
    unroll="#pragma unroll",
    no_unroll="#pragma unroll 1",
    workgroup_memory="__shared__ __align__(16)",
    barrier="__syncthreads();",
    subgroup_size=32,
    compare_exchange="atomicCAS({p}, {a}, {b})",
    primitives=_PRIMITIVES,
    atomics=_atomics(),
    reductions=_reductions(),
)
