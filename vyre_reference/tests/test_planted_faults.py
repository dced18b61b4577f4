"""Kernels with a planted fault, each beside its mended twin.

A case builds the one or the other, and marks with "# fault" the lines that a report must name.
Every kernel reads `src`, 128 numbers, and fills `out`, which starts as zeros.
"""

import inspect
import re

import numpy as np
import pytest

import vyre_core as vy

N, GROUP = 128, 64
HOST = np.random.default_rng(7).integers(1, 100, N, np.int32)
In, Out = vy.Read[vy.i32], vy.ReadWrite[vy.i32]
CASES = []


def planted(cause, expected):
    def register(case):
        CASES.append(pytest.param(case, cause, np.asarray(expected), id=case.__name__))
        return case

    return register


@planted("a race", HOST.reshape(-1, GROUP)[:, ::-1].ravel())
def missing_barrier(mended):
    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        tile = vy.shared(vy.i32, GROUP)
        tile[vy.local_id_x()] = src[vy.gid_x()]  # fault
        if mended:
            vy.barrier()
        out[vy.gid_x()] = tile[GROUP - 1 - vy.local_id_x()]  # fault

    return kernel


@planted("a race", np.full(N, HOST.sum()))
def tile_refilled_too_early(mended):
    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        tile = vy.shared(vy.i32, GROUP)
        total = 0
        for start in range(0, N, GROUP):
            tile[vy.local_id_x()] = src[start + vy.local_id_x()]  # fault
            vy.barrier()
            for k in range(GROUP):
                total += tile[k]  # fault
            if mended:
                vy.barrier()
        out[vy.gid_x()] = total

    return kernel


@planted("a race", HOST.reshape(-1, GROUP).sum(axis=1))
def reduction_that_trusts_a_subgroup_to_run_in_step(mended):
    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        sums = vy.shared(vy.i32, GROUP)
        lane = vy.local_id_x()
        sums[lane] = src[vy.gid_x()]
        vy.barrier()
        half = GROUP // 2
        while half > 0:
            if lane < half:
                sums[lane] += sums[lane + half]  # fault
            if mended or half > 16:
                vy.barrier()
            half //= 2
        if lane == 0:
            out[vy.workgroup_id_x()] = sums[0]

    return kernel


@planted("a race", np.convolve(HOST, [1, 0, 1], "valid"))
def stencil_in_place(mended):
    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        i = vy.gid_x()
        if i < N - 2:
            around = src[i] + src[i + 2] if mended else out[i] + out[i + 2]  # fault
            out[i] = around  # fault

    return kernel


@planted("a race", [HOST.sum()])
def plain_add_to_a_counter(mended):
    @vy.kernel
    def kernel(src: In, out: Out):
        if mended:
            vy.atomic_add(out, 0, src[vy.gid_x()])
        else:
            at = src[0] * 0  # Vyre would refuse an index that it can see to be shared.
            out[at] = out[at] + src[vy.gid_x()]  # fault

    return kernel


@planted("a race", np.bincount(HOST % 8))
def bins_cleared_while_others_count(mended):
    @vy.kernel(workgroup=N)
    def kernel(src: In, out: Out):
        i = vy.gid_x()
        if i < 8:
            out[i] = 0  # fault
        if mended:
            vy.barrier()
        vy.atomic_add(out, src[i] % 8, 1)  # fault

    return kernel


@planted("a race", [HOST.max()])
def plain_peek_before_an_atomic(mended):
    @vy.kernel
    def kernel(src: In, out: Out):
        best = vy.atomic_load(out, 0) if mended else out[0]  # fault
        if src[vy.gid_x()] > best:
            vy.atomic_max(out, 0, src[vy.gid_x()])  # fault

    return kernel


@planted("a race", HOST[::-1])
def barrier_across_workgroups(mended):
    @vy.kernel(workgroup=N if mended else GROUP)
    def kernel(src: In, out: Out):
        i = vy.gid_x()
        out[i] = src[i]  # fault
        vy.barrier()
        opposite = out[N - 1 - i]  # fault
        vy.barrier()
        out[i] = opposite

    return kernel


@planted("a race", [1])
def flag_set_to_different_values(mended):
    @vy.kernel
    def kernel(src: In, out: Out):
        if src[vy.gid_x()] > 50:
            out[0] = 1 if mended else vy.gid_x()  # fault

    return kernel


@planted("a race", HOST)
def local_id_for_the_global_one(mended):
    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        i = vy.gid_x() if mended else vy.local_id_x()
        out[i] = src[vy.gid_x()]  # fault

    return kernel


@planted("a race", HOST + 1)
def shares_that_overlap_by_one(mended):
    share = 4 if mended else 5

    @vy.func
    def bump(src: In, out: Out, i: vy.i32):
        before = out[i]  # fault
        out[i] = before + src[i] + 1  # fault

    @vy.kernel
    def kernel(src: In, out: Out):
        first = 4 * vy.gid_x()
        for i in range(first, min(first + share, N)):
            bump(src, out, i)

    return kernel


@planted("reach a barrier", HOST[::GROUP].repeat(GROUP))
def barrier_under_a_branch(mended):
    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        first = vy.shared(vy.i32, 1)
        if vy.local_id_x() == 0:
            first[0] = src[vy.gid_x()]
            if not mended:
                vy.barrier()  # fault
        vy.barrier()
        out[vy.gid_x()] = first[0]

    return kernel


@planted("is outside", np.diff(HOST))
def off_by_one(mended):
    end = N - 1 if mended else N

    @vy.kernel
    def kernel(src: In, out: Out):
        i = vy.gid_x()
        if i < end:
            out[i] = src[i + 1] - src[i]  # fault

    return kernel


@planted("is outside", np.append(0, HOST[:-1]))
def guard_after_the_access(mended):
    @vy.kernel
    def kernel(src: In, out: Out):
        i = vy.gid_x()
        if not mended and src[i - 1] > 0 and i > 0:  # fault
            out[i] = src[i - 1]
        if mended and i > 0 and src[i - 1] > 0:
            out[i] = src[i - 1]

    return kernel


@planted("is outside 'tile', whose shape is", HOST.reshape(-1, 8, 8).transpose(0, 2, 1).ravel())
def column_past_the_end_of_its_row(mended):
    width = 8 if mended else 9

    @vy.kernel(workgroup=GROUP)
    def kernel(src: In, out: Out):
        tile = vy.shared(vy.i32, (9, 8))
        lane = vy.local_id_x()
        tile[lane // width, lane % width] = src[vy.gid_x()]  # fault
        vy.barrier()
        out[vy.gid_x()] = tile[lane % 8, lane // 8]

    return kernel


@pytest.fixture
def backend():
    with vy.open_backend("reference:check=true,bounds=true") as opened:
        yield opened


def result_of(kernel, backend):
    out = backend.zeros(N, vy.i32)
    return backend.run([kernel.step(backend.array(HOST), out, lanes=N)], read=[out])[0]


@pytest.mark.parametrize(("case", "cause", "expected"), CASES)
def test_a_fault_is_reported_at_its_lines_and_its_twin_is_right(backend, case, cause, expected):
    lines, first = inspect.getsourcelines(case)
    marked = {number: line.strip() for number, line in enumerate(lines, first) if "# fault" in line}
    faulty = case(mended=False)
    with pytest.raises(vy.CheckFailed, match=cause) as raised:
        result_of(faulty, backend)
    quoted = re.findall(rf"{re.escape(__file__)}:(\d+)\n +(.+)", raised.value.message)
    assert {int(number): text for number, text in quoted} == marked

    result = result_of(case(mended=True), backend)
    assert result.tolist() == np.pad(expected, (0, N - expected.size)).tolist()


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        (missing_barrier, "put a barrier"),
        (stencil_in_place, "read from one buffer and write to another"),
        (plain_add_to_a_counter, "use an atomic"),
        (plain_peek_before_an_atomic, "make both accesses atomic"),
        (barrier_across_workgroups, "move one of the accesses to a later step"),
        (off_by_one, "mend the index"),
    ],
)
def test_the_fix_suits_the_fault(backend, case, advice):
    with pytest.raises(vy.CheckFailed) as raised:
        result_of(case(mended=False), backend)
    assert advice in raised.value.fix


def test_an_access_that_a_short_circuit_skips_is_not_made(backend):
    @vy.kernel
    def kernel(src: In, out: Out):
        i = vy.gid_x()
        total = src[i + 1] if i + 1 < N else 0
        if i + 2 < N and src[i + 2] > 0:
            total += 100
        if i == 0 or src[i - 1] > 0:
            total += 200
        if 3 <= i < N + src[i - 3]:
            total += 400
        # Lane 0 alone reads the element that it writes.
        total += out[0] if i == 0 else 0
        if i == 0 and out[0] == 0:
            total += 800
        out[i] = total

    i = np.arange(N)
    expected = np.append(HOST[1:], 0) + 100 * (i + 2 < N) + 200 + 400 * (i >= 3) + 800 * (i == 0)
    assert result_of(kernel, backend).tolist() == expected.tolist()


@pytest.mark.parametrize("outside", ["raise", "zero"])
@pytest.mark.parametrize("place", [(0, 4), (1, -1), (3, 0), (-1, 5)])
def test_each_axis_is_checked_by_itself_and_by_the_call_itself(backend, place, outside):
    @vy.kernel(outside=outside)
    def pick(grid: vy.Read2[vy.i32], out: Out, y: vy.i32, x: vy.i32):
        out[0] = grid[y, x]

    grid, out = backend.zeros((3, 4), vy.i32), backend.zeros(1, vy.i32)
    said = f"grid{list(place)} is outside 'grid', whose shape is (3, 4)"
    with pytest.raises(vy.OutOfBounds, match=re.escape(said)):
        pick(grid, out, *place, lanes=1)


def test_a_kernel_with_checks_of_its_own_may_read_through_a_padded_view(backend):
    @vy.kernel
    def kernel(src: In, out: Out):
        i = vy.index()
        out[i] = vy.padded(src, 0)[i - 1]

    assert result_of(kernel, backend).tolist() == [0, *HOST[:-1]]


def test_an_unsigned_index_that_wraps_is_shown_as_it_is(backend):
    @vy.kernel(outside="zero")
    def before(out: Out, i: vy.u32):
        out[i - 1] = 1

    with pytest.raises(vy.OutOfBounds, match=re.escape("out[4294967295] is outside 'out'")):
        before(backend.zeros(4, vy.i32), 0, lanes=1)
