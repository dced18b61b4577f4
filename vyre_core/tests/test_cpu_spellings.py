"""Segments, colours, scatters and strides on a CPU: compiled, and lowered on the race checker."""

import math
from itertools import pairwise

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance import assert_same
from vyre_core.lower import rows
from vyre_core.schedule import additions


@pytest.fixture(params=["cpu:threads=3", "reference:lower=cpu,optimize=true,check=true"])
def cpu(request, monkeypatch):
    """Small launches get several threads."""
    monkeypatch.setattr(rows, "_LEAST_NODES", 1)
    with vy.open_backend(request.param) as backend:
        yield backend


def row_sums(
    ends: vy.Read[vy.i32], x: vy.Read[vy.f64], y: vy.Write[vy.f64], t: vy.ReadWrite[vy.f64]
):
    i = vy.index()
    found = 0.0
    for k in range(ends[i], ends[i + 1]):
        found += x[k]
    y[i] = found
    t[0] += found


def test_segments_may_be_empty_or_reversed_or_reach_outside(cpu):
    ends = [0, 3, 3, 1, 9, 12, -2, 4, 10, 11, 15, -5, -1, 10]
    x, y, t = cpu.array(2.0 ** np.arange(10)), cpu.zeros(13, vy.f64), cpu.zeros(1, vy.f64)
    step = vy.kernel(outside="zero")(row_sums).step(cpu.array(ends, vy.i32), x, y, t, over=y)
    expected = [sum(2**k for k in range(a, b) if 0 <= k < 10) for a, b in pairwise(ends)]
    assert [each.tolist() for each in cpu.run([step], [y, t])] == [expected, [sum(expected)]]
    assert "span.side" not in cpu.explain([step], after="spans").partition("def finish")[0]


def test_a_segment_that_reaches_outside_fails_at_its_first_stray_index(cpu):
    x, y, t = (cpu.zeros(length, vy.f64) for length in (10, 2, 1))
    step = vy.kernel(row_sums).step(cpu.array([0, 4, 12], vy.i32), x, y, t, over=y)
    with pytest.raises(vy.OutOfBounds, match=r"x\[10\] is outside"):
        cpu.run([step], [y])


def test_lanes_with_loops_add_up_a_total_exactly_in_batches(cpu):
    values = np.random.default_rng(0).standard_normal(900) * 2.0 ** (np.arange(900) % 90)
    ends, x = cpu.array(np.arange(901, dtype=np.int32)), cpu.array(values)
    y, t = cpu.zeros(900, vy.f64), cpu.zeros(1, vy.f64)
    step = vy.kernel(row_sums).step(ends, x, y, t, over=y)
    assert cpu.run([step], [t])[0][0] == math.fsum(values)
    assert "batch0" in cpu.explain([step], after="batches")


def by_sum(i, j, c):
    return (i + j) % 2 == c


def by_mask(i, j, c):
    return (i ^ j) & 1 != c


def by_difference(i, j, c):
    return (c - 3 * j - i) % 2 == 1


def by_each_axis(i, j, c):
    return i % 2 == c and j % 2 == 1


def in_both_phases(i, j, c):
    return j % 2 <= c


def wrapping_around(i, j, c):
    return (j + (2**31 - 9) + c) % 2 == 0


def in_thirds(i, j, c):
    return (i + j) % 3 == c


def by_a_higher_bit(i, j, c):
    return j // 2 % 2 == c


def with_a_sign(i, j, c):
    return vy.rem(j - 9, 2) == c


ALTERNATING = [by_sum, by_mask, by_difference, by_each_axis, in_both_phases, wrapping_around]


@pytest.mark.parametrize("width", [21, 22])
@pytest.mark.parametrize("guard", [*ALTERNATING, in_thirds, by_a_higher_bit, with_a_sign])
def test_a_guard_that_alternates_along_a_row_runs_the_same_lanes(guard, width, cpu):
    holds, alternates = vy.func(guard), guard in ALTERNATING

    @vy.kernel
    def sweep(a: vy.Read2[vy.i32], b: vy.ReadWrite2[vy.i32], moved: vy.Write[vy.u32], colour: int):
        i, j = vy.index()
        if holds(i, j, colour) and a[i, j] % 5 != 0:
            b[i, j] = 3 * b[i, j] + vy.clamped(a)[i, j + 1]
            moved[0] = 1

    def run(backend):
        a, b = (backend.array(np.arange(5 * width, dtype="i4").reshape(5, -1)) for _ in "ab")
        moved = backend.zeros(1, vy.u32)
        steps = [sweep.step(a, b, moved, colour, over=a) for colour in (0, 1, 1)]
        if backend is cpu:
            assert ("span.phase" in cpu.explain(steps[:1], after="spans")) == alternates
        return [backend.run([step], [b, moved]) for step in steps]

    assert_same(run, cpu)


def scatter(dtype):
    @vy.kernel(outside="zero")
    def tally(terms: vy.Read2[dtype], bins: vy.Read2[vy.i32], out: vy.ReadWrite[dtype]):
        i, j = vy.index()
        out[bins[i, j]] += terms[i, j]

    return tally


def awkward_terms(dtype, rng, count):
    """Each of 40 bins has terms from some range of exponents, of which many cancel."""
    info, bins = np.finfo(dtype.numpy), rng.integers(-1, 41, count).astype(np.int32)
    least, most = info.minexp - info.nmant, info.maxexp - 1
    lows = np.linspace(least - 8, most - 8, 42).astype(int)[bins]
    exponents = np.minimum(lows + rng.integers(0, np.where(bins % 2, 9, 260)), most)
    terms = np.ldexp(rng.uniform(-1.99, 1.99, count), exponents).astype(dtype.numpy)
    largest = np.flatnonzero(exponents > lows + 60)
    return np.append(terms, -terms[largest]), np.append(bins, bins[largest])


@pytest.mark.parametrize("dtype", [vy.f32, vy.f64])
def test_threads_with_their_own_accumulators_give_the_sums_of_the_definition(dtype, cpu):
    rng = np.random.default_rng(1)
    terms, bins = awkward_terms(dtype, rng, 400)
    special = [(41, -0.0), (42, 0.0), (43, np.inf), (44, np.inf), (44, -np.inf), (45, np.nan)]
    special += [(46, 1.5), (46, -1.5), *[(47, -0.0)] * (-(len(terms) + 8) % 3)]
    bins = np.append(bins, [place for place, _ in special]).astype(np.int32)
    terms = np.append(terms, [term for _, term in special]).astype(dtype.numpy)

    def run(backend):
        out = backend.array(np.full(48, -0.0, dtype.numpy))
        given = [backend.array(each.reshape(3, -1)) for each in (terms, bins)]
        step = scatter(dtype).step(*given, out, over=given[0])
        assert backend is not cpu or "atomic" not in cpu.explain([step], after="sums")
        return [backend.run([step], [out])[0] for _ in range(2)]

    assert_same(run, cpu)


@pytest.mark.parametrize("dtype", [vy.u8, vy.i32, vy.u64])
def test_a_crowded_scatter_of_integers_wraps_without_atomics(dtype, cpu, monkeypatch):
    monkeypatch.setattr(additions, "_MANY_LANES", 100)
    rng = np.random.default_rng(2)
    terms = rng.integers(*dtype.bounds, (6, 100), dtype.numpy, endpoint=True)
    bins, expected = rng.integers(0, 7, (6, 100), np.int32), np.arange(7, dtype=dtype.numpy)
    out = cpu.array(expected)
    step = scatter(dtype).step(cpu.array(terms), cpu.array(bins), out, shape=bins.shape)
    np.add.at(expected, bins, terms)
    assert cpu.run([step], [out])[0].tolist() == expected.tolist()
    assert "atomic" not in cpu.explain([step], after="sums")


@vy.kernel
def stride_with_for(x: vy.Read[vy.i32], y: vy.ReadWrite[vy.i32], counts: vy.ReadWrite[vy.i32]):
    for i in range(vy.gid_x(), len(x), vy.lanes_x()):
        y[i] = vy.padded(y)[i - vy.i32(vy.lanes_x())] + x[i]
        counts[x[i]] += 1


@vy.kernel
def stride_with_while(x: vy.Read[vy.i32], y: vy.ReadWrite[vy.i32], counts: vy.ReadWrite[vy.i32]):
    i, found = vy.index(), vy.i32(0)
    while i < len(x):
        found += x[i]
        y[i] = found
        vy.atomic_add(counts, x[i], 1)
        i += vy.i32(vy.lanes_x())


@pytest.mark.parametrize("kernel", [stride_with_for, stride_with_while])
def test_lanes_that_stride_over_the_grid_run_in_step_and_each_in_order(kernel, cpu):
    x = np.random.default_rng(3).integers(0, 5, 130, np.int32)
    y, counts = cpu.zeros(130, vy.i32), cpu.zeros(5, vy.i32)
    step = kernel.step(cpu.array(x), y, counts, shape=40)
    expected = [[x[i % 40 : i + 1 : 40].sum() for i in range(130)], np.bincount(x).tolist()]
    assert [each.tolist() for each in cpu.run([step], [y, counts])] == expected
    assert "a lane at a time" not in cpu.explain([step])


@pytest.mark.parametrize(("stride", "is_sum"), [(40, False), (41, False), (39, True), (1, True)])
def test_additions_in_a_loop_are_a_sum_only_if_two_may_meet(stride, is_sum, cpu):
    @vy.kernel
    def add(x: vy.Read[vy.f32], y: vy.ReadWrite[vy.f32]):
        for i in range(vy.gid_x(), len(y), stride):
            y[i] += x[vy.gid_x()]

    x = np.float32([1e8, *[1] * 38, -1e8])
    y = cpu.array(np.ones(100, np.float32))
    step = add.step(cpu.array(x), y, over=x)
    terms = [
        [1, *(x[k] for k in range(min(i + 1, 40)) if (i - k) % stride == 0)] for i in range(100)
    ]
    assert cpu.run([step], [y])[0].tolist() == [np.float32(math.fsum(each)) for each in terms]
    assert ("the sum into" in cpu.explain([step])) == is_sum


def test_a_sum_that_became_plain_additions_keeps_its_check(cpu):
    @vy.kernel
    def add(y: vy.ReadWrite[vy.f32], n: int):
        for i in range(vy.gid_x(), n, vy.lanes_x()):
            y[i] += 1.0

    y = cpu.zeros(100, vy.f32)
    step = add.step(y, 101, shape=32)
    assert "the sum into" not in cpu.explain([step])
    with pytest.raises(vy.OutOfBounds, match=r"y\[100\] is outside 'y'.*\n.* lane 4,"):
        cpu.run([step], [y])
