"""The gradients of sequences, and what a call leaves behind."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import gradient

from .kernels import react, scale, square, total


@pytest.mark.parametrize("form", ["listed", "repeated", "swapped"])
def test_four_squarings_between_two_buffers(vyre_backend, form):
    a, b = vyre_backend.array([1.1], vy.f64), vyre_backend.zeros(1, vy.f64)
    steps = {
        "listed": [square.step(a, b), square.step(b, a)] * 2,
        "repeated": [vy.repeat([square.step(a, b), square.step(b, a)], 2)],
        "swapped": [vy.repeat([square.step(a, b), vy.swap(a, b)], 4)],
    }[form]
    (found,) = gradient(vyre_backend, steps, of=a, wrt=[a])()
    assert float(found) == pytest.approx(16 * 1.1**15, 1e-14)
    assert round(float(found), 2) == 66.84


def test_arrays_end_as_run_leaves_them_and_a_second_call_goes_on_from_there(vyre_backend):
    def made():
        a, b, rate, aside = map(vyre_backend.array, np.random.default_rng(0).random((4, 6)) / 2)
        loss, rounds = vyre_backend.zeros(1, vy.f64), vyre_backend.zeros(1, vy.u32)
        body = [react.step(a, b, rate), vy.swap(a, b), total.step(a, loss, over=a)]
        steps = [vy.repeat(body, 9, rounds=rounds), scale.step(aside, 2.0), scale.step(rate, 0.5)]
        return steps, [loss, rate, a, b, aside, rounds]

    (steps, arrays), (plain_steps, plain) = made(), made()
    grad = gradient(vyre_backend, steps, of=arrays[0], wrt=[arrays[1]], memory=800)
    for _ in range(2):
        grad()
        expected = vyre_backend.run(plain_steps, read=plain)
        assert [a.numpy().tobytes() for a in arrays] == [a.tobytes() for a in expected]


@vy.kernel
def checked(x: vy.ReadWrite[vy.f64], top: vy.f64):
    i = vy.index()
    assert x[i] < top, "too large"
    print("round", vy.round_index())
    x[i] *= 2


def test_prints_appear_once_and_a_failure_spoils_no_later_call(vyre_backend, capsys):
    x = vyre_backend.array([1], vy.f64)
    grad = gradient(vyre_backend, [vy.repeat([checked.step(x, vy.param("top"))], 3)], of=x, wrt=[x])
    with pytest.raises(vy.CheckFailed, match="too large"):
        grad(top=3.0)
    with pytest.raises(vy.InvalidLaunch, match="top"):
        grad()
    capsys.readouterr()
    x.upload([1])
    assert (float(grad(top=9.0)[0]), float(x)) == (8, 8)
    assert capsys.readouterr().out == "round 0\nround 1\nround 2\n"


@vy.kernel
def shrink(x: vy.ReadWrite[vy.f64], going: vy.Write[vy.u32]):
    x[0] *= x[0]
    going[0] = vy.u32(x[0] > 0.1)


@pytest.mark.parametrize("memory", [None, 80])
def test_each_call_makes_the_rounds_that_its_data_need(vyre_backend, memory):
    x, going = vyre_backend.zeros(1, vy.f64), vyre_backend.zeros(1, vy.u32)
    steps = [vy.repeat([shrink.step(x, going)], 12, while_set=going)]
    grad = gradient(vyre_backend, steps, of=x, wrt=[x], memory=memory)
    for start, power in [(0.5, 4), (0.999, 4096), (0.2, 2), (0.9, 32)]:
        x.upload([start])
        assert float(grad()[0]) == pytest.approx(power * start ** (power - 1), 1e-11)
    x.upload([1])
    with pytest.raises(vy.NotSettled):
        grad()


def test_a_repeat_without_rounds_and_a_launch_without_lanes(vyre_backend):
    x, n = vyre_backend.array([3], vy.f64), vy.param("n")
    steps = [vy.repeat([scale.step(x, x)], n), scale.step(x[:0], 5.0), vy.fill(x[:0], 1)]
    grad = gradient(vyre_backend, steps, of=x, wrt=[x])
    assert [float(grad(n=count)[0]) for count in (0, 1, 0)] == [1, 6, 1]


def test_the_count_of_rounds_can_be_read_within_and_after_them(vyre_backend):
    @vy.kernel
    def by_count(x: vy.ReadWrite[vy.f64], n: vy.u32):
        x[0] *= vy.f64(n)

    x, rounds = vyre_backend.array([1], vy.f64), vyre_backend.array([5], vy.u32)
    step = by_count.step(x, rounds)
    grad = gradient(vyre_backend, [vy.repeat([step], 3, rounds=rounds), step], of=x, wrt=[x])
    assert float(grad()[0]) == float(x) == 5**3 * 3


def test_a_swap_with_an_array_that_has_no_derivative(vyre_backend):
    x, a, b = (vyre_backend.array([k], vy.f64) for k in (2, 3, 4))
    steps = [scale.step(x, 2.0), vy.swap(a, b)]
    assert float(gradient(vyre_backend, steps, of=a, wrt=[x])()[0]) == 0


def test_an_array_that_a_kernel_ignores_has_a_gradient_of_zero(vyre_backend):
    @vy.kernel
    def sized(x: vy.Read[vy.f64], y: vy.ReadWrite[vy.f64]):
        y[0] *= float(len(x))

    x, y = vyre_backend.zeros(3, vy.f64), vyre_backend.zeros(1, vy.f64)
    found = gradient(vyre_backend, [sized.step(x, y, shape=1)], of=y, wrt=[x, y])()
    assert [each.numpy().tolist() for each in found] == [[0, 0, 0], [3]]


def test_of_and_wrt_may_be_slices(vyre_backend):
    x, y = vyre_backend.array(np.arange(6.0)), vyre_backend.zeros(4, vy.f64)
    wrt = [x, x[3:], x.reshape(2, 3)[0], x[2]]
    found = gradient(vyre_backend, [square.step(x[1:5], y)], of=y[1:3], wrt=wrt)([1, 10])
    expected = [[0, 0, 4, 60, 0, 0], [60, 0, 0], [0, 0, 4], 4]
    assert [each.numpy().tolist() for each in found] == expected


def test_a_host_array_is_read_anew_in_each_call(vyre_backend):
    a, b, rate = vyre_backend.zeros(3, vy.f64), vyre_backend.zeros(3, vy.f64), np.zeros(3)
    grad = gradient(vyre_backend, [react.step(a, b, rate)], of=b, wrt=[a])
    for rate[0] in (1, 2):
        np.testing.assert_allclose(grad([1, 0, 0])[0].numpy(), [1.01 - 2 * rate[0], *rate[[0, 0]]])


def test_six_axes_and_one_byte_bools_go_on_a_tape(vyre_backend):
    mat2 = vy.mat(2, 2, vy.f64)

    @vy.kernel
    def toggle(m: vy.ReadWrite4[mat2], on: vy.ReadWrite4[vy.bool_]):
        at = vy.index(4)
        if on[at]:
            m[at] = vy.mul(m[at], m[at])
        on[at] = not on[at]

    rng = np.random.default_rng(0)
    start, on = rng.random((2, 1, 3, 2, 2, 2)), rng.random((2, 1, 3, 2)) < 0.5
    m = vyre_backend.array(start)
    steps = [vy.repeat([toggle.step(m, vyre_backend.array(on, vy.bool8))], 3)]
    (found,) = gradient(vyre_backend, steps, of=m, wrt=[m])(np.ones_like(start))
    np.testing.assert_allclose(
        found.numpy(), np.where(on[..., None, None], 4 * start**3, 2 * start)
    )


@vy.kernel
def wave(u: vy.Read2[vy.f32], other: vy.ReadWrite2[vy.f32], speed: vy.Read2[vy.f32]):
    i, j = vy.index()
    p = vy.padded(u)
    curvature = p[i - 1, j] + p[i + 1, j] + p[i, j - 1] + p[i, j + 1] - 4 * u[i, j]
    other[i, j] = 2 * u[i, j] - other[i, j] + speed[i, j] ** 2 * curvature


@pytest.mark.usefixtures("tiny_tiles")
def test_fusing_and_tiling_change_no_bit():
    def bits(name, memory):
        with vy.open_backend(name) as backend:
            *start, seed = np.random.default_rng(0).random((4, 21, 37), np.float32) / 2
            u, other, speed = map(backend.array, start)
            steps = [vy.repeat([wave.step(u, other, speed), vy.swap(u, other)], 23)]
            found = gradient(backend, steps, of=u, wrt=[u, other, speed], memory=memory)(seed)
            return [each.numpy().tobytes() for each in found]

    assert bits("reference", None) == bits("cpu", 50_000) == bits("reference:lower=gpu", 50_000)
