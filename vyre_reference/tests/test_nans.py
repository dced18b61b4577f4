"""`reference:nan=true` names the operation that made a NaN."""

import inspect
import math

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import Expr, Node

In, Out = vy.Read[vy.f32], vy.ReadWrite[vy.f32]


@pytest.fixture(params=["", ",check=true"])
def backend(request):
    with vy.open_backend(f"reference:nan=true{request.param}") as opened:
        yield opened


def mapped(backend, function, values):
    @vy.kernel
    def kernel(src: In, out: Out):
        i = vy.index()
        out[i] = function(src[i])

    out = backend.zeros(len(values), vy.f32)
    kernel(backend.array(values, vy.f32), out)
    return out.numpy()


def test_the_error_has_the_operation_its_operands_step_lane_round_and_line(backend):
    @vy.kernel
    def decay(x: vy.ReadWrite2[vy.f64]):
        i, j = vy.index()
        root = vy.sqrt(x[i, j])
        x[i, j] = root * root - 1

    host = np.full((3, 40), 9.0)
    host[2, 33] = 1.0
    x = backend.array(host)
    with pytest.raises(vy.CheckFailed) as raised:
        backend.run([vy.fill(x[0], 16.0), vy.repeat([decay.step(x)], 5)])
    assert raised.value.message.splitlines() == [
        "sqrt(-1.0) gives NaN.",
        f"In step 1.0 (decay), lane (y=2, x=33), round 2, at {__file__}:"
        f"{inspect.getsourcelines(decay)[1] + 3}",
        "    root = vy.sqrt(x[i, j])",
    ]


@vy.func
def ratio(x):
    return (x - 2) / (x - 2)


@vy.func
def difference(x):
    return 1 / (x - 2) - 2 / (x - 2)


@vy.func
def fused(x):
    return vy.fma(1 / (x - 2), 0.0, x)


@vy.func
def logarithm(x):
    return vy.exp(vy.log(vy.abs(x - 2) - 0.5))


@vy.func
def root(x):
    y = vy.sqrt(vy.abs(x - 2) - 0.5)
    return y + 1


@vy.func
def hidden_in_an_integer(x):
    return vy.f32(vy.i32(root(x)))


@vy.func
def hidden_in_a_test(x):
    return 1.0 if root(x) > 1 else 0.0


@vy.func
def only_branched_on(x):
    y = x
    while root(y) < 2:
        y += 8
    return y


@vy.func
def chosen(x):
    return root(x) if x > 1 else 0.0


@vy.func
def carried_through_a_loop(x):
    total = x
    for k in range(3):
        if k == 1 and x < 3:
            total = ratio(x)
        total += 1
    return total


@pytest.mark.parametrize(
    ("function", "operation"),
    [
        (ratio, "0.0 / 0.0"),
        (difference, "inf - inf"),
        (fused, "fma(inf, 0.0, 2.0)"),
        (logarithm, "log_f32(-0.5)"),
        (root, "sqrt(-0.5)"),
        (hidden_in_an_integer, "sqrt(-0.5)"),
        (hidden_in_a_test, "sqrt(-0.5)"),
        (only_branched_on, "sqrt(-0.5)"),
        (chosen, "sqrt(-0.5)"),
        (carried_through_a_loop, "0.0 / 0.0"),
    ],
)
def test_a_nan_is_traced_to_where_it_was_made(backend, function, operation):
    assert np.isfinite(mapped(backend, function, [4, 1, 3, 5])).all()
    with pytest.raises(vy.CheckFailed) as raised:
        mapped(backend, function, [4, 1, 3, 2, 5, 2])
    assert raised.value.message.startswith(f"{operation} gives NaN.\nIn step 0 (kernel), lane 3,")


@vy.func
def guarded(x):
    return vy.sqrt(x) if x > 0 else 0.0


@vy.func
def plain_root(x):
    y = vy.sqrt(x)
    return y


@vy.func
def guarded_helper(x):
    return 0.0 if x < 0 else plain_root(x)


@vy.func
def selected(x):
    return vy.select(x > 0, vy.exp(0.5 * vy.log(x)), 0.0)


@vy.func
def short_circuits(x):
    both, either = x > 0 and vy.sqrt(x) > 1, x < 0 or vy.sqrt(x) > 1
    return 2.0 if both and either else 0.0


@vy.func
def replaced(x):
    y = vy.sqrt(x)
    if x < 0:
        y = 0.0
    return y


@pytest.mark.parametrize("function", [guarded, guarded_helper, selected, short_circuits, replaced])
def test_a_nan_that_a_choice_drops_is_not_reported(backend, function):
    assert mapped(backend, function, [-1, 4, -9, 0]).tolist() == pytest.approx([0, 2, 0, 0])


def test_a_nan_that_was_loaded_or_written_out_is_not_reported(backend):
    @vy.func
    def passed_on(x):
        return vy.log(vy.sqrt(x) + 1) if x != 1 else x * math.nan

    assert np.isnan(mapped(backend, passed_on, [np.nan, 1, 4])).tolist() == [True, True, False]


@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_what_a_library_function_does_inside_is_not_reported(backend, name):
    values = np.array([0, 1e-45, 1, 3e38, np.inf], np.float32)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    np.testing.assert_allclose(mapped(backend, getattr(vy, name), values), expected, 1e-6)


def test_an_atomic_sum_of_both_infinities_is_reported(backend):
    @vy.kernel
    def total(src: vy.ReadWrite[vy.f32], out: Out):
        src[vy.index()] = vy.atomic_add(out, 0, src[vy.index()])

    out = backend.zeros(1, vy.f32)
    total(backend.array([1, np.inf, 2], vy.f32), out, shape=3)
    with pytest.raises(vy.CheckFailed, match=r"atomic_add\(inf, -inf\) gives NaN.\n.*lane 1,"):
        total(backend.array([1, -np.inf, 2], vy.f32), out, shape=3)


def test_an_index_that_comes_from_a_nan_is_blamed_on_the_nan(backend):
    @vy.kernel
    def look_up(src: In, out: Out):
        i = vy.index()
        out[i] = src[vy.i32(vy.sqrt(src[i])) - 1]

    with pytest.raises(vy.CheckFailed, match=r"sqrt\(-4.0\)"):
        look_up(backend.array([1, -4], vy.f32), backend.zeros(2, vy.f32))


def test_a_built_program_is_checked_too_but_only_with_the_option(backend, run):
    i = Expr.gid_x()
    body, host = [Node.store("a", i, Expr.sqrt(Expr.load("a", i)))], np.float32([4, -1])
    with pytest.raises(vy.CheckFailed, match=r"lane 1, at statement 1 \(store\)"):
        run(body, 2, on=backend, a=host)
    with vy.open_backend("reference") as plain:
        assert np.isnan(run(body, 2, on=plain, a=host)["a"]).tolist() == [False, True]


def test_lowered_programs_cannot_be_checked():
    with pytest.raises(vy.BackendError, match="leave out lower"):
        vy.open_backend("reference:nan=true,lower=gpu")
