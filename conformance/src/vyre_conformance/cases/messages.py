"""`assert` and `print`."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from itertools import zip_longest

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import Mismatch, expect_bits
from vyre_conformance.failures import asserted, expect_failure, no_failure, outside, waiting
from vyre_core import Backend

AREA = Area("messages")


def _expect_lines(call: Callable[[], object], expected: list[str]) -> None:
    """The call must have printed these by the time it returns."""
    with redirect_stdout(io.StringIO()) as text, no_failure("A call that prints"):
        call()
    pairs = zip_longest(text.getvalue().split("\n"), [*expected, ""])
    for number, (got, wanted) in enumerate(pairs, 1):
        if got != wanted:
            raise Mismatch(f"Printed line {number} is {got!r}, expected {wanted!r}")


@vy.kernel
def _asserting(x: vy.ReadWrite[vy.i64], a: vy.Read[vy.u8]) -> None:
    i = vy.index()
    assert x[i] != 1
    assert x[i] != 2, "two {braces}"
    assert x[i] >= 0, f"x[{i}] is {x[i]:,}, beside {a[i - 100]:#x}"
    x[i] += 10


@AREA.case()
def an_assert_shows_its_test_or_its_message(backend: Backend) -> None:
    """The message is evaluated only in a lane that fails, so its load fails in no other."""
    a, host = backend.array([0xAB] * 100, vy.u8), np.full(200, 3, np.int64)
    x = backend.array(host)
    step = _asserting.step(x, a, over=x)
    with no_failure("An assert that holds"):
        expect_bits("x", backend.run([step], [x])[0], host + 10)
    for lane, value, said, line in (
        (0, 1, asserted("x[i] != 1"), "assert x[i] != 1"),
        (199, 2, asserted("two {braces}"), 'assert x[i] != 2, "two {braces}"'),
        (150, -(2**40), asserted("x[150] is -1,099,511,627,776, beside 0xab"), None),
        (99, -1, outside("a", (-1,), (100,)), None),
    ):
        backend.upload_resident(x, np.where(np.arange(200) == lane, value, host))
        expect_failure(waiting(backend, step), "_asserting", {(lane,): said}, line=line)


@vy.kernel
def _growing(x: vy.ReadWrite2[vy.u32]) -> None:
    i, j = vy.index()
    x[i, j] *= 2
    assert x[i, j] < 3_000_000_000, f"{x[i, j]}"


@AREA.case()
def an_assert_in_a_repeat_shows_the_values_of_its_first_failure(backend: Backend) -> None:
    """Lane (2, 1) is two doublings ahead of the rest."""
    host = np.full((3, 70), 3, np.uint32)
    host[2, 1] = 12
    call = waiting(backend, vy.repeat([_growing.step(backend.array(host))], 40))
    expect_failure(call, "_growing", {(2, 1): asserted("3221225472")}, "0.0", 27)


@vy.kernel
def _counting(counts: vy.Read2[vy.u32], name: vy.u32) -> None:
    i, j = vy.index()
    for k in range(counts[i, j]):
        print(name, vy.round_index(), (i, j), k)


def _counted(counts: np.ndarray, name: int, round_index: int = 0) -> list[str]:
    places = np.ndindex(counts.shape)
    return [f"{name} {round_index} {at} {k}" for at in places for k in range(counts[at])]


@AREA.case()
def lines_come_by_launch_then_by_lane_then_as_the_lane_made_them(backend: Backend) -> None:
    """Over several workgroups on both axes, and afresh in each call."""
    host = (np.arange(11 * 70).reshape(11, 70) % 13 // 5).astype(np.uint32)
    counts = backend.array(host)
    first, second, third = (_counting.step(counts, name) for name in (1, 2, 3))
    steps = [first, vy.repeat([second, third], 2), first]
    launches = [(1, 0), (2, 0), (3, 0), (2, 1), (3, 1), (1, 0)]
    expected = [line for launch in launches for line in _counted(host, *launch)]
    _expect_lines(partial(backend.run, steps), expected)
    for prepared in [backend.prepare(steps)] * 2:
        _expect_lines(prepared, expected)


@AREA.case()
def only_lanes_that_run_print(backend: Backend) -> None:
    """Not those that a limit cuts off. A call in which no lane prints writes nothing."""
    host = np.ones((2, 70), np.uint32)
    for limit in (0, 3):
        step = _counting.step(backend.array(host), 1, limit=backend.array([limit], vy.u32))
        _expect_lines(partial(backend.run, [step]), _counted(host[:, :limit], 1))


@AREA.case(extra=(0, 1, 54_321))
def lines_past_ten_thousand_are_counted(backend: Backend, extra: int) -> None:
    """The next call has room again."""
    host = np.full((2, 50), 100, np.uint32)
    more = np.full((2, 50), extra // 100, np.uint32)
    more[1, 7] += extra % 100
    steps = [_counting.step(backend.array(counts), 1) for counts in (host, more)]
    dropped = [f"... and {extra:,} more prints, past the limit of 10,000 in a call"] * bool(extra)
    _expect_lines(partial(backend.run, steps), _counted(host, 1) + dropped)
    _expect_lines(partial(_counting, backend.array(host // 100), 2), _counted(host // 100, 2))


@vy.kernel
def _integers(x: vy.Read[vy.i64]) -> None:
    n = x[vy.index()]
    print(vy.i8(n), vy.u8(n), vy.i16(n), vy.u16(n), vy.i32(n), vy.u32(n), n, vy.u64(n), n < 0)
    print(f"{n:+,}|{vy.u8(n):#06x}|{vy.i8(n):>5d}|{{}}", len(x), sep="; ", end="")
    print()


@AREA.case()
def integers_of_every_type_print_as_python_prints_them(backend: Backend) -> None:
    """With formats, `sep` and `end`."""
    step = _integers.step(backend.array([-2, 2**40 + 128], vy.i64))
    expected = [
        "-2 254 -2 65534 -2 4294967294 -2 18446744073709551614 True",
        "-2|0x00fe|   -2|{}; 2",
        "-128 128 128 128 128 128 1099511627904 1099511627904 False",
        "+1,099,511,627,904|0x0080| -128|{}; 2",
    ]
    _expect_lines(partial(backend.run, [step]), expected)


@vy.kernel
def _floats(x: vy.Read[vy.f64]) -> None:
    value = x[vy.index()]
    print(value, vy.f32(value), f"{value:.3f} {vy.f32(value):.9e}")


@AREA.case(needs=["exact_floats", "f64"])
def floats_print_with_their_fewest_digits(backend: Backend) -> None:
    """Unless they have a format."""
    step = _floats.step(backend.array([0.1, 1 / 3, -0.0, -np.inf, np.nan], vy.f64))
    expected = [
        "0.1 0.1 0.100 1.000000015e-01",
        "0.3333333333333333 0.33333334 0.333 3.333333433e-01",
        "-0.0 -0.0 -0.000 -0.000000000e+00",
        "-inf -inf -inf -inf",
        "nan nan nan nan",
    ]
    _expect_lines(partial(backend.run, [step]), expected)


@AREA.case()
def steps_before_a_failure_still_print(backend: Backend) -> None:
    """The failing step keeps its own number."""
    host = np.ones((2, 2), np.uint32)
    before = _counting.step(backend.array(host), 1)
    failing = _growing.step(backend.array([[1, 2], [2_000_000_000, 4]], vy.u32))
    call = partial(backend.run, [before, failing])
    fails = partial(expect_failure, call, "_growing", {(1, 0): asserted("4000000000")}, "1")
    _expect_lines(fails, _counted(host, 1))
