"""The programs in plain CUDA C, a cell a thread. Each takes its arrays, their side, the round."""

SOURCE = """
#define KERNEL extern "C" __global__ void
#define IN const float* __restrict__
#define OUT float* __restrict__
#define CELL_2D \\
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y; \\
  if (x >= n || y >= n) return; \\
  const int i = y * n + x
#define CELL_3D \\
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y; \\
  const int z = blockIdx.z * blockDim.z + threadIdx.z; \\
  if (x >= n || y >= n || z >= n) return; \\
  const int i = (z * n + y) * n + x

KERNEL jacobi(IN a, OUT b, int n) {
  CELL_2D;
  if (0 < x && x < n - 1 && 0 < y && y < n - 1)
    b[i] = 0.2f * (a[i] + a[i - 1] + a[i + 1] + a[i + n] + a[i - n]);
}

KERNEL jacobi64(const double* __restrict__ a, double* __restrict__ b, int n) {
  CELL_2D;
  if (0 < x && x < n - 1 && 0 < y && y < n - 1)
    b[i] = 0.2 * (a[i] + a[i - 1] + a[i + 1] + a[i + n] + a[i - n]);
}

KERNEL heat(IN a, OUT b, int n) {
  CELL_3D;
  if (0 < x && x < n - 1 && 0 < y && y < n - 1 && 0 < z && z < n - 1) {
    const float around = a[i - 1] + a[i + 1] + a[i - n] + a[i + n];
    b[i] = 0.4f * a[i] + 0.1f * (around + a[i - n * n] + a[i + n * n]);
  }
}

KERNEL magnetic(IN ez, OUT hx, OUT hy, int n) {
  CELL_2D;
  if (y < n - 1) hx[i] -= 0.5f * (ez[i + n] - ez[i]);
  if (x < n - 1) hy[i] += 0.5f * (ez[i + 1] - ez[i]);
}

KERNEL electric(OUT ez, IN hx, IN hy, int n) {
  CELL_2D;
  if (x > 0 && y > 0) ez[i] += 0.5f * ((hy[i] - hy[i - 1]) - (hx[i] - hx[i - n]));
}

KERNEL life(const unsigned char* __restrict__ a, unsigned char* __restrict__ b, int n) {
  CELL_2D;
  const int rows[] = {y ? y - 1 : n - 1, y, y + 1 < n ? y + 1 : 0};
  const int columns[] = {x ? x - 1 : n - 1, x, x + 1 < n ? x + 1 : 0};
  int count = 0;
  for (int j = 0; j < 3; ++j)
    for (int k = 0; k < 3; ++k)
      if (j != 1 || k != 1) count += a[rows[j] * n + columns[k]];
  b[i] = count == 3 || (count == 2 && a[i] == 1);
}

KERNEL scale(IN a, OUT b, int n) {
  CELL_2D;
  b[i] = 0.99f * a[i] + 0.01f;
}

static __device__ float laplacian(IN a, int y, int x, int n) {
  const float across = a[y * n + (x + n - 1) % n] + a[y * n + (x + 1) % n];
  return across + a[(y + n - 1) % n * n + x] + a[(y + 1) % n * n + x] - 4.0f * a[y * n + x];
}

KERNEL gray_scott(IN u, IN v, OUT u2, OUT v2, int n) {
  CELL_2D;
  const float reaction = u[i] * v[i] * v[i];
  u2[i] = u[i] + (0.16f * laplacian(u, y, x, n) - reaction + 0.04f * (1.0f - u[i]));
  v2[i] = v[i] + (0.08f * laplacian(v, y, x, n) + reaction - 0.1f * v[i]);
}

KERNEL gray_scott_pairs(const float2* __restrict__ a, float2* __restrict__ b, int n) {
  CELL_2D;
  const float2 here = a[i], west = a[y * n + (x + n - 1) % n], east = a[y * n + (x + 1) % n];
  const float2 north = a[(y + n - 1) % n * n + x], south = a[(y + 1) % n * n + x];
  const float u = here.x, v = here.y, reaction = u * v * v;
  const float spread_u = west.x + east.x + north.x + south.x - 4.0f * u;
  const float spread_v = west.y + east.y + north.y + south.y - 4.0f * v;
  b[i] = make_float2(u + (0.16f * spread_u - reaction + 0.04f * (1.0f - u)),
                     v + (0.08f * spread_v + reaction - 0.1f * v));
}

KERNEL wave(IN now, OUT then, int n) {
  CELL_3D;
  const float weights[] = {1.6f, -0.2f, 0.025f, -0.002f};
  float total = -8.538f * now[i];
  for (int r = 1; r < 5; ++r) {
    float sum = (x >= r ? now[i - r] : 0) + (x + r < n ? now[i + r] : 0);
    sum = sum + (y >= r ? now[i - r * n] : 0) + (y + r < n ? now[i + r * n] : 0);
    sum = sum + (z >= r ? now[i - r * n * n] : 0) + (z + r < n ? now[i + r * n * n] : 0);
    total += weights[r - 1] * sum;
  }
  then[i] = 2.0f * now[i] - then[i] + 0.1f * total;
}

KERNEL source(OUT u, int n, int round) { u[(40 * n + 50) * n + 60] += round; }

KERNEL receive(IN u, OUT record, int n, int round) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  if (x < n) record[round * n + x] = u[(30 * n + 50) * n + x];
}

KERNEL lattice(IN f, OUT g, int n) {
  CELL_2D;
  const int east[] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, south[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
  float pulled[9], total = 0;
  for (int k = 0; k < 9; ++k)
    total += pulled[k] = f[(k * n + (y - south[k] + n) % n) * n + (x - east[k] + n) % n];
  for (int k = 0; k < 9; ++k) g[k * n * n + i] = pulled[k] + 0.6f * (0.111f * total - pulled[k]);
}

KERNEL clamped(IN a, OUT b, int n) {
  CELL_2D;
  const float across = a[i] + a[y * n + max(x - 1, 0)] + a[y * n + min(x + 1, n - 1)];
  b[i] = 0.2f * (across + a[min(y + 1, n - 1) * n + x] + a[max(y - 1, 0) * n + x]);
}

// The graph tests for no convergence, and so sets no flag.
KERNEL plate(IN a, OUT b, int n) {
  CELL_2D;
  if (y > 0)
    b[i] = 0.25f * (a[i - n] + (y < n - 1 ? a[i + n] : 0) + (x > 0 ? a[i - 1] : 0) +
                    (x < n - 1 ? a[i + 1] : 0));
}
"""
