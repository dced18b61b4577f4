import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import to_jax

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def x64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def wrapped(backend, case):
    return to_jax(backend, case.steps, inputs=case.inputs, outputs=case.outputs)


def placed(values, platform="cpu"):
    try:
        return [jax.device_put(np.asarray(each), jax.devices(platform)[0]) for each in values]
    except RuntimeError:
        pytest.skip("needs JAX on a GPU")


def loss(results):
    return sum(
        abs(each[::-1] * (1 - 2j) + 3).cumsum().sum() for each in results if each.dtype != bool
    )


def assert_close(found, expected, rtol=1e-12):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=rtol), found, expected)


@pytest.fixture
def simulate(case, open_backend):
    return wrapped(open_backend("cpu"), case)


def test_values_and_gradients_are_those_of_the_same_sums_in_jax(pairing, make_case):
    backend, platform = pairing
    case = make_case(backend)
    values = placed(case.values, platform)
    floats = [k for k, each in enumerate(values) if jnp.issubdtype(each.dtype, jnp.inexact)]

    def both(function):
        scored = lambda *v: (loss(results := function(*v)), results)  # noqa: E731
        return jax.jit(jax.value_and_grad(scored, floats, has_aux=True))

    found = both(wrapped(backend, case))(*values)
    assert_close(found, both(partial(case.model, jnp))(*placed(case.values)), 1e-5)
    assert found[1][0].devices() == values[0].devices()


def test_calls_do_not_disturb_each_other_or_the_arrays(case, simulate):
    u, total = case.outputs
    u.upload(np.full(5, 7.0))
    total.upload([8.0])

    def chained(function, start, k):
        first, _ = function(start, k, 3)
        return loss([first, *function(first, k / 2, 3), *function(start, k, 3)])

    values = placed(case.values[:2])
    differentiated = jax.value_and_grad(chained, (1, 2))
    expected = jax.jit(differentiated, static_argnums=0)(partial(case.model, jnp), *values)
    assert_close(differentiated(simulate, *values), expected)
    assert_close(jax.jit(differentiated, static_argnums=0)(simulate, *values), expected)
    assert (u.numpy().tolist(), float(total)) == ([7] * 5, 8)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda k: jax.vmap(jax.grad(lambda k: f(k).sum()))(k * jnp.arange(3)),
        lambda f: jax.grad(lambda k: jax.vmap(f)(k * jnp.arange(3)).sum()),
        lambda f: jax.grad(lambda k: jax.lax.scan(lambda k, _: (f(k)[1], 0), k, length=2)[0]),
        lambda f: jax.grad(jax.checkpoint(lambda k: f(k)[0] ** 2)),
        jax.jacrev,
    ],
    ids=["vmap of grad", "grad of vmap", "scan", "checkpoint", "jacrev"],
)
def test_transformations_apply(case, open_backend, transform):
    simulate = wrapped(open_backend("cpu"), case._replace(outputs=case.outputs[0]))
    start, k, n = case.values
    found = jax.jit(transform(lambda k: simulate(start, k, n)))(*placed([k]))
    expected = jax.jit(transform(lambda k: case.model(jnp, start, k, n)[0]))(*placed([k]))
    assert_close(found, expected)


def test_a_second_derivative_is_refused(case, simulate):
    with pytest.raises(ValueError, match="JVP"):
        jax.grad(jax.grad(lambda k: simulate(case.values[0], k, 3)[1][0]))(0.1)


def test_subnormals_are_kept_on_the_reference(diffusion, open_backend):
    case = diffusion(backend := open_backend("reference"))
    found, _ = wrapped(backend, case)(*placed([np.full(5, 1e-310), 0.1, 1]))
    assert found.tolist() == [1e-310] * 5


def test_a_failure_in_the_steps_is_raised_and_the_next_call_works(case, simulate):
    with pytest.raises(Exception, match="Fix: "):
        jax.block_until_ready(simulate(*placed([case.values[0], 0.1, -1])))
    assert_close(simulate(*placed(case.values)), case.model(np, *case.values))


def test_a_wrong_argument_is_named(case, simulate):
    with pytest.raises(vy.InvalidInput, match=r"Argument 0 is float64\[4\]"):
        simulate(np.zeros(4), 0.1, 3)
    with pytest.raises(vy.InvalidInput, match=r"Argument 2 is key"):
        simulate(case.values[0], 0.1, jax.random.key(0))


def test_f64_is_refused_while_jax_would_narrow_it(case, simulate):
    with jax.enable_x64(False), pytest.raises(vy.InvalidInput, match="jax_enable_x64"):
        simulate(*case.values)


def test_importing_vyre_imports_neither_library():
    code = "import sys, vyre_autodiff; sys.exit(bool({'jax', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_work_on_xlas_stream_stays_in_order_and_on_the_gpu(long_case):
    gpu, steps, u, spare = long_case
    (start,) = placed([np.zeros(u.shape)], "cuda")
    same = to_jax(gpu, steps, inputs=[u], outputs=spare)

    @jax.jit
    def extremes(x):
        x = jax.lax.fori_loop(0, 300, lambda _, x: x + 1, x)
        slope = jax.grad(lambda x: (same(x) ** 2).sum())(x)
        return jnp.stack([slope.min(), slope.max()])

    assert extremes(start).tolist() == [600, 600]
    uploaded = gpu.stats().bytes_uploaded
    assert extremes(start + 1).tolist() == [602, 602]
    assert gpu.stats().bytes_uploaded - uploaded < 1000
