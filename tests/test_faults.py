"""Faults that users of similar tools have reported, as they would show in a Python kernel.

Those that lie wholly below the language are in the conformance suite and in core's tests.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.fuzz import check as check_trial
from vyre_conformance.fuzz import random_program


def from_bits(bits):
    return np.uint32(bits).view(np.float32).item()


@pytest.fixture
def check(vyre_backend):
    """Checks the bits of `formula(a, b, c)`, fed from buffers, from scalars and from literals."""

    def run(formula, dtype, columns, expected, result=None):
        result = result or dtype
        rows = [(*row, 0, 0)[:3] for row in zip(*columns, strict=True)]

        @vy.kernel
        def loaded(out: vy.Write[result], table: vy.Read2[dtype]):
            i = vy.gid_x()
            out[i] = formula(table[i, 0], table[i, 1], table[i, 2])

        @vy.kernel
        def passed(out: vy.Write[result], a: dtype, b: dtype, c: dtype):
            out[0] = formula(a, b, c)

        def literal(a, b, c):
            @vy.kernel
            def kernel(out: vy.Write[result]):
                out[0] = formula(dtype(a), dtype(b), dtype(c))

            return kernel

        wanted = np.array(expected, result.numpy)
        outs = [vyre_backend.array(np.full_like(wanted, 77)) for _ in range(3)]
        steps = [loaded.step(outs[0], vyre_backend.array(rows, dtype), over=outs[0])]
        for k, row in enumerate(rows):
            steps += [passed.step(outs[1][k : k + 1], *row), literal(*row).step(outs[2][k : k + 1])]
        found = vyre_backend.run(steps, read=outs)
        assert [out.tobytes() for out in found] == [wanted.tobytes()] * 3, found

    return run


@vy.func
def fused(a, b, c):
    return vy.fma(a, b, c)


def test_integer_division_floors(check):
    @vy.func
    def quotient(a, b, _):
        return a // b

    @vy.func
    def remainder(a, b, _):
        return a % b

    operands = [[-7, 7, -6], [2, -2, 5]]
    check(quotient, vy.i32, operands, [-4, -4, -2])
    check(remainder, vy.i32, operands, [1, -1, 4])


def test_only_a_signed_shift_drags_the_sign_in(check):
    @vy.func
    def shift(a, b, _):
        return a >> b

    check(shift, vy.u32, [[0xFFFFFFFE], [5]], [134217727])
    check(shift, vy.i32, [[-2], [5]], [-1])


def test_unsigned_conversions_are_unsigned(check):
    @vy.func
    def to_float(a, b, c):
        return vy.f32(a)

    @vy.func
    def to_unsigned(a, b, c):
        return vy.u32(a)

    check(to_float, vy.u32, [[3_000_000_000]], [3e9], vy.f32)
    check(to_unsigned, vy.f32, [[-1.0, inf, nan]], [0, 4294967295, 0], vy.u32)


@pytest.mark.parametrize("dtype", [vy.f32, vy.f64])
def test_min_and_max_do_not_depend_on_operand_order(check, dtype):
    @vy.func
    def least(a, b, _):
        return min(a, b)

    @vy.func
    def greatest(a, b, _):
        return max(a, b)

    operands = [[-1.0, nan, 0.0, -0.0], [nan, -1.0, -0.0, 0.0]]
    check(least, dtype, operands, [nan, nan, -0.0, -0.0])
    check(greatest, dtype, operands, [nan, nan, 0.0, 0.0])


def test_min_and_max_of_bare_literals_do_not_depend_on_their_order_either(vyre_backend):
    @vy.kernel
    def extremes(low: vy.Write[vy.f32], high: vy.Write[vy.f32]):
        for k, pair in enumerate(((-1.0, nan), (nan, -1.0), (0.0, -0.0), (-0.0, 0.0))):
            low[k], high[k] = min(pair[0], pair[1]), max(pair)

    low, high = vyre_backend.zeros(4, vy.f32), vyre_backend.zeros(4, vy.f32)
    extremes(low, high, lanes=1)
    assert low.numpy().tobytes() == np.float32([nan, nan, -0.0, -0.0]).tobytes()
    assert high.numpy().tobytes() == np.float32([nan, nan, 0.0, 0.0]).tobytes()


def test_a_multiply_and_an_add_are_fused_only_on_request(check):
    @vy.func
    def apart(a, b, c):
        return a * b + c

    operands = [[from_bits(0xBEAAAAAB)], [0.75], [0.25]]
    check(apart, vy.f32, operands, [0.0])
    check(fused, vy.f32, operands, [-(2.0**-27)])


@pytest.mark.parametrize("dtype", [vy.f32, vy.f64])
def test_fma_rounds_once_beside_a_tie(check, dtype):
    unit = float(np.finfo(dtype.numpy).eps)
    a, b, odd = 1 + unit, (1 - unit) * unit / 2, 1 + unit
    # Rounding twice would see exactly half a unit, and go to an even neighbour.
    assert 0 < Fraction(unit / 2) - Fraction(a) * Fraction(b) < unit**3
    check(fused, dtype, [[a, -a], [b, b], [odd, odd]], [odd, odd])


def test_subnormals_are_kept(check):
    @vy.func
    def divide(a, b, _):
        return a / b

    check(divide, vy.f32, [[from_bits(0x00800000)], [2.0]], [from_bits(0x00400000)])


FACTORY = """
import sys
import vyre_core as vy

def make(k):
    @vy.kernel
    def put(out: vy.Write[vy.i32]):
        out[0] = k
    return put

with vy.open_backend(sys.argv[1]) as backend:
    out = backend.zeros(1, vy.i32)
    for kernel in [make(int(k)) for k in sys.argv[2:]]:
        kernel(out)
        print(*out.numpy())
"""


def test_a_factorys_kernels_are_told_apart_and_again_in_a_new_process(pytestconfig, tmp_path):
    script = tmp_path / "factory.py"
    script.write_text(FACTORY)
    command = [sys.executable, script, pytestconfig.getoption("--vyre-backend")]
    for numbers in (["1", "2", "1"], ["2", "1", "2"]):
        printed = subprocess.check_output([*command, *numbers], text=True, timeout=120)
        assert printed.split() == numbers


@vy.kernel
def double(x: vy.Read[vy.u32], y: vy.Write[vy.u32]):
    y[vy.gid_x()] = 2 * x[vy.gid_x()]


def test_a_repeated_call_follows_new_arrays_and_refuses_freed_ones(vyre_backend):
    y = vyre_backend.zeros(3, vy.u32)
    for value in range(1, 5):
        x = vyre_backend.array([value] * 3, vy.u32)
        for _ in range(3):
            double(x, y)
        x.free()
        nines = vyre_backend.array([99] * 3, vy.u32)
        with pytest.raises(vy.InvalidResource):
            double(x, y)
        assert (y.numpy().tolist(), nines.numpy().tolist()) == ([2 * value] * 3, [99] * 3)


def test_a_kernel_called_from_a_new_thread_gives_the_same_result(vyre_backend):
    x = vyre_backend.array([1, 2, 3], vy.u32)
    for expected in ([2, 4, 6], [4, 8, 12], [8, 16, 24]):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(double, x, x).result()
        assert x.numpy().tolist() == expected


@pytest.mark.parametrize("resident", [True, False])
def test_a_transposed_array_is_indexed_by_its_own_axes(vyre_backend, resident):
    @vy.kernel
    def flatten(table: vy.Read2[vy.i32], out: vy.Write[vy.i32]):
        x, y = vy.gid_x(), vy.gid_y()
        out[2 * y + x] = table[y, x]

    host, out = np.int32([[1, 3], [2, 4]]).T, vyre_backend.zeros(4, vy.i32)
    flatten(vyre_backend.array(host) if resident else host, out, lanes=(2, 2))
    assert out.numpy().tolist() == [1, 2, 3, 4]


def test_a_scalar_takes_its_declared_width_or_is_refused(vyre_backend):
    @vy.kernel
    def add(out: vy.Write[vy.f32], real: vy.f32, whole: vy.u32):
        out[0] = real + vy.f32(whole)

    out = vyre_backend.zeros(1, vy.f32)
    add(out, 5.0, 0)
    with pytest.raises(vy.InvalidLaunch, match="whole"):
        add(out, 1.0, 2**32 + 5)
    assert out.numpy().tolist() == [5.0]


@pytest.mark.parametrize("index", [vy.u32, vy.i64])
def test_a_wide_lane_index_does_not_wrap(vyre_backend, index):
    @vy.kernel(index=index)
    def count_high(count: vy.ReadWrite[vy.u32]):
        if vy.gid_x() >= 2**31:
            vy.atomic_add(count, 0, 1)

    count = vyre_backend.zeros(1, vy.u32)
    count_high(count, lanes=2**31 + 1)
    assert count.numpy().tolist() == [1]


def test_more_lanes_than_an_i32_index_holds_are_refused(vyre_backend):
    @vy.kernel
    def count_negative(count: vy.ReadWrite[vy.u32]):
        if vy.gid_x() < 0:
            vy.atomic_add(count, 0, 1)

    count = vyre_backend.zeros(1, vy.u32)
    with pytest.raises(vy.InvalidLaunch, match="index="):
        count_negative(count, lanes=2**31 + 1)
    assert count.numpy().tolist() == [0]


def test_a_store_through_one_type_is_seen_through_another(vyre_backend):
    @vy.kernel
    def alias(u: vy.ReadWrite[vy.u32], f: vy.Write[vy.f32], seen: vy.Write[vy.u32]):
        i = vy.gid_x()
        u[i] = 1
        f[i] = 2.0
        seen[i] = u[i]

    words, seen = vyre_backend.zeros(4, vy.u32), vyre_backend.zeros(4, vy.u32)
    alias(words, words.view(vy.f32), seen)
    assert seen.numpy().tolist() == [0x40000000] * 4


@pytest.mark.parametrize("seed", [385, 1431])
def test_a_load_under_a_condition_is_right_on_a_cpu_with_avx512(seed):
    with vy.open_backend("cpu") as backend:
        check_trial(random_program(seed, backend.device), backend)
