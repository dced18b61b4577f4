"""The kernels in CUDA C, a lane a thread."""

from __future__ import annotations

BLOCK = 256

# One module a kernel, as RawKernel is commonly used.
_KERNELS = {
    "mix": ("const unsigned* x, unsigned* y", "y[i] = ((x[i] + 7u) * 3u) ^ 0xa5a55a5au;"),
    "turn": ("const unsigned* x, unsigned* y", "y[i] = __brev(x[i] >> ((i + 33) & 31));"),
    "remix": ("unsigned* x", "x[i] = ((x[i] + 7u) * 3u) ^ 0xa5a55a5au;"),
    "sweep": (
        "const float* old, float* next",
        """float left = i > 0 ? old[i - 1] : 0.0f, right = i + 1 < n ? old[i + 1] : 0.0f;
        next[i] = 0.25f * (left + right) + 0.5f * old[i];""",
    ),
    "relax": (
        "const float* old, float* next, unsigned* moved",
        """float left = i > 0 ? old[i - 1] : 0.0f, right = i + 1 < n ? old[i + 1] : 0.0f;
        float here = old[i], value = 0.25f * (left + right) + 0.5f * here;
        next[i] = value;
        if (fabsf(value - here) > 1e-5f) *moved = 1;""",
    ),
    "add": ("int* y, const int* x, int a", "y[i] += a * x[i];"),
}

SOURCES = {
    name: f"""extern "C" __global__ void {name}({parameters}, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= n) return;
        {body}
    }}"""
    for name, (parameters, body) in _KERNELS.items()
}

END_ROUND = """
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);
extern "C" __global__ void end_round(
    unsigned long long handle, unsigned* moved, unsigned* rounds, unsigned most) {
  unsigned done = ++*rounds;
  cudaGraphSetConditional(handle, *moved && done < most);
  *moved = 0;
}
"""
