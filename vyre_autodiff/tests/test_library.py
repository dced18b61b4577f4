"""The derivatives of the maths functions, and those that a kernel gives itself."""

import math

import mpmath as mp
import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import constant, gradient, with_derivative

ANY = (-9.5, -1.3, -1e-3, 0.0, 1e-9, 0.4, 2.0, 7.7)
POSITIVE = (1e-12, 0.02, 0.9, 1.0, 3.3, 1e9)
UNIT = (-0.999, -0.4, 0.0, 1e-6, 0.8)
UNARY = {
    **dict.fromkeys(["exp", "expm1", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh"], ANY),
    **dict.fromkeys(["exp2", "erf", "erfc"], ANY[1:-1]),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "rsqrt", "cbrt"], POSITIVE),
    **dict.fromkeys(["asin", "acos"], UNIT),
}
EXACT = {"rsqrt": lambda x: 1 / mp.sqrt(x), "pow": mp.power}
EXACT |= {"exp2": lambda x: mp.power(2, x), "log2": lambda x: mp.log(x, 2)}


def slopes(backend, function, *columns, dtype=np.float64, seed=1):
    """The derivatives of a function by each of its arguments, for each row."""
    given = [backend.array(np.array(column, dtype)) for column in columns]
    count, out = len(given), backend.zeros_like(given[0])

    @vy.kernel
    def apply(a: vy.Read[dtype], b: vy.Read[dtype], out: vy.Write[dtype]):
        i = vy.index()
        out[i] = function(*(a[i], b[i])[:count])

    grad = gradient(backend, [apply.step(given[0], given[-1], out)], of=out, wrt=given)
    return [each.numpy() for each in grad(np.full(out.shape, seed, dtype))]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", UNARY)
def test_a_function_of_one_float(vyre_backend, name, dtype):
    points = np.array(UNARY[name], dtype).tolist()
    (found,) = slopes(vyre_backend, getattr(vy, name), points, dtype=dtype)
    with mp.workdps(60):
        expected = [float(mp.diff(EXACT.get(name) or getattr(mp, name), x)) for x in points]
    np.testing.assert_allclose(found, expected, 6 * np.finfo(dtype).eps, 1e-45)


@pytest.mark.parametrize("name", ["pow", "hypot", "atan2"])
def test_a_function_of_two_floats(vyre_backend, name):
    rows = [(0.3, 2.5), (7.0, -1.5), (1.0, 0.0), (1e-9, 3.0), (2.0, 1.0)]
    found = slopes(vyre_backend, getattr(vy, name), *zip(*rows, strict=True))
    exact = EXACT.get(name) or getattr(mp, name)
    with mp.workdps(60):
        expected = [[float(mp.diff(exact, row, by)) for row in rows] for by in [(1, 0), (0, 1)]]
    np.testing.assert_allclose(found, expected, 2e-15, 1e-45)


@pytest.mark.parametrize(
    "name", ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
)
def test_a_complex_function_also_on_the_axes_and_diagonals(vyre_backend, name):
    parts = [0.0, -0.0, 0.7, -0.7, 1.0, 2.5]
    points = [complex(x, y) for x in parts for y in parts if y != 0 or x > 0]
    (found,) = slopes(vyre_backend, getattr(vy, name), points, dtype=np.complex128, seed=2 + 1j)
    with mp.workdps(40):
        expected = [np.conj(complex(mp.diff(getattr(mp, name), z))) * (2 + 1j) for z in points]
    np.testing.assert_allclose(found, expected, 1e-14, 1e-14)


def test_a_tie_is_split_and_abs_takes_the_sign_of_zero(vyre_backend):
    a, b = [1, 2, 3], [2, 2, 2]
    np.testing.assert_equal(slopes(vyre_backend, vy.min, a, b), [[1, 0.5, 0], [0, 0.5, 1]])
    np.testing.assert_equal(slopes(vyre_backend, vy.max, a, b), [[0, 0.5, 1], [1, 0.5, 0]])
    assert slopes(vyre_backend, vy.abs, [0.0, -0.0])[0].tolist() == [1, -1]


def test_powers_of_zero_and_of_negative_numbers(vyre_backend):
    by_base, by_exponent = slopes(vyre_backend, vy.pow, [0, 0, 0, -2], [0, 1, 2, 3])
    assert by_base.tolist() == [0, 1, 0, 12]
    assert by_exponent[1:3].tolist() == [0, 0]


@vy.func
def guarded(x: float) -> float:
    if x > 0:
        return vy.sqrt(x) + 1 / x
    return vy.exp(-x * 1e3) * vy.log(x) if x < -5 else vy.select(x > 1, vy.log(x), 3 * x)


def test_an_untaken_branch_adds_no_nan(vyre_backend):
    assert slopes(vyre_backend, guarded, [4, 0, -1])[0].tolist() == [0.25 - 1 / 16, 3, 3]


def test_an_element_that_the_result_ignores_adds_no_nan(vyre_backend):
    (found,) = slopes(vyre_backend, vy.sqrt, [4, 0, -1, math.inf, math.nan], seed=[1, 0, 0, 0, 0])
    assert found.tolist() == [0.25, 0, 0, 0, 0]


def test_a_constant_has_its_value_and_no_derivative(vyre_backend):
    @vy.func
    def scaled(x: float) -> float:
        return x * constant(x * x)

    assert slopes(vyre_backend, scaled, [2, 3])[0].tolist() == [4, 9]


def test_a_helper_has_the_derivative_that_it_is_given(vyre_backend):
    @vy.func
    def straight_through(x: float, scale: float) -> tuple[float]:
        return (scale,)

    @with_derivative(straight_through)
    @vy.func
    def quantised(x: float, scale: float) -> float:
        return scale * vy.bitcast(vy.bitcast(x, vy.u64) >> 50 << 50, vy.f64)

    found = slopes(vyre_backend, quantised, [1.3, 2.6], [5, 7])
    np.testing.assert_equal(found, [[5, 7], [1.25, 2.5]])


def test_a_given_derivative_replaces_one_that_is_nan(vyre_backend):
    @vy.func
    def unit(x: float, y: float) -> tuple[float, float]:
        size = max(vy.hypot(x, y), 1e-300)
        return x / size, y / size

    @with_derivative(unit)
    @vy.func
    def norm(x: float, y: float) -> float:
        return vy.sqrt(x * x + y * y)

    np.testing.assert_equal(slopes(vyre_backend, norm, [0, 3], [0, 4]), [[0, 0.6], [0, 0.8]])
