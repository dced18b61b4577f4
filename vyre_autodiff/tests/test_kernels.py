"""The gradients of single launches."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import gradient
from vyre_autodiff.kernels.adjoint import adjoint_of
from vyre_autodiff.steps import operands


@vy.kernel
def product(x: vy.Read[vy.f64], out: vy.Write[vy.f64], n: int):
    p = 1.0
    for k in range(n):
        p *= x[k]
    out[0] = p


@pytest.mark.parametrize(("x", "expected"), [([2, 3, 4], [12, 8, 6]), ([2, 0, 4], [0, 8, 0])])
def test_a_product_in_a_loop(vyre_backend, x, expected):
    x, out = vyre_backend.array(x, vy.f64), vyre_backend.zeros(1, vy.f64)
    step = product.step(x, out, vy.param("n"), shape=1)
    (found,) = gradient(vyre_backend, [step], of=out, wrt=[x])(n=3)
    assert found.numpy().tolist() == expected


@vy.kernel
def heron(x: vy.Read[vy.f64], out: vy.Write[vy.f64]):
    i = vy.index()
    root = x[i]
    if root > 0:
        while abs(root * root - x[i]) > 1e-14 * x[i]:
            root = 0.5 * (root + x[i] / root)
    out[i] = root


def test_a_while_runs_as_long_as_each_lane_needs_and_not_in_an_untaken_branch(vyre_backend):
    x, out = vyre_backend.array([4, 1e6, -3, 0.25, 0], vy.f64), vyre_backend.zeros(5, vy.f64)
    (found,) = gradient(vyre_backend, [heron.step(x, out)], of=out, wrt=[x])(np.ones(5))
    np.testing.assert_allclose(found.numpy(), [0.25, 5e-4, 1, 1, 1], 1e-12)


def test_a_loop_too_long_for_the_memory_says_what_it_needs_and_spoils_nothing(vyre_backend):
    x, out = vyre_backend.full(200, 1.01, vy.f64), vyre_backend.zeros(1, vy.f64)
    steps = [product.step(x, out, vy.param("n"), shape=1)]
    grad = gradient(vyre_backend, steps, of=out, wrt=[x], memory=1000)
    with pytest.raises(vy.OutOfMemory, match="at least 6,400"):
        grad(n=200)
    assert float(out) == pytest.approx(1.01**200)
    assert grad(n=2)[0].numpy().tolist() == [1.01, 1.01] + [0] * 198
    (found,) = gradient(vyre_backend, steps, of=out, wrt=[x], memory=6400)(n=200)
    np.testing.assert_allclose(found.numpy(), 1.01**199)


def test_a_loop_that_no_lane_reaches(vyre_backend):
    @vy.kernel
    def late(x: vy.ReadWrite[vy.f64], n: int):
        i = vy.index()
        p = 3 * x[i]
        if vy.round_index() > 0:
            for _ in range(n):
                p *= p
        x[i] = p

    x = vyre_backend.array([2], vy.f64)
    assert float(gradient(vyre_backend, [late.step(x, 40)], of=x, wrt=[x])()[0]) == 3


@pytest.mark.parametrize("view", [vy.padded, vy.clamped, vy.wrapped])
def test_the_adjoint_of_a_stencil_is_a_gather(vyre_backend, monkeypatch, view):
    @vy.kernel
    def sweep(old: vy.Read2[vy.f32], c: vy.Read2[vy.f32], new: vy.Write2[vy.f32]):
        i, j = vy.index()
        u = view(old)
        new[i, j] = c[i, j] * (u[i - 1, j] + 2 * u[i + 1, j] + 3 * u[i, j - 2] + 4 * u[i, j + 1])

    def spy(setting):
        made.append(adjoint_of(setting))
        return made[-1]

    made, (weights, seed) = [], np.random.default_rng(0).integers(1, 9, (2, 5, 6))
    monkeypatch.setattr(operands, "adjoint_of", spy)
    old, c, new = (vyre_backend.array(np.float32(weights)) for _ in range(3))
    grad = gradient(vyre_backend, [sweep.step(old, c, new)], of=new, wrt=[old, c])
    (adjoint,) = made
    ops = {op for launch in adjoint.launches for op in launch.program.ops}
    assert "store" in ops
    assert not [op for op in ops if op.startswith(("atomic", "sum", "total"))]

    mode = {vy.padded: "constant", vy.clamped: "edge", vy.wrapped: "wrap"}[view]
    u = np.pad(np.eye(30).reshape(30, 5, 6), [(0, 0), (2, 2), (2, 2)], mode)
    jacobian = u[:, 1:6, 2:8] + 2 * u[:, 3:8, 2:8] + 3 * u[:, 2:7, :6] + 4 * u[:, 2:7, 3:9]
    found = grad(np.float32(seed))[0].numpy()
    np.testing.assert_equal(found.ravel(), (jacobian * weights * seed).sum((1, 2)))


def test_a_scatter_of_adjoints_is_exact(vyre_backend):
    @vy.kernel
    def pick(x: vy.Read[vy.f32], at: vy.Read[vy.i32], out: vy.Write[vy.f32]):
        out[vy.index()] = x[at[vy.index()]]

    x, out = vyre_backend.zeros(2, vy.f32), vyre_backend.zeros(4, vy.f32)
    step = pick.step(x, vyre_backend.array([0, 0, 0, 1], vy.i32), out, over=out)
    (found,) = gradient(vyre_backend, [step], of=out, wrt=[x])([1e8, 1, -1e8, 2])
    assert found.numpy().tolist() == [1, 2]


def test_casts_between_float_types(vyre_backend):
    @vy.kernel
    def mixed(x: vy.Read[vy.f32], y: vy.Read[vy.f64], out: vy.Write[vy.f32]):
        i = vy.index()
        out[i] = vy.f32(vy.f64(x[i]) * y[i]) + vy.f32(int(y[i]))

    x, y = vyre_backend.array([3], vy.f32), vyre_backend.array([5.5], vy.f64)
    out = vyre_backend.zeros(1, vy.f32)
    dx, dy = gradient(vyre_backend, [mixed.step(x, y, out)], of=out, wrt=[x, y])()
    assert (float(dx), dx.dtype, float(dy), dy.dtype) == (5.5, vy.f32, 3, vy.f64)


def test_an_access_outside_the_array_has_no_derivative(vyre_backend):
    @vy.kernel(outside="zero")
    def shift(x: vy.Read[vy.f64], out: vy.ReadWrite[vy.f64]):
        i = vy.index()
        out[i + 1] = x[i - 1] * x[i]
        out[i + 1] += out[i + 1] * x[i + 1]

    x, out = vyre_backend.array([2, 3, 5], vy.f64), vyre_backend.zeros(3, vy.f64)
    dx, dout = gradient(vyre_backend, [shift.step(x, out)], of=out, wrt=[x, out])([1, 1, 1])
    assert (dx.numpy().tolist(), dout.numpy().tolist()) == ([18, 12, 6], [1, 0, 0])


def test_parameters_that_are_vectors_and_complex_numbers(vyre_backend):
    @vy.kernel
    def weigh(x: vy.Read[vy.vec3], w: vy.vec3, z: vy.c64, loss: vy.ReadWrite[vy.f32]):
        loss[0] += vy.dot(x[vy.index()], w) + (z * z).imag

    x, loss = vyre_backend.array([[1, 2, 3], [4, 5, 6]], vy.vec3), vyre_backend.zeros(1, vy.f32)
    w, z = vy.param("w"), vy.param("z")
    grad = gradient(vyre_backend, [weigh.step(x, w, z, loss, shape=2)], of=loss, wrt=[w, z])
    assert [each.numpy().tolist() for each in grad(w=(0, 0, 1), z=2 + 3j)] == [[5, 7, 9], [12 + 8j]]
    w, z = vyre_backend.array([0, 0, 1], vy.f32), vyre_backend.array([2 + 3j], vy.c64)
    grad = gradient(vyre_backend, [weigh.step(x, w, z, loss, shape=2)], of=loss, wrt=[w, z])
    assert [each.numpy().tolist() for each in grad()] == [[5, 7, 9], [12 + 8j]]


def test_random_numbers_and_halves_are_constants(vyre_backend):
    @vy.kernel
    def noisy(x: vy.ReadWrite[vy.f32], gain: vy.Read[vy.f16]):
        i = vy.index()
        x[i] *= gain[i] + vy.randn(7, i, vy.round_index()) + vy.rand(8, i)

    x, gain = vyre_backend.full(3, 1, vy.f32), vyre_backend.zeros(3, vy.f16)
    steps = [vy.copy(vyre_backend.array(np.float16([1, 2, 3])), gain), noisy.step(x, gain)]
    (found,) = gradient(vyre_backend, [vy.repeat(steps, 3)], of=x, wrt=[x])([1, 1, 1])
    np.testing.assert_allclose(found.numpy(), x.numpy(), 1e-6)


def test_a_parameter_may_be_named_seed(vyre_backend):
    @vy.kernel
    def noisy(x: vy.ReadWrite[vy.f64], seed: int):
        x[vy.index()] *= vy.rand(seed, vy.index())

    x = vyre_backend.zeros(2, vy.f64)
    steps, factors = [noisy.step(x, vy.param("seed"))], vy.rand(7, np.arange(2))
    (weighed,) = gradient(vyre_backend, steps, of=x, wrt=[x])([1, 2], seed=7)
    (single,) = gradient(vyre_backend, steps, of=x[1], wrt=[x])(seed=7)
    (by_name,) = gradient(vyre_backend, [noisy.step(x, 7)], of=x, wrt=[x])(seed=[1, 2])
    assert weighed.numpy().tolist() == by_name.numpy().tolist() == [factors[0], 2 * factors[1]]
    assert single.numpy().tolist() == [0, factors[1]]


def test_integers_that_no_kernel_could_spell_as_constants(vyre_backend):
    @vy.kernel
    def odd(x: vy.ReadWrite[vy.f64], zero: vy.i32, far: vy.i32, before: vy.i32):
        i = vy.index()
        x[i] *= vy.f64((i + 1 << far) + i // zero + i % zero) + vy.padded(x)[before]

    x = vyre_backend.full(3, 1, vy.f64)
    (found,) = gradient(vyre_backend, [odd.step(x, 0, 33, -1)], of=x, wrt=[x])([1, 1, 1])
    assert found.numpy().tolist() == x.numpy().tolist() != [1, 1, 1]


def test_a_built_program_with_whole_workgroups(vyre_backend):
    at = vy.Expr.gid_x()
    factor = vy.Expr.cast(vy.Expr.local_id_x(), vy.f32)
    body = [vy.Node.store("x", at, vy.Expr.mul(vy.Expr.load("x", at), factor))]
    program = vy.Program.wrapped([vy.BufferDecl.read_write("x", 0, vy.f32)], 4, body)
    x = vyre_backend.zeros(6, vy.f32)
    grad = gradient(vyre_backend, [vy.ResidentDispatchStep(program, [x])], of=x, wrt=[x])
    assert grad([1] * 6)[0].numpy().tolist() == [0, 1, 2, 3, 0, 1]
