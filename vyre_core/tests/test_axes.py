"""Programs of two and three axes fuse, loop in registers and get fast code, however spelled."""

import numpy as np
import pytest

import vyre_core as vy

RNG = np.random.default_rng(0)
Read, Write = vy.Read2[vy.f32], vy.Write2[vy.f32]


@pytest.fixture(params=["gpu", "cpu"])
def fast(request):
    with vy.open_backend("reference", optimize=True, check=True, lower=request.param) as opened:
        yield opened


def run(backend, steps, read):
    before = backend.stats().launches
    return backend.run(steps, read), backend.stats().launches - before


@vy.kernel
def double(x: vy.ReadWrite2[vy.u32]):
    i, j = vy.gid_x(), vy.gid_y()
    x[j, i] *= 2


@vy.kernel
def bump(x: vy.ReadWrite3[vy.u32]):
    i, j, k = vy.gid_x(), vy.gid_y(), vy.gid_z()
    x[k, j, i] = x[k, j, i] * 3 + vy.u32(vy.round_index())


@vy.kernel
def mix_planes(f: vy.ReadWrite3[vy.u32]):
    x, y = vy.gid_x(), vy.gid_y()
    f[0, y, x], f[1, y, x] = f[1, y, x], f[0, y, x] + f[1, y, x]


@vy.kernel
def double_flat(a: vy.ReadWrite[vy.u32], w: vy.i32):
    a[vy.gid_y() * w + vy.gid_x()] *= 2


@vy.kernel
def transpose(a: vy.Read2[vy.u32], b: vy.Write2[vy.u32]):
    x, y = vy.gid_x(), vy.gid_y()
    b[y, x] = a[x, y]


def test_maps_of_two_axes_are_one_launch(fast):
    host = RNG.integers(0, 99, (5, 12), np.uint32)
    x = fast.array(host)
    (got,), launches = run(fast, [double.step(x)] * 3, [x])
    assert (got.tolist(), launches) == ((host * 8).tolist(), 1)


def test_a_repeat_of_three_axes_runs_in_registers(fast):
    host = RNG.integers(0, 99, (2, 3, 8), np.uint32)
    x = fast.array(host)
    steps = [vy.repeat([bump.step(x)], 4)]
    (got,), launches = run(fast, steps, [x])
    assert (got.tolist(), launches) == ((host * 81 + 9 + 6 + 3).tolist(), 1)
    assert "4 rounds in registers" in fast.explain(steps)


def test_a_constant_leading_index_leaves_each_lane_its_own_elements(fast):
    f = fast.array(np.ones((2, 3, 8), np.uint32))
    (got,), launches = run(fast, [vy.repeat([mix_planes.step(f, lanes=(8, 3))], 6)], [f])
    assert (np.unique(got[0]).tolist(), np.unique(got[1]).tolist(), launches) == ([13], [21], 1)


def test_a_flat_index_fuses_only_with_a_stride_that_keeps_rows_apart(fast):
    a = fast.array(np.ones(40, np.uint32))
    (got,), launches = run(fast, [double_flat.step(a, 10, lanes=(8, 4))] * 2, [a])
    assert (got.tolist(), launches) == (([4] * 8 + [1] * 2) * 4, 1)
    assert "two lanes may use one" in fast.explain([double_flat.step(a, 7, lanes=(8, 4))] * 2)


def test_a_transpose_waits_for_the_step_before_it(fast):
    host = RNG.integers(0, 99, (8, 8), np.uint32)
    a, b = fast.array(host), fast.zeros((8, 8), vy.u32)
    steps = [double.step(a), transpose.step(a, b)]
    assert np.array_equal(fast.run(steps, [b])[0], 2 * host.T)
    assert "'a' is written, and also used across lanes" in fast.explain(steps)


def test_a_kernel_may_have_eleven_arrays_of_three_axes(fast):
    r, w = vy.Read3[vy.u32], vy.Write3[vy.u32]

    @vy.kernel
    def total(a: r, b: r, c: r, d: r, e: r, f: r, g: r, h: r, i: r, j: r, out: w):
        at = vy.gid_z(), vy.gid_y(), vy.gid_x()
        out[at] = a[at] + b[at] + c[at] + d[at] + e[at] + f[at] + g[at] + h[at] + i[at] + j[at]

    hosts = [RNG.integers(0, 99, (2, 3, 4 + extra), np.uint32) for extra in range(10)]
    out = fast.zeros((2, 3, 4), vy.u32)
    total(*map(fast.array, hosts), out, over=out)
    assert np.array_equal(out.numpy(), sum(host[:, :, :4] for host in hosts))


@vy.kernel
def guarded(a: Read, b: Write):
    x, y = vy.gid_x(), vy.gid_y()
    if 0 < x < a.shape[1] - 1 and 0 < y < a.shape[0] - 1:
        b[y, x] = a[y - 1, x] + a[y, x + 1]


@vy.kernel
def returning(a: Read, b: Write):
    x, y = vy.gid_x(), vy.gid_y()
    if x == 0 or y == 0 or x == a.shape[1] - 1 or y == a.shape[0] - 1:
        return
    b[y, x] = a[y - 1, x] + a[y, x + 1]


@vy.kernel
def clamped(a: Read, b: Write):
    x, y = vy.gid_x(), vy.gid_y()
    b[y, x] = a[max(y - 1, 0), x] + a[y, min(x + 1, a.shape[1] - 1)]


@vy.kernel
def wrapped(a: Read, b: Write):
    x, y = vy.gid_x(), vy.gid_y()
    h, w = a.shape
    b[y, x] = a[(y - 1) % h, x] + a[y, (x + 1) % w]


@vy.func
def beside(a: Read, x: vy.i32, y: vy.i32, dx: vy.i32, dy: vy.i32) -> vy.f32:
    row = y + dy
    return vy.padded(a)[row, x + dx]


@vy.kernel
def helped(a: Read, b: Write):
    x, y = vy.gid_x(), vy.gid_y()
    b[y, x] = beside(a, x, y, 0, -1) + beside(a, x, y, 1, 0)


@vy.kernel
def inner(a: Read, b: Write):
    x, y = vy.gid_x() + 1, vy.gid_y() + 1
    b[y, x] = a[y - 1, x] + a[y, x + 1]


@vy.kernel
def flat(a: vy.Read[vy.f32], b: vy.Write[vy.f32], w: vy.i32):
    at = (vy.gid_y() + 1) * w + vy.gid_x() + 1
    b[at] = a[at - w] + a[at + 1]


def step_of(kernel, a, b):
    h, w = a.shape
    if kernel is flat:
        return flat.step(a.reshape(-1), b.reshape(-1), w, lanes=(w - 2, h - 2))
    return kernel.step(a, b, lanes=(w - 2, h - 2) if kernel is inner else (w, h))


SPELLINGS = [guarded, returning, clamped, wrapped, helped, inner, flat]


@pytest.mark.parametrize("kernel", SPELLINGS, ids=lambda kernel: kernel.program.name)
def test_every_spelling_of_a_stencil_gets_an_interior_and_vectors(fast, kernel):
    text = fast.explain([step_of(kernel, *(fast.empty((2048, 2048), vy.f32) for _ in "ab"))])
    assert "no checks in the interior" in text
    assert ("4 x 2 a thread" in text) == (not fast.device.cpu_cores)
    host = RNG.random((6, 12), np.float32)
    b = fast.zeros(host.shape, vy.f32)
    (got,) = fast.run([step_of(kernel, fast.array(host), b)], [b])
    assert np.array_equal(got[1:-1, 1:-1], host[:-2, 1:-1] + host[1:-1, 2:])


@pytest.mark.parametrize("kernel", [clamped, wrapped], ids=["clamped", "wrapped"])
def test_the_interior_neither_clamps_nor_wraps(kernel):
    with vy.open_backend("reference", lower="gpu") as gpu:
        step = step_of(kernel, *(gpu.empty((2048, 2048), vy.f32) for _ in "ab"))
        interior, edges = gpu.explain([step], after="interior").split("\n    else:\n")
    signs = ("min(", "max(", " % ")
    assert any(sign in edges for sign in signs)
    assert not any(sign in interior for sign in signs)


def test_a_step_may_give_the_shapes_of_handles_after_its_scalars(fast):
    x = fast.array(np.arange(6, dtype=np.uint32))
    step = vy.ResidentDispatchStep(double.program, [x.handle], lanes=(3, 1), scalars=[2, 3])
    assert fast.run([step], [x])[0].tolist() == [0, 2, 4, 3, 4, 5]


@vy.kernel
def box(a: vy.Read2[vy.u32], b: vy.Write2[vy.u32]):
    x, y = vy.gid_x(), vy.gid_y()
    top, bottom, total = max(y - 1, 0), min(y + 2, a.shape[0]), vy.u32(0)
    for j in range(top, bottom):
        for i in range(x - 1, x + 2):
            if i != x or j != y:
                total += vy.padded(a)[j, i] + 1
    b[y, x] = total


def test_loops_over_a_lanes_neighbours_are_unrolled(fast):
    text = fast.explain([box.step(*(fast.empty((2048, 2048), vy.u32) for _ in "ab"))])
    assert "no checks in the interior" in text
    host = RNG.integers(0, 99, (5, 8), np.uint32)
    b, around = (
        fast.zeros(host.shape, vy.u32),
        np.pad(np.pad(host, [(0, 0), (1, 1)]) + 1, [(1, 1), (0, 0)]),
    )
    box(fast.array(host), b)
    boxes = np.lib.stride_tricks.sliding_window_view(around, (3, 3))
    assert np.array_equal(b.numpy(), boxes.sum(axis=(2, 3)) - host - 1)


@pytest.mark.parametrize(
    ("centre", "count"), [(5, 3), (2**31 - 3, 3), (2**31 - 2, 0), (-(2**31), 0)]
)
def test_such_a_loop_is_empty_if_a_bound_wraps_around(fast, centre, count):
    @vy.kernel
    def visit(seen: vy.ReadWrite[vy.u32], centre: vy.i32):
        for i in range(centre - 1, centre + 2):
            seen[i - centre + 1] += 1

    seen = fast.zeros(3, vy.u32)
    assert fast.run([visit.step(seen, centre, lanes=1)], [seen])[0].sum() == count


def test_a_place_that_is_built_from_workgroups_fuses(fast):
    @vy.kernel(workgroup=(4, 2))
    def by_groups(a: vy.ReadWrite2[vy.u32]):
        x = vy.workgroup_id_x() * vy.workgroup_size_x() + vy.local_id_x()
        y = vy.local_id_y() + vy.workgroup_size_y() * vy.workgroup_id_y()
        a[y, x] += vy.u32(10 * y + x)

    a = fast.zeros((3, 9), vy.u32)
    (got,), launches = run(fast, [by_groups.step(a), double.step(a)], [a])
    assert (got.tolist(), launches) == ([[20 * y + 2 * x for x in range(9)] for y in range(3)], 1)


def test_fused_steps_with_one_stride_keep_their_vectors():
    with vy.open_backend("reference", optimize=True, lower="gpu") as gpu:
        step = double_flat.step(gpu.empty(1 << 22, vy.u32), 2048, lanes=(2048, 2048))
        assert "fused, 4 x 2 a thread" in gpu.explain([step, step])


def test_explain_says_where_checks_remain(fast):
    @vy.kernel
    def gather(a: vy.Read2[vy.u32], b: vy.Write2[vy.u32]):
        x, y = vy.gid_x(), vy.gid_y()
        b[y, x] = a[y, a[y, x]]

    text = fast.explain([gather.step(*(fast.empty((2048, 2048), vy.u32) for _ in "ab"))])
    assert "fewer checks in the interior" in text


def test_bounds_cannot_be_checked_on_lowered_programs():
    with pytest.raises(vy.BackendError, match="leave out lower"):
        vy.open_backend("reference", bounds=True, lower="gpu")
