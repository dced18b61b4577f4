"""The optimised plan, run on the reference, against NumPy and against the plan as given."""

import os
import re
import sys
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.fuzz import check, random_sequence
from vyre_core.analysis.normal_form import normal_form
from vyre_core.schedule import costs

N = 100
START = np.arange(N, dtype=np.uint32) * 2654435761
SEQUENCES = int(os.environ.get("VYRE_SEQUENCES", "400"))


@vy.kernel
def mix(x: vy.Read[vy.u32], y: vy.Write[vy.u32], k: vy.u32):
    i = vy.gid_x()
    y[i] = x[i] * 3 + k + vy.u32(vy.round_index())


@vy.kernel
def shift(x: vy.Read[vy.u32], y: vy.Write[vy.u32]):
    i = vy.gid_x()
    y[i] = vy.padded(x)[i + 1]


@vy.kernel
def halve_evens(x: vy.ReadWrite[vy.u32]):
    i = vy.gid_x()
    for _ in range(2):
        if x[i] & 1:
            return
        x[i] >>= 1
    x[i] += 1000


@vy.kernel
def mark(x: vy.Read[vy.u32], seen: vy.Write[vy.u32]):
    if x[vy.gid_x()] > 5:
        seen[0] = vy.u32(vy.round_index())


@pytest.fixture
def fast():
    with vy.open_backend("reference", optimize=True) as opened:
        yield opened


@pytest.fixture
def arrays(fast):
    return [fast.array(START) for _ in range(3)]


def run(backend, steps, read):
    before = backend.stats().launches
    return backend.run(steps, read), backend.stats().launches - before


def mixed(values, rounds):
    for round_index in rounds:
        values = values * 3 + 7 + round_index
    return values


def test_a_chain_of_maps_is_one_launch_that_keeps_every_result(fast, arrays):
    a, b, c = arrays
    (got_b, got_c), launches = run(fast, [mix.step(a, b, 1), mix.step(b, c, 2)], [b, c])
    assert np.array_equal(got_b, START * 3 + 1)
    assert np.array_equal(got_c, (START * 3 + 1) * 3 + 2)
    assert launches == 1


def test_nested_repeats_of_maps_are_one_launch_with_their_own_rounds(fast, arrays):
    a, count = arrays[0], fast.zeros(1, vy.u32)
    inner = vy.repeat([mix.step(a, a, 7)], 3)
    steps = [vy.repeat([inner, mix.step(a, a, 7)], 5, rounds=count)]
    (got, rounds), launches = run(fast, steps, [a, count])
    assert np.array_equal(got, mixed(START, [r for outer in range(5) for r in (0, 1, 2, outer)]))
    assert (rounds[0], launches) == (5, 2)


@pytest.mark.parametrize("times", [7, 8, 9, 100, 101])
def test_a_long_repeat_is_cut_into_launches_that_count_on(fast, arrays, monkeypatch, times):
    monkeypatch.setattr(costs, "GPU_SLICE_NODES", 4 * normal_form(mix.program).size << 16)
    a = arrays[0]
    (got,), launches = run(fast, [vy.repeat([mix.step(a, a, 7)], times)], [a])
    assert np.array_equal(got, mixed(START, range(times)))
    assert launches == -(-times // 4)


def test_a_return_ends_only_its_own_step_and_round(fast, arrays):
    a, expected = arrays[0], []
    for value in START.tolist():
        for round_index in range(3):
            value = value if value & 1 else value // 2 if value & 2 else value // 4 + 1000
            value = (value * 3 + 7 + round_index) % 2**32
        expected.append(value)
    (got,), launches = run(fast, [vy.repeat([halve_evens.step(a), mix.step(a, a, 7)], 3)], [a])
    assert (got.tolist(), launches) == (expected, 1)


def test_a_repeat_folds_an_expression_that_is_as_deep_as_any_may_be(fast, arrays):
    value = vy.Expr.round_index()
    for _ in range(255):
        value = vy.Expr.bitnot(value)
    body = [vy.Node.store("x", vy.Expr.gid_x(), value)]
    deep = vy.Program.wrapped([vy.BufferDecl.output("x", 0, vy.u32)], 1, body)
    steps = [vy.repeat([vy.repeat([vy.ResidentDispatchStep(deep, [arrays[0]])], 4)], 2)]
    (got,), launches = run(fast, steps, arrays[:1])
    assert (got.tolist(), launches) == ([0xFFFFFFFC] * N, 1)


def test_a_launch_holds_fewer_rounds_of_a_step_that_loops_for_long(fast, arrays):
    @vy.kernel
    def churn(x: vy.ReadWrite[vy.u32]):
        for _ in range(1000):
            for _turn in range(100):
                x[vy.gid_x()] = x[vy.gid_x()] * 3 + 1

    text = fast.explain([vy.repeat([churn.step(arrays[0])], 1000)])
    rounds = int(re.search(r"([\d,]+) rounds in registers", text)[1].replace(",", ""))
    assert rounds * 1000 * 100 << 16 <= costs.GPU_SLICE_NODES


def test_rounds_that_may_take_any_time_stay_launches_that_ctrl_c_can_come_between(fast, arrays):
    @vy.kernel
    def count_up(x: vy.ReadWrite[vy.u32], turns: vy.u32):
        for _ in range(turns):
            x[vy.gid_x()] += 1

    @vy.kernel
    def make_odd(x: vy.ReadWrite[vy.u32]):
        while x[vy.gid_x()] & 1 == 0:
            x[vy.gid_x()] += 1

    a = arrays[0]
    for step in (count_up.step(a, 2), make_odd.step(a)):
        steps = [vy.repeat([vy.repeat([step, mix.step(a, a, 7)], 3)], 2)]
        assert "no constant length" in fast.explain(steps)
        assert run(fast, steps, [])[1] == 6


def test_new_scalars_lengths_and_counts_compile_nothing(fast, arrays):
    for n, times in ((100, 5), (64, 1000), (3, 1)):
        a = arrays[0][:n]
        fast.run([vy.repeat([mix.step(a, a, n), mix.step(a, a, times)], times)])
    assert fast.stats().compiles == 1


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (lambda a, b, c: [mix.step(a, b, 1), shift.step(b, c)], "also used across lanes"),
        (lambda a, b, c: [shift.step(a, b), mix.step(c, a, 1)], "also used across lanes"),
        (lambda a, b, c: [mix.step(a, b, 1), mix.step(b[:9], c[:9], 1)], "lanes differ"),
        (lambda a, b, c: [mix.step(a[1:], b[1:], 1), mix.step(b[:-1], c[1:], 1)], "overlaps"),
        (lambda a, b, c: [mix.step(a, b, 1), mix.step(b, a, 1, limit=c[:1])], "limits"),
        (lambda a, b, c: [vy.repeat([mark.step(a, b[:1], over=a)], 2)], "a round at a time"),
    ],
)
def test_steps_that_need_the_wait_between_them_keep_it_and_explain_why(fast, arrays, steps, reason):
    arrays[2].upload(START + 1)
    assert reason in fast.explain(steps(*arrays))
    assert run(fast, steps(*arrays), [])[1] == 2


def test_explain_names_what_is_fused_and_runs_nothing(fast, arrays):
    a, b, c = arrays
    before = fast.stats()
    text = fast.explain([shift.step(a, b), mix.step(b, c, vy.param("k"))], [c[:2]])
    assert "step 0 (shift) + step 1 (mix): 100 lanes, fused" in text
    assert "8 bytes" in text
    assert fast.stats() == before


def test_explain_keeps_axes_apart_and_takes_no_name_for_a_fusion(fast, arrays):
    program = replace(shift.program, name="a + b")
    step = vy.ResidentDispatchStep(program, arrays[:2], lanes=(1, 8))
    assert fast.explain([step]).endswith("step 0 (a + b): 1 x 8 lanes")


def test_profile_does_not_count_the_copy_of_a_limit_as_the_step(fast, arrays):
    a = arrays[0][1:]
    rows = fast.profile([mix.step(a, a, 7, limit=a[:1])]).rows
    assert [row.launches for row in rows] == [1, 1]


def test_the_reference_runs_steps_as_given_unless_asked(backend):
    a = backend.array(START)
    steps = [vy.repeat([mix.step(a, a, 7)], 4)]
    assert run(backend, steps, [])[1] == 4
    assert "optimiser is off" in backend.explain(steps)


def test_profile_runs_the_steps_and_has_a_row_for_each_launch(fast, arrays):
    a, b, _ = arrays
    profile = fast.profile([vy.repeat([shift.step(a, b), shift.step(b, a)], 3), vy.fill(b, 0)])
    rows = [(row.label, row.launches) for row in profile.rows]
    assert rows == [("step 0.0 (shift)", 3), ("step 0.1 (shift)", 3), ("step 1 (fill)", 1)]
    assert all(row.seconds > 0 for row in profile.rows)
    assert "step 1 (fill)" in str(profile)
    assert np.array_equal(a.numpy()[:-6], START[6:])


def test_planning_does_the_same_work_for_each_step_however_many_there_are(fast):
    arrays = [fast.zeros(4, vy.u32) for _ in range(50)]

    def calls_to_plan(count):
        steps = [mix.step(arrays[k % 50], arrays[(k + 1) % 50], k) for k in range(count)]
        calls = iter(range(1 << 40))
        sys.setprofile(lambda *_: next(calls))
        try:
            fast.prepare(steps)
        finally:
            sys.setprofile(None)
        return next(calls)

    calls_to_plan(251)
    assert calls_to_plan(2000) < 8.5 * calls_to_plan(250)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, SEQUENCES, 100))
def test_random_sequences_give_the_same_bits_optimised_and_not(fast, backend, first):
    for seed in range(first, first + 100):
        check(random_sequence(seed, fast.device), fast, backend)
    assert fast.stats().launches < 0.9 * backend.stats().launches


def test_under_a_watchdog_a_loop_in_registers_is_cut_into_shorter_launches(make_driver, add):
    def launches(has_watchdog):
        backend = vy.Backend(driver := make_driver(has_watchdog=has_watchdog), optimize=True)
        x = backend.zeros(1 << 16, vy.u32)
        backend.run([vy.repeat([add(x, x)], 10_000_000)])
        return len(driver.calls("launch"))

    assert launches(True) > 30 * launches(False)
