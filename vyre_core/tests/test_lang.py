"""What kernels mean, against what Python gives for the same text."""

import itertools
import math
import re

import numpy as np
import pytest

import vyre_core as vy

MIN, MAX = -(2**31), 2**31 - 1


@pytest.fixture(scope="module")
def run():
    """Runs a kernel on copies of some host arguments, and gives the last array as a list."""
    with vy.open_backend("reference") as backend:

        def run(kernel, *args, lanes=1):
            given = [backend.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            kernel(*given, lanes=lanes)
            return [arg for arg in given if isinstance(arg, vy.Array)][-1].numpy().tolist()

        yield run


def ints(*values):
    return np.array(values, np.int32)


def zeros(shape, dtype=np.int32):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 64, MAX, -1, -2, -5, MIN])
def test_division_floors_by_constants_and_by_variables(run, divisor):
    @vy.kernel
    def divide(x: vy.Read[vy.i32], by: vy.i32, out: vy.Write2[vy.i32]):
        i = vy.gid_x()
        out[i, 0], out[i, 1] = x[i] // divisor, x[i] % divisor
        out[i, 2], out[i, 3] = x[i] // by, x[i] % by

    values = [MIN, MIN + 1, -64, -7, -6, -1, 0, 1, 6, 7, MAX]
    expected = [[(x // divisor - MIN) % 2**32 + MIN, x % divisor] * 2 for x in values]
    assert run(divide, ints(*values), divisor, zeros((11, 4)), lanes=11) == expected


@pytest.mark.parametrize("dtype", [vy.i8, vy.u8, vy.i32, vy.u32, vy.i64])
def test_ranges_count_as_pythons_do_up_to_the_limits_of_their_type(run, dtype):
    @vy.kernel
    def walk(cases: vy.Read2[dtype], out: vy.Write2[dtype]):
        i = vy.gid_x()
        turn = 0
        for k in range(cases[i, 0], cases[i, 1], cases[i, 2]):
            if turn == 4:
                break
            out[i, turn] = k
            turn = turn + 1
        for k in range(cases[i, 0], cases[i, 1], -100):
            out[i, 4] = k
            out[i, 5] += 1
            if out[i, 5] == 3:
                break

    low, high = dtype.bounds
    ends = [low, low + 1, 0, 5, high - 1, high]
    steps = [step for step in (1, 3, high, -1, -2, low) if step and step >= low]
    cases = list(itertools.product(ends, ends, steps))
    expected = []
    for start, stop, step in cases:
        down = list(range(start, stop, -100)[:3])
        first = [*range(start, stop, step)[:4], 0, 0, 0, 0][:4]
        expected.append([*first, down[-1] if down else 0, len(down)])
    out = zeros((len(cases), 6), dtype.numpy)
    assert run(walk, np.array(cases, dtype.numpy), out, lanes=len(cases)) == expected


@vy.func
def bump(a, by=1):
    a[0] += by
    return a[0]


def loads_keep_their_place_around_stores(a):
    a[1] = a[0] + bump(a) * 10 + a[0] * 100
    a[0] += bump(a, by=5)
    a[bump(a) % 2 + 2] = bump(a)


def tuple_targets_are_assigned_in_order(a):
    i, j = 0, 1
    i, a[i] = j + 2, i + 7
    i, j = j, i
    a[i], a[j] = a[j], a[i]
    i = a[i] = 2


def short_circuits_skip_side_effects(a):
    a[1] = (a[2] and bump(a, 7)) or bump(a) or bump(a, 9)
    if a[0] < bump(a) < 0 < bump(a):
        a[2] = 1
    a[3] = bump(a) if a[3] else bump(a, 10)


def continue_evaluates_the_condition_again(a):
    while bump(a) < 9:
        if a[0] % 2:
            continue
        a[1] += a[0]


def a_range_is_fixed_before_its_loop(a):
    n = a[0]
    turns = range(n, 0, -1)
    n = 0
    k = -1
    for k in turns:
        k *= 2
        n += k
    a[1], a[2] = n, k


def unrolled_loops_break_and_continue(a):
    for place, weight in enumerate((5, 6, 7, 8)):
        if place == a[0] - 2:
            continue
        for k in range(3):
            a[1] += weight * k
        if place >= a[0] - 1:
            break
    a[2] = weight


@vy.func
def find(a, wanted):
    for y in range(4):
        for x in (0, 1, 2):
            k = 0
            while k < 2:
                if a[0] * y + x + k == wanted:
                    return y, x * 10 + k
                k += 1
    return -1, -1


def helpers_return_from_inside_loops(a):
    a[1], a[2] = find(a, 9)
    a[3] = find(a, 99)[0]


@vy.func
def grade(x):
    for k in tuple(range(80)):
        if x == k:
            return k * k
    return -x


def many_early_returns_do_not_nest(a):
    a[1], a[2], a[3] = grade(a[0]), grade(a[0] + 70), grade(a[0] + 90)


def locals_outlive_the_block_that_assigns_them(a):
    if a[0] > 1:
        t = 5
        a[2] = t
    else:
        t = a[1]
    while True:
        u = bump(a)
        if u > 6:
            break
    a[1] = t * u


@pytest.mark.parametrize(
    "function",
    [
        loads_keep_their_place_around_stores,
        tuple_targets_are_assigned_in_order,
        short_circuits_skip_side_effects,
        continue_evaluates_the_condition_again,
        a_range_is_fixed_before_its_loop,
        unrolled_loops_break_and_continue,
        helpers_return_from_inside_loops,
        many_early_returns_do_not_nest,
        locals_outlive_the_block_that_assigns_them,
    ],
)
def test_a_function_does_what_python_does(run, function, monkeypatch):
    helper = vy.func(function)

    @vy.kernel
    def kernel(a: vy.ReadWrite[vy.i32]):
        helper(a)

    for plain in (bump, find, grade):
        monkeypatch.setitem(globals(), plain.__name__, plain.__wrapped__)
    expected = [3, 0, 0, 0]
    function(expected)
    assert run(kernel, ints(3, 0, 0, 0)) == expected


def test_atomics_stand_in_expressions_in_order(run):
    @vy.kernel(outside="zero")
    def kernel(a: vy.ReadWrite2[vy.i32]):
        a[0, 1] = a[0, 0] * 100 + vy.atomic_add(a, (0, 0), 2) * 10 + a[0, 0]
        a[1, 0] = vy.atomic_compare_exchange(a, (0, 0), 3, 9) - vy.atomic_load(a, (0, 0))
        a[1, 1] = vy.atomic_add(a, (0, 2), 50)

    assert run(kernel, ints([1, 0], [0, 7])) == [[9, 113], [-6, 0]]


@pytest.mark.parametrize("index", [vy.i32, vy.u32, vy.i64])
def test_each_axis_is_checked_by_itself(run, index):
    @vy.kernel(index=index, outside="zero")
    def gather(a: vy.Read3[vy.i32], at: vy.Read2[vy.i64], out: vy.Write[vy.i32]):
        i = vy.gid_x()
        out[i] = a[at[i, 0], vy.i32(at[i, 1]), vy.i8(at[i, 2])]

    a = np.arange(1, 25, dtype=np.int32).reshape(2, 3, 4)
    at = [(1, 2, 3), (0, 0, 4), (1, -1, 0), (1, 1, -1), (2**32, 0, 0), (0, 3, 0), (0, 1, 0)]
    assert run(gather, a, np.array(at), zeros(7), lanes=7) == [24, 0, 0, 0, 0, 0, 5]


def test_literals_take_the_type_that_they_meet(run):
    big = vy.u64(2**40)

    @vy.kernel
    def kernel(x: vy.Read[vy.f64], out: vy.Write[vy.f64]):
        total = 0.1
        total += x[0]
        mask = 0
        for k in range(40, 42):
            mask |= big << (k - 40)
        out[0], out[1] = total, vy.f64(mask)
        out[2] = vy.f64(vy.u64(1 << (vy.gid_x() + 50)))
        tenth = 0.1
        out[3] = vy.f64(tenth)
        out[4] = x[0] ** 3 * math.sqrt(2)

    expected = [0.1 + 0.3, 3 * 2**40, 2**50, 0.1, 0.3 * 0.3 * 0.3 * 2**0.5]
    assert run(kernel, np.array([0.3]), zeros(5, np.float64)) == expected


def test_a_variable_index_or_count_is_not_held_to_the_rules_on_constants(run):
    @vy.kernel(outside="zero")
    def kernel(a: vy.ReadWrite[vy.i32]):
        before, count = -1, 33
        a[0], a[1] = a[before], a[1] << count

    assert run(kernel, ints(5, 6)) == [0, 12]


def test_lanes_index_a_tuple_as_python_does_and_get_zero_outside_it(run):
    table = ((1, 10), (2, 20), (3, 30))

    @vy.kernel(outside="zero")
    def kernel(out: vy.Write[vy.i32]):
        small, large = table[vy.gid_x() - 4]
        out[vy.gid_x()] = small + large

    assert run(kernel, zeros(8), lanes=8) == [0, 11, 22, 33, 11, 22, 33, 0]


def test_a_local_array_is_zeroed_each_time_it_is_reached(run):
    @vy.kernel
    def kernel(out: vy.Write[vy.i32]):
        side = 2
        for k in range(3):
            own = vy.local(vy.i32, (side, side + 1))
            own[1, 2] += k + 1
            out[k] = own[1, 2] * own.shape[1]

    assert run(kernel, zeros(3)) == [3, 6, 9]


def test_each_call_of_a_helper_has_its_own_workgroup_memory(run):
    @vy.func
    def mirrored(value):
        tile = vy.shared(vy.i32, 4)
        tile[vy.local_id_x()] += value
        vy.barrier()
        return tile[3 - vy.local_id_x()]

    @vy.kernel(workgroup=4)
    def kernel(out: vy.Write[vy.i32]):
        i = vy.gid_x()
        out[i] = mirrored(i) + mirrored(10 * i)

    assert run(kernel, zeros(4), lanes=4) == [33, 22, 11, 0]
    assert [node.op for node in kernel.program.body].count("barrier") == 2


def test_captures_are_fixed_when_the_kernel_is_defined_for_its_helpers_too(run):
    k = 1

    @vy.func
    def first():
        return k

    k = 2

    @vy.kernel
    def kernel(out: vy.Write[vy.i32]):
        out[0] = first() * 10 + k

    k = 3
    assert run(kernel, zeros(1)) == [22]


def test_a_library_function_takes_the_type_of_its_arguments_or_of_what_it_meets():
    @vy.kernel
    def kernel(x: vy.f64, out: vy.Write[vy.f64]):
        out[0], out[1], out[2] = (
            vy.pow(2, x),
            vy.f64(vy.pow(vy.f32(x), 2)),
            vy.f64(vy.pow(1.0, y=2)),
        )

    assert re.findall(r"= (pow_f\d+)", str(kernel.program)) == ["pow_f64", "pow_f32", "pow_f64"]
